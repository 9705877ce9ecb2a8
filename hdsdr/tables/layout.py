"""Where a table lies in a text file or a sheet: separator, header row and decimal mark."""

import csv
import io
import mmap
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import IO

import numpy as np
import pandas as pd

from hdsdr.tables.roles import LEADING, names_identifier
from hdsdr.tables.spelling import MISSING, decimal_mark, loosely, tidy
from hdsdr.tables.table import Table

SEPARATORS = "\t;|,"  # commas last: they also occur in numbers and in sentences
HEAD_LINES, HEAD_CHARACTERS, HEAD_CELLS = 200, 2**18, 2000
FRAGILE = re.compile(r"0\d+|\d+[.,]\d+|\d+[eE]\d+|true|false", re.IGNORECASE)
SCAN_BYTES = 2**17  # stays in the processor's cache
WIDE = 20_000  # columns, above which pandas' chunks have too few rows to pay


def from_text(
    file: IO[bytes], origin: str, decimal: str | None, subject: str | None, group: str | None
) -> Table:
    """Learn the layout from the first lines, then let pandas read the rest in one pass."""
    lines = _head(file)
    separator = _separator(lines)
    rows = _split(lines, separator)
    top = _header_row(rows, origin)
    names, body = [tidy(name) for name in rows[top]], rows[top + 1 :]
    if body and all(len(row) == len(names) + 1 and row[-1] for row in body if any(row)):
        names = ["", *names]  # R's write.table gives the row names no header
    names += [""] * (max(map(len, rows[top:])) - len(names))
    decimal = decimal or _decimal(body, top + 2, separator)
    start = len("".join(lines[: top + 1]).encode())
    padded = _has_spaces(file, start)

    def read(as_text: list[int]) -> pd.DataFrame:
        file.seek(0)
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                # Given a path, recent versions of pandas parse on all cores.
                file.name if isinstance(file, io.BufferedReader) else file,
                sep=r"\s+" if separator == " " else separator,
                decimal=decimal,
                encoding="utf-8-sig",
                header=None,
                names=range(len(names)),
                skiprows=top + 1,
                dtype=dict.fromkeys(as_text, "object") or None,
                na_values=MISSING,
                keep_default_na=False,
                skipinitialspace=padded,
                skip_blank_lines=False,  # so that positions give row numbers
                low_memory=len(names) < WIDE,
            )

    # Labels such as 007 and 1.10 would lose digits as numbers. But given any type, pandas stores
    # each column apart, which is slow. So they are read as text only if the file gives cause.
    seen = _label_cells(names, body, subject, group)
    as_text = [i for i in seen if any(map(FRAGILE.fullmatch, seen[i]))]
    counted = [i for i in seen if i not in as_text and any(map(str.isdigit, seen[i]))]
    if counted and _has_leading_zeros(file, start, separator):
        as_text += counted
    frame = read(as_text)
    if any(_may_have_lost_digits(frame[i]) for i in seen):
        frame = read(list(seen))
    return replace(trimmed(frame, names, origin, decimal, first_row=top + 2), borrowed=False)


def from_sheet(sheet: pd.DataFrame, origin: str, decimal: str | None) -> Table:
    """The table among the cells of a spreadsheet, in which an empty cell is ''."""
    head = sheet.iloc[:HEAD_LINES].to_numpy()
    top = _header_row([[tidy(cell) for cell in row] for row in head], origin)
    typed = [[tidy(cell) for cell in row if isinstance(cell, str)] for row in head[top + 1 :]]
    body = sheet.iloc[top + 1 :].to_numpy(object, copy=True)
    body[pd.Series(body.ravel()).isin(MISSING).to_numpy().reshape(body.shape)] = np.nan
    names, decimal = [tidy(cell) for cell in head[top]], decimal or _decimal(typed, top + 2, None)
    return trimmed(pd.DataFrame(body).infer_objects(), names, origin, decimal, first_row=top + 2)


def trimmed(
    frame: pd.DataFrame, names: list[str], origin: str, decimal: str, first_row: int
) -> Table:
    """Number the rows, and cut away empty ones, a note below the table and empty margins."""
    frame = frame.set_axis(pd.RangeIndex(first_row, first_row + len(frame)))
    used = [i for i, name in enumerate(names) if name or frame.iloc[:, i].notna().any()]
    if len(used) < len(names):
        frame, names = frame.iloc[:, used], [names[i] for i in used]
    if names:
        # Only rows that lack their last cell need a look, which spares a pass over the table.
        rows = np.flatnonzero(frame.iloc[:, -1].isna())
        filled = frame.iloc[rows].notna().to_numpy() if rows.size else np.empty((0, 1), bool)
        blank, sparse = rows[~filled.any(axis=1)], rows[~filled[:, 1:].any(axis=1)]
        ending = sparse[sparse == np.arange(len(frame) - len(sparse), len(frame))]
        notes = ending[np.cumsum(np.isin(ending, blank)) > 0]
        if blank.size:
            frame = frame.drop(frame.index[np.union1d(blank, notes)])
    if frame.empty:
        raise ValueError(f"{origin} has a header but no rows of data")
    return Table(frame, names, origin, decimal)


