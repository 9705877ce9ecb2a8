"""The response as the user gave it: numbers or class labels, in one column or several."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from hdsdr.backend.arrays import EPS, is_device_array, to_host
from hdsdr.backend.checks import as_finite, is_missing


class Response(NamedTuple):
    """One row per subject, on the host."""

    values: np.ndarray
    """(n, q) floats. Labels are numbered from 0 in sorted order."""
    classes: list[np.ndarray | None]
    """For each column, its sorted labels; None for numbers."""

    def rows(self, rows: np.ndarray) -> "Response":
        return Response(self.values[rows], self.classes)

    def numbers(self) -> np.ndarray:
        """The numeric columns as they are, and an indicator column for each class of the others."""
        if all(labels is None for labels in self.classes):
            return self.values
        return np.column_stack(
            [
                column if labels is None else column[:, None] == np.unique(column)[1:]
                for column, labels in zip(self.values.T, self.classes, strict=True)
            ]
        ).astype(np.float64)

    def varies(self) -> np.ndarray:
        """For each column, whether it takes values that differ by more than rounding."""
        low, high = self.values.min(axis=0), self.values.max(axis=0)
        return high - low > 4 * EPS * np.abs(high)


def read_response(y: Any, n: int) -> Response:
    """Check `y` against the n rows of X. Text and categorical columns are class labels."""
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    if hasattr(y, "columns"):
        columns = [y.iloc[:, j] if hasattr(y, "iloc") else y[c] for j, c in enumerate(y.columns)]
    elif _is_categorical(y):
        columns = [y]
    else:
        array = to_host(y) if is_device_array(y) or hasattr(y, "dtype") else _from_lists(y)
        if array.ndim not in (1, 2):
            raise ValueError(f"y must be a vector or a matrix, not of shape {array.shape}")
        columns = [array] if array.ndim == 1 else list(array.T)
    if not columns or len(columns[0]) != n:
        raise ValueError(f"X has {n} rows but y has {len(columns[0]) if columns else 'no values'}")
    names = ["y"] if len(columns) == 1 else [f"column {j} of y" for j in range(len(columns))]
    values, classes = zip(*map(_read_column, columns, names), strict=True)
    response = Response(np.array(values, dtype=np.float64).T, list(classes))
    for name, varies in zip(names, response.varies(), strict=True):
        if not varies:
            raise ValueError(f"{name} is constant (one class or value): nothing can explain it")
    return response


def _is_categorical(column: Any) -> bool:
    return hasattr(getattr(column, "dtype", None), "categories")


def _from_lists(y: Any) -> np.ndarray:
    """NumPy turns a list with any text in it into text throughout, NaN included."""
    array = np.asarray(y)
    return np.asarray(y, dtype=object) if array.dtype.kind == "U" else array


def _read_column(column: Any, name: str) -> tuple[np.ndarray, np.ndarray | None]:
    categorical = _is_categorical(column)
    array = np.asarray(column)
    text = array.dtype.kind in "SUT"
    if array.dtype.kind == "O":
        text = not all(isinstance(value, Real) or is_missing(value) for value in array)
    if not (categorical or text):
        return as_finite(array, name), None
    for position, value in enumerate(array):
        if is_missing(value):
            raise ValueError(f"{name} has a missing value at position {position}")
    labels, codes = np.unique(array.astype(str) if text else array, return_inverse=True)
    return codes, labels
