"""When the values were taken: at times that all subjects share, or at each one's own."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hdsdr.backend.arrays import Array, namespace, pick, to_host, working
from hdsdr.backend.checks import as_real, nonfinite_error, place
from hdsdr.backend.devices import check_fits
from hdsdr.blocks.source import Source
from hdsdr.design.between import Design
from hdsdr.design.labels import Factor
from hdsdr.missing.stacks import merged, split
from hdsdr.missing.windows import planned_visits

GRID_TIMES = 40  # curves for own times are reported at so many


@dataclass(frozen=True, eq=False)
class Schedule:
    source: Source
    """In memory and in float64, with NaN where there is no value."""
    times: np.ndarray
    """(p,), or (n, p) with NaN where a subject has no more."""
    kept: np.ndarray | None = None
    """Which of the given subjects these are, if any had no value."""
    absent: np.ndarray | int = 0
    """How many of each group had none."""

    @classmethod
    def of(cls, source: Source, times: Any) -> "Schedule":
        """Shared times are checked already."""
        check_fits(48 * math.prod(source.shape), "Y, which has missing values,", source.like)
        xp = namespace(source.like)
        Y = xp.asarray(working(source.array[...], source.like), copy=True)
        if Y.ndim == 2 and xp.any(infinite := xp.isinf(Y)):
            raise nonfinite_error("Y", math.inf, np.argwhere(to_host(infinite))[0], source.columns)
        schedule = cls(source.holding(Y), to_host(as_real(times, "times")).astype(np.float64))
        if schedule.own:
            schedule._check_own_times()
        if not schedule.attendance.any():
            raise ValueError("Y has no values: all are NaN")
        return schedule

    @property
    def own(self) -> bool:
        return self.times.ndim == 2

    @cached_property
    def attendance(self) -> np.ndarray:
        """(n, p): the share of the problems that have each value."""
        Y, xp = self.source.array, namespace(self.source.like)
        return to_host(xp.mean(xp.reshape(working(xp.isfinite(Y)), (-1, *Y.shape[-2:])), axis=0))

    @cached_property
    def distinct(self) -> np.ndarray:
        return np.unique(self.times[self.attendance > 0] if self.own else self.times)

    @cached_property
    def planned(self) -> np.ndarray | None:
        """The visits around which own times gather, if they do."""
        held = self.attendance > 0
        return planned_visits(self.times[held], held.nonzero()[0]) if self.own else None

    @cached_property
    def grid(self) -> np.ndarray:
        """The times at which curves are reported: for many own times, quantiles of them."""
        if not self.own:
            return self.times
        if self.planned is not None:
            return self.planned
        if len(self.distinct) <= GRID_TIMES:
            return self.distinct
        return np.quantile(self.distinct, np.linspace(0, 1, GRID_TIMES))

    @cached_property
    def taken_at(self) -> np.ndarray:
        """(n, p) times, with the first time standing in where there is no value."""
        return np.where(self.attendance > 0, self.times, self.distinct[0])

    def without_absent(self, design: Design) -> tuple["Schedule", Design]:
        """Subjects with no value tell nothing, and must not count as degrees of freedom."""
        kept, groups = self.attendance.sum(axis=1) > 0, design.groups
        factors = groups, *design.layout.factors.values()
        # A level that has none left gets its error from the fit.
        if kept.all() or not all(np.bincount(x.codes, kept).all() for x in factors):
            return self, design
        source = self.source.holding(pick(self.source.array, np.flatnonzero(kept), axis=-2))
        times = self.times[kept] if self.own else self.times
        return Schedule(source, times, kept, np.bincount(groups.codes, ~kept)), design.among(kept)

    def for_all(self, x: Array) -> Array:
        """(..., subjects, c) values with a row for each given subject: NaN for the absent."""
        if self.kept is None:
            return x
        places = np.where(self.kept, self.kept.cumsum() - 1, x.shape[-2])
        return pick(namespace(x).concat([x, math.nan * x[..., :1, :]], axis=-2), places, axis=-2)

    def attendees(self, groups: Factor) -> np.ndarray:
        """(groups, p): how many values each column has."""
        return np.array(
            [self.attendance[groups.codes == g].sum(0) for g in range(len(groups.levels))]
        )

    def shared(self, groups: Factor, *, insist: bool) -> "Schedule":
        """With a column for each distinct time, if own times turn out to be common visits."""
        if not self.own:
            return self
        (n, p), visits, held = self.times.shape, len(self.distinct), self.attendance > 0
        if visits > held.sum() // 2 or (not insist and n * visits > 2 * held.sum()):
            return self._refused(insist, f"they have {visits:,} distinct times")
        check_fits(16 * n * visits, f"a table of {visits:,} distinct times", self.source.like)
        places = np.full((n, visits), n * p)
        places[held.nonzero()[0], self.distinct.searchsorted(self.times[held])] = np.flatnonzero(
            held
        )
        if np.count_nonzero(places < n * p) < held.sum():
            return self._refused(insist, "a subject has two values at one time")
        values, xp = merged(self.source.array), namespace(self.source.like)
        values = xp.concat([values, math.nan * values[..., :1]], axis=-1)
        Y = split(pick(values, places.ravel(), axis=-1), n, visits)
        common = replace(self, source=self.source.holding(Y), times=self.distinct)
        enough = np.minimum(np.bincount(groups.codes), 2)[:, None] / 2
        return common if insist or (common.attendees(groups) > enough).all() else self

    def _refused(self, insist: bool, why: str) -> "Schedule":
        if insist:
            raise ValueError(
                "basis='visits' and weight='unstructured' need visits that the subjects share, "
                f"but {why}; round the times to visits, or leave both at their defaults"
            )
        return self

    def _check_own_times(self) -> None:
        if self.times.shape != self.source.shape[-2:]:
            raise ValueError(
                f"own times must have the shape of Y, {self.source.shape[-2:]}, "
                f"not {self.times.shape}"
            )
        if (untimed := (self.attendance > 0) & ~np.isfinite(self.times)).any():
            raise ValueError(
                f"Y has a value with no finite time at {place(np.argwhere(untimed)[0])}"
            )
