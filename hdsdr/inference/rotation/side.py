"""What the rotation test takes from the data, by way of the short side.

With `rounding`, each variable is scaled by its root sum of squares over the rows of X. That too is
a function of X′X, so the test keeps its law, and is free of units.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from hdsdr.backend.arrays import Array, finite_or_zero, namespace
from hdsdr.backend.kernels import matmul, outer_eigh
from hdsdr.blocks import Matrix
from hdsdr.design.between import Design
from hdsdr.inference.outcome import Outcome
from hdsdr.inference.rotation.plan import Plan
from hdsdr.inference.rotation.replicates import Replicates
from hdsdr.inference.rotation.ridges import Scores
from hdsdr.inference.rotation.skewness import Skewness, class_powers
from hdsdr.inference.rotation.whitening_bias import Whitening

FIRST_AXES = 3
CANCELLED = 1e-13  # of a sum of squares: what subtracting all of it may leave


@dataclass(frozen=True, eq=False)
class Side(ABC):
    """Contrasts have the shape (..., tests, h, p), and are (..., tests, h, k) `rows` @ `means`."""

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
    def pooled(self, rows: Array, trusted: np.ndarray) -> Outcome:
        """The test in which all residuals rotate."""

    @abstractmethod
    def scores(self, rows: Array, contrasts: Array, replicates: Replicates) -> tuple[Array, Array]:
        """`tall_scores` for each test and pairing."""

    @property
    @abstractmethod
    def skewness(self) -> Skewness:
        """Along the variables if each has its own unit, and else along the first principal axes."""

    @property
    @abstractmethod
    def whitening(self) -> Whitening: ...

    @abstractmethod
    def whitened_products(self, rows: Array) -> Array:
        """(..., tests, n, h): those of the residuals with the contrasts, after `whitening`."""

    def contrasts(self, rows: Array) -> Array:
        return matmul(rows, self.means[..., None, :, :])

    def at_most(self, variables: int) -> Array:
        """Which problems have no more variables that vary, and can have `unpaired` scores."""
        return np.False_

    def unpaired(self, plan: Plan, rows: Array) -> Scores:
        """Those of Welch's form."""
        raise NotImplementedError

    def _along_axes(self, scores: Array, means: Array) -> Skewness:
        """For (..., n, axes) scores of length one, or zero."""
        classes = self.design.classes
        powers = class_powers(scores, classes.codes[:, None], classes.count)
        return Skewness.of(self.design, means, powers)

    def _rank(self, varying: Array, rows: int) -> Array:
        return namespace(varying).clip(varying, 1.0, float(min(rows, self.dimension)))


def first_axes(short_gram: Array, power: float) -> Array:
    """The leading eigenvectors over that power of their values, or zero if those are rounding."""
    values, vectors = outer_eigh(
        finite_or_zero(short_gram), 0, min(FIRST_AXES, short_gram.shape[-1])
    )
    return vectors * inverse_roots(values, CANCELLED * values[..., -1:])[..., None, :] ** (
        2 * power
    )


def inverse_roots(squares: Array, least: Array) -> Array:
    """One over the roots, and 0 for variables that do not vary."""
    return namespace(squares).where(squares > least, squares**-0.5, 0.0)


def above(first: Array, second: Array) -> Array:
    xp = namespace(first)
    return xp.concat(
        [xp.broadcast_to(first, (*second.shape[:-2], *first.shape[-2:])), second], axis=-2
    )
