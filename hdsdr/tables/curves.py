"""Repeated measurements, from a wide or a long table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hdsdr.backend.arrays import Array
from hdsdr.design.formula import formula_columns, quoted
from hdsdr.design.headers import axis_names, one_curve, time_values
from hdsdr.tables import subjects as rows
from hdsdr.tables.arranging import open_data
from hdsdr.tables.layout import Options
from hdsdr.tables.roles import data_columns, find_subjects, run_named
from hdsdr.tables.spelling import Names, as_list, counted, listed, loosely
from hdsdr.tables.table import Table
from hdsdr.tables.visits import Axes, Visits

LONG = "A table with one row per visit needs the subject, time and value options"


@dataclass(frozen=True, eq=False, repr=False)
class Curves(rows.Reading):
    """What `read_curves` found. Printing it gives `describe()`."""

    Y: Array
    """(n, p), in order of time, with NaN for a missed visit; or (problems, n, p)."""
    times: np.ndarray | None
    """(p,); or (n, p), padded with NaN, if subjects have their own; or None if not times."""
    time_name: str
    value_name: str
    columns: list[str]
    repeated: np.ndarray | None
    """`subjects` if one of them has several curves, and otherwise None."""
    classes: pd.Categorical | None
    """`groups` as codes, which keep the order of ordered categories."""
    covariates: pd.DataFrame | None
    design: str | None
    """The formula that was given, or the crossing of several groups."""
    data: pd.DataFrame | None
    """The groups, the covariates and the columns of the formula, with one row per curve."""
    problems: list[str] | None
    """The names of the problems of a batch."""

    @cached_property
    def groups(self) -> np.ndarray | None:
        """(n,) labels."""
        return None if self.classes is None else np.asarray(self.classes)

    def _contents(self) -> Iterator[str]:
        if self.repeated is not None:
            yield "Records with the same id are taken as repeated curves of one subject"
        if self.problems is not None:
            yield f"{counted(len(self.problems), 'problem')}: {listed(self.problems)}"
        if self.classes is not None:
            yield f"Groups: {rows.tally(self.classes)}"
        p = len(self.columns)
        what = counted(p, "variable") + ", not times" if self.times is None else counted(p, "time")
        yield f"{what}: {listed(self.columns)}"
        if self.data is not None and (self.design or self.covariates is not None):
            kinds = self.data.dtypes.map(lambda x: "numbers" if x.kind == "f" else "categories")
            yield "Read as: " + listed([f"{name} ({kind})" for name, kind in kinds.items()])


def read_curves(
    source: Any,
    *,
    group: Names = None,
    design: str | None = None,
    covariates: Names = (),
    subject: Names = None,
    time: str | None = None,
    value: str | None = None,
    curve: Names = None,
    problem: str | None = None,
    measurements: Names = None,
    drop_incomplete: bool = False,
    timed: bool | None = None,
    **options: Any,
) -> Curves:
    """Read the input of `growth_curve` or `manova` from a file or a data frame.

    Parameters
    ----------
    source : path, "-" or data frame
    group, covariates : column names
        Several groups are crossed.
    design : formula, optional
        Its columns go into `data`. Numbers stay numbers, unless `group` names them too.
    subject, time, value : column names
        All three describe a long table, with one row per visit. In a wide one, `subject` is
        optional, and `value="height"` picks `height_8`, `height_10`, ... among other columns.
    curve, problem : column names, optional
        What tells a subject's curves apart; and in a long table, the problems of a batch.
    measurements : column names, ranges `first:last` or patterns `day_*`, optional
        By default, the columns with times in their headers, or else all numbers but identifiers.
    drop_incomplete : bool
        Drop the subjects who lack any value. Otherwise a missing measurement is NaN.
    timed : bool, optional
        True refuses headers that are not times, unless `measurements` names them. False is for
        `manova`, where columns such as `IL2` and `IL6` are two variables among others.
    **options : exclude, where, labels, transpose, sheet, decimal, encoding, missing, skip_rows
        See the manual's page on tables.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"id": [7, 9], "day_14": [5.0, 6.0], "day_7": [2.0, 3.0]})
    >>> curves = hdsdr.tables.read_curves(frame)
    >>> curves.times.tolist(), curves.Y.tolist(), curves.left_out
    ([7.0, 14.0], [[2.0, 5.0], [3.0, 6.0]], ['id'])
    """
    texts = [name for names in (subject, group, curve, problem) for name in as_list(names)]
    terms = [] if design is None else formula_columns(design)
    given = [*texts, *terms, *as_list(time), *as_list(value), *as_list(covariates)]
    if measurements is not None and options.get("labels") is None:
        options.setdefault("transpose", False)
    array, table = open_data(source, Options(**options, texts=texts), given, timed is not False)
    if array is not None and any(x is not None for x in (time, value, measurements)):
        raise ValueError("an array has no named columns for time, value or measurements")
    if turned := table.heading is not None:
        time = None if loosely(time) == loosely(table.heading) else time
        group = "group" if not (group or design) and table.matches("group") else group
    if (time or problem) and not (time and subject and (value or turned) and not measurements):
        raise ValueError(f"{LONG}, and no measurements; if its columns are subjects, transpose it")

    chosen = {"subject": subject, "group": group, "curve": curve, "problem": problem, "time": time}
    roles = {role: [*map(table.find, as_list(names))] for role, names in chosen.items()}
    roles["value"] = [table.find(value)] if time and value else []
    roles["covariates"] = about = table.select(covariates)
    who, factors, spelled = roles["subject"], roles["group"], {table.find(x): x for x in terms}
    if design is not None and not spelled.keys() >= set(factors):
        raise ValueError(f"the formula {design!r} lacks a column that the group option names")
    rows.check_distinct(table, **roles | {"subject": who[:1], "curve": []})
    named = set(spelled).union(*roles.values())
    traits: dict[int, Any] = {column: table.classes(column) for column in factors}
    traits |= {column: table.variable(column) for column in spelled if column not in factors}
    between = {c: trait for c, trait in traits.items() if isinstance(trait, pd.Categorical)}
    traits |= {column: table.variable(column) for column in about}

    columns, problems = [], None
    if time:
        columns = roles["value"] or table.free(named)
        visits = Visits(table, roles | {"value": columns}, [*between.values()])
        subjects = np.asarray(visits.per_curve(who[0], visits.subjects))
        traits = {column: visits.per_curve(column, trait) for column, trait in traits.items()}
        Y, axes, problems = visits.arranged()
    elif array is None:
        columns, axes = _measurements(table, named, measurements, value, timed)
        Y = table.numbers(columns)
        subjects = _wide_subjects(table, who, named.union(columns), Y)
    else:
        Y, axes = array, Axes(None, "time", "value", [str(j + 1) for j in range(array.shape[1])])
        subjects = _wide_subjects(table, who, named, None)

    if not curve and rows.first_repeat(subjects) and not _own_schedules(subjects, Y, axes):
        for column in between:
            _check_restart(subjects, traits[column], table.title(column))
    gaps = {f"in {table.column(c)}": pd.isna(x) for c, x in traits.items() if pd.isna(x).any()}
    drop = drop_incomplete if array is None else None
    gaps |= _missed_visits(Y, axes) if drop else {}
    kept = rows.complete(gaps, lambda i: f"subject {subjects[i]}", drop)
    dropped = [] if isinstance(kept, slice) else subjects[~kept].tolist()
    title = {column: spelled.get(column, table.title(column)) for column in traits}
    data = pd.DataFrame({title[column]: trait[kept] for column, trait in traits.items()})
    data = data.apply(lambda x: x.cat.remove_unused_categories() if x.dtype == "category" else x)
    if design is None and factors[1:]:
        design = " * ".join(quoted(title[column]) for column in factors)
    return Curves(
        Y[..., kept, :] if dropped else Y,
        *axes,
        subjects=subjects[kept],
        repeated=subjects[kept] if rows.first_repeat(subjects[kept]) else None,
        classes=rows.crossed([data[title[c]].array for c in factors]) if factors else None,
        covariates=data[[title[column] for column in about]] if about else None,
        design=design,
        data=data if traits else None,
        problems=problems,
        left_out=table.unused(named.union(columns)),
        dropped=dropped,
        origin=table.origin + ", transposed" * turned if array is None else "an array",
    )


def _measurements(
    table: Table, named: set[int], chosen: Names, value: str | None, timed: bool | None
) -> tuple[list[int], Axes]:
    """The columns of a wide table, in order of time."""
    if chosen is not None:
        columns = table.select(chosen, but=named | table.excluded)
    elif value is not None:
        columns = run_named(table, named, value)
    else:
        columns = data_columns(table, named, "measurements", timed)
    if len(columns) < (1 if chosen or timed is False else 2):
        raise ValueError(
            f"{table.origin} has {counted(len(columns), 'column')} of measurements among "
            f"{listed(table.names)}. {LONG}; otherwise name them with the measurements option"
        )
    names = [table.title(column) for column in columns]
    stamps = one_curve(names)
    times = time_values(stamps) if stamps else None
    if timed and times is None and chosen is None:
        if table.heading is not None:
            raise ValueError(
                f"the rows of {table.origin} are not times: {listed(names)}. To fit each row on "
                "its own, give the subject and time options two columns of a labels table, with "
                "one time throughout if each subject was measured once; to test them together, "
                "use manova"
            )
        raise ValueError(
            f"the headers of {table.origin} are not times: {listed(names)}. {LONG}; to take "
            "columns as equally spaced visits, name them in order with the measurements option"
        )
    if twins := rows.first_repeat(np.array(names) if times is None else times):
        both = " and ".join(table.column(columns[i]) for i in twins)
        raise ValueError(f"{both} are one measurement twice; remove one")
    if times is None:
        return columns, Axes(None, "variable", "value", names)
    order = np.argsort(times).tolist()
    time_name, value_name = axis_names(stamps[0])
    time_name = table.heading if table.heading and stamps[0][:2] == ("number", "") else time_name
    axes = Axes(times[order], time_name, value_name, [names[i] for i in order])
    return [columns[i] for i in order], axes


def _wide_subjects(table: Table, who: Sequence[int], used: set[int], Y: Any) -> np.ndarray:
    """A name for each row. Only a column that the user named may pair rows."""
    subjects = np.asarray(rows.row_subjects(table, found := who or find_subjects(table, used)))
    if twins := rows.first_repeat(subjects):
        twice = f"subject {subjects[twins[0]]} is on both {' and '.join(map(table.row, twins))}"
        if not who:
            raise ValueError(
                f"{twice}. If these are its curves, name {table.title(found[0])!r} as the "
                "subject; if the ids restart in each group, name that as a subject too; if it "
                f"does not name the subjects, exclude it. {LONG}"
            )
        if Y is not None and Y.shape[1] > 1 and np.array_equal(Y[twins[0]], Y[twins[1]], True):
            raise ValueError(f"{twice}, with the same values; remove one")
    return subjects


def _check_restart(subjects: np.ndarray, groups: pd.Categorical, name: str) -> None:
    """Ids that count from 1 in every group may be the same subjects again, or others."""
    ids = pd.Series(subjects).groupby(groups, observed=True)
    if subjects.dtype.kind == "i" and len(ids) > 1 and (ids.min() == 1).all():
        raise ValueError(
            f"the ids restart at 1 in each {name}. If these are different subjects, add {name!r} "
            "to the subject option; if the same ones again, to the curve option"
        )


def _own_schedules(subjects: np.ndarray, Y: Array, axes: Axes) -> bool:
    """Whether visits differ from id to id but not among an id's curves, which shows one subject."""
    if axes.times is None or Y.ndim > 2:
        return False
    visits = pd.util.hash_pandas_object(pd.DataFrame((0 * Y + 1) * axes.times), index=False)
    return visits.nunique() > 2 and visits.groupby(subjects).nunique().max() == 1


def _missed_visits(Y: np.ndarray, axes: Axes) -> dict[str, np.ndarray]:
    if axes.times is not None and axes.times.ndim == 2:
        raise ValueError("no subject is complete, since each has its own times; keep them all")
    missed = np.isnan(Y).reshape(-1, *Y.shape[-2:]).any(axis=0)
    return {f"at {axes.columns[j]}": missed[:, j] for j in np.flatnonzero(missed.any(axis=0))}
