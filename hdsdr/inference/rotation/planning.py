"""The choice of a `Plan` for a hypothesis. It depends on the design alone."""

import math

import numpy as np

from hdsdr.backend.arrays import TINY, Array, pick, to_host, working
from hdsdr.backend.kernels import gram, matmul, sum_squares
from hdsdr.design.between import Design
from hdsdr.design.divisions import Division
from hdsdr.inference.rotation.effort import ABSENT, FEW_DF, MOST_VALUES, Cells, Effort
from hdsdr.inference.rotation.plan import Plan
from hdsdr.inference.rotation.welch import satterthwaite

BETWEEN_CLASSES = 0.6  # the least share of any contrast that their means must explain
SLIGHT = 0.005  # of a contrast
UNSUPPLIED = 0.05
NEARLY_A_ROW = 0.9  # subjects who lack a whole row could leave the replicates singular
LENT = 0.25  # of a contrast: so much may rest on a cell that has no residual to give


def plans_for(design: Design, contrasts: Array, effort: Effort) -> list[Plan]:
    """One plan for (h, k) orthonormal contrasts, or two for orthogonal parts of them.

    The smallest cell bounds the replicates. So the contrasts that need a cell far smaller than
    most, or one that cannot give any, are tested apart, lest it blunt the comparison of the others.
    """
    if not design.pooled and (scarce := _scarce(design, contrasts)).size:
        axes, values, _ = np.linalg.svd(scarce, full_matrices=scarce.shape[0] > scarce.shape[1])
        if (rank := np.count_nonzero(values**2 > ABSENT)) < len(axes):
            parts = (working(each.T, contrasts) for each in np.hsplit(axes, [rank]))
            return [whole_plan(design, matmul(part, contrasts), effort) for part in parts]
    return [whole_plan(design, contrasts, effort)]


def _scarce(design: Design, contrasts: Array) -> np.ndarray:
    """(h, ·): the contrasts' weights on such cells, or on their subjects."""
    if design.saturated is not None:
        loadings = to_host(design.on_cells(contrasts))
        return loadings[:, _far_smaller(np.bincount(design.saturated), sum_squares(loadings, -2))]
    may_lack = design.classes.borrows or not to_host(design.one_minus_leverage).all()
    if not may_lack or contrasts.shape[0] == 1:
        return np.empty(0)
    codes, weights = design.cells.codes, to_host(design.weights(contrasts))
    if (subjects := _lacking(design, shares := sum_squares(weights, -1))).any():
        subjects |= _far_smaller(np.bincount(codes), np.bincount(codes, shares))[codes]
    return weights[subjects].T


