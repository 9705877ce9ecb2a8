"""What the rotation test takes from the data, by way of the short side.

With `rounding`, each variable is scaled by its root sum of squares over the rows of X. That too is
a function of X′X, so the test stays exact, and is free of units.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hdsdr.backend.arrays import Array, diagonal, filled, namespace, side_by_side, trace, working
from hdsdr.backend.kernels import gram, matmul, sum_squares
from hdsdr.blocks import Matrix
from hdsdr.design.between import Design
from hdsdr.inference.outcome import Outcome
from hdsdr.inference.planning import Plan
from hdsdr.inference.replicates import Replicates
from hdsdr.inference.ridges import pooled_test, pooled_wide_test, tall_scores, wide_scores
from hdsdr.inference.sandwich import CellScatters, parts_by_subject
from hdsdr.inference.welch import satterthwaite, welch_test

CANCELLED = 1e-13  # of a sum of squares: what subtracting all of it may leave


@dataclass(frozen=True, eq=False)
class Side(ABC):
    """Contrasts have the shape (..., tests, h, p), and are `rows` @ `means`."""

    residuals: Matrix
    means: Array
    design: Design
    dimension: int
    """Of the space in which the residuals vary."""
    rounding: Array | None = None
    """`Problem.rounding`, if each variable has a unit of its own."""
    known: Any = None
    """The `CellScatters` if tall, or `residuals.gram` of the means, where they are at hand."""

    @property
    @abstractmethod
    def total(self) -> Array:
        """The residual sum of squares."""

    @abstractmethod
    def lengths(self, rows: Matrix) -> Array:
        """(..., n) squared lengths of the rows of a matrix, in the residuals' units."""

    @abstractmethod
    def pooled(self, rows: Array, contrasts: Array, trusted: np.ndarray) -> Outcome:
        """The test in which all residuals rotate."""

    @abstractmethod
    def scores(self, rows: Array, contrasts: Array, replicates: Replicates) -> tuple[Array, Array]:
        """`tall_scores` for each test and pairing."""

    def contrasts(self, rows: Array) -> Array:
        return matmul(rows, self.means[..., None, :, :])

    def within(self, most_variables: int) -> "tuple[Array, Tall] | None":
        """Which problems are tall with so few variables that vary, and their side; if any are."""
        return None

    def _rank(self, varying: Array, rows: int) -> Array:
        return namespace(varying).clip(varying, 1.0, float(min(rows, self.dimension)))


