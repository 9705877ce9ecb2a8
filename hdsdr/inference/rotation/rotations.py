"""The test of M B′ = 0, for one hypothesis or many.

The contrasts are rotated into rows that have their null law, as `ridges` explains. A `Plan` says
where those come from. Large cells give their own covariances, in `welch`. Otherwise the residuals
are paired into `Replicates`: each pairing gives an exact test, and a few are combined.
"""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from hdsdr.backend.arrays import Array, cuts, namespace, pick, to_host, working
from hdsdr.backend.threads import serial_blas
from hdsdr.blocks.tasks import same
from hdsdr.blocks.trees import tree_concat, tree_map
from hdsdr.design.between import Design
from hdsdr.inference.outcome import Outcome, tail_outcome
from hdsdr.inference.rotation.combining import cauchy_rule, joint_pvalue
from hdsdr.inference.rotation.effort import DEAR_LONG, Cells, Effort
from hdsdr.inference.rotation.patterns import Draw
from hdsdr.inference.rotation.plan import Plan
from hdsdr.inference.rotation.planning import plans_for
from hdsdr.inference.rotation.ridges import WHITENS, Scores, joined, trust
from hdsdr.inference.rotation.shuffling import shuffled_ranks
from hdsdr.inference.rotation.side import Side
from hdsdr.inference.rotation.skewness import Skewness
from hdsdr.inference.rotation.tall import Tall
from hdsdr.inference.rotation.wide import ScaledWide, Wide
from hdsdr.linear.choice import choose
from hdsdr.linear.problem import Problem

THREADED_SIDE = 512  # below it, waking the threads of two BLAS libraries in turn only costs time
ROUNDING_MARGIN = 100  # the contrasts of a constant variable carry the design's condition too
FEW_TERMS = 3
SLAB_VALUES, WELCH_SQUARES = 2**21, 16


