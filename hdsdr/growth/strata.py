"""The extended model, fitted one stratum at a time.

Nested designs cut the subjects' space into orthogonal strata: stratum j is what Dⱼ spans beyond
Dⱼ₊₁. Its mean lies in the span of A₁ … Aⱼ, so each stratum is a plain growth curve.
"""

from itertools import permutations
from typing import Any, NamedTuple

from hdsdr.backend.arrays import Array, identity, namespace, side_by_side
from hdsdr.backend.kernels import inverse_root, invert_upper, qr, qr_triangle
from hdsdr.growth.auto import auto_fit
from hdsdr.growth.curve import NAMES, estimator_for
from hdsdr.growth.design import Design
from hdsdr.growth.estimate import Covariance, Estimate, Weight
from hdsdr.growth.nesting import Stratum
from hdsdr.growth.problem import Problem


class JointCovariance(NamedTuple):
    """A `Covariance` that is a sum over pairs of strata."""

    blocks: list[tuple[Stratum, Stratum, Covariance]]

    @classmethod
    def of(
        cls, design: Design, strata: list[Stratum], estimates: list[Estimate]
    ) -> "JointCovariance":
        fits = list(zip(strata, estimates, strict=True))
        blocks = [(stratum, stratum, estimate.covariance) for stratum, estimate in fits]
        if not design.pooled:  # with one Σ the strata are independent
            for (one, first), (other, second) in permutations(fits, 2):
                cross = design.classes.average(first.influence, second.influence)
                blocks.append((one, other, first.covariance._replace(noise=cross)))
        return cls(blocks)

    def parts(
        self, design: Design, terms: Array, groups: Array, other: tuple[Array, Array] | None = None
    ) -> Array:
        def within(stratum: Stratum, terms: Array, groups: Array) -> tuple[Array, Array]:
            return terms[:, : stratum.size], groups @ stratum.projector

        return sum(
            block.parts(
                design, *within(one, terms, groups), within(two, *(other or (terms, groups)))
            )
            for one, two, block in self.blocks
        )

    def errors(self, parts: Array) -> tuple[Array, Array]:
        """The first stratum has the smallest basis, and so the fewest degrees of freedom."""
        return self.blocks[0][2].errors(parts)


def fit_strata(
    problem: Problem, basis: Array, strata: list[Stratum], weight: Any, penalty: float | None
) -> tuple[Array, Array, Weight, Array, JointCovariance]:
    """The means, the fault, the weight, the curves of the first design, and their covariance."""

    def fit_all(weight: Any) -> list[Estimate]:
        setups = [estimator_for(weight, penalty, basis[:, : stratum.size]) for stratum in strata]
        return [estimator(problem, *argument) for estimator, argument in setups]

    if estimator_for(weight, penalty, basis)[0] is auto_fit:
        estimates = [auto_fit(problem, basis[:, : s.size], s.contrasts) for s in strata]
        # One weight serves all strata: the most cautious that any of them asks for.
        asked = {Weight(int(estimate.weight)) for estimate in estimates}
        reason = max(asked - {Weight.NOTHING_TO_GAIN}, default=Weight.NOTHING_TO_GAIN)
        estimates = fit_all(NAMES[reason]) if len(asked) > 1 else estimates
        estimates = [each._replace(weight=problem.constant(float(reason))) for each in estimates]
    else:
        estimates = fit_all(weight)

    used = Weight(int(estimates[0].weight))
    pairs, eye = zip(strata, estimates, strict=True), identity(basis.shape[1], basis)
    blocks = [eye[:, : s.size] @ estimate.coef @ s.contrasts.mT for s, estimate in pairs]
    scores, rows = side_by_side(*blocks), side_by_side(*(s.contrasts.mT for s in strata))
    if NAMES[used] == "pinv" and not problem.source.wide and strata[1:]:
        scores = scores + _likelihood_step(
            problem, basis, problem.means.mT @ rows - basis @ scores, strata
        )
    xp = namespace(basis)
    fault = xp.max(xp.stack([estimate.fault for estimate in estimates]))
    covariance = JointCovariance.of(problem.design, strata, estimates)
    return problem.means, fault, used, scores @ xp.linalg.inv(rows), covariance


def _likelihood_step(problem: Problem, basis: Array, misfit: Array, strata: list[Stratum]) -> Array:
    """What von Rosen's estimator adds to the strata's fits, which all weight by the first S.

    It also counts the misfit of earlier strata as information on Σ. Whitened by S, all of this
    happens in q + k dimensions.
    """
    xp, q = namespace(basis), basis.shape[1]
    scatter = problem.scatter(problem.residuals.gram()[0])
    triangle = qr_triangle(scatter.whiten(side_by_side(basis, misfit)))
    curves, means = triangle[:, :q], triangle[:, q:]
    weighting = projector = identity(triangle.shape[0], basis)
    stages, row, column = [], 0, 0
    for stratum in strata:
        whitener, new = inverse_root(weighting), projector @ curves[:, row : stratum.size]
        orthonormal, factor = qr(whitener @ new)
        solver = invert_upper(factor) @ orthonormal.mT @ whitener
        stages.append((slice(row, stratum.size), slice(column, None), solver))
        projector = projector - new @ solver @ projector
        row, first, column = stratum.size, column, column + stratum.contrasts.shape[0]
        left = projector @ means[:, first:column]
        weighting = weighting + left @ left.mT
    step = xp.zeros_like(means[:q, :])
    for rows, columns, solver in reversed(stages):
        step[rows, columns] = solver @ (means - curves @ step)[:, columns]
    return step
