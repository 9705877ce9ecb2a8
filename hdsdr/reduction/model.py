"""A fitted reduction, dense or sparse, behind one interface for the estimators."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.random import SeedSequence

from hdsdr.backend.arrays import Array, computing_on, filled, namespace, working
from hdsdr.backend.kernels import sum_squares
from hdsdr.blocks import Matrix, Source
from hdsdr.linalg.scatter import check_magnitude
from hdsdr.reduction.coordinates import coordinate_test
from hdsdr.reduction.dimension import (
    FIRST_ROWS,
    PERMUTATIONS,
    count_rejections,
    dimension_test,
    estimate_dimension,
)
from hdsdr.reduction.fit import Fit, Predictors, Settings, fit
from hdsdr.reduction.kernels import directional
from hdsdr.reduction.response import Response
from hdsdr.reduction.results import CoordinateTest, DimensionTest
from hdsdr.reduction.sparse import Halves, Sparse, sparse_fit

PICKLED_VALUES = 2**20  # a larger X stays out of a pickle


@dataclass(eq=False)
class Model:
    fit: Fit
    seed: SeedSequence
    sparse: Sparse | None = None
    halves: Halves | None = None
    known: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(
        cls, X: Predictors, y: Response, settings: Settings, seed: SeedSequence, sparse: int
    ) -> "Model":
        """`sparse` is the least number of predictors to select, or 0 to keep all."""
        if not sparse:
            return cls(fit(X, y, settings), seed)
        selected, which = sparse_fit(X, y, settings, sparse)
        return cls(selected, seed, which, Halves(X, y, settings))

    def dimension(self) -> int:
        """Estimated when first asked for: a fit with a given dimension does not pay for it."""
        if "dimension" not in self.known:
            if self.halves is None:
                found = estimate_dimension(self.fit, self.seed)
            else:
                found = count_rejections(
                    self.dimension_test("auto", FIRST_ROWS, PERMUTATIONS).pvalue
                )
            self.known["dimension"] = min(found, self.fit.solution.most)
        return self.known["dimension"]

    def dimension_test(self, form: str, count: int | None, permutations: int) -> DimensionTest:
        if self.halves is None:
            return dimension_test(self.fit, form, count, permutations, self.seed)
        return self.halves.dimension_test(form, count, permutations, self.seed)

    def coordinate_test(self, columns: np.ndarray, form: str) -> CoordinateTest:
        if self.halves is None:
            return coordinate_test(self.fit, columns, form)
        return self.halves.coordinate_test(columns, form)

    def eigenvalues(self) -> Array:
        """On each method's customary scale, which for OLS and pHd has the units of y."""
        solution = self.fit.solution
        method, values, unit = solution.method, solution.values, solution.scores.unit
        if method.hessian:
            return (
                values * unit if solution.scores.df == 1 else namespace(values).abs(values) ** 0.5
            )
        if method.most_slices:
            return values * 2 if method.kernel is directional else values
        return values * solution.n**2 * unit * unit

    def directions(self, count: int) -> tuple[Array, Array]:
        """The (1, p) mean of X and the leading (p, count) directions, of unit variance."""
        mean, directions = self.fit.to_predictors(self.fit.solution.directions(count))
        if self.sparse is None:
            return mean, directions
        return self.sparse.selection.mean, self.sparse.spread(directions)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves a large X behind, having first settled the dimension, which needs it."""
        X = (self.sparse or self.fit).predictors.held
        if X is None or (X.resident and math.prod(X.shape) <= PICKLED_VALUES):
            return self.__dict__
        with computing_on(X.like):
            self.dimension()
        gone = Predictors(None)
        if self.sparse is None or self.halves is None:
            return {**self.__dict__, "fit": replace(self.fit, predictors=gone)}
        sparse, halves = (
            replace(self.sparse, predictors=gone),
            replace(self.halves, predictors=gone),
        )
        return {**self.__dict__, "sparse": sparse, "halves": halves}


def signed_lengths(directions: Array) -> Array:
    """What to divide columns by, for unit length and a positive entry of largest magnitude."""
    xp = namespace(directions)
    highest, lowest = xp.max(directions, axis=0), xp.min(directions, axis=0)
    largest = xp.where(highest >= -lowest, highest, lowest)
    return largest * xp.sqrt(sum_squares(directions / largest, -2))


def project(source: Source, mean: Array, directions: Array) -> Array:
    """(X − mean) @ directions in float64, on the device of X: one pass."""
    like = source.like
    centred = Matrix.of(source).minus(filled((source.shape[0], 1), 1.0, like), working(mean, like))
    index = centred.times(working(directions, like))
    check_magnitude(1 + 0 * namespace(index).sum(index), source, "X")
    return index
