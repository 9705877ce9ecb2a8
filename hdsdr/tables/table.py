"""A table as it was read, and the ways to take columns out of it."""

import difflib
import fnmatch
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from hdsdr.tables.spelling import MISSING, listed, loosely, tidy, to_number

Names: TypeAlias = str | Iterable[Any] | None

SAMPLE = 1000  # cells that decide whether a column of text is meant as numbers
GENOTYPE = re.compile(r"(([a-z])\2)+")  # AA, Aa and aa differ on purpose


@dataclass(frozen=True, eq=False)
class Table:
    """Columns are known by position. The index holds the row numbers that the user sees."""

    frame: pd.DataFrame
    names: list[str]
    """Empty for a column with no header."""
    origin: str
    decimal: str = "."

    def title(self, column: int) -> str:
        return self.names[column] or f"unnamed column {column + 1}"

    def row(self, position: int) -> str:
        return f"row {self.frame.index[position]}"

    def find(self, name: object) -> int:
        """The column with this name, in any letter case if there is no exact match."""
        found = self._matches(name)
        if len(found) > 1:
            raise ValueError(f"{self.origin} has {len(found)} columns named {name!r}; rename one")
        if found:
            return found[0]
        if not self.names:
            raise ValueError(f"{self.origin} has no named columns; give {name!r} in a labels table")
        spelled = dict(zip(self._loose_names, self.names, strict=True))
        near = [
            repr(spelled[key]) for key in difflib.get_close_matches(loosely(str(name)), spelled)
        ]
        hint = f"Did you mean {' or '.join(near)}? " if near else ""
        raise ValueError(
            f"{self.origin} has no column {name!r}. {hint}Its columns are "
            + listed([name for name in self.names if name])
        )

    def select(self, names: Names) -> list[int]:
        """The columns for some names, ranges `first:last` and patterns such as `gene_*`."""
        columns: list[int] = []
        for name in as_list(names):
            text = "" if self._matches(name) else str(name)
            if text.count(":") == 1:
                first, last = sorted(map(self.find, text.split(":")))
                columns += range(first, last + 1)
            elif "*" in text and (found := self._like(text)):
                columns += found
            else:
                columns.append(self.find(name))
        return list(dict.fromkeys(columns))

    def _matches(self, name: object) -> list[int]:
        if exact := self._positions.get(tidy(name)):
            return exact
        key = loosely(str(name))
        return [column for column, loose in enumerate(self._loose_names) if loose == key]

    def _like(self, pattern: str) -> list[int]:
        fits = re.compile(fnmatch.translate(loosely(pattern))).match
        return [column for column, name in enumerate(self._loose_names) if name and fits(name)]

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for column, name in enumerate(self.names):
            positions.setdefault(name, []).append(column)
        return positions

    @cached_property
    def _loose_names(self) -> list[str]:
        return [loosely(name) for name in self.names]

    @cached_property
    def kinds(self) -> list[str]:
        """NumPy's letter for the dtype of each column."""
        return [dtype.kind for dtype in self.frame.dtypes]

    @cached_property
    def empty(self) -> set[int]:
        """The columns with no value at all."""
        doubtful = np.flatnonzero(self.frame.iloc[0].isna().to_numpy())
        return set(doubtful[self.frame.iloc[:, doubtful].isna().to_numpy().all(axis=0)].tolist())

    def cells(self, column: int) -> pd.Series:
        return self.frame.iloc[:, column]

    def holds_numbers(self, column: int) -> bool:
        """Whether most filled cells are numbers, so that the others are mistakes."""
        if self.kinds[column] in "fiu":
            return True
        cells = self.cells(column)
        if self.kinds[column] != "O" or isinstance(cells.dtype, pd.CategoricalDtype):
            return False
        cells = cells.iloc[:: max(1, len(cells) // SAMPLE)].dropna()
        found = [self._number(cell) for cell in cells if not isinstance(cell, bool)]
        return sum(x is not None and not math.isnan(x) for x in found) > found.count(None)

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """An (n, len(columns)) float array with NaN for missing values. Text is an error."""
        block = self.frame.iloc[:, list(columns)]
        plain = [i for i, column in enumerate(columns) if self.kinds[column] in "fiub"]
        if len(plain) == len(columns):
            narrow = self.kinds[columns[0]] == "f" and all(d == np.float32 for d in block.dtypes)
            values = block.to_numpy(np.float32 if narrow else np.float64, copy=True)
        else:
            values = np.empty(block.shape, order="F")
            values[:, plain] = block.iloc[:, plain].to_numpy(np.float64)
            for i in sorted(set(range(len(columns))).difference(plain)):
                values[:, i] = self._parsed(columns[i])
        if np.isinf(values).any():
            row, i = np.argwhere(np.isinf(values))[0]
            raise ValueError(f"{self.row(row)}, column {self.title(columns[i])!r} is infinite")
        return values

    def _parsed(self, column: int) -> np.ndarray:
        codes, distinct = pd.factorize(self.cells(column))
        found = [self._number(cell) for cell in distinct]
        if None in found:
            code = found.index(None)
            raise ValueError(
                f"{self.row(int(np.argmax(codes == code)))}, column {self.title(column)!r} has "
                f"{str(distinct[code])!r}, which is not a number; correct it, or empty the cell "
                "if the value is missing"
            )
        return np.array([*found, math.nan])[codes]

    def _number(self, cell: object) -> float | None:
        return float(cell) if isinstance(cell, Real) else to_number(tidy(cell), self.decimal)

    def labels(self, column: int) -> pd.Categorical:
        """Sorted labels, as numbers if nothing is lost by that, and otherwise as tidy text."""
        codes, distinct = pd.factorize(self.cells(column))
        if self.kinds[column] in "fiub":
            values = _whole(distinct.to_numpy())
        else:
            values = self._retyped([tidy(cell) for cell in distinct.tolist()])
            if self.names[column] and (repeated := values == self.names[column]).any():
                row = self.row(int(np.argmax(repeated[codes] & (codes >= 0))))
                raise ValueError(f"{row} repeats the header of the table; remove it")
        return pd.Categorical(values).take(codes, allow_fill=True)

    def _retyped(self, texts: list[str]) -> np.ndarray:
        labels = np.array([None if text in MISSING else text for text in texts], dtype=object)
        numbers = []
        for text in labels:
            number = math.nan if text is None else to_number(text, self.decimal)
            if text and (number is None or not abs(number) < 1e15 or re.match(r"0\d", text)):
                return labels
            numbers.append(number)
        values = np.array(numbers, dtype=float)
        same = len(pd.unique(values)) == len(set(labels))  # subjects 1.1 and 1.10 are two
        return _whole(values) if same else labels

    def classes(self, column: int) -> pd.Categorical:
        """`labels` for groups, where `Male` beside `male` is a slip that would split a group."""
        labels = self.labels(column)
        folded = [str(label).casefold() for label in labels.categories]
        for key, count in Counter(folded).items():
            if count > 1 and not GENOTYPE.fullmatch(key):
                twins = [repr(x) for x in labels.categories if str(x).casefold() == key]
                raise ValueError(
                    f"column {self.title(column)!r} has the labels {' and '.join(twins)}; spell "
                    "them alike if they are one group, or more differently if they are not"
                )
        return labels

    def variable(self, column: int) -> np.ndarray | pd.Categorical:
        """A covariate or response: numbers, or else classes."""
        return self.numbers([column])[:, 0] if self.holds_numbers(column) else self.classes(column)


def as_list(names: Names) -> list[Any]:
    if names is None:
        return []
    return [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)


def _whole(values: np.ndarray) -> np.ndarray:
    """Integers again, where an empty cell had turned a column of them into floats."""
    if values.dtype.kind == "f" and np.all((np.abs(values) < 2**53) & (values == np.rint(values))):
        return values.astype(np.int64)
    return values
