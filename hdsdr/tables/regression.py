"""Predictors and a response, from a table with one row per subject."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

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
from hdsdr.tables.table import Names, as_list


@dataclass(frozen=True, eq=False, repr=False)
class Regression:
    """What `read_regression` found. Printing it gives `describe()`."""

    X: Any
    """An (n, p) data frame, or the array as it lies on disk."""
    y: np.ndarray
    """(n,) numbers or class labels, or (n, r) numbers for several responses."""
    responses: list[str]
    subjects: np.ndarray
    """(n,) names, or row numbers if no column names the subjects."""
    left_out: list[str]
    """The columns that were not used."""
    dropped: list[Any]
    """The subjects who were incomplete."""
    origin: str = "the data"

    def describe(self) -> str:
        """What was read and what was set aside, in a few lines."""
        n, p = self.X.shape
        classes = "" if self.y.dtype.kind == "f" else f", with classes {tally(self.y)}"
        names = f": {listed(list(self.X.columns))}" if hasattr(self.X, "columns") else ""
        lines = [
            f"Read {counted(n, 'subject')} from {self.origin}",
            f"Response: {listed(self.responses)}{classes}",
            counted(p, "predictor") + names,
        ]
        return "\n".join(lines + set_aside(self.left_out, self.dropped))

    __repr__ = describe


def read_regression(
    source: Any,
    *,
    response: Names,
    predictors: Names = None,
    exclude: Names = (),
    subject: str | None = None,
    labels: Any = None,
    drop_incomplete: bool = False,
    sheet: str | int | None = None,
    decimal: str | None = None,
) -> Regression:
    """Read the input of a dimension reduction from a file or a data frame.

    Parameters
    ----------
    source : path, "-" or data frame
        CSV, TSV, Excel, Parquet, or standard input. A .npy or Zarr array is left on disk.
    response : one column name, or several
    predictors : column names, ranges `first:last` or patterns `gene_*`, optional
        By default, every column of numbers that is not an identifier or a usual covariate such
        as `age`; in a table that is mostly one spectrum or other long numbered run, that alone.
    exclude, subject, labels, drop_incomplete, sheet, decimal
        As in `read_curves`.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"id": [7, 9], "y": [1.0, 0.0], "fat": [2.0, 3.0]})
    >>> data = hdsdr.tables.read_regression(frame, response="y")
    >>> list(data.X.columns), data.y.tolist(), data.left_out
    (['fat'], [1.0, 0.0], ['id'])
    """
    if not (response := as_list(response)):
        raise ValueError("name the column that holds the response")
    array, table = open_data(source, labels, sheet=sheet, decimal=decimal, subject=subject)
    if array is not None and (predictors is not None or as_list(exclude)):
        raise ValueError("an array has no named columns for predictors or exclude")

    who, outcomes = None if subject is None else table.find(subject), table.select(response)
    named = check_distinct(table, subject=[who], response=outcomes)
    taken = named.union(table.select(exclude))
    y = table.numbers(outcomes) if outcomes[1:] else table.variable(outcomes[0])
    parts: Parts = [(outcomes, y)]
    columns: list[int] = []
    if array is None:
        if not (columns := data_columns(table, taken, "predictors", predictors)):
            raise ValueError(
                f"{table.origin} has no predictors among {listed(table.names)}; name them with "
                "the predictors option"
            )
        parts.append((columns, X := table.numbers(columns)))
    if who is None and (who := find_subjects(table, taken.union(columns))) is not None:
        unique = len(table.labels(who)[1]) == len(table.frame)
        who = who if unique else None  # here a subject may have replicates
    subjects = subject_names(table, who)
    drop = drop_incomplete if array is None else None
    kept = complete_rows(table, None if who is None else subjects, parts, drop)
    names = [table.title(column) for column in columns]
    if len(set(names)) < len(names):
        name = Counter(names).most_common(1)[0][0]
        raise ValueError(f"{table.origin} has several columns named {name!r}; rename one")
    return Regression(
        pd.DataFrame(X[kept], columns=names, copy=False) if array is None else array,
        np.asarray(y[kept]),
        responses=[table.title(column) for column in outcomes],
        subjects=subjects[kept],
        left_out=unused(table, named.union(columns)),
        dropped=not_kept(subjects, kept),
        origin=table.origin if array is None else "an array",
    )