class Tall(Side):
    @cached_property
    def cells(self) -> CellScatters:
        return self.known or CellScatters.of(self.residuals, self.design, self.dimension)[0]

    @cached_property
    def scatter(self) -> Array:
        return self.cells.total()

    def within(self, most_variables: int) -> "tuple[Array, Tall] | None":
        xp = namespace(self.means)
        if self.rounding is None or self.dimension <= most_variables:
            return (xp.asarray(True), self) if self.dimension <= most_variables else None
        few = xp.count_nonzero(diagonal(self.scatter) > self.rounding**2, axis=-1) <= most_variables
        if not xp.any(few):
            return None
        cells, _ = CellScatters.of(self.residuals, self.design, most_variables)
        return few, replace(self, known=cells)

    def unpaired(self, plan: Plan, contrasts: Array, trusted: np.ndarray) -> Outcome:
        """The test in Welch's form."""
        xp, (*lead, h, p), df = namespace(contrasts), contrasts.shape, working(plan.df, contrasts)
        if plan.cells is None:
            parts = parts_by_subject(self.residuals, self.design, plan)
        else:
            parts = self.cells.parts(plan)
        squares = xp.sum(xp.reshape(diagonal(parts), (*lead, -1, h, p)), axis=-2)
        noise = xp.sum(squares, axis=-2)
        rows = satterthwaite(sum_squares(squares**0.5 * self._scaling(noise, 1)[0], -1), df)
        units, varying = self._scaling(rows[..., None] * noise + sum_squares(contrasts, -2), 1)
        contrast = xp.reshape(contrasts * units, (*lead, 1, h * p))
        if self.rounding is not None:
            units = xp.concat([units] * h, axis=-1)[..., None, :, :]
            parts = parts * (units * units.mT)
        return welch_test(contrast, parts, df, h * self._rank(varying, p), trusted)

    @property
    def total(self) -> Array:
        return trace(self.scatter)

    def lengths(self, rows: Matrix) -> Array:
        if self.rounding is None:
            return rows.map(_row_squares)[..., 0]
        units = inverse_roots(diagonal(self.scatter), self.rounding**2)
        return rows.map(_row_squares, shared=[units[..., None] ** 2])[..., 0]

    def pooled(self, rows: Array, contrasts: Array, trusted: np.ndarray) -> Outcome:
        scatter = self.scatter[..., None, :, :]
        units, varying = self._scaling(diagonal(scatter) + sum_squares(contrasts, -2), 1)
        rank = self._rank(varying, self.dimension)
        return pooled_test(
            contrasts * units, scatter * units * units.mT, self.design.df, rank, trusted
        )

    def scores(self, rows: Array, contrasts: Array, replicates: Replicates) -> tuple[Array, Array]:
        xp, (h, p) = namespace(contrasts), contrasts.shape[-2:]
        others, used = replicates.split(replicates.patterns.over(self.residuals))
        rows = _above(contrasts[..., None, :, :], others)
        scatter = gram(rows)
        if replicates.spare:
            scatter += self.scatter[..., None, None, :, :]
            scatter -= gram(used)
        units, varying = self._scaling(diagonal(scatter), 2)
        if self.rounding is not None:
            rows, scatter = rows * units, scatter * units * units.mT
        rank = self._rank(varying, rows.shape[-2] + replicates.spare)
        return tall_scores(xp.reshape(rows, (*rows.shape[:-2], -1, h, p)), scatter, rank)

    def _scaling(self, squares: Array, axes: int) -> tuple[Array, Array]:
        """A row of units for sums of squares with some more `axes`, and how many are not zero."""
        xp = namespace(squares)
        units = xp.ones_like(squares)
        if self.rounding is not None:
            least = self.rounding**2 + CANCELLED * diagonal(self.scatter)
            units = inverse_roots(squares, least[(..., *[None] * axes, slice(None))])
        return units[..., None, :], xp.sum(xp.sign(units), axis=-1)


class Wide(Side):
    """Variables that share a unit need only one Gram matrix, which `_blocks` extends."""

    @cached_property
    def _gram(self) -> tuple[Array, Array]:
        return self.known or self.residuals.gram(self.means.mT)

    @property
    def total(self) -> Array:
        return trace(self._gram[0])

    def lengths(self, rows: Matrix) -> Array:
        return diagonal(self._gram[0]) if rows is self.residuals else rows.reduce(_squares, [])

    def pooled(self, rows: Array, contrasts: Array, trusted: np.ndarray) -> Outcome:
        none = filled((1, 1, 0, self.residuals.source.short), 0.0, contrasts)
        *blocks, varying = self._blocks(rows, contrasts, none, none)
        inner, rank = _bordered(*blocks)[..., 0, :, :], self._rank(varying, self.dimension)
        return pooled_wide_test(inner, contrasts.shape[-2], self.design.df, rank[..., 0], trusted)

    def scores(self, rows: Array, contrasts: Array, replicates: Replicates) -> tuple[Array, Array]:
        h, (maps, used) = contrasts.shape[-2], replicates.split(replicates.patterns.dense())
        used = used if replicates.spare else None
        within, cross, between, varying = self._blocks(rows, contrasts, maps, used)
        # The inner products of the rotating rows with the residuals, and with each other.
        cross = _above(cross, matmul(maps, within))
        between = side_by_side(
            _above(between, matmul(maps, cross[..., :h, :].mT)), matmul(cross, maps.mT)
        )
        rank = self._rank(varying, between.shape[-1] + replicates.spare)
        if used is not None:  # the spare rows are R − F′F R, for the rows F that are used
            half = matmul(used, within)
            half = matmul(used.mT, half - matmul(matmul(half, used.mT) / 2, used))
            cross = cross - matmul(matmul(cross, used.mT), used)
            between = _bordered(within - half - half.mT, cross, between)
        return wide_scores(between, replicates.count + 1, h, rank + 0 * between[..., 0, 0])

    def _blocks(
        self, rows: Array, contrasts: Array, maps: Array, used: Array | None
    ) -> tuple[Array, Array, Array, Array]:
        """RR′, ZR′, ZZ′ and the number of variables, with axes for the tests and the pairings."""
        within, product = self._gram
        cross, between = matmul(rows, product.mT[..., None, :, :]), gram(contrasts.mT)
        varying = 0 * between[..., :1, 0] + self.dimension
        return (
            within[..., None, None, :, :],
            cross[..., None, :, :],
            between[..., None, :, :],
            varying,
        )