@dataclass(frozen=True, eq=False)
class Rotations:
    """Tests on one problem, or on a batch in memory, which share what passes they can."""

    design: Design
    side: Side
    effort: Effort
    lengths: Array | None = None
    """(..., n) squared lengths of any residuals that are at hand, to spare a pass for the order."""

    @classmethod
    def of(cls, problem: Problem, *, own_units: bool) -> Self:
        """Variables with `own_units` are standardised; the points of a curve share their unit."""
        kind = (ScaledWide if own_units else Wide) if problem.source.wide else Tall
        design, p = problem.design, problem.source.shape[-1]
        rounding = ROUNDING_MARGIN * problem.rounding if own_units else None
        side = kind(problem.residuals.held(), problem.means, design, p, rounding)
        effort = Effort.usual(problem.source)
        if p <= FEW_TERMS and not own_units:  # so small a Σ needs no rows to spare
            effort = effort._replace(rotating_share=1.0)
        return cls(design, side, effort)

    def test(self, rows: Array) -> Outcome:
        """That `rows` @ means = 0, for (h, k) rows."""
        plans = plans_for(self.design, self.design.orthonormal_rows(rows), self.effort)
        parts = tree_concat([self._run(plan) for plan in plans], axis=-1)
        if len(plans) == 1:
            return tree_map(lambda x: x[..., 0], parts)
        shares = working(
            np.array([plan.contrasts.shape[1] for plan in plans]) / rows.shape[0], rows
        )
        statistic = namespace(rows).sum(shares * parts.statistic, axis=-1)
        return tail_outcome("rotation", statistic, cauchy_rule(parts.pvalue, shares))

    def tests(self, hypotheses: list[Array]) -> list[Outcome]:
        return [self.test(rows) for rows in hypotheses]

    def pair_tests(self, pairs: np.ndarray) -> Outcome:
        """`test` of each of (count, 2) pairs of the groups of a one-way design, on a last axis."""
        means, sizes = self.side.means, np.bincount(self.design.groups.codes)
        weights = sizes[pairs] ** -0.5 * [1, -1]
        weights /= np.hypot(*weights.T)[:, None]
        counts = np.array([self.effort.by_cell(size) for size in sizes])[pairs].min(axis=1)
        (*batch, k, _), short, results = means.shape, self._short, []
        parts, p = Cells(weights**2, sizes[pairs] - 1.0), self.side.dimension
        few = (self.effort.most_variables(self.design, parts, 1) >= p) & isinstance(self.side, Tall)
        kinds = np.where(few, -1, counts)  # those of one kind make a batch
        for kind in np.unique(kinds).tolist():
            alike = np.flatnonzero(kinds == kind)
            count, most = int(counts[alike].min()), p * (kind < 0)
            each = self.effort.pairings(count, short) * (short + count) ** 2
            values = math.prod(batch) * (WELCH_SQUARES * p * p if most else each) + k
            for slab in cuts(len(alike), SLAB_VALUES // values):
                cells, loadings = pairs[alike[slab]], weights[alike[slab], None, :]
                contrasts = np.zeros((len(cells), 1, k))
                np.put_along_axis(contrasts, cells[:, None, :], loadings, axis=-1)
                contrasts, loadings = working(contrasts, means), working(loadings, means)
                own = Cells(*(x[alike[slab]] for x in parts))
                results.append(self._run(Plan(contrasts, count, cells, loadings, own, most)))
        places = np.argsort(kinds, kind="stable").argsort()
        return tree_map(partial(pick, indices=places, axis=-1), tree_concat(results, axis=-1))

    def replicates(self, plan: Plan) -> Array:
        """(..., copies × h, p): those of one pairing, for a plan of one test."""
        residuals = self.side.residuals
        replicates = plan.replicates(self.design, self._draw(plan, range(1)))
        if not residuals.source.wide:
            return replicates.split(replicates.patterns.over(residuals))[0][..., 0, 0, :, :]
        maps = replicates.split(replicates.patterns.dense())[0][..., 0, 0, :, :]
        return residuals.transposed_times(maps.mT).mT

    @property
    def _short(self) -> int:
        return self.side.residuals.source.short

    @cached_property
    def _ranks(self) -> np.ndarray:
        side = self.side

        def distances_from_the_mean() -> np.ndarray:
            matrix = self.design.matrix
            centred = matrix - namespace(matrix).mean(matrix, axis=0)
            return to_host(side.lengths(side.residuals.minus(-centred, side.means)))

        lengths = side.lengths(side.residuals) if self.lengths is None else self.lengths
        return shuffled_ranks(to_host(lengths), distances_from_the_mean)

    def _draw(self, plan: Plan, pairings: range) -> Draw:
        return Draw(
            plan.copies, pairings, self._ranks, self.effort.most_subjects, self.effort.spares
        )

    def _run(self, plan: Plan) -> Outcome:
        """The outcomes, with the plan's tests on a last axis."""
        rows = self.design.on_columns(plan.contrasts)
        trusted = trust(self.design.missing_share, self.side.means.shape[-1])
        if not plan.copies:
            return self.side.pooled(rows, trusted)
        skewness = self.side.skewness if self.effort.heeds_skewness else None
        lowered = self._lowering(skewness, plan, rows) if skewness else same

        def outcome(*, paired: bool) -> Outcome:
            fair = skewness.unbiased(plan, rows, paired=paired) if skewness else rows
            scores, ratio = self._paired(plan, fair) if paired else self.side.unpaired(plan, fair)
            pvalue = joined(joint_pvalue(lowered(scores).mT), trusted)
            return tail_outcome("rotation", ratio, pvalue)

        few = self.side.at_most(plan.most_variables) if plan.most_variables else np.False_
        if not namespace(few).any(few):
            return outcome(paired=True)
        if namespace(few).all(few):
            return outcome(paired=False)
        return choose(few, outcome(paired=False), outcome(paired=True))

    def _lowering(self, skewness: Skewness, plan: Plan, rows: Array) -> Callable[[Array], Array]:
        """What skewed data do to the (..., tests, pairings, 3) normal scores, in reverse."""
        xp, side, shift = namespace(rows), self.side, skewness.shift(plan, rows)[..., None, None]
        if not xp.any(exposure := skewness.exposure(side.dimension)):
            return lambda scores: scores - shift
        bias = exposure * side.whitening.shift(plan.contrasts, side.whitened_products(rows))
        bias = xp.clip(bias, 0.0, None)[..., None, None] * working(WHITENS, rows)
        # A score below 0 would count against the other statistics in Cauchy's rule.
        return lambda scores: scores - shift - xp.minimum(bias, xp.clip(scores - shift, 0.0, None))

    def _paired(self, plan: Plan, rows: Array) -> Scores:
        design, xp, contrasts = self.design, namespace(rows), self.side.contrasts(rows)
        *lead, h, p = contrasts.shape
        side = max(self._short, plan.copies * h * (plan.cells is None))
        pairings = range(self.effort.pairings(plan.copies, side))
        values = math.prod(lead) * side * max(side, (plan.copies + 1) * h)  # of one pairing
        slabs = cuts(len(pairings), SLAB_VALUES // values)
        draws = [self._draw(plan, pairings[slab]) for slab in slabs]
        heavy = side > THREADED_SIDE or (isinstance(self.side, ScaledWide) and p > DEAR_LONG)
        with nullcontext() if heavy else serial_blas():
            parts = [self.side.scores(rows, contrasts, plan.replicates(design, x)) for x in draws]
        scores, squares = tree_concat(parts, axis=-2)
        squares = xp.sum(xp.where(xp.isnan(squares[..., 1:]), 0.0, squares), axis=-2)
        return Scores(scores, squares[..., 0] / squares[..., 1])
