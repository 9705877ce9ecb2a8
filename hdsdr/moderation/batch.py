"""A batch whose problems share what they know of Σ, and its test of M B′ = 0."""

import math
import pickle
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from typing import Any, TypeVar

import numpy as np

from hdsdr.backend.arrays import Array, filled, namespace, pick, to_host, working
from hdsdr.backend.devices import check_fits
from hdsdr.backend.kernels import matmul, squared_norm, sum_squares
from hdsdr.blocks.trees import tree_map
from hdsdr.inference.outcome import Outcome, tail_outcome
from hdsdr.inference.rotation import Rotations
from hdsdr.inference.rotation.combining import cauchy_rule
from hdsdr.linear.data import Data
from hdsdr.linear.problem import Problem
from hdsdr.linear.transforms import map_times
from hdsdr.moderation.pooled_null import pooled_pvalues
from hdsdr.moderation.sandwich import Rows, class_squares, subject_spreads
from hdsdr.moderation.shared_noise import without_shared_noise

Answer = TypeVar("Answer")

LEAST_PROBLEMS = 10
MOST_TERMS = 2048  # the shape of Σ is a square of this side
EVEN_SHARE = 0.1  # of the level, kept for effects that are unlike the batch's others
FEW_DF, MANY_DF = 8, 256  # between these, a problem's own test gradually takes over
MUCH_DEFLATION = 4.0  # and likewise beyond this
INCOMPLETE = (
    "moderate=True needs complete data at shared times, but Y has NaN or own times; leave out the "
    "problems with gaps, or fit without moderate"
)


def check_moderate(moderate: Any, shape: tuple[int, ...], subjects: Any) -> None:
    if not isinstance(moderate, bool | np.bool_):
        raise ValueError(f"moderate must be True or False, not {moderate!r}")
    if moderate and (count := math.prod(shape[:-2])) < LEAST_PROBLEMS:
        raise ValueError(
            f"moderate=True shares what a batch of at least {LEAST_PROBLEMS} problems says about "
            f"Σ, but Y has {count}; a batch has the shape (problems, subjects, measurements)"
        )
    if moderate and subjects is not None:
        raise ValueError("moderate=True needs independent rows, and so no `subjects`")


@dataclass(frozen=True, eq=False)
class Batch:
    data: Data
    answers: dict[bytes, Any] = field(default_factory=dict)

    def remembered(self, answer: Callable[..., Answer], *question: Any) -> Answer:
        """`answer(*question)`, worked out once, since each problem of the batch may ask for it."""
        key = sha256(pickle.dumps((answer.__name__, tree_map(_digest, question)))).digest()
        if key not in self.answers:
            self.answers[key] = answer(*question)
        return self.answers[key]

    @cached_property
    def spreads(self) -> np.ndarray:
        """`subject_spreads`, for measurements that share a unit."""
        squares, design = self.data.revisit(_class_squares), self.data.design
        sound = np.flatnonzero(to_host(self.data.fault) == 0)
        check_count(len(sound))
        return subject_spreads(pick(self.flat(squares), sound), design)

    def flat(self, x: Array) -> Array:
        """`x` with one axis for the problems."""
        return namespace(x).reshape(x, (-1, *x.shape[self.data.fault.ndim :]))

    def tests(
        self, columns: Array | None, hypotheses: list[Array], index: tuple[int, ...] = ()
    ) -> list[Outcome]:
        """For each (h, k) M, the test that M @ means @ `columns` = 0, for the problems at `index`.

        With no `columns`, the variables each have a unit of their own.
        """
        outcomes = self.remembered(self._tests, columns, hypotheses)
        return tree_map(lambda x: namespace(x).asarray(x[(*index, ...)], copy=True), outcomes)

    def _tests(self, columns: Array | None, hypotheses: list[Array]) -> list[Outcome]:
        curves, spreads, sound = self._gathered(columns)
        data, xp = self.data, namespace(curves)

        def placed(x: Array) -> Array:
            padded = xp.concat([filled((1, *x.shape[1:]), math.nan, x), x])
            every = pick(padded, sound.cumsum() * sound)
            return xp.reshape(every, (*data.fault.shape, *x.shape[1:]))

        def test(groups: Array) -> Outcome:
            rows = Rows.of(data.design, groups, spreads)
            x = matmul(working(rows.of_subjects, curves), curves)
            x, deflation = without_shared_noise(x, rows.h)
            statistic, pvalues = map(placed, pooled_pvalues(x, rows))
            weights = [EVEN_SHARE, 1 - EVEN_SHARE]
            if (share := _own_share(rows.df, deflation)) > 1e-9:
                own = data.revisit(_own_pvalue, columns, groups)
                pvalues = xp.concat([pvalues, own[..., None]], axis=-1)
                weights = [*((1 - share) * each for each in weights), share]
            pvalue = cauchy_rule(pvalues, working(np.array(weights), x))
            return tail_outcome("moderated", statistic, pvalue)

        return [test(groups) for groups in hypotheses]

    def _gathered(self, columns: Array | None) -> tuple[Array, np.ndarray, np.ndarray]:
        """The (count, n, r) values of the problems that vary, `subject_spreads`, and their mask."""
        data, design, (*batch, n, p) = self.data, self.data.design, self.data.source.shape
        check_terms(r := p if columns is None else columns.shape[-1])
        check_fits(80 * math.prod(batch) * n * r, "a moderated test of this batch", data.means)
        xp, (curves, varies) = namespace(data.means), data.revisit(_values, columns)
        varies = self.flat(varies & (data.fault == 0)[..., None])
        sound = to_host(xp.any(varies, axis=-1))
        check_count(int(sound.sum()))
        curves, varies = (pick(x, np.flatnonzero(sound)) for x in (self.flat(curves), varies))
        residuals = curves - matmul(design.matrix, matmul(design.solver, curves))
        if columns is None:
            units = _typical_units(sum_squares(residuals, -2), varies)
            curves, residuals = curves * units, residuals * units
        return curves, subject_spreads(class_squares(residuals, design), design), sound


