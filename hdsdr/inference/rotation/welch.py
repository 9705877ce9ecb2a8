"""The rotation test for cells that are large enough to give their own covariances.

The contrast's covariance is then estimated by a sum V = ∑ V_g over the cells, as in Welch's test.
For each of the three statistics, V is replaced by the one Wishart matrix that gives it the same
mean and variance. No residual is given up to a pairing, and nothing is drawn.
"""

from typing import NamedTuple

import numpy as np

from hdsdr.backend.arrays import (
    TINY,
    Array,
    diagonal,
    finite_or_zero,
    identity,
    namespace,
    trace,
    working,
)
from hdsdr.backend.kernels import (
    add_to_diagonal,
    eigvalsh,
    gram,
    inverse_root,
    lower_gram,
    matmul,
    squared_norm,
)
from hdsdr.inference.rotation.ridges import LEAST_RIDGE, NEGLIGIBLE, Scores, middle_ridge, present
from hdsdr.inference.rotation.saddlepoint import sphere_score

NEAR_ONE = 1 - 1e-12
LEAST_SPREAD = 1e-9  # of a sum of squares; less is what cancellation leaves


class Leverages(NamedTuple):
    """Those of the cells' residuals in a metric M."""

    sums: Array
    """(..., cells): tr V_g M."""
    products: Array
    """(..., cells, cells): tr V_g M V_h M."""
    df: Array

    def pooled(self, df: Array) -> "Leverages":
        xp = namespace(self.sums)
        sums = xp.sum(self.sums, axis=-1, keepdims=True)
        return Leverages(sums, xp.sum(self.products, axis=(-2, -1), keepdims=True), df[..., None])

    def of_new_row(self) -> tuple[Array, Array]:
        """The mean of x′M x for a row x that is not in M, and its variance over the mean's square.

        Both up to a factor. A residual of leverage ℓ would have ℓ / (1 − ℓ) if it were left out.
        """
        xp, (sums, products, df) = namespace(self.sums), self
        each = xp.clip(sums / df, 0.0, NEAR_ONE)
        growth = 1 / (1 - each)
        # Between different residuals; within a cell that is also how much their leverages vary.
        apart = products - (sums * each)[..., None] * identity(sums.shape[-1], sums)
        apart = xp.maximum(apart, LEAST_SPREAD * products)
        within = diagonal(apart) / df * growth**3
        mean, squares = xp.sum(sums * growth + within, axis=-1), growth * growth
        variance = xp.sum(apart * squares[..., None, :], axis=-1) * squares + within * growth
        return mean, xp.sum(variance, axis=-1) / mean**2


def satterthwaite(parts: Array, df: Array) -> Array:
    """The degrees of freedom of a sum over the last axis."""
    xp, parts = namespace(parts), parts + TINY
    shares = parts / xp.sum(parts, axis=-1, keepdims=True)
    return 1 / xp.sum(shares * shares / df, axis=-1)


