"""A long table, with one row per visit, rearranged to one row per subject."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hdsdr.tables.coding import factorize, narrow
from hdsdr.tables.spelling import tidy
from hdsdr.tables.subjects import Kept, check_filled, complete, subject_codes
from hdsdr.tables.table import Table, surely_finite
from hdsdr.tables.times import BARE, axis_names, days, one_curve, stamp, time_values


@dataclass(frozen=True, eq=False)
class Visits:
    """The subject and the time of each row, as positions in sorted order."""

    table: Table
    subjects: np.ndarray
    who: np.ndarray
    time_name: str
    times: np.ndarray | None
    time_labels: list[str]
    when: np.ndarray

    @classmethod
    def of(cls, table: Table, subject: int, time: int) -> "Visits":
        codes, names = subject_codes(table, subject)
        order = names.argsort()  # sorted, so that the order of the rows does not matter
        codes, names = narrow(np.argsort(order), len(order))[codes], names[order]
        visits = cls(table, names.to_numpy(), codes, *_times(table, time))
        visits._check_single()
        return visits

    def _visit(self, time: int) -> str:
        label = self.time_labels[time]
        return f"{self.time_name} {label}" if BARE.fullmatch(label) else label

    @cached_property
    def _is_grid(self) -> bool:
        """Whether each subject has one run of rows, with every time in order."""
        n, p = len(self.subjects), len(self.time_labels)
        if n * p != len(self.who):
            return False
        who, when = self.who.reshape(n, p), self.when.reshape(n, p)
        return bool(np.all(who == who[:, :1]) and np.all(when == np.arange(p, dtype=when.dtype)))

    def _check_single(self) -> None:
        if self._is_grid:
            return
        shape = len(self.subjects), len(self.time_labels)
        if shape[0] * shape[1] < 32 * len(self.who):  # ticking off a grid is quicker than hashing
            seen = np.zeros(shape, dtype=bool)
            seen[self.who, self.when] = True
            if np.count_nonzero(seen) == len(self.who):
                return
        cells = np.ravel_multi_index((self.who, self.when), shape)
        if (repeats := pd.Index(cells).duplicated()).any():
            second = int(np.argmax(repeats))
            first = int(np.argmax(cells == cells[second]))
            raise ValueError(
                f"subject {self.subjects[self.who[first]]} has two rows at "
                f"{self._visit(self.when[first])}: {self.table.row(first)} and "
                f"{self.table.row(second)}"
            )

    def per_subject(self, column: int, values: Any) -> Any:
        """The one value that each subject has in a column, on some or all of its rows."""
        codes = values.codes if isinstance(values, pd.Categorical) else pd.factorize(values)[0]
        # Rows that repeat the one above say nothing new, and in most tables they are nearly all.
        new = np.append(True, (codes[1:] != codes[:-1]) | (self.who[1:] != self.who[:-1]))
        rows = np.flatnonzero(new & (codes >= 0))
        source = np.full(len(self.subjects), -1)
        source[self.who[rows]] = rows
        if (differs := codes[rows] != codes[source][self.who[rows]]).any():
            first = int(rows[np.argmax(differs)])
            second = source[self.who[first]]
            raise ValueError(
                f"subject {self.subjects[self.who[first]]} has two values of "
                f"{self.table.title(column)!r}: {values[first]} on {self.table.row(first)} and "
                f"{values[second]} on {self.table.row(second)}"
            )
        return pd.api.extensions.take(values, source, allow_fill=True)

    def kept(self, values: np.ndarray, traits: dict[int, Any], drop: bool) -> Kept:
        """The subjects with every visit and every trait."""

        def explain(subject: int) -> str:
            for column, trait in traits.items():
                if pd.isna(trait[subject]):
                    return f"subject {self.subjects[subject]} has no {self.table.title(column)!r}"
            return self._missed_visit(subject, values)

        # By counting, since irregular times would make the grid of all visits huge.
        gaps = np.zeros(len(self.subjects), dtype=bool)
        if len(values) < gaps.size * len(self.time_labels) or not surely_finite(values):
            counts = np.bincount(self.who[~np.isnan(values)], minlength=gaps.size)
            gaps = counts < len(self.time_labels)
        gaps = np.any([gaps, *map(pd.isna, traits.values())], axis=0)
        return complete(gaps, explain, drop)

    def _missed_visit(self, subject: int, values: np.ndarray) -> str:
        made = self.when[(self.who == subject) & ~np.isnan(values)]
        time = np.setdiff1d(np.arange(len(self.time_labels)), made)[0]
        rows = np.flatnonzero(self.when == time)
        problem = f"subject {self.subjects[subject]} has no value at {self._visit(time)}"
        if 2 * len(rows) < len(self.subjects):
            problem += f", a time that few subjects have (see {self.table.row(rows[0])})"
        return problem

    def grid(self, values: np.ndarray, kept: Kept) -> np.ndarray:
        """The (n, p) values of the kept subjects, who must be complete."""
        who, when = self.who, self.when
        if self._is_grid:
            Y, firsts = values.reshape(len(self.subjects), -1), who[:: len(self.time_labels)]
            return (Y if np.all(firsts[:-1] < firsts[1:]) else Y[firsts.argsort()])[kept]
        if isinstance(kept, np.ndarray):
            rows = kept[who]
            who, when, values = (np.cumsum(kept) - 1)[who[rows]], when[rows], values[rows]
        Y = np.empty((len(values) // len(self.time_labels), len(self.time_labels)), values.dtype)
        Y[who, when] = values
        return Y


def _times(table: Table, column: int) -> tuple[str, np.ndarray | None, list[str], np.ndarray]:
    """The axis label, the distinct times and their spellings, and the position of each row's."""
    cells, name = table.cells(column), table.title(column)
    ordered = getattr(cells.dtype, "ordered", False)
    codes, distinct = pd.factorize(cells) if ordered else factorize(cells)
    check_filled(table, column, codes < 0)
    labels = [tidy(cell).removesuffix(" 00:00:00") for cell in distinct]
    times: np.ndarray | None
    if table.kinds[column] in "mM":
        times, name = days(distinct), "days since the first date"
    elif table.kinds[column] in "iu":
        times = distinct.to_numpy(float)
    elif table.holds_numbers(column):
        times = np.empty(len(labels))
        times[codes] = numbers = table.numbers([column])[:, 0]
        check_filled(table, column, np.isnan(numbers))
    elif stamps := one_curve(labels):
        times = time_values(stamps)
        name = name if stamps[0].kind == "number" else axis_names(stamps[0])[0]
    elif ordered:
        return name, None, *_in_order(distinct.codes, labels, codes)[1:]
    else:
        kinds = [found and found[:2] for found in map(stamp, labels)]
        usual = max(kinds, key=kinds.count)
        odd = next(i for i, kind in enumerate(kinds) if not kind or kind != usual)
        raise ValueError(
            f"{table.row(int(np.argmax(codes == odd)))}, column {name!r} has {labels[odd]!r}, "
            "which is not a time; write all times alike, as numbers, dates or names like week_2"
        )
    order, labels, when = _in_order(np.array(labels) if times is None else times, labels, codes)
    return name, None if times is None else order, labels, when


def _in_order(
    keys: np.ndarray, labels: list[str], codes: np.ndarray
) -> tuple[np.ndarray, list[str], np.ndarray]:
    distinct, first, position = np.unique(keys, return_index=True, return_inverse=True)
    return distinct, [labels[i] for i in first], narrow(position, len(position))[codes]
