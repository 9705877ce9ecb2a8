"""Repeated measurements, from a wide or a long table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hdsdr.backend.arrays import Array
from hdsdr.tables.roles import data_columns, find_subjects
from hdsdr.tables.sources import open_data
from hdsdr.tables.spelling import counted, listed
from hdsdr.tables.subjects import (
    Parts,
    check_distinct,
    complete_rows,
    not_kept,
    set_aside,
    subject_names,
    tally,
    unused,
)
from hdsdr.tables.table import Names, Table, as_list
from hdsdr.tables.times import BARE, axis_names, one_curve, time_values
from hdsdr.tables.visits import Visits


@dataclass(frozen=True, eq=False, repr=False)
class Curves:
    """What `read_curves` found. Printing it gives `describe()`."""

    Y: Array
    """(n, p), with the columns in order of time."""
    times: np.ndarray | None
    """(p,), or None if the headers are not times. Dates become days since the first."""
    time_name: str
    value_name: str
    columns: list[str]
    subjects: np.ndarray
    """(n,) names, or row numbers if no column names the subjects."""
    classes: pd.Categorical | None
    """`groups` as codes, which estimators take too: quicker, with a million subjects."""
    covariates: pd.DataFrame | None
    left_out: list[str]
    """The columns that were not used."""
    dropped: list[Any]
    """The subjects who were incomplete."""
    origin: str = "the data"

    @cached_property
    def groups(self) -> np.ndarray | None:
        """(n,) labels."""
        return None if self.classes is None else np.asarray(self.classes)

    def describe(self) -> str:
        """What was read and what was set aside, in a few lines."""
        n, p = self.Y.shape
        lines = [f"Read {counted(n, 'subject')} from {self.origin}"]
        if self.classes is not None:
            lines.append(f"Groups: {tally(self.classes)}")
        what = counted(p, "variable") + ", not times" if self.times is None else counted(p, "time")
        lines.append(f"{what}: {listed(self.columns)}")
        if self.covariates is not None:
            kinds = {True: "numbers", False: "categories"}
            types = self.covariates.dtypes.items()
            lines.append(
                "Covariates: " + listed([f"{c} ({kinds[t.kind == 'f']})" for c, t in types])
            )
        return "\n".join(lines + set_aside(self.left_out, self.dropped))

    __repr__ = describe


def read_curves(
    source: Any,
    *,
    group: str | None = None,
    covariates: Names = (),
    subject: str | None = None,
    time: str | None = None,
    value: str | None = None,
    measurements: Names = None,
    exclude: Names = (),
    labels: Any = None,
    drop_incomplete: bool = False,
    sheet: str | int | None = None,
    decimal: str | None = None,
    timed: bool = True,
) -> Curves:
    """Read the input of `growth_curve` or `manova` from a file or a data frame.

    Parameters
    ----------
    source : path, "-" or data frame
        CSV, TSV, Excel, Parquet, or standard input. A .npy or Zarr array is left on disk.
    group, covariates : column names
    subject, time, value : column names
        All three describe a long table, with one row per visit. In a wide one, `subject` is
        optional, and `value="height"` picks `height_8`, `height_10`, ... among other columns.
    measurements : column names, ranges `first:last` or patterns `day_*`, optional
        By default, the columns with times in their headers; failing that, every column of
        numbers that is not an identifier or a usual covariate such as `age`.
    exclude : column names, ranges or patterns
    labels : path or data frame, optional
        For an array: a table with one row per subject, holding the group and covariates.
    drop_incomplete : bool
        Drop the subjects with a missing value, which is otherwise an error.
    sheet : name or position from 0, optional
        By default, the first sheet that holds a table.
    decimal : "." or ",", optional
        Needed only if every number could be read both ways, as 1,234 can.
    timed : bool
        False for `manova`, where columns such as `IL2` and `IL6` are two variables among others
        and not the times of a curve.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"id": [7, 9], "day_14": [5.0, 6.0], "day_7": [2.0, 3.0]})
    >>> curves = hdsdr.tables.read_curves(frame)
    >>> curves.times.tolist(), curves.Y.tolist(), curves.left_out
    ([7.0, 14.0], [[2.0, 5.0], [3.0, 6.0]], ['id'])
    """
    array, table = open_data(
        source, labels, sheet=sheet, decimal=decimal, subject=subject, group=group
    )
    naming = as_list(exclude) or any(x is not None for x in (time, value, measurements))
    if array is not None and naming:
        raise ValueError("an array has no named columns for time, value, measurements or exclude")
    if time is not None and (subject is None or value is None or measurements is not None):
        raise ValueError("a long table needs the subject, time and value options, not measurements")

    who, grouping, when = (None if x is None else table.find(x) for x in (subject, group, time))
    what = None if when is None else table.find(value)
    about, excluded = table.select(covariates), table.select(exclude)
    named = check_distinct(
        table, subject=[who], group=[grouping], time=[when], value=[what], covariates=about
    )
    traits = {} if grouping is None else {grouping: table.classes(grouping)}
    traits |= {column: table.variable(column) for column in about}

    columns: list[int] = []
    if who is not None and when is not None and what is not None:
        visits, values = Visits.of(table, who, when), table.numbers([what])[:, 0]
        traits = {column: visits.per_subject(column, trait) for column, trait in traits.items()}
        subjects, kept = visits.subjects, visits.kept(values, traits, drop_incomplete)
        Y = visits.grid(values, kept)
        axes = Axes(visits.times, visits.time_name, table.title(what), visits.time_labels)
    else:
        taken = named.union(excluded)
        if array is None:
            columns = data_columns(table, taken, "measurements", measurements, value, curve=timed)
        who = find_subjects(table, taken.union(columns)) if who is None else who
        subjects = subject_names(table, who, grouping)
        parts: Parts = [([column], trait) for column, trait in traits.items()]
        if array is None:
            columns, axes = _in_time_order(table, columns, least=1 if measurements else 2)
            parts.append((columns, Y := table.numbers(columns)))
            _check_header(table, axes, Y)
        else:
            axes = Axes(None, "time", "value", [str(j + 1) for j in range(array.shape[1])])
        drop = drop_incomplete if array is None else None
        kept = complete_rows(table, None if who is None else subjects, parts, drop)
        Y = Y[kept] if array is None else array

    frame = pd.DataFrame(
        {table.title(column): np.asarray(traits[column][kept]) for column in about}
    )
    return Curves(
        Y,
        *axes,
        subjects=subjects[kept],
        classes=None if grouping is None else traits[grouping][kept],
        covariates=frame if about else None,
        left_out=unused(table, named.union(columns)),
        dropped=not_kept(subjects, kept),
        origin=table.origin if array is None else "an array",
    )


class Axes(NamedTuple):
    """The fields of `Curves` that describe the columns of Y."""

    times: np.ndarray | None
    time_name: str
    value_name: str
    columns: list[str]


def _in_time_order(table: Table, columns: Sequence[int], least: int) -> tuple[list[int], Axes]:
    names = [table.title(column) for column in columns]
    if len(columns) < least:
        raise ValueError(
            f"{table.origin} has {counted(len(columns), 'column')} of measurements among "
            f"{listed(table.names)}. A table with one row per visit needs the subject, time and "
            "value options; otherwise name the columns with the measurements option"
        )
    stamps = one_curve(names)
    times = time_values(stamps) if stamps else None
    keys = names if times is None else times.tolist()
    if len(set(keys)) < len(keys):
        key = Counter(keys).most_common(1)[0][0]
        twins = [repr(name) for name, own in zip(names, keys, strict=True) if own == key]
        raise ValueError(f"the columns {' and '.join(twins)} are one measurement twice; remove one")
    if times is None:
        return list(columns), Axes(None, "variable", "value", names)
    order = np.argsort(times).tolist()
    axes = Axes(times[order], *axis_names(stamps[0]), [names[i] for i in order])
    return [columns[i] for i in order], axes


def _check_header(table: Table, axes: Axes, Y: np.ndarray) -> None:
    """Refuse a first row of uneven numbers that look like one more subject, and not like times."""
    times = axes.times
    if times is None or len(times) < 3 or not BARE.fullmatch(axes.columns[0]):
        return
    start = table.frame.iloc[:50, :8].to_numpy(str)
    words = [name for name in table.names[:8] if name.isalpha() or not name]
    if (words and not any(word in start for word in words)) or np.allclose(np.diff(times, 2), 0):
        return
    if np.all(np.abs(times - Y.mean(axis=0)) <= 5 * Y.std(axis=0)):
        raise ValueError(
            f"the first row of {table.origin} ({listed(axes.columns, 4)}) looks like data; add a "
            f"header row, or if these are the times, write them as t{axes.columns[0]} and so on"
        )
