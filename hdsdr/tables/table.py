"""A table as it was read, and the ways to take columns out of it."""

import difflib
import fnmatch
import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from hdsdr.tables.coding import factorize
from hdsdr.tables.spelling import MISSING, listed, loosely, tidy, to_number

Names: TypeAlias = str | Iterable[Any] | None

SAMPLE = 1000  # cells that decide whether a column of text is meant as numbers
UNTIDY = "[^ -~]|^ | $|  "
GENOTYPE = re.compile(r"(([a-z])\2)+")  # AA, Aa and aa differ on purpose


@dataclass(frozen=True, eq=False)
class Table:
    """Columns are known by position. The index holds the row numbers that the user sees."""

    frame: pd.DataFrame
    names: list[str]
    """Empty for a column with no header."""
    origin: str
    decimal: str = "."
    borrowed: bool = True
    """Whether the frame may be the user's, so that results must not share its memory."""
    _labels: dict[int, tuple[np.ndarray, pd.Index]] = field(default_factory=dict, init=False)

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

    def numbers(self, columns: list[int]) -> np.ndarray:
        """An (n, len(columns)) float array with NaN for missing values. Text is an error."""
        span = range(columns[0], columns[-1] + 1)
        wanted = slice(span.start, span.stop) if list(span) == columns else columns
        block = self.frame.iloc(axis=1)[wanted]  # a slice of rows too would copy each column
        plain = [i for i, column in enumerate(columns) if self.kinds[column] in "fiub"]
        if len(plain) == len(columns):
            narrow = self.kinds[columns[0]] == "f" and all(d == np.float32 for d in block.dtypes)
            values = block.to_numpy(np.float32 if narrow else np.float64, copy=self.borrowed)
            values.flags.writeable = True  # pandas hands out read-only views
        else:
            values = np.empty(block.shape, order="F")
            values[:, plain] = block.iloc[:, plain].to_numpy(np.float64)
            for i in sorted(set(range(len(columns))).difference(plain)):
                values[:, i] = self._parsed(columns[i])
        if not surely_finite(values) and np.isinf(values).any():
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

    def labels(self, column: int) -> tuple[np.ndarray, pd.Index]:
        """Each row's position among the distinct labels (−1 if missing), and those labels.

        They are numbers if nothing is lost by that, and otherwise tidy text.
        """
        if column not in self._labels:
            self._labels[column] = self._find_labels(column)
        return self._labels[column]

    def _find_labels(self, column: int) -> tuple[np.ndarray, pd.Index]:
        codes, distinct = factorize(self.cells(column))
        if self.kinds[column] in "fiub":
            return codes, pd.Index(_whole(distinct.to_numpy()))
        # A million identifiers seldom need tidying, and pandas can tell without a Python loop.
        plain = distinct.inferred_type == "string" and not distinct.str.contains(UNTIDY).any()
        if not plain or distinct.isin(MISSING).any():
            texts = pd.Index([tidy(cell) for cell in distinct.tolist()], dtype=object)
            merged, distinct = pd.factorize(texts.where(~texts.isin(MISSING)))
            codes = np.append(merged, -1)[codes]
        if self.names[column] and (repeated := np.flatnonzero(distinct == self.names[column])).size:
            row = self.row(int(np.argmax(codes == repeated[0])))
            raise ValueError(f"{row} repeats the header of the table; remove it")
        return codes, self._retyped(distinct)

    def _retyped(self, texts: pd.Index) -> pd.Index:
        numbers = []
        for text in texts:
            number = to_number(text, self.decimal)
            if number is None or not abs(number) < 1e15 or re.match(r"0\d", text):
                return texts
            numbers.append(number)
        values = pd.Index(_whole(np.array(numbers)))
        return values if values.is_unique else texts  # subjects 1.1 and 1.10 are two

    def classes(self, column: int) -> pd.Categorical:
        """`labels` for groups, where `Male` beside `male` is a slip that would split a group."""
        labels = pd.Categorical.from_codes(*self.labels(column), validate=False)
        folded = [loosely(str(label)).rstrip(".") for label in labels.categories]
        for key, count in Counter(folded).items():
            if count > 1 and not GENOTYPE.fullmatch(key):
                twins = [repr(labels.categories[i]) for i, own in enumerate(folded) if own == key]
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


def surely_finite(values: np.ndarray) -> bool:
    """A quick proof that floats are all finite, with no mask of their size."""
    with np.errstate(all="ignore"):
        return bool(np.isfinite(values.sum()))


def _whole(values: np.ndarray) -> np.ndarray:
    """Integers again, where an empty cell had turned a column of them into floats."""
    if values.dtype.kind == "f" and np.all((np.abs(values) < 2**53) & (values == np.rint(values))):
        return values.astype(np.int64)
    return values
