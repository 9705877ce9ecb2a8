"""What stands for the noise of a hypothesis: its cells' covariances, or so many replicates.

It depends on the design alone.
"""

import math
from typing import NamedTuple

import numpy as np

from hdsdr.backend.arrays import TINY, Array, pick, to_host, working
from hdsdr.backend.grouping import Grouping
from hdsdr.backend.kernels import gram, matmul, sum_squares
from hdsdr.blocks import Source
from hdsdr.design.between import Design
from hdsdr.inference.rotation.patterns import Draw
from hdsdr.inference.rotation.replicates import (
    RANK_LIMIT,
    ByCell,
    ByClass,
    BySubject,
    Partition,
    Replicates,
)
from hdsdr.inference.rotation.welch import satterthwaite

ABSENT = 1e-16  # a smaller share of a contrast is rounding
ROTATING_SHARE = 0.8  # of the smallest cell; the rest of it helps to estimate Σ
LEAST_ROWS = 6  # a cell spares none of so few
FEW_DF = 8  # with no more, Welch's approximation fails in the far tail
BETWEEN_CLASSES = 0.6  # the least share of any contrast that their means must explain
LIGHTEST = 0.25
MOST_SHIFT = 0.25
UNSUPPLIED = 0.05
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
        each = self.shares / self.df
        least = (LIGHTEST if h == 1 else 1.0) * each.max(axis=-1, keepdims=True)
        return np.maximum(least / np.maximum(each, ABSENT / self.df), 1.0)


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

    def most_variables(self, cells: Cells, h: int, k: int) -> np.ndarray:
        """For Welch's form of each test of h contrasts, in a design with k columns.

        One contrast needs more degrees of freedom than variables. Several need far more: each has a
        covariance of its own, and their joint matrix must cost no more than the pass over the data.
        """
        least = cells.df.min(axis=-1)
        most = np.ceil(np.minimum(cells.whole_df / h**4, 2 * least) - 1e-6) - 1
        allowed = (least >= h * h * (FEW_DF + 1) - 1e-6) & (cells.df.shape[-1] <= MOST_CELLS)
        return allowed * np.minimum(most, min(self.most_side, _widest(k)) // h)


def give_covariances(df: np.ndarray, p: int) -> np.ndarray:
    """For all cells of a design: whether a contrast that needs each may take Welch's form."""
    return (df > FEW_DF) & (2 * df > p) & (p <= min(DEAR_SHORT, _widest(len(df))))


def _widest(cells: int) -> int:
    return math.isqrt(CELL_VALUES // cells)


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
    parts: Cells | None = None
    most_variables: int = 0
    """Up to so many, the cells' covariances take the place of the replicates."""
    partition: Partition | None = None
    """Whose classes the `cells` are, if not the design's own."""

    @property
    def by_cell(self) -> bool:
        """Whether the `cells` are the design's, and so the `parts` too."""
        return self.cells is not None and self.partition is None

    def replicates(self, design: Design, draw: Draw) -> Replicates:
        if self.cells is None:
            return BySubject(design, self.contrasts[0, ...], draw)
        if self.partition:
            return ByClass(design, self.partition, self.cells, self.loadings, draw)
        assert design.saturated is not None
        return ByCell(design.saturated, self.cells, self.loadings, draw)

    def in_scale(self, design: Design, shares: np.ndarray, *, paired: bool) -> np.ndarray:
        """How much of each subject's variance is in W, given its share ‖cᵢ‖² of one test."""
        room = to_host(design.one_minus_leverage)[:, 0]
        if not paired:
            weights = shares * satterthwaite(shares, room + TINY) / shares.sum()
            return np.maximum(weights, LIGHTEST * weights.max()) * (shares > ABSENT)
        if self.cells is None or (self.partition and not self.partition.spares):
            return self.copies * shares
        codes = self.partition.codes if self.partition else design.saturated
        assert codes is not None
        used = self.copies / np.bincount(codes)[codes] * np.isin(codes, self.cells)
        return self.copies * shares + np.maximum(room - used, 0)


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
        return _subject_plan(design, contrasts, effort)
    sizes, loadings = np.bincount(design.saturated), design.on_cells(contrasts)
    shares = to_host(sum_squares(loadings, -2))
    cells = np.flatnonzero(shares > ABSENT)
    parts, least = Cells(shares[None, cells], sizes[None, cells] - 1.0), int(sizes[cells].min())
    # One contrast of many small cells, such as a main effect, need not have the df of just one.
    small = least <= FEW_DF and contrasts.shape[0] == 1
    if small and _by_subject(design, (shares / sizes)[design.saturated], 1) > 3 * (least - 1):
        return _subject_plan(design, contrasts, effort)
    loadings = loadings if len(cells) == len(sizes) else pick(loadings, cells, axis=1)
    most = int(effort.most_variables(parts, *contrasts.shape)[0])
    lead, copies = contrasts[None, ...], effort.by_cell(least)
    return Plan(lead, copies, cells[None], loadings[None, ...], parts, most)


def _subject_plan(design: Design, contrasts: Array, effort: Effort) -> Plan:
    """From each subject's weights cᵢ in the contrasts."""
    h, classes, weights = contrasts.shape[0], design.classes, to_host(design.weights(contrasts))
    shares = sum_squares(weights, -1)
    if not (count := _by_subject(design, shares, h)):
        return Plan(contrasts[None, ...])
    values = min(max(effort.most_values, FEW_DF * h), MOST_VALUES)

    room = to_host(design.one_minus_leverage)[:, 0]
    sums = np.bincount(classes.codes, shares)
    squares = np.bincount(classes.codes, shares**2 / np.where(room > 0, room, 1.0))
    parts = Cells(sums[None], np.where(sums > ABSENT, sums**2 / (squares + TINY), design.df)[None])
    # Where shares are uneven within a class, spread that goes with them costs df unseen. That can
    # shift the score by about p^1.5 / df.
    uneven = np.maximum(1 - parts.whole_df / Cells(sums, to_host(classes.df)).whole_df, ABSENT)
    safe = (MOST_SHIFT * parts.whole_df / uneven) ** (2 / 3) / h
    most = int(np.minimum(effort.most_variables(parts, *contrasts.shape), safe)[0])
    plan = Plan(contrasts[None, ...], min(count, max(1, values // h)), None, None, parts, most)
    for factor in (design.cells, *design.layout.factors.values()):
        if exact := _by_class(design, plan, factor.codes, weights, effort):
            return exact
    return plan


def _by_class(
    design: Design, plan: Plan, codes: np.ndarray, weights: np.ndarray, effort: Effort
) -> Plan | None:
    """The plan with exact replicates, if it mostly compares classes that can give them."""

    def too_few(df: int) -> bool:  # several contrasts have several rows in each replicate
        return df < 1 or (df < (FEW_DF if weights.shape[1] == 1 else 2) and plan.copies >= 2 * df)

    sizes, shares = np.bincount(codes), np.bincount(codes, sum_squares(weights, -1))
    cells = np.flatnonzero(shares > ABSENT)
    if too_few((least := int(sizes[cells].min())) - 1):
        return None
    sums = np.array([np.bincount(codes, x)[cells] for x in weights.T])
    if np.linalg.eigvalsh(gram((sums / sizes[cells] ** 0.5).T))[0] < BETWEEN_CLASSES:
        return None
    grams = map(gram, Grouping.of(codes, len(sizes)).split(to_host(design.orthonormal)))
    ranks = np.array([np.linalg.matrix_rank(x, hermitian=True, rtol=RANK_LIMIT) for x in grams])
    if too_few(df := least - (fitted := int(ranks[cells].max()))):
        return None
    # Each class keeps its share, in the direction of its mean weight.
    sums = sums if len(sums) > 1 else np.ones_like(sums)
    loadings = sums * (shares[cells] / (sum_squares(sums, -2) + ABSENT**2)) ** 0.5
    left, _, right = np.linalg.svd(loadings, full_matrices=False)  # the nearest orthonormal rows
    loadings = working((left @ right)[None], plan.contrasts)
    # Where each class has effects of its own, spread that goes with them correlates its rows with
    # each other but not with the contrast. Few rows, and none to spare, keep that harmless.
    spares = bool(ranks.sum() > len(design.names))
    copies = math.ceil(effort.by_cell(df + 1) / (1 if spares else 2))
    partition = Partition(codes, fitted, spares)
    return plan._replace(copies=copies, cells=cells[None], loadings=loadings, partition=partition)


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
    needed, supply = np.cumsum(shares[order]), np.cumsum(room[order])
    excess = needed - UNSUPPLIED * h
    count = max(min(count, int(np.min(supply[excess > 0] / excess[excess > 0]) + 1e-6)), 1)
    # Lacking a whole row, they could leave the replicates singular.
    return min(count, int(np.min((supply + 0.9) / needed)), design.df // h)
