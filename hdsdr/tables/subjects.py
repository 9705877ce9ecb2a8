"""Who the rows are, who is incomplete, and the account of what was set aside."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from hdsdr.tables.spelling import counted, listed, tidy
from hdsdr.tables.table import Table, surely_finite

Kept: TypeAlias = np.ndarray | slice
"""A mask of the subjects, or the whole slice, which copies nothing."""
Parts: TypeAlias = list[tuple[Sequence[int], Any]]
"""Some columns of a table, with the values read from them."""

SUMMARY_ROW = re.compile(r"(grand )?total|sum|mean|average|median|s\.?d\.?|std", re.IGNORECASE)


def subject_names(table: Table, column: int | None, group: int | None = None) -> np.ndarray:
    """One name for each row of a wide table: its row number if no column names it."""
    last = table.cells(0).iloc[-1] if table.names else ""
    if SUMMARY_ROW.fullmatch(tidy(last)) and (table.cells(0) == last).sum() == 1:
        raise ValueError(f"{table.row(-1)} is a summary ({last!r}), not a subject; remove it")
    if column is None:
        return table.frame.index.to_numpy()
    codes, names = subject_codes(table, column)
    if len(names) < len(codes):
        second = int(np.argmax(pd.Index(codes).duplicated()))
        first = int(np.argmax(codes == codes[second]))
        groups = [] if group is None else table.classes(group)[[first, second]].dropna().unique()
        where = f", in groups {groups[0]} and {groups[1]}" if len(groups) > 1 else ""
        raise ValueError(
            f"subject {names[codes[first]]} is on both {table.row(first)} and "
            f"{table.row(second)}{where}. A table with one row per visit needs the subject, time "
            f"and value options; if {table.title(column)!r} does not name the subjects, exclude it"
        )
    return names.to_numpy(copy=True)  # distinct, and so in the order of the rows


def subject_codes(table: Table, column: int) -> tuple[np.ndarray, pd.Index]:
    codes, names = table.labels(column)
    check_filled(table, column, codes < 0)
    return codes, names


def check_filled(table: Table, column: int, missing: np.ndarray) -> None:
    """A row without its subject or its time belongs to nobody who could be dropped."""
    if missing.any():
        raise ValueError(f"{table.row(int(np.argmax(missing)))} has no {table.title(column)!r}")


def complete(gaps: np.ndarray, explain: Callable[[int], str], drop: bool | None) -> Kept:
    """The subjects to keep, given who has a gap and a function that says where.

    `drop` is None for an array on disk, whose rows cannot be dropped.
    """
    if not gaps.any():
        return slice(None)
    problem = explain(int(np.argmax(gaps)))
    if drop is None:
        raise ValueError(f"{problem}. Fill it in: rows cannot be dropped from an array")
    if gaps.all():
        raise ValueError(f"{problem}, and no subject is complete")
    if not drop:
        share = f"{gaps.sum():,} of {len(gaps):,}"
        raise ValueError(f"{problem}. Fill it in, or ask to drop incomplete subjects ({share})")
    return ~gaps


def not_kept(subjects: np.ndarray, kept: Kept) -> list[Any]:
    return subjects[~kept].tolist() if isinstance(kept, np.ndarray) else []


def complete_rows(
    table: Table, subjects: np.ndarray | None, parts: Parts, drop: bool | None
) -> Kept:
    """`complete` for a table with one row per subject."""
    doubtful = [part for part in parts if part[1].dtype.kind != "f" or not surely_finite(part[1])]
    missing = [(columns, pd.isna(values).reshape(len(values), -1)) for columns, values in doubtful]
    gaps = np.zeros(len(table.frame), dtype=bool)
    for _, cells in missing:
        gaps |= cells.any(axis=1)

    def explain(row: int) -> str:
        column = next(own[int(cells[row].argmax())] for own, cells in missing if cells[row].any())
        who = table.row(row) if subjects is None else f"subject {subjects[row]} ({table.row(row)})"
        return f"{who} has no value in column {table.title(column)!r}"

    return complete(gaps, explain, drop)


def check_distinct(table: Table, **roles: Iterable[int | None]) -> set[int]:
    """The columns that have a role, of which each may have only one."""
    taken: dict[int, str] = {}
    for role, columns in roles.items():
        for column in columns:
            if column is not None and taken.setdefault(column, role) != role:
                raise ValueError(
                    f"column {table.title(column)!r} is named by both the {taken[column]} and "
                    f"the {role} option"
                )
    return set(taken)


def unused(table: Table, used: Collection[int]) -> list[str]:
    return [table.title(column) for column in range(len(table.names)) if column not in used]


def tally(labels: np.ndarray | pd.Categorical) -> str:
    """Each label with its count."""
    counts = sorted(pd.Series(labels).value_counts().items())
    return listed([f"{label} ({count:,})" for label, count in counts if count])


def set_aside(left_out: Sequence[str], dropped: Sequence[Any]) -> list[str]:
    lines = [f"Columns left out: {listed(left_out, 40)}"] if left_out else []
    if dropped:
        lines.append(
            f"Dropped {counted(len(dropped), 'incomplete subject')}: {listed(dropped, 40)}"
        )
    return lines
