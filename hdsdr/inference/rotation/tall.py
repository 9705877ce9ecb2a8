"""The rotation test's view of tall data: p × p scatters."""

from functools import cached_property

import numpy as np

from hdsdr.backend.arrays import Array, diagonal, namespace, trace, working
from hdsdr.backend.kernels import gram, matmul, sum_squares
from hdsdr.backend.threads import serial_blas
from hdsdr.blocks import Matrix
from hdsdr.inference.outcome import Outcome
from hdsdr.inference.rotation.plan import Plan
from hdsdr.inference.rotation.replicates import Replicates
from hdsdr.inference.rotation.ridges import Scores, pooled_test, tall_scores
from hdsdr.inference.rotation.sandwich import CellScatters, parts_by_subject
from hdsdr.inference.rotation.side import CANCELLED, Side, above, first_axes, inverse_roots
from hdsdr.inference.rotation.skewness import Skewness, class_powers
from hdsdr.inference.rotation.welch import satterthwaite, welch_scores
from hdsdr.inference.rotation.whitening_bias import Whitening


class Tall(Side):
    @cached_property
    def cells(self) -> CellScatters:
        return self.known or CellScatters.of(self.residuals, self.design, self.dimension)[0]

    @cached_property
    def scatter(self) -> Array:
        return self.cells.total()

    @property
    def total(self) -> Array:
        return trace(self.scatter)

    @cached_property
    def skewness(self) -> Skewness:
        if self.rounding is None:
            axes = first_axes(self.scatter, 0.5)
            return self._along_axes(self.residuals.times(axes), matmul(self.means, axes))
        classes, units = self.design.classes, self._units[..., None, :]
        powers = self.residuals.reduce(
            _scaled_powers, [classes.codes[:, None]], [units, classes.count]
        )
        return Skewness.of(self.design, self.means * units, powers, (self.residuals, units))

    @cached_property
    def whitening(self) -> Whitening:
        units, varying = self._scaling(diagonal(self.scatter), 0)
        rank = self._rank(varying, self.design.df)
        return Whitening.of(self.residuals, self.design, self.scatter, rank, units)

    def whitened_products(self, rows: Array) -> Array:
        xp, (*batch, tests, h, p) = namespace(rows), (contrasts := self.contrasts(rows)).shape
        slopes = matmul(self.whitening.inverse, xp.reshape(contrasts, (*batch, -1, p)).mT)
        products = xp.reshape(self.residuals.times(slopes), (*batch, -1, tests, h))
        return xp.moveaxis(products, -2, -3)

    @property
    def _units(self) -> Array:
        assert self.rounding is not None
        return inverse_roots(diagonal(self.scatter), self.rounding**2)

    def lengths(self, rows: Matrix) -> Array:
        shared = [] if self.rounding is None else [self._units[..., None] ** 2]
        return rows.map(_row_squares, shared=shared)[..., 0]

    def pooled(self, rows: Array, trusted: np.ndarray) -> Outcome:
        contrasts, scatter = self.contrasts(rows), self.scatter[..., None, :, :]
        units, varying = self._scaling(diagonal(scatter) + sum_squares(contrasts, -2), 1)
        rank = self._rank(varying, self.dimension)
        return pooled_test(
            contrasts * units, scatter * units * units.mT, self.design.df, rank, trusted
        )

    def scores(self, rows: Array, contrasts: Array, replicates: Replicates) -> tuple[Array, Array]:
        xp, (h, p) = namespace(contrasts), contrasts.shape[-2:]
        others, used = replicates.split(replicates.patterns.over(self.residuals))
        rows = above(contrasts[..., None, :, :], others)
        scatter = gram(rows)
        if replicates.spare:
            scatter += self.scatter[..., None, None, :, :]
            scatter -= gram(used)
        units, varying = self._scaling(diagonal(scatter), 2)
        if self.rounding is not None:
            rows, scatter = rows * units, scatter * units * units.mT
        rank = self._rank(varying, rows.shape[-2] + replicates.spare)
        return tall_scores(xp.reshape(rows, (*rows.shape[:-2], -1, h, p)), scatter, rank)

    def at_most(self, variables: int) -> Array:
        if self.rounding is None or self.dimension <= variables:
            return np.bool_(self.dimension <= variables)
        return namespace(self.means).count_nonzero(self._units, axis=-1) <= variables

    def unpaired(self, plan: Plan, rows: Array) -> Scores:
        assert plan.parts
        xp, contrasts = namespace(rows), self.contrasts(rows)
        *lead, h, p = contrasts.shape
        df, boosts = working(plan.parts.df, rows), working(plan.parts.boosts(h), rows)
        if not plan.by_cell:
            parts = parts_by_subject(self.residuals, self.design, plan)
        elif self.dimension <= plan.most_variables:
            parts = self.cells.parts(plan)
        else:  # constant columns have hidden that some cells are large enough
            parts = CellScatters.of(self.residuals, self.design, plan.most_variables)[0].parts(plan)
        rank = 0 * contrasts[..., 0, 0] + h * self.dimension
        if self.rounding is not None:
            squares = xp.sum(xp.reshape(diagonal(parts), (*parts.shape[:-2], h, p)), axis=-2)
            pooled = xp.sum(boosts[..., None] * squares, axis=-2)
            count = satterthwaite(xp.sum(squares * self._scaling(pooled, 1)[0] ** 2, axis=-1), df)
            units, varying = self._scaling(
                count[..., None] * pooled + sum_squares(contrasts, -2), 1
            )
            contrasts, rank = contrasts * units, h * self._rank(varying, p)
            units = xp.concat([units] * h, axis=-1)[..., None, :, :]
            parts = parts * (units * units.mT)
        with serial_blas():  # its matrices are too small to be worth two libraries' threads
            return welch_scores(xp.reshape(contrasts, (*lead, 1, h * p)), parts, df, boosts, rank)

    def _scaling(self, squares: Array, axes: int) -> tuple[Array, Array]:
        """A row of units for sums of squares with some more `axes`, and how many are not zero."""
        xp = namespace(squares)
        units = xp.ones_like(squares)
        if self.rounding is not None:
            least = self.rounding**2 + CANCELLED * diagonal(self.scatter)
            units = inverse_roots(squares, least[(..., *[None] * axes, slice(None))])
        return units[..., None, :], xp.sum(xp.sign(units), axis=-1)


def _scaled_powers(rows: Array, codes: np.ndarray, units: Array, count: int) -> tuple[Array, Array]:
    return class_powers(rows * units, codes, count)


def _row_squares(rows: Array, weights: Array | None = None) -> Array:
    return sum_squares(rows, -1)[..., None] if weights is None else matmul(rows * rows, weights)
