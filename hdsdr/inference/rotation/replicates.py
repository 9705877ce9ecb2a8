"""Replicates of a contrast: combinations of the residuals that have its null law.

The contrast ∑ cᵢ yᵢ has the replicates ∑ sⱼᵢ cᵢ rᵢ, for orthonormal `Patterns` sⱼ.
"""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from hdsdr.backend.arrays import (
    TINY,
    Array,
    identity,
    namespace,
    pick,
    side_by_side,
    to_host,
    working,
)
from hdsdr.backend.kernels import eigh, gram, inverse_root, matmul, sum_squares
from hdsdr.design.between import Design
from hdsdr.design.divisions import Division
from hdsdr.inference.rotation.patterns import Draw, Patterns, dealt, folds_for, rows_at
from hdsdr.inference.rotation.shuffling import inverse_order, positions_by_cell, tiers_of
from hdsdr.linalg.symmetric import spectral_pinv

LEAST_BY_CELL, LEAST_BY_SUBJECT = 4, 8  # patterns of a fold
MOST_INFLATION, BALANCING_STEPS = 50.0, 4


class Replicates(ABC):
    """Those of some tests, for some pairings. Arrays have the axes (..., tests, pairings)."""

    patterns: Patterns
    count: int
    """For each contrast."""
    spare: int
    """The residual degrees of freedom that are independent of them, and may help to estimate Σ."""

    @abstractmethod
    def split(self, products: Array) -> tuple[Array, Array]:
        """From a result of `patterns`, the (..., count × h, p) replicates.

        Also the orthonormal residual rows that they use up, if any are `spare`.
        """