def welch_scores(contrast: Array, parts: Array, df: Array, rank: Array) -> Scores:
    """For a (..., 1, s) contrast whose covariance is the sum of (..., cells, s, s) `parts`.

    They have (..., cells) `df`, and `rank` columns that are not zero throughout.
    """
    xp, sizes, between = namespace(parts), trace(parts), squared_norm(contrast)
    rows, noise = satterthwaite(sizes, df), xp.sum(sizes, axis=-1)
    unit = (rows * noise + between) / rank + TINY
    contrast = contrast / unit[..., None, None] ** 0.5
    parts = parts * (rows / unit)[..., None, None, None]
    scatter = finite_or_zero(xp.sum(parts, axis=-3) + gram(contrast))
    values = xp.abs(eigvalsh(scatter))

    # The trace is the statistic of a ridge so large that it whitens nothing.
    ridges = [0 * rank + 1 / LEAST_RIDGE, middle_ridge(values, rank), 0 * rank + LEAST_RIDGE]
    found = [_traces(contrast, LEAST_RIDGE * contrast, LEAST_RIDGE * parts)]
    for ridge in ridges[1:]:
        metric = lower_gram(inverse_root(add_to_diagonal(scatter, ridge), overwrite=True))
        found.append(
            _traces(contrast, matmul(contrast, metric), matmul(parts, metric[..., None, :, :]))
        )
    own, sums, products = (xp.stack(x, axis=rank.ndim) for x in zip(*found, strict=True))
    own, cells = (
        xp.clip(own, 0.0, NEAR_ONE),
        Leverages(xp.abs(sums) + TINY, products, df[..., None, :]),
    )
    stretch, count, inflation = _as_one_wishart(own, cells, rows[..., None])

    # Of W's eigenvalues only the largest follows the stretch. In the tail it is the contrast's.
    largest = working(np.arange(values.shape[-1]) == values.shape[-1] - 1, values)
    growth = (stretch - 1) * (between / unit)[..., None]
    stretched = xp.abs(values[..., None, :] + growth[..., None] * largest)
    weights = stretched / (stretched + xp.stack(ridges, axis=-1)[..., None])
    weights, counts = _on_sphere(weights, present(values, rank)[..., None, :], count + 1)
    scores = sphere_score(weights, counts, stretch * own / (1 + (stretch - 1) * own))
    ratio = between / xp.where(noise > NEGLIGIBLE * between, noise, xp.nan)
    return Scores((scores / inflation**0.5 + 0 * ratio[..., None])[..., None, :], ratio)


def _traces(contrast: Array, image: Array, images: Array) -> tuple[Array, Array, Array]:
    """The contrast's leverage and those of the cells, given their products with the metric."""
    xp, flat = namespace(images), (*images.shape[:-2], -1)
    products = matmul(xp.reshape(images, flat), xp.reshape(images.mT, flat).mT)
    return xp.sum(contrast * image, axis=(-2, -1)), trace(images), products


def _as_one_wishart(own: Array, cells: Leverages, rows: Array) -> tuple[Array, Array, Array]:
    """How to stretch the contrast's square so that it is like one of so many residuals.

    W holds `rows` times V. Last comes the factor by which the statistic's variance is still
    larger, as it is where the cells' covariances differ in shape.
    """
    xp, total = namespace(own), namespace(own).sum(cells.sums, axis=-1, keepdims=True)
    # Under the null, a large contrast suggests that the least known parts came out too small.
    doubt = (cells.sums / total) ** 2 / cells.df
    tilted = cells.sums + own[..., None] * doubt / xp.sum(doubt, axis=-1, keepdims=True)
    count = xp.maximum(satterthwaite(tilted, cells.df), total[..., 0])
    (mean, spread), (one_mean, one_spread) = cells.of_new_row(), cells.pooled(count).of_new_row()
    return (one_mean / count) / (mean / rows), count, xp.clip(spread / one_spread, 1.0, None)


def _on_sphere(weights: Array, counts: Array, size: Array) -> tuple[Array, Array]:
    """Weights and counts that fill `size` dimensions: with zeros, or by counting each for less.

    Either way they keep their sum and their sum of squares.
    """
    xp, size = namespace(weights), size[..., None]
    rank, weights = xp.sum(counts, axis=-1, keepdims=True), counts * weights
    total, squares = (xp.sum(x, axis=-1, keepdims=True) for x in (weights, weights * weights))
    wanted = xp.maximum(squares - total**2 / size, LEAST_SPREAD * squares)
    found = xp.maximum(squares - total**2 / rank, LEAST_SPREAD * squares) * size / rank
    fewer = total / size + (weights - total / rank) * (wanted / found) ** 0.5
    weights, counts = xp.where(size < rank, fewer, weights), counts * xp.clip(size / rank, 0.0, 1.0)
    zeros = xp.clip(size - rank, 0.0, None)
    return xp.concat([weights, 0 * zeros], axis=-1), xp.concat([counts, zeros], axis=-1)
