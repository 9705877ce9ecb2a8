"""Second looks at the data, made on demand: lack of fit, Σ and the likelihood, and outliers."""

import math

from hdsdr.backend.arrays import TINY, Array, identity, namespace, trace
from hdsdr.backend.kernels import (
    add_to_diagonal,
    cholesky,
    gram,
    inverse_root,
    log_determinant,
    qr_triangle,
)
from hdsdr.design.between import Design
from hdsdr.growth.weights import misfit
from hdsdr.growth.weights.pinv import pinv_targets
from hdsdr.growth.weights.ridge import Split
from hdsdr.inference.classical import classical
from hdsdr.inference.hypothesis import Hypothesis
from hdsdr.inference.outcome import Outcome
from hdsdr.inference.rotation.effort import Effort
from hdsdr.linear.choice import choose
from hdsdr.linear.leverage import remainder
from hdsdr.linear.problem import Problem

OUTLIER_PENALTY = 0.1  # in mean eigenvalues


def lack_of_fit(problem: Problem, basis: Array, by_likelihood: bool) -> Outcome:
    """The default test; for a maximum likelihood fit, Rao's exact likelihood ratio test."""
    design, (p, q) = problem.design, basis.shape
    groups = identity(len(design.names), basis)
    outcome = misfit.lack_of_fit(Split.of(problem, basis), groups, Effort.usual(problem.source))
    if not by_likelihood:
        return outcome
    scatter = problem.scatter()
    if not namespace(basis).any(regular := scatter.root.rank == p):
        return outcome
    left = qr_triangle(scatter.whiten(pinv_targets(problem, basis)))[..., q:, q:]
    exact = classical("wilks", left @ Hypothesis.of(design, groups).rows.mT, p - q, design.df)
    return choose(regular, exact, outcome)


def residual_scatter(problem: Problem) -> tuple[Array, Array, Array]:
    """S, for p ≤ n′, with its inverse root and its rank."""
    scatter, _ = problem.residuals.gram()
    root = problem.scatter(scatter).root
    return scatter, root.whitener if root.span is None else 0 * scatter, root.rank


def likelihood(
    design: Design, misfit: Array, scatter: Array, whitener: Array, rank: Array
) -> tuple[Array, Array]:
    """The maximum likelihood Σ and log-likelihood, given the group means less their curves.

    The log-likelihood is infinite where S is singular.
    """
    xp, n, p = namespace(scatter), design.matrix.shape[0], scatter.shape[-1]
    between = design.standardized(misfit)
    update = identity(between.shape[-2], scatter) + gram(whitener @ between.mT)
    logdet = log_determinant(cholesky(update)) - log_determinant(whitener) - p * math.log(n)
    loglik = -n / 2 * (p * math.log(2 * math.pi) + logdet + p)
    return (scatter + gram(between)) / n, xp.where(rank == p, loglik, math.inf)


def outlier_scores(problem: Problem) -> Array:
    """Each subject's ridge Mahalanobis distance from the others, over the median distance."""
    design, residuals, xp = problem.design, problem.residuals, namespace(problem.means)
    short_gram, _ = residuals.gram()
    ridge = OUTLIER_PENALTY * trace(short_gram) / min(design.df, problem.source.shape[-1]) + TINY
    whitener = inverse_root(add_to_diagonal(short_gram, ridge), overwrite=True)
    room, left = design.one_minus_leverage, remainder(residuals, design, whitener, ridge)
    squared = xp.where(room > 0, room / left - 1, math.nan)[..., 0]
    middle = int(xp.sum(xp.sign(room))) // 2  # NaN sorts last
    return xp.abs(squared / xp.sort(squared, axis=-1)[..., middle : middle + 1]) ** 0.5
