"""The three statistics of the rotation test, and their exact null law.

Under the null hypothesis some rows of a matrix X, the first being the contrast z, are independent
with one normal law. Given W = X′X they are then a uniform rotation of themselves, whatever their
covariance and their length. So T = z′(W + λ)⁻¹z is a quadratic form in a random direction, whose
weights are the eigenvalues of those rows' block of X(W + λ)⁻¹X′, for any λ that W determines.

λ → ∞ gives the trace test and λ → 0 Hotelling's. A third λ follows the geometric mean of W's
eigenvalues, which a few strong factors do not swamp. Cauchy's rule joins the three.

References
----------
Langsrud, Ø. (2005). Rotation tests. Statistics and Computing 15, 53–60.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hdsdr.backend.arrays import TINY, Array, diagonal, finite_or_zero, namespace, trace, working
from hdsdr.backend.kernels import (
    add_to_diagonal,
    cholesky,
    eigh,
    eigvalsh,
    gram,
    inverse_root,
    invert_lower,
    log_determinant,
    matmul,
    solve_lower,
    sum_squares,
)
from hdsdr.backend.tails import normal_tail
from hdsdr.inference.outcome import Outcome, f_outcome, tail_outcome
from hdsdr.inference.rotation.combining import cauchy_rule
from hdsdr.inference.rotation.saddlepoint import frame_score, sphere_score
from hdsdr.linear.choice import choose

LEAST_RIDGE = 1e-7  # in mean eigenvalues: as near 0 as rounding allows
MIDDLE_RIDGE = 0.2  # in geometric means
WEIGHTS = np.array([5.0, 4.0, 4.0])  # the two ridges often agree, so the trace weighs a little more
WHITENS = np.array([0.0, 1.0, 1.0])
INVERTED_SIDE = 128  # up to here, a batch is quicker inverted than solved with
NEGLIGIBLE = 1e-20  # a smaller share of a sum of squares is rounding
SAFE_SIDE = 40


class Scores(NamedTuple):
    normal: Array
    """(..., pairings, 3): those of the three statistics, or NaN where there is no noise."""
    ratio: Array
    """The contrast's sum of squares over what noise would give."""


def trust(missing_share: float, p: int) -> np.ndarray:
    """The weights of the three statistics in Cauchy's rule.

    Pseudo-curves for data with gaps differ in their noise. That shifts the score of a statistic
    that whitens by about the missing share times √p, so those two give way to the trace.
    """
    return WEIGHTS * np.exp(-((2 * missing_share) ** 2) * max(p - SAFE_SIDE, 0) * WHITENS)


def joined(pvalues: Array, trusted: np.ndarray = WEIGHTS) -> Array:
    """One p-value of the three."""
    return cauchy_rule(pvalues, working(trusted, pvalues))


def pooled_test(
    contrasts: Array,
    scatter: Array,
    df: Array | int,
    varying: Array | None = None,
    trusted: np.ndarray = WEIGHTS,
) -> Outcome:
    """For (..., h, p) contrasts that are like the `df` rows behind a (..., p, p) `scatter`.

    `varying` counts the columns that are not zero throughout, if some may be.
    """
    values, vectors = eigh(finite_or_zero(scatter + gram(contrasts)))
    squares = sum_squares(matmul(contrasts, vectors), -2)
    return _spectral_test(values, squares, contrasts.shape[-2], df, varying, trusted)


def pooled_wide_test(inner: Array, h: int, df: int, varying: Array, trusted: np.ndarray) -> Outcome:
    """`pooled_test` from the inner products of the residuals and, last, the h contrasts."""
    values, vectors = eigh(finite_or_zero(inner))
    return _spectral_test(
        values, values * sum_squares(vectors[..., -h:, :], -2), h, df, varying, trusted
    )


def _spectral_test(
    values: Array,
    squares: Array,
    h: int,
    df: Array | int,
    varying: Array | None,
    trusted: np.ndarray,
) -> Outcome:
    """From W's ascending eigenvalues, and the contrasts' sums of squares along their vectors."""
    xp, side = namespace(values), values.shape[-1]
    total, between = xp.sum(values, axis=-1), xp.sum(squares, axis=-1)
    size = xp.zeros_like(total) + (df + h)
    rank = xp.clip(size, None, float(side) if varying is None else varying)
    unit = (total / rank)[..., None]
    values, squares = xp.abs(values) / unit, squares / unit
    logs = xp.sum(present(values, rank) * xp.log(values + LEAST_RIDGE), axis=-1)
    middle = _middle_ridge(logs, rank)[..., None]
    metrics = xp.stack([1 + 0 * values, 1 / (values + middle), 1 / (values + LEAST_RIDGE)], axis=-2)
    weights, counts = filled_to(metrics * values[..., None, :], size[..., None])
    statistics = xp.sum(metrics * squares[..., None, :], axis=-1)
    scores = frame_score(weights, counts, statistics, h)
    ratio = (between / h) / (xp.abs(total - between) / df)
    outcome = tail_outcome("rotation", ratio, joined(normal_tail(scores), trusted))
    # Along one direction the three statistics are one, the F of the analysis of variance.
    line = values[..., -1] > (1 - 1e-12) * rank
    return choose(line, f_outcome("rotation", ratio, ratio, h, df), outcome)


