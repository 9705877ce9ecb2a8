"""The ridge weight (S + λI)⁻¹: a ridge regression of each curve's coefficients on its remainder.

U is a curve's own least-squares coefficients and V is what the basis leaves of it. `scores` are
the residuals of U, W those of V, and K = W W′.
"""

import math
from dataclasses import dataclass, replace

from hdsdr.backend.arrays import Array, namespace, trace
from hdsdr.backend.kernels import matmul, squared_norm, updated_gram
from hdsdr.blocks import Matrix
from hdsdr.growth.weights.base import Weight
from hdsdr.growth.weights.estimate import Estimate, from_influence, left_out
from hdsdr.growth.weights.identity import identity_fit, residual_scores
from hdsdr.growth.weights.penalty import Regression, likeliest_penalty
from hdsdr.inference.rotation.sandwich import CellScatters
from hdsdr.linear.choice import choose
from hdsdr.linear.faults import Fault, with_fault
from hdsdr.linear.leverage import remainder
from hdsdr.linear.problem import Problem

NEARLY_WIDE = 0.9  # from here on, K costs less than W′W with a further pass for the leverages


@dataclass(frozen=True, eq=False)
class Split:
    """A problem split by its basis, with the short-side summaries of W from one more pass."""

    problem: Problem
    basis: Array
    scores: Array
    rest: Matrix
    """W."""
    rest_means: Array
    """(..., p, k): the group means of V."""
    gram: Array
    """K when wide, W′W when tall."""
    product: Array
    """W @ rest_means when wide, W′ @ scores when tall."""
    cells: CellScatters | None = None
    """The parts of W′W."""

    @classmethod
    def of(cls, problem: Problem, basis: Array) -> "Split":
        p, q = basis.shape
        if p - q > NEARLY_WIDE * problem.design.df:
            problem = replace(problem, source=problem.source.oriented(wide=True))
        scores, rest_means = residual_scores(problem, basis), problem.means_beside(basis)
        rest = problem.residuals.minus(scores, basis.mT)
        if problem.source.wide:
            return cls(problem, basis, scores, rest, rest_means, *rest.gram(rest_means))
        cells, product = CellScatters.of(rest, problem.design, p - q, scores)
        return cls(problem, basis, scores, rest, rest_means, cells.total(), product, cells)

    @property
    def is_empty(self) -> Array:
        """Whether the curves vary only within the span of the basis."""
        total = trace(self.gram)
        return self.problem.is_rounding(total) | (total <= 1e-26 * squared_norm(self.scores))

    def scatter(self) -> Array:
        """S, for a tall problem, without another pass."""
        return updated_gram(self.gram, self.product, self.scores, self.basis)


@dataclass(frozen=True)
class Ridge(Weight):
    penalty: float | None = None
    """λ in mean eigenvalues; by default, that of restricted maximum likelihood."""

    name = "ridge"

    def fit(self, problem: Problem, basis: Array) -> Estimate:
        split = Split.of(problem, basis)
        plain = identity_fit(problem, basis, split.scores)
        shrunk = shrunk_fit(split, self.penalty)
        return choose(split.is_empty, plain._replace(penalty=problem.constant(math.nan)), shrunk)


def shrunk_fit(split: Split, penalty: float | None = None) -> Estimate:
    problem, design, xp = split.problem, split.problem.design, namespace(split.basis)
    product = None if problem.source.wide else split.product
    regression = Regression(split.gram, split.scores, product, design.df)
    if penalty is None:
        relative, whitener = likeliest_penalty(regression)
    else:
        relative = problem.constant(float(penalty))
        whitener = regression.whitener(relative)
    ridge = relative * regression.unit

    def solve(x: Array) -> Array:
        return matmul(whitener.mT, matmul(whitener, x))

    if problem.source.wide:
        dual = solve(split.scores)
        shift, residuals = matmul(split.product.mT, dual), dual * ridge[..., None, None]
        left = remainder(split.rest, design, whitener, ridge)
    else:
        slopes = solve(split.product)
        fitted, leverage = split.rest.expand_with_norms(slopes, whitener)
        shift, residuals = matmul(split.rest_means.mT, slopes), split.scores - fitted
        left = design.one_minus_leverage - leverage[..., None]
    influence = left_out(design, residuals, left)
    coef = (matmul(problem.means, split.basis) - shift).mT
    fault = with_fault(
        problem.fault, problem.is_rounding(squared_norm(split.scores)), Fault.NO_VARIATION
    )
    fault = with_fault(fault, ~xp.isfinite(squared_norm(coef)), Fault.PENALTY)
    covariance = from_influence(problem, influence)
    return Estimate(coef, covariance, influence, fault, relative)
