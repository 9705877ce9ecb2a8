"""What is known of each subject: factors and numbers, by name."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from hdsdr.backend.arrays import to_host
from hdsdr.backend.checks import as_finite, is_missing
from hdsdr.design.labels import Factor, encode

Variable: TypeAlias = Factor | np.ndarray


def named_columns(table: Any, prefix: str) -> dict[str, Any]:
    """The columns of a dict, a data frame of any library, a matrix or a vector."""
    if isinstance(table, Mapping) or hasattr(table, "columns"):
        names = list(getattr(table, "column_names", None) or getattr(table, "columns", table))
        if len(set(map(str, names))) < len(names):
            raise ValueError(f"two {prefix}s have the same name, among {names}")
        return {str(name): table[name] for name in names}
    if np.ndim(table) != 2:
        return {str(getattr(table, "name", None) or prefix): table}
    if not hasattr(table, "dtype") or table.dtype == object:
        return {f"{prefix}{j}": list(x) for j, x in enumerate(np.array(table, object).T, 1)}
    return {f"{prefix}{j + 1}": table[:, j] for j in range(table.shape[1])}


def read_variable(values: Any, what: str, n: int) -> Variable:
    """Text and categories are a factor; anything else must be finite numbers."""
    if hasattr(values, "to_pandas"):  # only then do Arrow's and polars' categories show
        values = _as_pandas(values)
    if np.shape(values) != (n,):
        raise ValueError(f"{what} has shape {np.shape(values)} but Y has {n} rows")
    if hasattr(getattr(values, "dtype", None), "categories") or _is_text(values, what):
        return encode(values, what)
    return to_host(as_finite(values, what)).astype(np.float64, copy=False)


def _as_pandas(values: Any) -> Any:
    import narwhals
    import pandas as pd

    series = narwhals.from_native(values, series_only=True, pass_through=True)
    if (dtype := getattr(series, "dtype", None)) not in (narwhals.Categorical, narwhals.Enum):
        return np.asarray(values)
    levels = series.cat.get_categories().to_list()
    return pd.Categorical(series.to_list(), levels, ordered=dtype == narwhals.Enum)


def _is_text(values: Any, what: str) -> bool:
    from pandas import StringDtype
    from pandas.api.types import infer_dtype

    if isinstance(getattr(values, "dtype", None), StringDtype):  # spares a copy into objects
        return True
    if to_host(values).dtype.kind not in "USTO":
        return False
    cells = np.asarray(values, object)
    if infer_dtype(cells) == "string":
        return True
    kinds = {isinstance(cell, str | bytes) for cell in cells if not is_missing(cell)}
    if len(kinds) > 1:
        raise ValueError(f"{what} mixes numbers and text")
    return True in kinds
