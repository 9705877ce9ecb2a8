"""`weight="auto"`: a weight only where the basis fits, and only as much as S can bear.

Every weighted estimator assumes that the basis describes the means exactly, and leaves the data
where it does not. So three tests stand between the identity weight and a better one.
"""

from hdsdr.backend.arrays import Array, identity, namespace, trace
from hdsdr.backend.kernels import gram, inverse_root, matmul, squared_norm
from hdsdr.backend.tails import f_tail
from hdsdr.growth.estimate import Estimate, Weight
from hdsdr.growth.fixed import identity_fit
from hdsdr.growth.pinv import likelihood_fit
from hdsdr.growth.problem import Problem, choose
from hdsdr.growth.ridge import Split, shrunk_fit
from hdsdr.growth.statistics import Hypothesis, Outcome, trace_test
from hdsdr.linalg.symmetric import spectral_pinv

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
    misfits = trace_lack_of_fit(split, hypothesis).pvalue < LEVEL
    result = choose(misfits, because(plain, Weight.MISFIT), because(plain, Weight.NOTHING_TO_GAIN))
    pending = ~misfits & ~split.is_empty & (plain.fault == 0)

    def adopt(weighted: Estimate, usable: Array) -> Estimate:
        moved = _hausman(problem, weighted, plain, hypothesis, min(q, p - q)) < LEVEL
        strays = _weighted_lack_of_fit(problem, weighted, hypothesis, p - q) < LEVEL
        kept = choose(moved, because(plain, Weight.MOVED), weighted._replace(distances=None))
        return choose(usable, choose(strays, because(plain, Weight.MISFIT), kept), result)

    if p <= df and df - 1 <= MOST_INFLATION * (df - p + q - 1) and xp.any(pending):
        scatter = problem.scatter(split.scatter())
        regular = scatter.root.rank == p
        weighted = because(likelihood_fit(problem, basis, scatter), Weight.LIKELIHOOD)
        result, pending = adopt(weighted, pending & regular), pending & ~regular
    if xp.any(pending):
        result = adopt(because(shrunk_fit(split), Weight.SHRUNK), pending)
    return result


def trace_lack_of_fit(split: Split, hypothesis: Hypothesis) -> Outcome:
    """The trace test that what the basis leaves has mean zero."""
    contrasts = matmul(split.rest_means, hypothesis.rows.mT)
    outcome = trace_test(contrasts, split.spread, hypothesis)
    # With no variation outside the basis, the means either lie in it or do not.
    xp, exact = namespace(contrasts), split.problem.is_rounding(squared_norm(contrasts) / 100)
    certain = xp.where(exact, xp.ones_like(outcome.pvalue), 0.0)
    return outcome._replace(pvalue=xp.where(split.is_empty, certain, outcome.pvalue))


def _weighted_lack_of_fit(
    problem: Problem, weighted: Estimate, hypothesis: Hypothesis, dimension: int
) -> Array:
    """The p-value for the means' lying no further from the basis than noise would put them.

    In the weight's own metric this sees a misfit in the quiet directions, which is too small for
    the trace test and yet large beside the weighted fit's narrow intervals.
    """
    assert weighted.distances is not None
    xp, design, (means, subjects) = namespace(weighted.coef), problem.design, weighted.distances
    typical = design.average(subjects, xp.sign(subjects))[..., 0, 0]
    variance = design.average(subjects, subjects)[..., 0, 0] - typical**2
    variance = xp.maximum(variance, 2 * typical**2 / dimension)  # that of a χ² is the least
    first, second = hypothesis.weights()
    expected = xp.sum(first * typical, axis=-1)
    df1 = (
        2
        * expected**2
        / xp.sum(second * (variance[..., None] * variance[..., None, :]) ** 0.5, axis=(-2, -1))
    )
    df2 = 2 * expected**2 / xp.sum(first**2 * variance / design.class_df, axis=-1)
    observed = xp.sum(matmul(hypothesis.rows, means) * hypothesis.rows, axis=(-2, -1))
    return f_tail(observed / expected, df1, df2)


def _hausman(
    problem: Problem, weighted: Estimate, plain: Estimate, hypothesis: Hypothesis, most_rank: int
) -> Array:
    """The p-value for the weight's having moved the coefficients by no more than noise."""
    xp, design = namespace(plain.coef), problem.design
    change = weighted.influence - plain.influence
    by_class = design.average(change, change)
    by_class = xp.where(xp.isfinite(by_class), by_class, 0.0)
    shares = design.class_df / xp.sum(design.class_df)
    inverse, rank = spectral_pinv(xp.sum(shares[:, None, None] * by_class, axis=-3), 1e-10)
    rank = xp.clip(rank, 1.0, float(min(most_rank, design.df)))
    # Classes may differ in the size of this noise; its shape is pooled.
    sizes = trace(inverse[..., None, :, :] @ by_class) / rank[..., None]
    shift = matmul(weighted.coef - plain.coef, hypothesis.rows.mT)
    loadings = hypothesis.loadings * matmul(sizes[..., None, :] ** 0.5, hypothesis.owners.mT)
    shift = matmul(shift, inverse_root(gram(loadings.mT)).mT)
    statistic = xp.sum(shift * matmul(inverse, shift), axis=(-2, -1))
    df1, df2 = rank * shift.shape[-1], design.df - rank + 1
    return f_tail(statistic * df2 / (design.df * df1), df1, df2)
