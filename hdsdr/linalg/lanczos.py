"""Leading eigenpairs by block Lanczos, with full reorthogonalisation and thick restarts.

A block of k random vectors sees every copy of a repeated eigenvalue that can be among the
leading k, where a single vector sees only one.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hdsdr.backend.arrays import EPS, Array, namespace, side_by_side, working
from hdsdr.backend.kernels import eigh, matmul, qr, subtract_product, sum_squares

TOLERANCE = 1e-10  # on a residual, as a share of its own eigenvalue
ROUNDINGS = 64  # or this many roundings of the largest eigenvalue, if that is more
TIE = 1e-12  # of λ and −λ the positive one leads, whichever way they were rounded
LEAST_BASIS = 96


class Operator(NamedTuple):
    """A symmetric (..., p, p) matrix known by its products."""

    times: Callable[[Array], Array]
    shape: tuple[int, ...]
    like: Array
    precision: float
    """The epsilon of the dtype in which it is stored."""
    explain: Callable[[Array], None]
    """Raises the right error, given a projection Q′MQ that is not finite or not symmetric."""


def basis_limit(k: int) -> int:
    """The number of vectors at which the iteration restarts."""
    return max(LEAST_BASIS, 10 * k)


def ranking(values: Array, by: str) -> Array:
    """The positions of the eigenvalues, leading one first."""
    xp = namespace(values)
    return xp.argsort(-(values if by == "value" else xp.abs(values) + TIE * values), axis=-1)


def pick(values: Array, vectors: Array, positions: Array) -> tuple[Array, Array]:
    """The eigenpairs at the given positions, which may differ between problems."""
    xp = namespace(values)
    if values.ndim == 1:
        return xp.take(values, positions), xp.take(vectors, positions, axis=1)
    columns = xp.broadcast_to(positions[..., None, :], (*vectors.shape[:-1], positions.shape[-1]))
    return (
        xp.take_along_axis(values, positions, axis=-1),
        xp.take_along_axis(vectors, columns, axis=-1),
    )


def lanczos(operator: Operator, k: int, by: str, steps: int) -> tuple[Array, Array] | None:
    """The k leading pairs, or None if their residuals are still too large after `steps`."""
    xp, size = namespace(operator.like), operator.shape[-1]
    # The same start on every device gives the same vectors, also for a repeated eigenvalue.
    start = working(np.random.default_rng(0).standard_normal((size, k)), operator.like)
    basis = xp.broadcast_to(qr(start)[0], (*operator.shape[:-1], k))
    image = operator.times(basis)
    scale = xp.max(xp.abs(image), axis=(-2, -1), keepdims=True)
    scale = xp.where(scale > 0, scale, 1.0)
    images = image = image / scale
    projection = matmul(basis.mT, images)

    for _ in range(steps):
        rounding = _rounding(projection, operator)
        values, rotation = eigh(projection)
        order = ranking(values, by)
        watched = order[..., :k]
        if by == "magnitude" and order.shape[-1] > k:
            watched = xp.concat([watched, _challenger(values, order, k)], axis=-1)
        leading, weights = pick(values, rotation, watched)
        vectors = matmul(basis, weights)
        residuals = sum_squares(matmul(images, weights) - vectors * leading[..., None, :], -2)
        if _converged(leading, residuals**0.5, k, rounding, operator.precision):
            return leading[..., :k] * scale[..., 0], vectors[..., :k]

        block = _orthonormal_to(basis, image, start)
        if basis.shape[-1] + k > basis_limit(k):
            kept = order[..., : basis_limit(k) // 2]
            if by == "magnitude":  # the far end must go on converging too
                kept = _both_ends(values, kept.shape[-1], k, order)
            weights = pick(values, rotation, kept)[1]
            basis, images = matmul(basis, weights), matmul(images, weights)
            projection = matmul(basis.mT, images)
        image = operator.times(block) / scale
        below = matmul(block.mT, images)
        basis, images = side_by_side(basis, block), side_by_side(images, image)
        projection = side_by_side(xp.concat([projection, below], axis=-2), matmul(basis.mT, image))
    return None


def _rounding(projection: Array, operator: Operator) -> Array:
    """The residual that errors in the products make unavoidable, shown by their asymmetry."""
    xp, size = namespace(projection), operator.shape[-1]
    largest = xp.max(xp.abs(projection), axis=(-2, -1))
    uneven = xp.max(xp.abs(projection - projection.mT), axis=(-2, -1))
    if not xp.all(uneven <= largest * operator.precision**0.5 / size):
        operator.explain(projection)
    return (ROUNDINGS * EPS * largest + 2 * size**0.5 * uneven)[..., None]


def _challenger(values: Array, order: Array, k: int) -> Array:
    """The position of the next eigenvalue from the end opposite to the k-th."""
    xp = namespace(values)
    last = xp.take_along_axis(values, order[..., k - 1 : k], axis=-1)
    lowest = xp.min(order[..., k:], axis=-1, keepdims=True)
    return xp.where(last >= 0, lowest, xp.max(order[..., k:], axis=-1, keepdims=True))


def _both_ends(values: Array, count: int, k: int, order: Array) -> Array:
    """The positions of the `count` leading values, the last giving way to the challenger."""
    xp = namespace(values)
    kept, challenger = order[..., : count - 1], _challenger(values, order, k)
    present = xp.any(kept == challenger, axis=-1, keepdims=True)
    return xp.concat([kept, xp.where(present, order[..., count - 1 : count], challenger)], axis=-1)


def _converged(values: Array, residuals: Array, k: int, rounding: Array, precision: float) -> bool:
    xp = namespace(values)
    allowed = max(TOLERANCE, precision) * xp.abs(values[..., :k]) + rounding
    if not xp.all(residuals[..., :k] <= allowed):
        return False
    # The two ends converge at their own speeds, so the other one must be out of reach.
    last = values[..., k - 1 : k]
    reach = xp.where(last >= 0, -values[..., k:], values[..., k:]) + residuals[..., k:]
    return bool(xp.all(reach <= xp.abs(last) + allowed[..., -1:]))


def _orthonormal_to(basis: Array, block: Array, noise: Array) -> Array:
    """An orthonormal block that extends `basis`, even if `block` lies within it."""
    block = block + EPS / basis.shape[-2] * namespace(noise).roll(noise, basis.shape[-1], axis=0)
    for _ in range(2):
        block = qr(subtract_product(block, basis, matmul(basis.mT, block), overwrite=True))[0]
    return block
