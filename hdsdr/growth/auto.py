"""`weight="auto"`: a weight only where the basis fits, and only as much as S can bear.

Every weighted estimator assumes that the basis describes the means exactly, and leaves the data
where it does not. So three tests stand between the identity weight and a better one.
"""

from hdsdr.backend.arrays import Array, identity, namespace
from hdsdr.growth.estimate import Estimate, Weight
from hdsdr.growth.fixed import identity_fit
from hdsdr.growth.misfit import hausman, trace_lack_of_fit, weighted_lack_of_fit
from hdsdr.growth.pinv import likelihood_fit
from hdsdr.growth.problem import Problem, choose
from hdsdr.growth.ridge import Split, shrunk_fit
from hdsdr.growth.statistics import Hypothesis

LEVEL = 0.05  # of each test; stricter levels lose coverage under mild misfit
MOST_INFLATION = 1.25  # of maximum likelihood's variance, for having estimated Σ


def auto_fit(problem: Problem, basis: Array, focus: Array | None = None) -> Estimate:
    """`focus` holds the contrasts of groups that the basis should fit; by default all of them."""
    xp, (p, q), df = namespace(basis), basis.shape, problem.design.df

    def because(estimate: Estimate, reason: Weight) -> Estimate:
        return estimate._replace(weight=problem.constant(float(reason)))

    if q == p or df < 3:
        return because(identity_fit(problem, basis), Weight.NOTHING_TO_GAIN)
    split = Split.of(problem, basis)
    plain = identity_fit(problem, basis, split.scores)
    rows = identity(problem.means.shape[-2], basis) if focus is None else focus
    hypothesis = Hypothesis.of(problem.design, rows)
    trace_test = trace_lack_of_fit(split, hypothesis)
    misfits = trace_test.pvalue < LEVEL
    result = choose(misfits, because(plain, Weight.MISFIT), because(plain, Weight.NOTHING_TO_GAIN))
    pending = ~misfits & ~split.is_empty & (plain.fault == 0)

    def adopt(weighted: Estimate, usable: Array) -> Estimate:
        unmoved, bias = hausman(problem, weighted, plain, hypothesis, min(q, p - q))
        strays = weighted_lack_of_fit(problem, weighted, hypothesis, p - q) < LEVEL
        covariance = weighted.covariance._replace(noise=weighted.covariance.noise + bias)
        kept = weighted._replace(covariance=covariance, distances=None)
        kept = choose(unmoved < LEVEL, because(plain, Weight.MOVED), kept)
        return choose(usable, choose(strays, because(plain, Weight.MISFIT), kept), result)

    if p <= df and df - 1 <= MOST_INFLATION * (df - p + q - 1) and xp.any(pending):
        scatter = problem.scatter(split.scatter())
        regular = scatter.root.rank == p
        weighted = because(likelihood_fit(problem, basis, scatter), Weight.LIKELIHOOD)
        result, pending = adopt(weighted, pending & regular), pending & ~regular
    if xp.any(pending):
        result = adopt(because(shrunk_fit(split), Weight.SHRUNK), pending)
    return result._replace(trace_test=trace_test)
