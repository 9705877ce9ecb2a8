"""How much work a test gets: the number of its pairings, and the reach of Welch's form."""

import math
from typing import NamedTuple

import numpy as np

from hdsdr.backend.arrays import TINY
from hdsdr.blocks import Source
from hdsdr.design.between import Design
from hdsdr.inference.rotation.welch import satterthwaite

ABSENT = 1e-16  # a smaller share of a contrast is rounding
ROTATING_SHARE = 0.8  # of the smallest cell; the rest of it helps to estimate Σ
LEAST_ROWS = 6  # a cell spares none of so few
FEW_DF = 8  # with no more, Welch's approximation fails in the far tail
LIGHTEST = 0.25  # a residual's weight in W, beside the heaviest
UNEQUAL = 1.5  # the boost of a cell about 2.5 times as large as the smallest
MOST_SHIFT = 0.25  # of a normal score
CHEAP_SHORT = 24
DEAR_SHORT, DEAR_LONG = 176, 7000  # beyond these sides, one pairing is both dear and steady
MOST_PAIRINGS, PAIRED_VALUES, MOST_VALUES = 16, 2**22, 2**12  # bound the time and memory
MOST_CELLS, CELL_VALUES = 32, 2**22  # likewise for a test in Welch's form, and for all scatters


class Cells(NamedTuple):
    """The parts of a contrast's noise: those of some cells, or of `Design.classes`."""

    shares: np.ndarray
    """(tests, c): ∑ ‖cᵢ‖² over the subjects' weights in the contrasts."""
    df: np.ndarray

    @property
    def whole_df(self) -> np.ndarray:
        """That of the sum, if all have one Σ."""
        return satterthwaite(self.shares, self.df.clip(TINY))

    def boosts(self, h: int) -> np.ndarray:
        """Factors for the parts, which leave no residual far lighter than the heaviest.

        Of several contrasts, one can always be found that rests on the heaviest cell alone.
        """
        df = self.df.clip(1)
        each = self.shares / df
        least = (LIGHTEST if h == 1 else 1.0) * each.max(axis=-1, keepdims=True)
        return np.maximum(least / np.maximum(each, ABSENT / df), 1.0)


class Effort(NamedTuple):
    """Any effort holds the level. More of it steadies the p-value, and adds a little power."""

    most_rows: int
    """That rotate in one pairing."""
    rows_in_all: int
    """Small cells get more pairings, until about so many have."""
    least_pairings: int
    most_values: int
    """Replicates × contrasts, where no spare rows help to estimate Σ."""
    most_side: int = DEAR_SHORT
    """Contrasts × variables in Welch's form, whose cost grows with its cube."""
    most_subjects: int = 2**62
    spares: bool = True
    heeds_skewness: bool = True
    rotating_share: float = ROTATING_SHARE

    @classmethod
    def usual(cls, source: Source) -> "Effort":
        values = min(max(2**7, 2 ** ((source.short - 1) * 16 // 5).bit_length()), MOST_VALUES)
        dear = source.short > DEAR_SHORT or source.shape[-1] > DEAR_LONG
        if dear:
            return cls(64, 48, 1, values)
        return cls(128, 64, 4, values) if source.short <= CHEAP_SHORT else cls(128, 48, 3, values)

    @classmethod
    def screening(cls, source: Source) -> "Effort":
        """For a decision at 5%, which must cost little beside the fit that it is a part of."""
        spares = not source.wide or source.short <= 2 * DEAR_SHORT
        return cls(32, 16, 1, 48, 96, 512, spares, heeds_skewness=False)

    def pairings(self, copies: int, side: int) -> int:
        """For so many replicates, and matrices of that side."""
        wanted = max(math.ceil(self.rows_in_all / (copies + 1)), self.least_pairings)
        wanted += wanted % 2 * (wanted > 3)  # they come in mirrored twos
        return max(1, min(wanted, MOST_PAIRINGS, PAIRED_VALUES // side**2))

    def by_cell(self, least: int) -> int:
        """The replicates of a contrast whose smallest cell has `least` subjects."""
        share = max(LEAST_ROWS, math.ceil(self.rotating_share * least - 1e-9))
        return min(least, share, self.most_rows) - 1

    def most_variables(
        self, design: Design, cells: Cells, h: int, uneven: float = 0.0
    ) -> np.ndarray:
        """For Welch's form of each test of h contrasts.

        One contrast needs more degrees of freedom than variables. Several need far more: each has a
        covariance of its own, and their joint matrix must cost no more than the pass over the data.
        """
        least = cells.df.min(axis=-1)
        most = np.ceil(np.minimum(cells.whole_df / h**4, 2 * least) - 1e-6) - 1
        # Beside far larger cells a pairing gives up few residuals, and soon has the more power.
        most = np.where(cells.boosts(1).max(axis=-1) > UNEQUAL, np.minimum(most, least // 2), most)
        allowed = (least >= h * h * (FEW_DF + 1) - 1e-6) & (cells.df.shape[-1] <= MOST_CELLS)
        # Spread that goes with `uneven` weights, or with gaps, costs df unseen. That can shift the
        # score by about p^1.5 / df.
        unseen = max(uneven, design.missing_share, ABSENT)
        most = np.minimum(most, (MOST_SHIFT * cells.whole_df / unseen) ** (2 / 3) // h)
        return allowed * np.minimum(most, min(self.most_side, _widest(len(design.names))) // h)


def give_covariances(df: np.ndarray, p: int) -> np.ndarray:
    """For all cells of a design: whether a contrast that needs each may take Welch's form."""
    return (df > FEW_DF) & (2 * df > p) & (p <= min(DEAR_SHORT, _widest(len(df))))


def _widest(cells: int) -> int:
    return math.isqrt(CELL_VALUES // cells)