class ScaledWide(Wide):
    """Each pairing has units of its own, and so a Gram matrix of its own. One test at a time."""

    @cached_property
    def _sums(self) -> tuple[Array, Array, Array]:
        return self.residuals.reduce(_scaled_squares, [self._least])

    @property
    def _least(self) -> Array:
        assert self.rounding is not None
        return self.rounding[..., None] ** 2

    @property
    def total(self) -> Array:
        return self._sums[1]

    def lengths(self, rows: Matrix) -> Array:
        if rows is self.residuals:
            return self._sums[0]
        return rows.reduce(_scaled_squares, [self._least])[0]

    def within(self, most_variables: int) -> "tuple[Array, Tall] | None":
        """Constant columns must change nothing, even if they alone make the data wide."""
        xp, few = namespace(self.means), self._sums[2] <= most_variables
        if not xp.any(few):
            return None
        dense, least = self.residuals.dense(), self._least.mT
        spread = xp.max(self.means, axis=-2, keepdims=True) - xp.min(
            self.means, axis=-2, keepdims=True
        )
        varies = 2 * working(sum_squares(dense, -2)[..., None, :] > least) + working(
            spread**2 > least
        )
        order = xp.argsort(-varies, axis=-1)[..., : self.design.df]
        dense, means, least = (
            xp.take_along_axis(x, order, axis=-1) for x in (dense, self.means, least)
        )
        tall = Matrix.of(self.residuals.source.holding(dense).oriented(wide=False))
        side = Tall(tall, means, self.design, self.design.df, least[..., 0, :] ** 0.5)
        return side.within(most_variables)

    def _blocks(
        self, rows: Array, contrasts: Array, maps: Array, used: Array | None
    ) -> tuple[Array, Array, Array, Array]:
        n, along = self.residuals.source.short, [contrasts[..., 0, :, :].mT, self._least]
        inner, varying = self.residuals.reduce(_scaled_grams, along, [maps, used])
        return inner[..., :n, :n], inner[..., n:, :n], inner[..., n:, n:], varying


def _scaled_grams(
    columns: Array, contrasts: Array, least: Array, maps: Array, used: Array | None
) -> tuple[Array, Array]:
    xp, joined = namespace(columns), side_by_side(columns, contrasts)
    everything, grams, varying = sum_squares(columns, -1), [], []
    own = sum_squares(contrasts, -1) + (0.0 if used is None else everything)
    for pairing in range(maps.shape[-3]):
        squares = own + sum_squares(matmul(columns, maps[..., 0, pairing, :, :].mT), -1)
        if used is not None:
            squares -= sum_squares(matmul(columns, used[..., 0, pairing, :, :].mT), -1)
        units = inverse_roots(squares, least[..., 0] + CANCELLED * everything)
        grams.append(gram(units[..., None] * joined))
        varying.append(xp.sum(xp.sign(units), axis=-1))
    return xp.stack(grams, axis=-3)[..., None, :, :, :], xp.stack(varying, axis=-1)[..., None, :]


def _scaled_squares(columns: Array, least: Array) -> tuple[Array, Array, Array]:
    xp, squares = namespace(columns), columns * columns
    sums = xp.sum(squares, axis=-1)
    weights = inverse_roots(sums, least[..., 0])[..., None] ** 2
    return (
        matmul(squares.mT, weights)[..., 0],
        xp.sum(sums, axis=-1),
        xp.sum(xp.sign(weights), axis=(-2, -1)),
    )


def _squares(columns: Array) -> Array:
    return sum_squares(columns, -2)


def _row_squares(rows: Array, weights: Array | None = None) -> Array:
    return sum_squares(rows, -1)[..., None] if weights is None else matmul(rows * rows, weights)


def inverse_roots(squares: Array, least: Array) -> Array:
    """One over the roots, and 0 for variables that do not vary."""
    return namespace(squares).where(squares > least, squares**-0.5, 0.0)


def _above(first: Array, second: Array) -> Array:
    xp = namespace(first)
    return xp.concat(
        [xp.broadcast_to(first, (*second.shape[:-2], *first.shape[-2:])), second], axis=-2
    )


def _bordered(corner: Array, below: Array, last: Array) -> Array:
    return _above(side_by_side(corner, below.mT), side_by_side(below, last))
