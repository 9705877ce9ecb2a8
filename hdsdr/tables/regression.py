"""Predictors and a response, from a table with one row per subject."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hdsdr.tables import subjects as rows
from hdsdr.tables.arranging import open_data
from hdsdr.tables.layout import Options
from hdsdr.tables.roles import data_columns, find_subjects, names_subjects
from hdsdr.tables.spelling import Names, as_list, counted, listed
from hdsdr.tables.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class Regression(rows.Reading):
    """What `read_regression` found. Printing it gives `describe()`."""

    X: Any
    """An (n, p) data frame, or the array as it lies on disk."""
    y: np.ndarray
    """(n,) numbers or class labels, or (n, r) numbers for several responses or none."""
    responses: list[str]
    groups: np.ndarray | None
    """(n,) labels that replicate rows share: the `groups` of a reduction's `fit`."""

    def _contents(self) -> Iterator[str]:
        classes = "" if self.y.dtype.kind == "f" else f", with classes {rows.tally(self.y)}"
        if self.responses:
            yield f"Response: {listed(self.responses)}{classes}"
        names = f": {listed(list(self.X.columns))}" if hasattr(self.X, "columns") else ""
        yield counted(self.X.shape[1], "predictor") + names


def read_regression(
    source: Any,
    *,
    response: Names,
    predictors: Names = None,
    categories: bool = False,
    groups: str | None = None,
    subject: Names = None,
    drop_incomplete: bool = False,
    **options: Any,
) -> Regression:
    """Read the input of a dimension reduction from a file or a data frame.

    Parameters
    ----------
    source : path, "-" or data frame
    response : one column name, several, or None for new rows to predict
    predictors : column names, ranges `first:last` or patterns `gene_*`, optional
        By default, every column of numbers that is not an identifier; in a table that is mostly
        one spectrum or other long numbered run, that alone.
    categories : bool
        Also take columns of labels, as pandas categories.
    groups : column name, optional
        Labels that replicate rows share. By default, the subjects if they repeat.
    subject, drop_incomplete, **options
        As in `read_curves`, but a missing value is an error unless its row is dropped.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"id": [7, 9], "y": [1.0, 0.0], "fat": [2.0, 3.0]})
    >>> data = hdsdr.tables.read_regression(frame, response="y")
    >>> list(data.X.columns), data.y.tolist(), data.left_out
    (['fat'], [1.0, 0.0], ['id'])
    """
    texts = [*as_list(subject), *as_list(groups)]
    given = texts + as_list(response) + as_list(predictors)
    array, table = open_data(source, Options(**options, texts=texts), given, timed=False)
    if array is not None and predictors is not None:
        raise ValueError("an array has no named columns for predictors")
    if response is not None and not as_list(response):
        raise ValueError("name the column that holds the response")
    who, replicates, outcomes = map(table.select, (subject, groups, response))
    named = rows.check_distinct(table, subject=[*who, *replicates], response=outcomes)
    y: Any = np.empty((len(table.frame), 0))
    if outcomes:
        y = table.numbers(outcomes) if outcomes[1:] else table.variable(outcomes[0])
    gaps, X, columns = rows.gaps_in(table, outcomes, y), array, list[int]()
    if array is None:
        columns, X = _predictors(table, named, predictors, categories)
        gaps |= rows.gaps_in(table, columns, X)
    who = who or [
        c for c in find_subjects(table, named.union(columns)) if not table.cells(c).hasnans
    ]
    subjects = np.asarray(rows.row_subjects(table, who))
    shared = np.asarray(rows.row_subjects(table, replicates)) if replicates else subjects

    def name(row: int) -> str:
        return f"subject {subjects[row]} ({table.row(row)})" if who else table.row(row)

    kept = rows.complete(gaps, name, drop_incomplete if array is None else None)
    dropped = [] if isinstance(kept, slice) else subjects[~kept].tolist()
    return Regression(
        X[kept].reset_index(drop=True) if dropped else X,
        np.asarray(y[kept]),
        responses=[table.title(column) for column in outcomes],
        subjects=subjects[kept],
        # Named groups with no repeats say that rows are independent, which None would leave open.
        groups=shared[kept] if replicates or rows.first_repeat(shared[kept]) else None,
        left_out=table.unused(named.union(columns)),
        dropped=dropped,
        origin=table.origin if array is None else "an array",
    )


def _predictors(
    table: Table, named: set[int], chosen: Names, categories: bool
) -> tuple[list[int], pd.DataFrame]:
    columns = table.select(chosen, but=named | table.excluded)
    candidates = (table.free(named) if chosen is None else columns) if categories else []
    text = [c for c in candidates if table.kinds[c] == "O" and not table.holds_numbers(c)]
    if chosen is None:  # categories recur, as identifiers and free text do not
        text = [c for c in text if 1 < table.cells(c).nunique() <= len(table.frame) / 2]
        text = [column for column in text if not names_subjects(table.names[column])]
        flags = [column for column in candidates if table.kinds[column] == "b"]
        columns = sorted({*data_columns(table, named, "predictors", False), *text, *flags})
    if not (names := [table.title(column) for column in columns]):
        raise ValueError(f"{table.origin} has no predictors among {listed(table.names)}; name them")
    if twins := rows.first_repeat(np.array(names)):
        raise ValueError(f"{table.origin} has two columns named {names[twins[0]]!r}; rename one")
    numeric = [column for column in columns if column not in text]
    X = pd.DataFrame(table.numbers(numeric) if numeric else None, copy=False)
    X.columns = [table.title(column) for column in numeric]
    labelled = pd.DataFrame({table.title(column): table.classes(column) for column in text})
    return columns, pd.concat([X, labelled], axis=1)[names] if text else X
