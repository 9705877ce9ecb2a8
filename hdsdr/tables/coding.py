"""Codes for the distinct values of a column, without hashing millions of rows that repeat."""

import numpy as np
import pandas as pd

LONGEST_CYCLE = 2**16


def factorize(cells: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """`pd.factorize`, quicker for row numbers, for times that cycle and for labels in runs."""
    if len(cells) < 2:
        return _hashed(cells)
    numeric = isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "if"
    values = cells.to_numpy() if numeric else cells.array
    if numeric and np.all(values[:-1] < values[1:]):
        return np.arange(len(values)), pd.Index(values)
    if (numeric or isinstance(cells.dtype, pd.StringDtype)) and cells.iloc[:2].nunique() == 1:
        changes = pd.Series(values[1:] != values[:-1], copy=False).to_numpy(bool, na_value=True)
        first = np.append(True, changes)
        codes, distinct = _hashed(
            cells[first]
        )  # unlike `take`, a mask does not join Arrow's chunks
        return codes.repeat(np.diff(first.nonzero()[0], append=len(cells))), distinct
    if numeric and (period := _period(values)):
        codes, distinct = _hashed(cells.iloc[:period])
        return np.tile(codes, len(values) // period), distinct
    return _hashed(cells)


def narrow(codes: np.ndarray, count: int) -> np.ndarray:
    """With millions of rows, much of the time goes into touching new memory."""
    return codes.astype(np.min_scalar_type(-count - 1))


def _hashed(cells: pd.Series) -> tuple[np.ndarray, pd.Index]:
    codes, distinct = pd.factorize(cells)
    distinct = pd.Index(distinct.tolist()) if cells.dtype == "category" else distinct
    return narrow(codes, len(distinct)), distinct


def _period(values: np.ndarray) -> int:
    """The length of the cycle that the values repeat throughout, or 0."""
    period = int(np.argmax(values[1:LONGEST_CYCLE] == values[0])) + 1
    cycles = len(values) % period == 0 and np.all(values.reshape(-1, period) == values[:period])
    return period if cycles else 0
