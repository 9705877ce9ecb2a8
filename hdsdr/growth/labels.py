"""From labels and covariates, as users give them, to columns of a design."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import count
from typing import Any

import numpy as np

from hdsdr.backend.arrays import to_host
from hdsdr.backend.checks import as_finite, is_missing


def encode(labels: Any, name: str) -> tuple[np.ndarray, list[str]]:
    """Each label's position among the sorted distinct labels, and their names."""
    codes, distinct = _factorized(labels)
    missing = np.array([is_missing(label) or not _name(label) for label in distinct])
    if missing.any():
        raise ValueError(f"{name} has a missing label at position {missing[codes].argmax()}")
    distinct = distinct if hasattr(labels, "dtype") else np.array(distinct.tolist())
    try:
        levels, positions = np.unique(distinct, return_inverse=True)
    except TypeError as error:
        raise ValueError(f"{name} mixes labels that cannot be sorted: {error}") from error
    return positions.take(codes), list(map(_name, levels))


def _name(label: Any) -> str:
    return label.decode() if isinstance(label, bytes) else str(label)


def _factorized(labels: Any) -> tuple[np.ndarray, np.ndarray]:
    """Codes into the distinct labels, without sorting them all: that would outlast a fit."""
    if hasattr(coded := getattr(labels, "array", labels), "categories"):  # pandas has codes already
        codes, used = _factorized(coded.codes + np.intp(1))
        return codes, np.array([None, *coded.categories.to_numpy()], dtype=object)[used]
    if hasattr(labels, "filled"):  # a masked array
        labels = labels.tolist()
    values = to_host(labels) if hasattr(labels, "dtype") else np.array(labels, dtype=object)
    if values.dtype.kind in "iub" and values.min() >= 0 and values.max() <= len(values):
        numbers = values.astype(np.intp, copy=False)
        used = np.bincount(numbers) > 0
        return (used.cumsum() - 1).take(numbers), used.nonzero()[0].astype(values.dtype)
    if values.dtype != object:
        distinct = np.unique(values)
        return distinct.searchsorted(values), distinct
    seen: dict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(seen.__getitem__, values), np.intp, len(values))
    return codes, np.fromiter(seen, object, len(seen))


def covariate_columns(covariates: Any, n: int) -> dict[str, np.ndarray]:
    """Numbers stay as they are; a category gives an indicator for each level but the first."""
    if isinstance(covariates, Mapping) or hasattr(covariates, "columns"):
        named = {str(name): covariates[name] for name in covariates}
    elif np.ndim(covariates) == 2:
        table = (
            to_host(covariates) if hasattr(covariates, "dtype") else np.array(covariates, object)
        )
        each = table.T.tolist() if table.dtype == object else table.T
        named = {f"covariate{j + 1}": column for j, column in enumerate(each)}
    else:
        named = {str(getattr(covariates, "name", None) or "covariate"): covariates}
    columns: dict[str, np.ndarray] = {}
    for name, values in named.items():
        what = f"covariate {name!r}"
        if np.shape(values) != (n,):
            raise ValueError(f"{what} has shape {np.shape(values)} but Y has {n} rows")
        categorical = str(getattr(values, "dtype", "")) == "category"
        if categorical or (to_host(values).dtype.kind in "USO" and _is_text(values, what)):
            codes, levels = encode(values, what)
            columns |= {f"{name}={level}": codes == j for j, level in enumerate(levels) if j}
        else:
            columns[name] = to_host(as_finite(values, what))
    return columns


def _is_text(values: Any, what: str) -> bool:
    cells = np.asarray(values, object)
    if set(map(type, cells)) == {str}:
        return True
    kinds = {isinstance(cell, str | bytes) for cell in cells if not is_missing(cell)}
    if len(kinds) > 1:
        raise ValueError(f"{what} mixes numbers and text")
    return True in kinds
