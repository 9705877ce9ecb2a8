"""The critical value of the largest |t| along a curve.

Let the error of the estimate be estimated on m degrees of freedom. At each time, the standardised
residuals are then a point on the unit sphere in m dimensions, and the cosines between those points
and a random direction have the law of the t statistics, on one degree of freedom fewer. So random
directions show how small the least pointwise p-value gets, which is the level to use at each time.
It is the volume of Hotelling's tube, by Monte Carlo, and stays sharp where the curves are rough.
"""

from functools import reduce

import numpy as np

from hdsdr.backend.arrays import TINY, Array, cuts, finite_or_zero, namespace, to_host, working
from hdsdr.backend.kernels import eigh, gram, matmul, sum_squares
from hdsdr.blocks.trees import tree_concat
from hdsdr.linalg.eigen import orient

EXCEEDING = 200  # directions beyond the critical value, which is then good to 7% of 1 − level
MOST_DIRECTIONS = 2**17
SLAB_VALUES = 2**20
MANY_DF = 1e6


def pointwise_level(root: Array, df: Array, alpha: float) -> Array:
    """The two-sided level at each time that keeps the chance of any miss to `alpha`.

    `root` is an (..., times, c) factor of the covariance of the estimates, and `df` is (...).
    """
    from scipy.special import betainc, chdtri

    xp, times = namespace(root), root.shape[-2]
    count = round(EXCEEDING / alpha)
    if count > MOST_DIRECTIONS:  # so far in the tail, Bonferroni's bound is nearly sharp
        return 0 * df + alpha / times
    sides = xp.round(xp.clip(xp.where(xp.isnan(df), 2.0, df), 2.0, MANY_DF))
    points = _on_sphere(root, sides)
    width, generator = points.shape[-1], np.random.default_rng(0)
    # Drawn a dimension at a time, so that a problem's directions do not depend on its batch.
    tails = generator.random(count)
    directions = working(generator.standard_normal((width, count)), root)
    points = xp.reshape(points, (-1, times, width))
    largest = tree_concat(
        [
            _largest(points[some, ...], directions)
            for some in cuts(points.shape[0], SLAB_VALUES // (times * count))
        ],
        axis=0,
    )
    sides, lengths = to_host(sides).ravel(), to_host(xp.cumulative_sum(directions**2, axis=0))
    squares, levels = to_host(largest) ** 2, np.empty(len(sides))
    for side in np.unique(sides).tolist():
        alike = sides == side
        norms = lengths[min(int(side), width) - 1] + (
            chdtri(side - width, tails) if side > width else 0
        )
        cosines = np.quantile(squares[alike] / norms, 1 - alpha, axis=-1)
        levels[alike] = betainc((side - 1) / 2, 0.5, np.maximum(1 - cosines, 0))
    return working(np.clip(levels, alpha / times, alpha).reshape(df.shape), root)


def _on_sphere(root: Array, sides: Array) -> Array:
    """Unit rows for the leading `sides` principal components of the correlation."""
    xp = namespace(root)
    root = _unit_rows(finite_or_zero(root))
    width = min(int(xp.max(sides)), *root.shape[-2:])
    if root.shape[-2] < root.shape[-1]:
        values, vectors = eigh(gram(root.mT))
        components = vectors[..., -width:] * xp.abs(values[..., None, -width:]) ** 0.5
    else:
        components = matmul(root, eigh(gram(root))[1][..., -width:])
    kept = working(np.arange(width), root) < sides[..., None, None]
    return _unit_rows(xp.where(kept, orient(xp.flip(components, axis=-1)), 0.0))


def _unit_rows(x: Array) -> Array:
    return x / (sum_squares(x, -1)[..., None] + TINY) ** 0.5


def _largest(points: Array, directions: Array) -> Array:
    """(problems, count): the largest |product| of each direction with a problem's points."""
    xp, (width, count) = namespace(points), directions.shape

    def of_slab(rows: slice) -> Array:
        # One plain product and no absolute values: a copy costs as much as the product.
        products = matmul(xp.reshape(points[:, rows, :], (-1, width)), directions)
        products = xp.reshape(products, (points.shape[0], -1, count))
        return xp.maximum(xp.max(products, axis=1), -xp.min(products, axis=1))

    return reduce(xp.maximum, map(of_slab, cuts(points.shape[1], SLAB_VALUES // count)))
