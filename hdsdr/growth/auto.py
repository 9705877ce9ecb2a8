"""`weight="auto"`: a weight only where the basis fits, and only as much as S can bear.

Every weighted estimator assumes that the basis describes the means exactly, and leaves the data
where it does not. So tests stand between the identity weight and a better one, and a weight that
gains much, which is one that a misfit would bias much, is taken only in part.
"""

from collections.abc import Callable
from typing import NamedTuple

from hdsdr.backend.arrays import TINY, Array, identity, namespace, side_by_side, trace, working
from hdsdr.backend.kernels import inverse_root, matmul
from hdsdr.growth.crowd import Crowd
from hdsdr.growth.estimate import Covariance, Estimate, Weight
from hdsdr.growth.fixed import identity_fit
from hdsdr.growth.misfit import hausman, trace_lack_of_fit, weighted_lack_of_fit
from hdsdr.growth.pinv import affords_likelihood, likelihood_fit
from hdsdr.growth.problem import Problem, choose
from hdsdr.growth.ridge import JITTER, Split, shrunk_fit
from hdsdr.growth.statistics import Hypothesis, trace_test

LEVEL = 0.05  # of each test; stricter levels lose coverage under mild misfit
MOST_BIAS = 0.5  # in standard errors, from a misfit that is one standard error of the move


class Verdict(NamedTuple):
    chosen: Estimate
    plain: Estimate
    """The identity weight's."""


def auto_fit(problem: Problem, basis: Array) -> Estimate:
    xp, groups = namespace(basis), identity(problem.means.shape[-2], basis)
    crowd = Crowd.of(problem, basis)
    if crowd is None or not xp.any(crowd.precise):
        return weigh_subjects(problem, basis, groups).chosen
    estimate = weigh_crowd(crowd, basis, groups).chosen._replace(influence=None)
    if xp.all(crowd.precise):
        return estimate
    return choose(crowd.precise, estimate, weigh_subjects(problem, basis, groups).chosen)


def weigh_subjects(problem: Problem, basis: Array, focus: Array) -> Verdict:
    """`focus` holds the contrasts of groups that the basis should fit."""
    xp, (p, q), design = namespace(basis), basis.shape, problem.design
    if q == p or design.df < 3:
        plain = _because(identity_fit(problem, basis), Weight.NOTHING_TO_GAIN)
        return Verdict(plain, plain)
    split, hypothesis = Split.of(problem, basis), Hypothesis.of(design, focus)
    plain, outcome = (
        identity_fit(problem, basis, split.scores),
        trace_lack_of_fit(split, hypothesis),
    )
    misfits = outcome.pvalue < LEVEL
    result = _because(plain, _either(misfits, Weight.MISFIT, Weight.NOTHING_TO_GAIN))
    pending = ~misfits & ~split.is_empty & (plain.fault == 0)

    def adopt(weighted: Estimate, usable: Array) -> Estimate:
        vetted = _vetted(problem, design.classes.average, plain, weighted, hypothesis)
        return choose(usable, vetted, result)

    if affords_likelihood(design.df, p, q) and xp.any(pending):
        scatter = problem.scatter(split.scatter())
        if xp.any(regular := scatter.root.rank == p):
            weighted = likelihood_fit(problem, basis, scatter, with_influence=True)
            result = adopt(_because(weighted, Weight.LIKELIHOOD), pending & regular)
            pending = pending & ~regular
    if xp.any(pending):
        result = adopt(_because(shrunk_fit(split), Weight.SHRUNK), pending)
    return Verdict(result._replace(trace_test=outcome), plain)


def weigh_crowd(crowd: Crowd, basis: Array, focus: Array) -> Verdict:
    """`weigh_subjects` without another pass."""
    problem, plain = crowd.problem, crowd.identity_fit(basis)
    hypothesis = Hypothesis.of(problem.design, focus)
    contrasts = matmul(problem.means_beside(basis), hypothesis.rows.mT)
    outcome = trace_test(contrasts, crowd.spread_beside(basis), hypothesis)
    weighted = _because(crowd.likelihood_fit(basis), Weight.LIKELIHOOD)
    vetted = _vetted(problem, crowd.average, plain, weighted, hypothesis)
    result = choose(outcome.pvalue < LEVEL, _because(plain, Weight.MISFIT), vetted)
    return Verdict(result._replace(trace_test=outcome), plain)


def _because(estimate: Estimate, reason: Array | Weight) -> Estimate:
    zero = namespace(estimate.weight).zeros_like(estimate.weight)
    return estimate._replace(weight=zero + 1.0 * reason, strength=zero + 1)


def _either(condition: Array, first: Weight, second: Weight) -> Array:
    return float(second) + working(condition) * float(first - second)


def _vetted(
    problem: Problem,
    average: Callable[[Array, Array], Array],
    plain: Estimate,
    weighted: Estimate,
    hypothesis: Hypothesis,
) -> Estimate:
    """As much of `weighted` as is safe, or `plain` if either test finds a misfit."""
    xp, design, q = namespace(plain.coef), problem.design, plain.coef.shape[-2]
    spare, move = problem.source.shape[-1] - q, weighted.coef - plain.coef
    change = weighted.influence - plain.influence
    both = side_by_side(plain.influence, change)
    moments = average(both, both)
    moments = xp.where(xp.isfinite(moments), moments, 0.0)
    own, cross, of_move = moments[..., :q, :q], moments[..., :q, q:], moments[..., q:, q:]
    cross = cross + cross.mT

    strength = _strength(design.classes.pooled(own), design.classes.pooled(own + cross + of_move))
    share = strength[..., None, None, None]
    noise, df, inflation = weighted.covariance
    noise, inflation = choose(
        strength < 1, (own + share * (cross + share * of_move), 0 * inflation), (noise, inflation)
    )
    ones = [1] * (change.ndim - strength.ndim)
    unmoved, bias = hausman(design, move, of_move, hypothesis, min(q, spare))
    kept = weighted._replace(
        coef=plain.coef + share[..., 0] * move,
        covariance=Covariance(noise + share**2 * bias, df, inflation),
        influence=plain.influence + xp.reshape(strength, (*strength.shape, *ones)) * change,
        strength=strength,
        distances=None,
    )
    strays = weighted_lack_of_fit(design, weighted.distances, hypothesis, spare) < LEVEL
    reason = _either(strays, Weight.MISFIT, Weight.MOVED)
    return choose(strays | (unmoved < LEVEL), _because(plain, reason), kept)


def _strength(plain: Array, weighted: Array) -> Array:
    """How far to move from the identity's fit to the weight's, given their covariances.

    Where the weight divides a variance by 1 + g, the move has variance g. A share α of it leaves
    a variance of 1 + (1 − α)² g, and a bias of α √g for each standard error of misfit.
    """
    xp, limit = namespace(plain), MOST_BIAS**2
    floor = (JITTER * trace(plain) + TINY)[..., None, None] * identity(plain.shape[-1], plain)
    whitener = inverse_root(weighted + floor)
    ratios = matmul(whitener, matmul(plain, whitener.mT))
    gain = xp.linalg.eigvalsh(xp.where(xp.isfinite(ratios), ratios, 0.0))[..., -1] - 1
    share = ((limit + limit * (1 - limit) / gain) ** 0.5 - limit) / (1 - limit)
    return xp.where(gain > limit, share, 1.0)