def check_terms(count: int) -> None:
    if count > MOST_TERMS:
        raise ValueError(
            f"moderate=True takes at most {MOST_TERMS:,} variables or basis functions, "
            f"not {count:,}"
        )


def check_count(varying: int) -> None:
    if varying < LEAST_PROBLEMS:
        raise ValueError(
            f"moderate=True needs {LEAST_PROBLEMS} problems whose values vary around their means, "
            f"but only {varying} do"
        )


def _own_share(df: float, deflation: float) -> float:
    """The weight of each problem's own test in Cauchy's rule.

    With many subjects it can follow a Σ that is unlike the prior's. And shared noise cannot
    mislead it, so it still sees a widespread effect that has been scaled away.
    """
    return min(max(math.log(df / FEW_DF, MANY_DF / FEW_DF), 1 - MUCH_DEFLATION / deflation), 1.0)


def _digest(x: Array) -> str:
    return f"{tuple(x.shape)}{sha256(to_host(x).tobytes()).hexdigest()}"


def _class_squares(problem: Problem) -> Array:
    return class_squares(problem.residuals.dense(), problem.design)


def _values(problem: Problem, columns: Array | None) -> tuple[Array, Array]:
    """(..., n, r) values, and which of their columns vary by more than rounding."""
    values, residuals = working(problem.source.array), problem.residuals.dense()
    if columns is None:
        return values, sum_squares(residuals, -2) > problem.rounding**2
    least = squared_norm(problem.rounding[..., None])[..., None]
    return matmul(values, columns), sum_squares(matmul(residuals, columns), -2) > least


def _own_pvalue(problem: Problem, columns: Array | None, groups: Array) -> Array:
    problem = problem if columns is None else map_times(problem, columns.mT)
    return Rotations.of(problem, own_units=columns is None).test(groups).pvalue


def _typical_units(squares: Array, varies: Array) -> Array:
    """One over the geometric mean of each variable's spread; 0 for one that never varies."""
    xp = namespace(squares)
    count = xp.sum(working(varies), axis=0)
    logs = xp.sum(xp.where(varies, xp.log(squares), 0.0), axis=0) / count
    return xp.where(count > 0, xp.exp(-logs / 2), 0.0)
