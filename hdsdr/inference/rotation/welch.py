"""The rotation test for cells that are large enough to give their own covariances.

The contrast's covariance is then estimated by a sum V = ∑ V_g over the cells, as in Welch's test.
For each of the three statistics, V is replaced by the one Wishart matrix that gives it the same
mean and variance. No residual is given up to a pairing, and nothing is drawn.

In the matrix W that whitens, large cells count for more than in V. A small cell dominates V, and
one that happens not to vary in some direction, as with rare events, would make that one decide.
"""

from typing import NamedTuple

from hdsdr.backend.arrays import TINY, Array, diagonal, finite_or_zero, identity, namespace, trace
from hdsdr.backend.kernels import (
    add_to_diagonal,
    eigvalsh,
    gram,
    inverse_root,
    log_determinant,
    matmul,
    squared_norm,
)
from hdsdr.inference.rotation.ridges import (
    LEAST_RIDGE,
    NEGLIGIBLE,
    Scores,
    both_ridges,
    filled_to,
    present,
)
from hdsdr.inference.rotation.saddlepoint import sphere_score

NEAR_ONE = 1 - 1e-12
LEAST_APART = 1e-9  # of a sum of squares; less is what cancellation leaves


class Leverages(NamedTuple):
    """Those of the cells' residuals in a metric M."""

    sums: Array
    """(..., cells): tr V_g M."""
    products: Array
    """(..., cells, cells): tr V_g M V_h M."""
    df: Array
    boosts: Array | float
    """How many times each V_g is in M⁻¹."""

    def pooled(self, df: Array) -> "Leverages":
        xp = namespace(self.sums)
        products = xp.sum(self.products, axis=(-2, -1), keepdims=True)
        return Leverages(xp.sum(self.sums, axis=-1, keepdims=True), products, df[..., None], 1.0)

    def of_new_row(self) -> tuple[Array, Array]:
        """The mean of x′M x for a row x that is not in M, and its variance over the mean's square.

        Both up to a factor. A residual of leverage ℓ would have ℓ / (1 − ℓ) if it were left out.
        """
        xp, (sums, products, df, boosts) = namespace(self.sums), self
        growth = 1 / (1 - xp.clip(boosts * sums / df, 0.0, NEAR_ONE))
        # Between different residuals; within a cell that is also how much their leverages vary.
        apart = products - (sums * sums / df)[..., None] * identity(sums.shape[-1], sums)
        apart = xp.maximum(apart, LEAST_APART * products)
        within, squares = diagonal(apart) / df * growth**3, growth * growth
        mean = xp.sum(sums * growth + xp.minimum(boosts * within, sums * growth), axis=-1)
        variance = xp.sum(apart * squares[..., None, :], axis=-1) * squares + within * growth
        return mean, xp.sum(variance, axis=-1) / mean**2


def satterthwaite(parts: Array, df: Array) -> Array:
    """The degrees of freedom of a sum over the last axis."""
    xp, parts = namespace(parts), parts + TINY
    shares = parts / xp.sum(parts, axis=-1, keepdims=True)
    return 1 / xp.sum(shares * shares / df, axis=-1)


def welch_scores(contrast: Array, parts: Array, df: Array, boosts: Array, rank: Array) -> Scores:
    """For a (..., 1, s) contrast whose covariance is the sum of (..., cells, s, s) `parts`.

    They have (..., cells) `df`, and are in W times their `boosts`. Of their columns, `rank` are
    not zero throughout.
    """
    xp, sizes, between = namespace(parts), trace(parts), squared_norm(contrast)
    rows, noise = satterthwaite(sizes, df), xp.sum(sizes, axis=-1)
    unit = (rows * xp.sum(boosts * sizes, axis=-1) + between) / rank + TINY
    contrast = contrast / unit[..., None, None] ** 0.5
    parts = parts * (rows / unit)[..., None, None, None]
    contrast, parts = _whitened(contrast, parts, boosts, rank)

    # The Wishart matrix is the multiple of V that is as large as W, in each metric.
    sums, boosts = xp.abs(trace(parts)) + TINY, boosts[..., None, :]
    multiple = xp.sum(boosts * sums, axis=-1, keepdims=True) / xp.sum(sums, axis=-1, keepdims=True)
    parts = multiple[..., None, None] * parts
    flat = xp.reshape(parts, (*parts.shape[:-2], -1))
    cells = Leverages(multiple * sums, gram(flat.mT), df[..., None, :], boosts / multiple)
    own, rows = squared_norm(contrast), rows[..., None] * multiple[..., 0]
    heavier, _ = _weighted(own, multiple[..., 0])
    stretch, count, inflation = _as_one_wishart(heavier, cells, rows)
    weights, statistic = _stretched(contrast, own, xp.sum(parts, axis=-3), stretch)
    scores = sphere_score(*_on_sphere(weights, count + 1), statistic) / inflation**0.5
    ratio = between / xp.where(noise > NEGLIGIBLE * between, noise, xp.nan)
    return Scores((scores + 0 * ratio[..., None])[..., None, :], ratio)


