"""`weight="auto"`: a weight only where the basis fits, and only as much as S can bear.

Every weighted estimator assumes that the basis describes the means exactly, and leaves the data
where it does not. So tests stand between the identity weight and a better one, and a weight that
gains much, which is one that a misfit would bias much, is taken only in part.
"""

from typing import NamedTuple

from hdsdr.backend.arrays import Array, identity, namespace
from hdsdr.growth.weights.base import Weight
from hdsdr.growth.weights.estimate import Estimate
from hdsdr.growth.weights.identity import identity_fit
from hdsdr.growth.weights.misfit import lack_of_fit
from hdsdr.growth.weights.pinv import affords_likelihood, likelihood_fit
from hdsdr.growth.weights.ridge import Split, shrunk_fit
from hdsdr.growth.weights.safeguards import LEVEL, Reason, because, either, safeguard
from hdsdr.inference.hypothesis import Hypothesis
from hdsdr.inference.rotation.effort import Effort
from hdsdr.linalg.scatter import ScatterPinv
from hdsdr.linear.choice import choose
from hdsdr.linear.problem import Problem


class Auto(Weight):
    name = "auto"
    takes_missing = True
    equal_cov = False

    @property
    def reasons(self) -> list[tuple[str, str]]:
        return [
            ("identity", "since the data leave a weight nothing to improve"),
            ("pinv", "maximum likelihood, since no misfit shows and subjects far outnumber times"),
            ("ridge", "since no misfit shows, but S is too poor an estimate of Σ to invert"),
            (
                "identity",
                "since the basis misfits: the curves are its best approximation of the means",
            ),
            (
                "identity",
                "since weighting would pull the curves off the means, which they approximate",
            ),
        ]

    def fit(self, problem: Problem, basis: Array) -> Estimate:
        return weigh(problem, basis, identity(problem.means.shape[-2], basis)).chosen

    def fit_nested(
        self, problem: Problem, bases: list[Array], contrasts: list[Array]
    ) -> tuple[list[Estimate], ScatterPinv | None]:
        """The most cautious reason stands: if one basis misfits, none is weighted."""
        verdicts = [weigh(problem, *pair) for pair in zip(bases, contrasts, strict=True)]
        reason = max(Reason(int(chosen.reason or 0)) for chosen, _, _ in verdicts)
        if reason >= Reason.MISFIT:
            return [because(plain, reason) for _, plain, _ in verdicts], None
        estimates = [
            chosen._replace(reason=0 * chosen.fault + int(reason)) for chosen, _, _ in verdicts
        ]
        whole = reason == Reason.LIKELIHOOD and all(each.strength == 1 for each in estimates)
        return estimates, next((x.scatter for x in verdicts if whole and x.scatter), None)


class Verdict(NamedTuple):
    chosen: Estimate
    plain: Estimate
    """The identity weight's."""
    scatter: ScatterPinv | None = None


def weigh(problem: Problem, basis: Array, focus: Array) -> Verdict:
    """`focus` holds the contrasts of groups that the basis should fit."""
    xp, (p, q), design = namespace(basis), basis.shape, problem.design
    if q == p or design.df < 3:
        plain = because(identity_fit(problem, basis), Reason.NOTHING_TO_GAIN)
        return Verdict(plain, plain)
    split, hypothesis = Split.of(problem, basis), Hypothesis.of(design, focus)
    plain = identity_fit(problem, basis, split.scores)
    outcome = lack_of_fit(split, focus, Effort.screening(split.rest.source))
    misfits = outcome.pvalue < LEVEL
    result = because(plain, either(misfits, Reason.MISFIT, Reason.NOTHING_TO_GAIN))
    pending = ~misfits & ~split.is_empty & (plain.fault == 0)

    def adopt(weighted: Estimate, usable: Array) -> Estimate:
        guarded = safeguard(problem, plain, weighted, hypothesis)
        return choose(usable, guarded, result)

    scatter = None
    if affords_likelihood(design.df, p, q) and xp.any(pending):
        scatter = problem.scatter(split.scatter())
        if xp.any(regular := scatter.root.rank == p):
            weighted = likelihood_fit(problem, basis, scatter, with_influence=True)
            result = adopt(because(weighted, Reason.LIKELIHOOD), pending & regular)
            pending = pending & ~regular
    if xp.any(pending):
        result = adopt(because(shrunk_fit(split), Reason.SHRUNK), pending)
    return Verdict(result, plain, scatter)
