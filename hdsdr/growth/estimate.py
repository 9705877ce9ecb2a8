"""What every weight produces: coefficients of the orthonormal basis, and their covariance."""

import math
from enum import IntEnum
from typing import Any, NamedTuple

from hdsdr.backend.arrays import TINY, Array, cuts, namespace, side_by_side
from hdsdr.backend.kernels import matmul
from hdsdr.blocks.trees import tree_concat
from hdsdr.growth.design import Design
from hdsdr.growth.problem import Problem

SLAB_VALUES = 2**17


class Weight(IntEnum):
    """The weight used and, where "auto" chose it, the reason."""

    IDENTITY = 0
    PINV = 1
    RIDGE = 2
    KNOWN = 3
    LIKELIHOOD = 4
    SHRUNK = 5
    MISFIT = 6
    MOVED = 7
    NOTHING_TO_GAIN = 8


# The public name of each weight, and the reason for it.
WEIGHTS = [
    ("identity", "as requested"),
    ("pinv", "as requested"),
    ("ridge", "as requested"),
    ("known", "as given"),
    ("pinv", "maximum likelihood, since no misfit shows and subjects far outnumber times"),
    ("ridge", "since no misfit shows, but S is too poor an estimate of Σ to invert"),
    ("identity", "since the basis misfits: the curves are its best approximation of the means"),
    ("identity", "since weighting would pull the curves off the means, which they approximate"),
    ("identity", "since the data leave a weight nothing to improve"),
]


class Shares(NamedTuple):
    """Each class's share of the variances in a table of terms by groups."""

    factors: list[tuple[Array, Array]]
    """Pairs of shapes (..., classes, terms) and (..., classes, groups). Outer products add up."""
    df: Array

    def total(self) -> Array:
        return sum(matmul(within.mT, between) for within, between in self.factors)

    def errors(self) -> tuple[Array, Array]:
        """Standard errors and Satterthwaite's degrees of freedom, a slab of terms at a time."""
        within, between = self.factors[0]
        slabs = cuts(within.shape[-1], SLAB_VALUES // math.prod(between.shape))
        return tree_concat([self._errors(terms) for terms in slabs], axis=-2)

    def _errors(self, terms: slice) -> tuple[Array, Array]:
        xp, df = namespace(self.df), self.df[..., None, None]
        parts = xp.abs(sum(a[..., terms, None] * b[..., None, :] for a, b in self.factors))
        if parts.shape[-3] == 1:
            variance = parts[..., 0, :, :]
            return variance**0.5, xp.broadcast_to(df[..., 0, :, :], variance.shape)
        parts += TINY
        variance = xp.sum(parts, axis=-3)
        parts /= variance[..., None, :, :]
        return variance**0.5, 1 / xp.sum(parts**2 / df, axis=-3)


class Covariance(NamedTuple):
    """Cov(vec B) = Σ over classes of (C_g + inflation) ⊗ noise_g, where C_g is the design's."""

    noise: Array
    """(..., classes, q, q): the covariance of the estimator applied to one new curve."""
    df: Array
    """(..., classes)."""
    inflation: Array
    """(..., k, k): the price of estimating Σ in the exact conditional form; else zero."""

    def shares(
        self, design: Design, terms: Array, groups: Array, other: tuple[Array, Array] | None = None
    ) -> Shares:
        """Those of the variances of terms @ B @ groups′.

        With `other` = (terms, groups), those of the covariances with these entries instead.
        """
        xp = namespace(self.noise)
        other_terms, other_groups = other or (terms, groups)
        within = xp.sum((terms @ self.noise) * other_terms, axis=-1)
        loadings = matmul(groups, design.classes.loadings)
        products = loadings * (matmul(other_groups, design.classes.loadings) if other else loadings)
        between = matmul(products, design.classes.owners)
        between = (
            between + xp.sum(matmul(groups, self.inflation) * other_groups, axis=-1)[..., None]
        )
        return Shares([(within, between.mT)], self.df)


class Distances(NamedTuple):
    """Squared lengths, in the metric of the weight, of what the basis leaves."""

    means: Array
    """(..., k, k): the inner products of the group means."""
    typical: Array
    """(..., classes): the mean for a new curve."""
    variance: Array

    @classmethod
    def of(cls, design: Design, means: Array, remainder: Array) -> "Distances":
        xp, usable = namespace(means), (design.slack > 0) & (remainder > 0)
        each = xp.where(usable, design.slack / remainder - 1, 0.0)
        moments = design.classes.average(each, side_by_side(xp.sign(each), each))[..., 0, :]
        return cls(means, moments[..., 0], moments[..., 1] - moments[..., 0] ** 2)


class Estimate(NamedTuple):
    coef: Array
    """(..., q, k)."""
    covariance: Covariance
    influence: Array
    """(..., n, q): the estimator applied to each subject's left-out residual, or None.

    A `Crowd` keeps the (..., classes, p, q) maps that would give these.
    """
    weight: Array
    penalty: Array
    fault: Array
    plug_in: Array | None = None
    """(A′S⁺A)⁻¹, for the weight S⁺."""
    distances: Distances | None = None
    strength: Array | None = None
    """The share that "auto" took of the move from the identity's fit to the weight's."""
    trace_test: Any = None
    """The `Outcome` of the trace test for lack of fit, where choosing the weight took it."""


def from_influence(problem: Problem, influence: Array, lost: Array | float = 0.0) -> Covariance:
    """The covariance that leave-one-out terms give. `lost` is added to the reciprocal df."""
    design, k = problem.design, problem.means.shape[-2]
    df = 1 / (1 / design.classes.df + (problem.constant(0.0) + lost)[..., None])
    return Covariance(design.classes.average(influence, influence), df, problem.constant(0.0, k, k))


def left_out(design: Design, residuals: Array, remainder: Array) -> Array:
    """Leave-one-out terms from residuals and the diagonal of the map that made them."""
    usable = (design.slack > 0) & (remainder > 0)
    return residuals * namespace(residuals).where(usable, design.slack**0.5 / remainder, 0.0)