def _far_smaller(sizes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The cells that have a share, and far fewer degrees of freedom than most subjects' cells."""
    involved, df = shares > ABSENT, sizes - 1
    return involved & (df**2 < np.median(df[involved].repeat(sizes[involved])))


def _lacking(design: Design, shares: np.ndarray) -> np.ndarray:
    """The subjects with a large share and no residual, or in a cell with too few for its share."""
    codes, room = design.cells.codes, to_host(design.one_minus_leverage)[:, 0]
    return (np.bincount(codes, shares - room) > LENT)[codes] | ((room == 0) & (shares > LENT))


def whole_plan(design: Design, contrasts: Array, effort: Effort) -> Plan:
    if design.pooled:
        return Plan(contrasts[None, ...])
    if design.saturated is None:
        return _subject_plan(design, contrasts, effort)
    sizes, loadings = np.bincount(design.saturated), design.on_cells(contrasts)
    h, shares = contrasts.shape[0], to_host(sum_squares(loadings, -2))
    cells = np.flatnonzero(shares > ABSENT)
    parts, least = Cells(shares[None, cells], sizes[None, cells] - 1.0), int(sizes[cells].min())
    # One contrast of many small cells, such as a main effect, need not have the df of just one.
    small, enough = least == 1 or (least <= FEW_DF and h == 1), 3 * least - 2
    if small and _by_subject(design, (shares / sizes)[design.saturated], h, enough) == enough:
        return _subject_plan(design, contrasts, effort)
    loadings = loadings if len(cells) == len(sizes) else pick(loadings, cells, axis=1)
    most = int(effort.most_variables(design, parts, h)[0])
    lead, copies = contrasts[None, ...], effort.by_cell(least)
    return Plan(lead, copies, cells[None], loadings[None, ...], parts, most)


def _subject_plan(design: Design, contrasts: Array, effort: Effort) -> Plan:
    """From each subject's weights cᵢ in the contrasts."""
    h, classes, weights = contrasts.shape[0], design.classes, to_host(design.weights(contrasts))
    shares = sum_squares(weights, -1)
    values = min(max(effort.most_values, FEW_DF * h), MOST_VALUES)
    if not (count := _by_subject(design, shares, h, max(1, values // h))):
        return Plan(contrasts[None, ...])

    room = to_host(design.one_minus_leverage)[:, 0]
    sums = np.bincount(classes.codes, shares)
    squares = np.bincount(classes.codes, shares**2 / np.where(room > 0, room, 1.0))
    parts = Cells(sums[None], np.where(sums > ABSENT, sums**2 / (squares + TINY), design.df)[None])
    uneven = 1 - float(parts.whole_df[0] / Cells(sums, to_host(classes.df)).whole_df)
    most = int(effort.most_variables(design, parts, h, uneven)[0])
    plan = Plan(contrasts[None, ...], count, None, None, parts, most)
    for division in design.divisions:
        if exact := _by_class(design, plan, division, weights, effort):
            return exact
    return plan


def _by_class(
    design: Design, plan: Plan, division: Division, weights: np.ndarray, effort: Effort
) -> Plan | None:
    """The plan with exact replicates, if it mostly compares classes that can give them."""

    def too_few(df: int) -> bool:  # several contrasts have several rows in each replicate
        return df < 1 or (df < (FEW_DF if weights.shape[1] == 1 else 2) and plan.copies >= 2 * df)

    if len(sizes := division.sizes) < weights.shape[1]:
        return None
    shares = np.bincount(codes := division.codes, sum_squares(weights, -1))
    order = np.argsort(shares)  # a class that only helps with a slope need not bound the others
    cells = np.flatnonzero(shares >= shares[order][shares[order].cumsum() > SLIGHT][0] * (1 - 1e-9))
    if too_few((least := int(sizes[cells].min())) - 1):
        return None
    sums = np.array([np.bincount(codes, x)[cells] for x in weights.T])
    if np.linalg.eigvalsh(gram((sums / sizes[cells] ** 0.5).T))[0] < BETWEEN_CLASSES:
        return None
    _, ranks = division.bases
    if too_few(df := least - int(ranks[cells].max())):
        return None
    # Each class keeps its share, in the direction of its mean weight.
    sums = sums if len(sums) > 1 else np.ones_like(sums)
    loadings = sums * (shares[cells] / (sum_squares(sums, -2) + ABSENT**2)) ** 0.5
    left, _, right = np.linalg.svd(loadings, full_matrices=False)  # the nearest orthonormal rows
    loadings = working((left @ right)[None], plan.contrasts)
    # Where each class has effects of its own, spread that goes with them correlates its rows with
    # each other but not with the contrast. Few rows, and none to spare, keep that harmless.
    spares = division.shares_effects
    copies = math.ceil(effort.by_cell(df + 1) / (1 if spares else 2))
    if plan.parts and not spares:  # such spread costs Welch's form df too, however even the weights
        most = int(effort.most_variables(design, plan.parts, len(sums), uneven=1.0)[0])
        plan = plan._replace(most_variables=most)
    return plan._replace(copies=copies, cells=cells[None], loadings=loadings, division=division)


def _by_subject(design: Design, shares: np.ndarray, h: int, wanted: int) -> int:
    """As many of the `wanted` replicates as the subjects' shares allow.

    They number h / (h + 1) of Satterthwaite's degrees of freedom, which for equal groups are those
    of one group. But no subject can give them more than its 1 − hᵢ in all, so they are fewer if
    more than a small part of them would have to come from the wrong subjects.
    """
    room = to_host(design.one_minus_leverage)[:, 0]
    if _lacking(design, shares).any() or shares[room == 0].sum() > NEARLY_A_ROW:
        return 0
    involved = (shares > ABSENT) & (room > 0)
    shares, room = shares[involved], room[involved]
    count = min(math.ceil(satterthwaite(shares, room) / (h + 1) - 1e-6), wanted, design.df // h)
    if np.all(count * shares <= room):
        return count
    # The share that the j subjects with the least room cannot supply grows with the count.
    order = np.argsort(room / shares)
    needed, supply = np.cumsum(shares[order]), np.cumsum(room[order])
    excess = needed - UNSUPPLIED * h
    regular = np.min((supply + NEARLY_A_ROW) / needed)
    most = np.min(supply[excess > 0] / excess[excess > 0], initial=regular)
    return min(count, max(int(most + 1e-6), 1))