def present(values: Array, rank: Array) -> Array:
    """1 for the `rank` last of some ascending eigenvalues, and 0 for the others."""
    larger = working(np.arange(values.shape[-1])[::-1], values)
    return namespace(values).clip(rank[..., None] - larger, 0.0, 1.0)


def filled_to(weights: Array, size: Array) -> tuple[Array, Array]:
    """Ascending weights, and their counts, for `size` dimensions: zeros fill any that are left."""
    xp = namespace(weights)
    zeros = xp.clip(size[..., None] - weights.shape[-1], 0.0, None)
    counts = xp.concat([present(weights, size), zeros], axis=-1)
    return xp.concat([weights, 0 * weights[..., :1]], axis=-1), counts


def tall_scores(rows: Array, scatter: Array, rank: Array) -> tuple[Array, Array]:
    """(..., 3) normal scores, and the contrast's sum of squares over that of a replicate.

    `rows` is (..., m, h, p), the contrasts and then their replicates. W is `scatter`.
    """
    xp, (*batch, m, h, p) = namespace(rows), rows.shape
    unit = (trace(scatter) / rank + TINY)[..., None, None]
    rows, scatter = xp.reshape(rows, (*batch, m * h, p)) / unit**0.5, scatter / unit

    def shrunk(ridge: Array) -> tuple[Array, Array]:
        shifted = add_to_diagonal(scatter, ridge)
        if p > INVERTED_SIDE:
            factor = cholesky(shifted, overwrite=True)
            return solve_lower(factor, rows.mT).mT, log_determinant(factor)
        whitener = inverse_root(shifted, overwrite=True)
        return matmul(rows, whitener.mT), -log_determinant(whitener)

    each = xp.stack([rows, *both_ridges(shrunk, p, rank)], axis=-3)
    each = xp.reshape(each, (*batch, 3, m, h * p))
    squares = sum_squares(each, -1)
    return _scores(gram(each.mT if m <= h * p else each), squares[..., 0], squares[..., 0, :])


def wide_scores(inner: Array, m: int, h: int, rank: Array) -> tuple[Array, Array]:
    """`tall_scores` from XX′, whose last m h rows are those that rotate.

    X(W + λ)⁻¹X′ = I − λ(XX′ + λ)⁻¹, and a Cholesky factor's last block gives the inverse's.
    """
    xp, batch, last = namespace(inner), inner.shape[:-2], slice(-m * h, None)
    inner = inner / (trace(inner) / rank + TINY)[..., None, None]

    def shrunk(ridge: Array) -> tuple[Array, Array]:
        factor = cholesky(add_to_diagonal(inner, ridge), overwrite=True)
        root = xp.reshape(invert_lower(factor[..., last, last]).mT, (*batch, m, m * h * h))
        return -gram(root.mT), log_determinant(factor)

    blocks = xp.reshape(inner[..., last, last], (*batch, m, h, m, h))
    plain = trace(xp.moveaxis(blocks, -3, -2))
    forms = xp.stack([plain, *both_ridges(shrunk, inner.shape[-1], rank)], axis=-3)
    return _scores(forms, forms[..., 0, 0], diagonal(plain))


def both_ridges(
    shrunk: Callable[[Array], tuple[Any, Array]], side: int, rank: Array
) -> tuple[Any, Any]:
    """`shrunk(λ)` gives a result, and the log determinant of a matrix of that side plus λ."""
    least = 0 * rank + LEAST_RIDGE
    sharp, logs = shrunk(least)
    logs = logs - (side - rank) * namespace(least).log(least)
    return shrunk(_middle_ridge(logs, rank))[0], sharp


def _middle_ridge(logs: Array, rank: Array) -> Array:
    return MIDDLE_RIDGE * namespace(logs).exp(logs / rank)


def _scores(forms: Array, statistics: Array, squares: Array) -> tuple[Array, Array]:
    """`squares` are those of the m rows. Replicates that are all zero give no score, but NaN."""
    xp, m, side = namespace(forms), squares.shape[-1], forms.shape[-1]
    weights, counts = eigvalsh(finite_or_zero(forms)), [1] * side
    if side < m:
        weights, counts = xp.concat([weights, 0 * weights[..., :1]], axis=-1), [*counts, m - side]
    scores = sphere_score(weights, working(np.asarray(counts), forms), statistics)
    noise = xp.mean(squares[..., 1:], axis=-1)
    noise = xp.where(noise > NEGLIGIBLE * (1 + squares[..., 0]), noise, xp.nan)
    return scores + 0 * noise[..., None], xp.stack([squares[..., 0], noise], axis=-1)
