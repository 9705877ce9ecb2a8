"""From labels and covariates, as users give them, to columns of a design."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hdsdr.backend.arrays import is_device_array, to_host
from hdsdr.backend.checks import as_finite, is_missing


def encode(labels: Any, name: str) -> tuple[np.ndarray, list[str]]:
    """Each label's position among the sorted distinct labels, and their names."""
    values = to_host(labels) if is_device_array(labels) else np.asarray(labels)
    if values.dtype.kind in "OfmM" or not hasattr(labels, "dtype"):
        given = values if hasattr(labels, "dtype") else labels  # NumPy would turn NaN into "nan"
        if any(map(is_missing, set(given))):
            position = next(i for i, label in enumerate(given) if is_missing(label))
            raise ValueError(f"{name} has a missing label at position {position}")
    try:
        levels = np.array(sorted(set(values))) if values.dtype == object else np.unique(values)
    except TypeError as error:
        raise ValueError(f"{name} mixes labels that cannot be sorted: {error}") from error
    names = levels.astype(str).tolist()
    if "" in names:
        raise ValueError(f"{name} has a missing label at position {(values == '').argmax()}")
    return np.searchsorted(levels.astype(values.dtype), values), names


def covariate_columns(covariates: Any, n: int) -> dict[str, np.ndarray]:
    """Numbers stay as they are; a category gives an indicator for each level but the first."""
    if isinstance(covariates, Mapping) or hasattr(covariates, "columns"):
        named = {str(name): covariates[name] for name in covariates}
    elif np.ndim(covariates) == 2:
        table = (
            to_host(covariates) if hasattr(covariates, "dtype") else np.array(covariates, object)
        )
        named = {f"covariate{j + 1}": column.tolist() for j, column in enumerate(table.T)}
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
    kinds = {isinstance(value, str | bytes) for value in values if not is_missing(value)}
    if len(kinds) > 1:
        raise ValueError(f"{what} mixes numbers and text")
    return True in kinds