class ByCell(Replicates):
    """Scheffé's pairing, for a design that gives each cell a mean of its own.

    Replicate j is the contrast of the cells' j-th orthonormal residuals, so it has the law of the
    contrast of their means, whatever the covariance of each cell.
    """

    def __init__(
        self, codes: np.ndarray, cells: np.ndarray, loadings: Array, draw: Draw, fitted: int = 1
    ) -> None:
        """Each test has (h, c) `loadings` on c `cells`; `codes` are the cells of the subjects.

        Each fold of a cell loses `fitted` degrees of freedom.
        """
        sizes, (folds, _) = np.bincount(codes), folds_for(len(codes), draw, LEAST_BY_CELL)
        least = int(sizes[cells].min())
        folds = min(folds, max(1, least // (2 * fitted)))
        width = min(draw.copies // folds, least // folds - fitted)
        table, slots, dealing = dealt(np.sort(sizes), folds, width, draw, centred=True)
        segments, count = codes, len(sizes) * folds
        positions = positions_by_cell(draw.ranks, codes)
        if folds > 1 or sizes.max() > draw.most_subjects:
            segments = np.where(
                dealing[positions] < folds, codes * folds + dealing[positions], count
            )
        weights = rows_at(working(table, loadings), slots[positions])
        self.patterns = Patterns(weights, segments, count, len(draw.pairings))
        self.cells, self.loadings, self.count = cells, loadings, folds * width
        self.spare = draw.spares * (len(codes) - len(sizes) - cells.shape[1] * self.count)

    def split(self, products: Array) -> tuple[Array, Array]:
        xp, (*batch, pairings, _, _, p) = namespace(products), products.shape
        (tests, c), h = self.cells.shape, self.loadings.shape[-2]
        rows = xp.reshape(products, (*batch, pairings, -1, self.count * p))
        rows = xp.reshape(pick(rows, self.cells.ravel(), axis=-2), (*batch, pairings, tests, c, -1))
        rows, lead = xp.moveaxis(rows, -3, -4), (*batch, tests, pairings)
        mixed = xp.reshape(_mix(self.loadings, rows), (*lead, h, self.count, p))
        replicates = xp.reshape(xp.moveaxis(mixed, -3, -2), (*lead, -1, p))
        return replicates, xp.reshape(rows, (*lead, -1, p))


class ByClass(ByCell):
    """For a contrast of classes, such as the arms of a trial, that is adjusted for other terms.

    Each class gives the residuals of a regression of its own, which have just its Σ.
    """

    def __init__(
        self, design: Design, classes: Division, cells: np.ndarray, loadings: Array, draw: Draw
    ) -> None:
        bases, ranks = classes.bases
        span = working(bases[:, : ranks[cells].max()], loadings)
        super().__init__(classes.codes, cells, loadings, draw, span.shape[-1])
        spares, weights = draw.spares and classes.shares_effects, self.patterns.weights
        self.spare = spares * (design.df - cells.shape[1] * self.count)
        xp, (*lead, _), k = namespace(span), weights.shape, span.shape[-1]
        weights = xp.reshape(weights, (*lead, self.patterns.pairings, -1))
        columns = xp.broadcast_to(span[:, None, :], (*weights.shape[:-1], k))
        weights = xp.reshape(xp.concat([weights, columns], axis=-1), (*lead, -1))
        self.patterns = replace(self.patterns, weights=weights)

        # From the products with patterns and design, to those with what it leaves of the patterns.
        products = self.patterns.times(span)
        overlap = products[..., :-k, :]
        slopes = matmul(overlap, spectral_pinv(products[..., -k:, :], 1e-10)[0])
        eye = identity(overlap.shape[-2], span)
        whitener = _symmetric_whitener(eye - matmul(slopes, overlap.mT))
        self.clearing = matmul(whitener, side_by_side(eye, -slopes))

    def split(self, products: Array) -> tuple[Array, Array]:
        return super().split(matmul(self.clearing, products))


class BySubject(Replicates):
    """For any design: the patterns run over all subjects, and the result is made orthonormal.

    That is exact if the subjects share Σ. If not, each enters the replicates as it does the
    contrast, as in a sandwich estimate.
    """

    spare = 0

    def __init__(self, design: Design, contrasts: Array, draw: Draw) -> None:
        span = design.orthonormal
        directions = design.weights(contrasts)
        xp, (n, h), ranks = namespace(directions), directions.shape, draw.ranks
        (folds, width), pairings = folds_for(n * h, draw, LEAST_BY_SUBJECT), len(draw.pairings)
        table, slots, dealing = dealt([n], folds, width, draw._replace(most_subjects=n))
        if folds > 1:  # every fold gets its share of the subjects that count most
            tiers = tiers_of(-to_host(sum_squares(directions, -1)))
            ranks = inverse_order(np.argsort(tiers * n + ranks, axis=-1))
        shares = folds * width * sum_squares(directions, -1)[:, None]
        directions = directions * _inflation(span, design.one_minus_leverage, shares) ** 0.5
        weights = rows_at(working(table, span), slots[ranks])[..., None] * directions[:, None, :]
        weights = xp.reshape(weights, (*ranks.shape, -1))
        self.patterns = Patterns(weights, dealing[ranks] if folds > 1 else dealing, folds, pairings)
        self.count, size = folds * width, width * h

        # The rows' inner products: those within each fold, less those of their fitted parts.
        own, fitted = self.patterns.times(weights), self._rows(self.patterns.times(span))
        own = xp.stack(
            [own[..., r, :, :, r * size : (r + 1) * size] for r in range(pairings)], axis=-4
        )
        own = own[..., None, :] * identity(folds, span)[:, None, :, None]
        own = xp.reshape(own, (*fitted.shape[:-1], -1))
        self.whitener = _symmetric_whitener(own - matmul(fitted, fitted.mT))

    def split(self, products: Array) -> tuple[Array, Array]:
        return matmul(self.whitener, self._rows(products))[..., None, :, :, :], None

    @staticmethod
    def _rows(products: Array) -> Array:
        return namespace(products).reshape(products, (*products.shape[:-3], -1, products.shape[-1]))


def _symmetric_whitener(inner: Array) -> Array:
    """Only the symmetric root turns with the contrasts, however they are written."""
    values, vectors = eigh(inner)
    roots = namespace(inner).maximum(values, 1e-12 * values[..., -1:] + TINY)[..., None, :] ** 0.5
    return matmul(vectors / roots, vectors.mT)


def _inflation(span: Array, room: Array, shares: Array) -> Array:
    """(n, 1) factors for squared weights, which leave each subject its share of the replicates.

    Random rows with weights w, once orthonormal and clear of the design, leave subject i about
    1 − hᵢ − vᵢ(1 − gᵢ). Here v = 1 / (1 + w²), and g are the design's leverages under weights v.
    """
    xp, left = namespace(span), room
    for step in range(BALANCING_STEPS + 1):
        v = xp.clip((room - shares) / xp.clip(left, TINY, None), 1 / MOST_INFLATION, 1.0)
        if step < BALANCING_STEPS:
            weighted = span * v**0.5
            left = 1 - sum_squares(matmul(weighted, inverse_root(gram(weighted)).mT), -1)[:, None]
    return xp.clip((1 / v - 1) / (shares + TINY), MOST_INFLATION**-2, MOST_INFLATION**2)


def _mix(loadings: Array, rows: Array) -> Array:
    """(tests, h, c) times (..., tests, pairings, c, p), in one product for each test."""
    xp = namespace(rows)
    if loadings.shape[-1] < rows.shape[-1]:
        return matmul(loadings[:, None, ...], rows)
    *lead, pairings, c, p = rows.shape  # so many cells that the loadings are best read once
    wide = matmul(loadings, xp.reshape(xp.moveaxis(rows, -3, -2), (*lead, c, pairings * p)))
    return xp.moveaxis(xp.reshape(wide, (*lead, -1, pairings, p)), -3, -2)
