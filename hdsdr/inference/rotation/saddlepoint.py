"""The tail of a quadratic form in a random direction, as a normal score.

References
----------
Kuonen, D. (1999). Saddlepoint approximations for distributions of quadratic forms in normal
variables. Biometrika 86, 929–935.
"""

from hdsdr.backend.arrays import Array, namespace

NEWTON_STEPS = 4
RESOLUTION = 1e-15  # of the distance of a value from the largest weight, beside their range
CENTRE = 1e-4  # nearer to the mean than this score, r* is 0 / 0 and its limit stands in


def sphere_score(weights: Array, counts: Array, value: Array) -> Array:
    """z with P(Z ≥ z) = P(∑ wⱼ uⱼ² ≥ value), for u uniform on a sphere.

    The last axis holds the weights, each of which occurs `counts` times. The event is
    ∑ aⱼ χ²ⱼ ≥ 0 with a = w − value, whose cumulant function is K(s/2) = −½ ∑ log(1 − s aⱼ).
    At its minimum, z = r + log(v / r) / r, where r² = −2K and v² = s² K″ / 4.
    """
    xp = namespace(weights)
    a = xp.where(counts > 0, weights - value[..., None], 0.0)
    # Mirrored if need be, the mean is negative, and the minimum lies between 0 and 1 / max(a).
    side = xp.where(xp.sum(counts * a, axis=-1) > 0, -xp.ones_like(value), 1.0)
    a = a * (side / xp.max(xp.abs(a), axis=-1))[..., None]
    top = xp.max(a, axis=-1, keepdims=True)
    above = (a > 0) | ((a == top) & (counts > 0))
    a = xp.where(above, xp.clip(a, RESOLUTION, None), a)
    s = _minimum(a, xp.where(above, counts, 0.0), xp.where(above, 0.0, counts))

    r = xp.abs(xp.sum(counts * xp.log1p(-s[..., None] * a), axis=-1)) ** 0.5
    tilted = a / (1 - s[..., None] * a)
    squares = counts * tilted * tilted
    variance = xp.sum(squares, axis=-1) / 2
    limit = xp.sum(squares * tilted, axis=-1) / (6 * variance**1.5)
    return side * (r + xp.where(r > CENTRE, xp.log(s * variance**0.5 / r) / r, limit))


def frame_score(weights: Array, counts: Array, value: Array, rows: int) -> Array:
    """`sphere_score` for the sum of that form over `rows` random orthonormal directions.

    One direction in a space where each weight occurs κ times as often has the same first three
    moments, after a change of scale. With one row κ is 1, and nothing is approximated.
    """
    xp = namespace(weights)
    if rows == 1:
        return sphere_score(weights, counts, value)
    size = xp.sum(counts, axis=-1)
    mean = xp.sum(counts * weights, axis=-1) / size
    # In units of the weights' own second and third moments:
    variance = 2 * rows * (size - rows) / ((size - 1) * (size + 2))
    skewness = 4 * (size - 2 * rows) / ((size - 2) * (size + 4) * variance**0.5)
    side = xp.where(skewness < 0, -xp.ones_like(size), 1.0)
    skewness = xp.clip(xp.abs(skewness), 0.01, 1.0)
    root = (1 + (1 - skewness**2) ** 0.5) / skewness  # 1 / root² is the stand-in's variance
    centred = side[..., None] * (weights - mean[..., None])
    copies = (2 * (root**2 - 1) / size)[..., None]
    return sphere_score(centred, copies * counts, (value - rows * mean) / (root * variance**0.5))


def _minimum(a: Array, above: Array, below: Array) -> Array:
    """The s at which P = N, the sums of |a| / (1 − s a) over the positive and the negative a.

    1/P − 1/N is nearly linear, as in a secular equation, so Newton's method is quick on it.
    """
    xp = namespace(a)
    top, negative = xp.max(a, axis=-1), xp.sum(below, axis=-1)
    at_top = xp.sum(xp.where(a == top[..., None], above, 0.0), axis=-1)
    s, most = xp.zeros_like(top), negative / (negative + at_top) / top
    for _ in range(NEWTON_STEPS):
        tilted = a / (1 - s[..., None] * a)
        squares = tilted * tilted
        up, down = 1 / xp.vecdot(above, tilted), 1 / xp.vecdot(below, tilted)
        slope = xp.vecdot(above, squares) * up**2 + xp.vecdot(below, squares) * down**2
        s = xp.minimum(xp.maximum(s + (up + down) / slope, s / 2), most)
    return s
