"""The rotation test's view of wide data: inner products of the subjects."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from hdsdr.backend.arrays import Array, diagonal, filled, namespace, side_by_side, trace, working
from hdsdr.backend.kernels import gram, matmul, sum_squares
from hdsdr.blocks import Matrix
from hdsdr.inference.outcome import Outcome
from hdsdr.inference.rotation.plan import Plan
from hdsdr.inference.rotation.replicates import Replicates
from hdsdr.inference.rotation.ridges import Scores, pooled_wide_test, wide_scores
from hdsdr.inference.rotation.side import CANCELLED, Side, above, first_axes, inverse_roots
from hdsdr.inference.rotation.skewness import Skewness, class_powers
from hdsdr.inference.rotation.tall import Tall
from hdsdr.inference.rotation.whitening_bias import Whitening


class Wide(Side):
    """Variables that share a unit need only one Gram matrix, which `_blocks` extends."""

    @cached_property
    def _gram(self) -> tuple[Array, Array]:
        return self.known or self.residuals.gram(self.means.mT)

    @property
    def total(self) -> Array:
        return trace(self._gram[0])

    @cached_property
    def skewness(self) -> Skewness:
        within, product = self._gram
        duals = first_axes(within, 1.0)
        return self._along_axes(matmul(within, duals), matmul(product.mT, duals))

    @cached_property
    def whitening(self) -> Whitening:
        within = self._gram[0]
        rank = self._rank(0 * trace(within) + self._varying, self.design.df)
        return Whitening.of(self.residuals, self.design, within, rank)

    def whitened_products(self, rows: Array) -> Array:
        products = matmul(self._gram[1][..., None, :, :], rows.mT)
        return matmul(self.whitening.inverse[..., None, :, :], products)

    @property
    def _varying(self) -> Array:
        return self.dimension

    def lengths(self, rows: Matrix) -> Array:
        return diagonal(self._gram[0]) if rows is self.residuals else rows.reduce(_squares, [])

    def pooled(self, rows: Array, trusted: np.ndarray) -> Outcome:
        contrasts = self.contrasts(rows)
        none = filled((1, 1, 0, self.residuals.source.short), 0.0, contrasts)
        *blocks, varying = self._blocks(rows, contrasts, none, none)
        inner, rank = _bordered(*blocks)[..., 0, :, :], self._rank(varying, self.dimension)
        return pooled_wide_test(inner, contrasts.shape[-2], self.design.df, rank[..., 0], trusted)

    def scores(self, rows: Array, contrasts: Array, replicates: Replicates) -> tuple[Array, Array]:
        h, (maps, used) = contrasts.shape[-2], replicates.split(replicates.patterns.dense())
        used = used if replicates.spare else None
        within, cross, between, varying = self._blocks(rows, contrasts, maps, used)
        # The inner products of the rotating rows with the residuals, and with each other.
        cross = above(cross, matmul(maps, within))
        between = side_by_side(
            above(between, matmul(maps, cross[..., :h, :].mT)), matmul(cross, maps.mT)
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
    def _columns(self) -> "_Columns":
        classes = self.design.classes
        shared = [classes.codes[:, None], classes.count]
        return self.residuals.map(_column_sums, [self._least], shared)

    @cached_property
    def _gram(self) -> tuple[Array, Array]:
        return self.residuals.reduce(_scaled_gram, [self._columns.units, self.means.mT])

    @property
    def _least(self) -> Array:
        assert self.rounding is not None
        return self.rounding[..., None] ** 2

    @property
    def _varying(self) -> Array:
        xp = namespace(self.means)
        return xp.sum(xp.sign(self._columns.units), axis=(-2, -1))

    @property
    def total(self) -> Array:
        return namespace(self.means).sum(self._columns.whole, axis=(-2, -1))

    @cached_property
    def skewness(self) -> Skewness:
        _, units, squares, cubes = (x.mT for x in self._columns)
        return Skewness.of(
            self.design, self.means * units, (squares, cubes), (self.residuals, units)
        )

    def lengths(self, rows: Matrix) -> Array:
        if rows is self.residuals:
            return rows.reduce(_scaled_lengths, [self._columns.units])
        return rows.reduce(_own_lengths, [self._least])

    def at_most(self, variables: int) -> Array:
        return self._varying <= variables

    def unpaired(self, plan: Plan, rows: Array) -> Scores:
        """Constant columns must change nothing, even if they alone make the data wide."""
        xp, least, df = namespace(rows), self._least.mT, self.design.df
        within = xp.sum(self.skewness.variances, axis=-2, keepdims=True) > 0
        between = sum_squares(self.contrasts(rows), -2) > least
        order = xp.argsort(-2 * working(within) - working(between), axis=-1)
        places = working(xp.argsort(order, axis=-1)).mT
        dense = self.residuals.reduce(_first_columns, [places], [df])
        means, least = (
            xp.take_along_axis(x, order[..., :df], axis=-1) for x in (self.means, least)
        )
        tall = Matrix.of(self.residuals.source.holding(dense).oriented(wide=False))
        return Tall(tall, means, self.design, df, least[..., 0, :] ** 0.5).unpaired(plan, rows)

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


class _Columns(NamedTuple):
    whole: Array
    """(..., p, 1) sums of squares."""
    units: Array
    squares: Array
    """(..., p, classes), in those units."""
    cubes: Array


def _column_sums(columns: Array, least: Array, codes: np.ndarray, count: int) -> _Columns:
    units = inverse_roots(whole := sum_squares(columns, -1)[..., None], least)
    return _Columns(whole, units, *(x.mT for x in class_powers((units * columns).mT, codes, count)))


def _scaled_lengths(columns: Array, units: Array) -> Array:
    return matmul((columns * columns).mT, units * units)[..., 0]


def _own_lengths(columns: Array, least: Array) -> Array:
    return _scaled_lengths(columns, inverse_roots(sum_squares(columns, -1)[..., None], least))


def _scaled_gram(columns: Array, units: Array, means: Array) -> tuple[Array, Array]:
    columns = units * columns
    return gram(columns), matmul(columns.mT, units * means)


def _first_columns(columns: Array, places: Array, count: int) -> Array:
    return matmul(columns.mT, working(places == working(np.arange(count), places)))


def _squares(columns: Array) -> Array:
    return sum_squares(columns, -2)


def _bordered(corner: Array, below: Array, last: Array) -> Array:
    return above(side_by_side(corner, below.mT), side_by_side(below, last))