def _label_cells(
    names: list[str], body: list[list[str]], subject: str | None, group: str | None
) -> dict[int, list[str]]:
    """The first cells of the columns named as labels, and of those that may number the subjects."""

    def cells(column: int) -> list[str]:
        return [row[column] for row in body if column < len(row)]

    wanted = {loosely(str(name)) for name in (subject, group) if name is not None}
    named = [i for i, name in enumerate(names if wanted else []) if loosely(name) in wanted]
    likely = [
        i
        for i, name in enumerate(names[:LEADING] if subject is None else [])
        if names_identifier(name) and any(cell[:1].isdigit() for cell in cells(i))
    ]
    return {i: cells(i) for i in named + likely}


def _has_leading_zeros(file: IO[bytes], start: int, separator: str) -> bool:
    """Whether any cell starts like 007. A regular expression would take as long as the parser."""
    file.seek(start - 1)
    last = b""
    while block := file.read(SCAN_BYTES):
        text = np.frombuffer(last + block, np.uint8)
        before, after = text[:-2], text[2:]
        opens = (before <= ord('"')) | (before == ord(separator))  # or white space, or a quote
        if (opens & (text[1:-1] == ord("0")) & (after - ord("0") < 10)).any():
            return True
        last = block[-2:]
    return False


def _may_have_lost_digits(cells: pd.Series) -> bool:
    """Whether they were read as inexact floats, or as numbers in one part and text in another."""
    if cells.dtype.kind == "f":
        return bool(((cells % 1 > 0) | (cells.abs() >= 2**53)).any())
    return cells.dtype == object and pd.api.types.infer_dtype(cells).startswith("mixed")


def _has_spaces(file: IO[bytes], start: int) -> bool:
    """Looking for spaces takes a fifth of the time that the parser would spend on skipping them."""
    if not isinstance(file, io.BufferedReader):
        return True
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(b" ", start) >= 0


def _head(file: IO[bytes]) -> list[str]:
    """Enough lines to get past a title, but only a few of a very wide table."""
    text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
    lines: list[str] = []
    for line in islice(text, HEAD_LINES):
        lines.append(line)
        if len(lines) % 12 == 0 and sum(map(len, lines)) > HEAD_CHARACTERS:
            break
    text.detach()
    return lines


def _split(lines: Sequence[str], separator: str) -> list[list[str]]:
    lines = [line.strip() for line in lines] if separator == " " else lines
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [list(map(str.strip, row)) for row in rows]


def _separator(lines: Sequence[str]) -> str:
    """The one that cuts the most lines into the same number of cells."""
    filled = [re.sub(r'"[^"]*"', "x", line) for line in lines if line.strip()]

    def agreement(separator: str) -> int:
        counts = Counter(line.count(separator) for line in filled)
        if 2 * counts.pop(0, 0) > len(filled) or not counts:
            return 0
        usual, lines = counts.most_common(1)[0]
        return lines + min(counts[usual - 1], 1) * (separator != ",")  # R's shorter header

    best = max(SEPARATORS, key=agreement)
    if agreement(best):
        return best
    words = sorted(len(line.split()) for line in filled) or [0]
    return " " if words[len(words) // 2] > 2 or words[0] > 1 else ","  # or it is one column


def _header_row(rows: Sequence[Sequence[str]], origin: str) -> int:
    """The first row that spans the table, which a title above it does not."""
    sizes = [sum(map(bool, row)) for row in rows]
    if not any(sizes):
        raise ValueError(f"{origin} is empty")
    filled = [row for row, size in zip(rows, sizes, strict=True) if size]
    width = Counter(map(len, filled[len(filled) // 2 :])).most_common(1)[0][0]
    usual = max(sizes[rows.index(filled[len(filled) // 2]) :])
    for number, (row, size) in enumerate(zip(rows, sizes, strict=True)):
        spans = size >= usual or (size > max(usual / 2, 2)) or (size == usual - 1 and not row[0])
        if size and spans and len(row) >= width - 1:
            return number
    return rows.index(filled[0])


def _decimal(rows: Sequence[Sequence[str]], first_row: int, separator: str | None) -> str:
    step = max(1, sum(map(len, rows)) // HEAD_CELLS)
    cells = (
        (i, tidy(cell)) for i, row in enumerate(rows, first_row) for cell in row[i % step :: step]
    )
    return decimal_mark(cells, separator)