def _whitened(contrast: Array, parts: Array, boosts: Array, rank: Array) -> tuple[Array, Array]:
    """By W + λ, with a new axis for the three λ. The trace's is so large that it only scales."""
    xp = namespace(parts)
    scatter = xp.sum(boosts[..., None, None] * parts, axis=-3) + gram(contrast)

    def shrunk(ridge: Array) -> tuple[Array, Array]:
        whitener = inverse_root(add_to_diagonal(scatter, ridge), overwrite=True)
        return whitener, -log_determinant(whitener)

    contrasts, each = [LEAST_RIDGE**0.5 * contrast], [LEAST_RIDGE * parts]
    for whitener in both_ridges(shrunk, scatter.shape[-1], rank):
        contrasts.append(matmul(contrast, whitener.mT))
        each.append(matmul(matmul(whitener[..., None, :, :], parts), whitener.mT[..., None, :, :]))
    return xp.stack(contrasts, axis=-3), xp.stack(each, axis=-4)


def _as_one_wishart(own: Array, cells: Leverages, rows: Array) -> tuple[Array, Array, Array]:
    """How to stretch the contrast's square so that it is like one of so many residuals.

    W holds `rows` times V. Last comes the factor by which the statistic's variance is still
    larger, as it is where the cells' covariances differ in shape.
    """
    xp = namespace(own)
    total = xp.sum(cells.sums, axis=-1, keepdims=True)
    # Under the null, a large contrast suggests that the least known parts came out too small.
    doubt = (cells.sums / total) ** 2 / cells.df
    tilted = cells.sums + own[..., None] * doubt / xp.sum(doubt, axis=-1, keepdims=True)
    count = xp.maximum(satterthwaite(tilted, cells.df), total[..., 0] + 1)  # some df must be left
    (mean, spread), (one_mean, one_spread) = cells.of_new_row(), cells.pooled(count).of_new_row()
    return (one_mean / count) / (mean / rows), count, xp.clip(spread / one_spread, 1.0, None)


def _weighted(own: Array, weight: Array) -> tuple[Array, Array]:
    """A row's leverage if its square counts `weight` times, and the growth of W along it."""
    growth = namespace(own).abs(1 + (weight - 1) * own) + TINY
    return weight * own / growth, growth


def _stretched(contrast: Array, own: Array, noise: Array, stretch: Array) -> tuple[Array, Array]:
    """The weights and the value of the quadratic form, whitened anew for the stretched contrast."""
    square, (statistic, growth) = gram(contrast), _weighted(own, stretch)
    shrink = ((1 - growth**-0.5) / (own + TINY))[..., None, None]
    whitener = identity(noise.shape[-1], noise) - shrink * square
    form = matmul(matmul(whitener, noise + stretch[..., None, None] * square), whitener)
    return eigvalsh(finite_or_zero(form)), statistic


def _on_sphere(weights: Array, size: Array) -> tuple[Array, Array]:
    """`filled_to`, where any weights too many, the smallest, are shared among the others."""
    beyond = namespace(weights).sum((1 - present(weights, size)) * weights, axis=-1)
    return filled_to(weights + (beyond / size)[..., None], size)
