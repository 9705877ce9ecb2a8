"""From a path, standard input or a data frame to a table, or to an array left on disk."""

import csv
import gzip
import io
import os
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from hdsdr.backend.checks import check_choice
from hdsdr.tables.layout import from_sheet, from_text, trimmed
from hdsdr.tables.spelling import listed, loosely, tidy
from hdsdr.tables.table import Table

EXCEL, PARQUET, ARRAYS = (".xlsx", ".xlsm"), (".parquet", ".pq"), (".npy", ".zarr")
OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".npz", ".rds", ".rda", ".sav", ".dta", ".json", ".zip")


def open_data(source: Any, labels: Any, **options: Any) -> tuple[Any, Table]:
    """An (n, p) array that is not read yet with the table of its labels, or None and a table."""
    if _is_array(source):
        return _open_array(source, labels, **options)
    if labels is not None:
        raise ValueError("the labels option is for .npy and Zarr arrays; a table holds its own")
    return None, _open_table(source, **options)


def _is_array(source: Any) -> bool:
    if isinstance(source, str | os.PathLike):
        return Path(source).suffix.lower() in ARRAYS or (Path(source) / "zarr.json").is_file()
    return hasattr(source, "shape") and not hasattr(source, "columns")


def _open_array(source: Any, labels: Any, **options: Any) -> tuple[Any, Table]:
    array, origin = source, "the array"
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        with _reading(origin := str(source)):
            if path.suffix.lower() == ".npy":
                array = np.lib.format.open_memmap(path, mode="r")
            else:
                _require("zarr", "zarr", origin)
                import zarr

                array = zarr.open_array(path, mode="r")
    if len(array.shape) != 2:
        raise ValueError(
            f"{origin} must have one row per subject and one column per variable, but its shape "
            f"is {tuple(array.shape)}"
        )
    if labels is None:
        return array, Table(pd.DataFrame(index=pd.RangeIndex(array.shape[0])), [], origin)
    table = _open_table(labels, **options)
    if len(table.frame) != array.shape[0]:
        raise ValueError(
            f"{origin} has {array.shape[0]:,} rows, but {table.origin} has labels for "
            f"{len(table.frame):,}; it needs a header, then one row for each subject in turn"
        )
    return array, table


def _open_table(
    source: Any,
    *,
    sheet: str | int | None = None,
    decimal: str | None = None,
    subject: str | None = None,
    group: str | None = None,
) -> Table:
    if decimal is not None:
        check_choice(decimal, "decimal", (".", ","))
    is_path = isinstance(source, str | os.PathLike)
    suffix = Path(source).suffix.lower() if is_path else ""
    if sheet is not None and suffix not in EXCEL:
        raise ValueError("the sheet option applies only to Excel files")
    if not is_path:
        return _from_frame(source, "the data frame", decimal)
    origin = "standard input" if source == "-" else str(source)
    path = Path(source).expanduser()
    if suffix in OTHER_FORMATS:
        raise ValueError(f"cannot read {suffix} files; save {origin} as CSV, .xlsx or Parquet")
    if suffix in EXCEL:
        return _from_excel(path, origin, sheet, decimal)
    if suffix in PARQUET:
        _require("pyarrow", "parquet", origin)
        with _reading(origin):
            frame = pd.read_parquet(path)
        return _from_frame(frame, origin, decimal)
    with _reading(origin, (UnicodeError, pd.errors.ParserError)), _open(source, path) as file:
        return from_text(file, origin, decimal, subject, group)


def _open(source: Any, path: Path) -> IO[bytes]:
    """A file that can be read twice, which a pipe cannot."""
    if source == "-":
        return io.BytesIO(sys.stdin.buffer.read())
    if path.suffix.lower() == ".gz":
        return gzip.open(path)  # type: ignore[return-value]
    return path.open("rb") if path.is_file() else io.BytesIO(path.read_bytes())


def _from_frame(frame: Any, origin: str, decimal: str | None) -> Table:
    frame = frame.to_pandas() if hasattr(frame, "to_pandas") else frame
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(f"a table must be a path or a data frame, not a {type(frame).__name__}")
    names = [
        " ".join(map(tidy, name)).strip() if isinstance(name, tuple) else tidy(name)
        for name in frame.columns
    ]
    levels = ["" if name is None else tidy(name) for name in frame.index.names]
    # An index of bare integers is only what is left of the row numbers after filtering.
    if (any(levels) or frame.index.dtype.kind not in "iu") and not set(levels) & set(names):
        index = frame.index.to_frame(index=False)
        frame, names = pd.concat([index, frame.reset_index(drop=True)], axis=1), levels + names
    names = ["" if name.startswith("Unnamed: ") else name for name in names]
    return trimmed(frame, names, origin, decimal or ".", first_row=0)


def _from_excel(path: Path, origin: str, sheet: str | int | None, decimal: str | None) -> Table:
    _require("openpyxl", "excel", origin)
    with _reading(origin):
        book = pd.ExcelFile(path, engine="openpyxl")
    with book:
        titles = [str(title) for title in book.sheet_names]
        if sheet is None:
            wanted = titles
        elif isinstance(sheet, int):
            wanted = titles[sheet:][:1]
        else:
            wanted = [title for title in titles if loosely(title) == loosely(sheet)]
        if not wanted:
            raise ValueError(f"{origin} has no sheet {sheet!r}. Its sheets are {listed(titles)}")
        for title in wanted:
            cells = pd.read_excel(book, title, header=None, dtype=object, na_filter=False)
            if min(cells.shape) > 1:  # not a blank sheet or a cover note
                break
    return from_sheet(cells, f"{origin}, sheet {title!r}" if titles[1:] else origin, decimal)


def _require(module: str, extra: str, origin: str) -> None:
    if find_spec(module) is None:
        raise ValueError(f"reading {origin} needs {module}: pip install 'hdsdr[{extra}]'")


@contextmanager
def _reading(
    origin: str, damage: tuple[type[Exception], ...] = (ValueError, KeyError, zipfile.BadZipFile)
) -> Iterator[None]:
    """Put the file's name and the fix into a reader's error. `damage` is what a bad file raises."""
    failures: tuple[type[Exception], ...] = (OSError, EOFError, csv.Error, *damage)
    try:
        yield
    except UnicodeError:
        raise ValueError(f"{origin} is not UTF-8 text; save it again as 'CSV UTF-8'") from None
    except failures as error:
        reason = getattr(error, "strerror", None) or str(error).rpartition("C error: ")[2].strip()
        raise ValueError(f"cannot read {origin}: {reason}") from error
