"""What stands for the noise of a hypothesis: its cells' covariances, or so many replicates.

It depends on the design alone.
"""

import math
from typing import NamedTuple

import numpy as np

from hdsdr.backend.arrays import TINY, Array, pick, to_host, working
from hdsdr.backend.kernels import matmul, sum_squares
from hdsdr.blocks import Source
from hdsdr.design.between import Design
from hdsdr.inference.rotation.patterns import Draw
from hdsdr.inference.rotation.replicates import ByCell, BySubject, Replicates
from hdsdr.inference.rotation.welch import satterthwaite

ABSENT = 1e-16  # a smaller share of a contrast is rounding
ROTATING_SHARE = 0.8  # of the smallest cell; the rest of it helps to estimate Σ
LEAST_ROWS = 6  # a cell spares none of so few
FEW_DF = 8  # with no more, Welch's approximation fails in the far tail
MOST_SHIFT = 0.25
UNSUPPLIED = 0.05
CHEAP_SHORT = 24
DEAR_SHORT, DEAR_LONG = 176, 7000  # beyond these sides, one pairing is both dear and steady
MOST_PAIRINGS, PAIRED_VALUES, MOST_VALUES = 16, 2**22, 2**12  # bound the time and memory


class Effort(NamedTuple):
    """Any effort gives an exact test. More of it steadies the p-value, and adds a little power."""

    most_rows: int
    """That rotate in one pairing."""
    rows_in_all: int
    """Small cells get more pairings, until about so many have."""
    least_pairings: int
    most_values: int
    """Replicates × contrasts, where no spare rows help to estimate Σ."""
    most_side: int = 1024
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

    def most_variables(self, shares: np.ndarray, df: np.ndarray, h: int) -> np.ndarray:
        """For Welch's form of h contrasts, from the cells' shares of them and df on a last axis.

        One contrast needs more degrees of freedom than variables. Several need far more: each has a
        covariance of its own, and their joint matrix must cost no more than the pass over the data.
        """
        least = df.min(axis=-1)
        most = np.ceil(np.minimum(satterthwaite(shares, df) / h**4, 2 * least) - 1e-6) - 1
        return np.minimum(most, self.most_side // h) * (least >= h * h * (FEW_DF + 1) - 1e-6)


def gives_covariance(df: np.ndarray, p: int) -> np.ndarray:
    """Whether `Effort.most_variables` can reach p for a contrast that needs such a cell."""
    return (df > FEW_DF) & (2 * df > p)


class Plan(NamedTuple):
    """For some tests of one shape, such as many pairs of groups."""

    contrasts: Array
    """(tests, h, k): orthonormal rows, for the coordinates of `Design.standardized`."""
    copies: int = 0
    """Replicates of each contrast. With none, all residuals stand in, as if there were one Σ."""
    cells: np.ndarray | None = None
    """(tests, c): those that have a part in each test, if the replicates come cell by cell."""
    loadings: Array = None
    """(tests, h, c)."""
    df: np.ndarray | None = None
    """(tests, c): of those cells, or else of the part of each of `Design.classes`."""
    most_variables: int = 0
    """Up to so many, the cells' covariances take the place of the replicates."""

    def replicates(self, design: Design, draw: Draw) -> Replicates:
        if self.cells is None or design.saturated is None:
            return BySubject(design, self.contrasts[0, ...], draw)
        return ByCell(design.saturated, self.cells, self.loadings, draw)

    def in_scale(self, design: Design, shares: np.ndarray, *, paired: bool) -> np.ndarray:
        """How much of each subject's variance is in W, given its share ‖cᵢ‖² of one test."""
        room = to_host(design.one_minus_leverage)[:, 0]
        if not paired:
            return shares * satterthwaite(shares, room + TINY) / shares.sum()
        if self.cells is None or design.saturated is None:
            return self.copies * shares
        spare = room - self.copies * (1 - room) * np.isin(design.saturated, self.cells)
        return self.copies * shares + spare


def plans_for(design: Design, contrasts: Array, effort: Effort) -> list[Plan]:
    """One plan for (h, k) orthonormal contrasts, or two for orthogonal parts of them.

    The smallest cell bounds the replicates. So the contrasts that need a cell far smaller than
    most are tested apart, lest it blunt the comparison of the others.
    """
    if design.pooled:
        return [Plan(contrasts[None, ...])]
    if design.saturated is not None:
        sizes, loadings = np.bincount(design.saturated), to_host(design.on_cells(contrasts))
        involved = sum_squares(loadings, -2) > ABSENT
        df = sizes - 1
        scarce = involved & (df**2 < np.median(df[involved].repeat(sizes[involved])))
        if scarce.any():
            axes, values, _ = np.linalg.svd(loadings[:, scarce])
            if (rank := np.count_nonzero(values**2 > ABSENT)) < len(axes):
                parts = (working(each.T, contrasts) for each in np.hsplit(axes, [rank]))
                return [whole_plan(design, matmul(part, contrasts), effort) for part in parts]
    return [whole_plan(design, contrasts, effort)]


def whole_plan(design: Design, contrasts: Array, effort: Effort) -> Plan:
    if design.pooled:
        return Plan(contrasts[None, ...])
    if design.saturated is None:
        shares = to_host(sum_squares(design.weights(contrasts), -1))
        return _subject_plan(design, contrasts, shares, effort)
    sizes, loadings = np.bincount(design.saturated), design.on_cells(contrasts)
    shares = to_host(sum_squares(loadings, -2))
    cells = np.flatnonzero(shares > ABSENT)
    df, least = sizes[cells] - 1.0, int(sizes[cells].min())
    if least <= FEW_DF:
        # A contrast of many small cells, such as a main effect, need not have the df of just one.
        each = (shares / sizes)[design.saturated]
        if _by_subject(design, each, contrasts.shape[0]) >= 2 * (least - 1):
            return _subject_plan(design, contrasts, each, effort)
    loadings = loadings if len(cells) == len(sizes) else pick(loadings, cells, axis=1)
    most = int(effort.most_variables(shares[cells], df, contrasts.shape[0]))
    lead, copies = contrasts[None, ...], effort.by_cell(least)
    return Plan(lead, copies, cells[None], loadings[None, ...], df[None], most)


def _subject_plan(design: Design, contrasts: Array, shares: np.ndarray, effort: Effort) -> Plan:
    """From the subjects' shares ‖cᵢ‖² of the contrasts."""
    h, classes = contrasts.shape[0], design.classes
    if not (count := _by_subject(design, shares, h)):
        return Plan(contrasts[None, ...])
    values = min(max(effort.most_values, FEW_DF * h), MOST_VALUES)

    room = to_host(design.one_minus_leverage)[:, 0]
    sums = np.bincount(classes.codes, shares)
    squares = np.bincount(classes.codes, shares**2 / np.where(room > 0, room, 1.0))
    df = np.where(sums > ABSENT, sums**2 / (squares + TINY), design.df)
    # Where shares are uneven within a class, spread that goes with them costs df unseen. That can
    # shift the score by about p^1.5 / df.
    whole = satterthwaite(sums, df)
    uneven = max(1 - whole / satterthwaite(sums, to_host(classes.df)), ABSENT)
    most = min(effort.most_variables(sums, df, h), (MOST_SHIFT * whole / uneven) ** (2 / 3) / h)
    copies = min(count, max(1, values // h))
    return Plan(contrasts[None, ...], copies, df=df[None], most_variables=int(most))


def _by_subject(design: Design, shares: np.ndarray, h: int) -> int:
    """The replicates that the subjects' shares allow.

    They number h / (h + 1) of Satterthwaite's degrees of freedom, which for equal groups are those
    of one group. But no subject can give them more than its 1 − hᵢ in all, so they are fewer if
    more than a small part of them would have to come from the wrong subjects.
    """
    involved = shares > ABSENT
    shares, room = shares[involved], to_host(design.one_minus_leverage)[involved, 0]
    if not room.all():
        return 0
    count = math.ceil(satterthwaite(shares, room) / (h + 1) - 1e-6)
    # The share that the j subjects with the least room cannot supply grows with the count.
    order = np.argsort(room / shares)
    excess = np.cumsum(shares[order]) - UNSUPPLIED * h
    bounds = np.cumsum(room[order])[excess > 0] / excess[excess > 0]
    return min(max(min(count, int(bounds.min() + 1e-6)), 1), design.df // h)
