"""An order of the subjects that looks random, yet follows from their residuals alone.

So nothing that is built on it depends on the order of the rows, the names of the groups, the
coding of the design or the units of the data.
"""

from collections.abc import Callable

import numpy as np

from hdsdr.backend.arrays import TINY

SCRAMBLE = 30  # radians for a mean length: enough to hide whose residual is the longer
TIE = 1e-10


def shuffled_ranks(lengths: np.ndarray, tie_breaks: Callable[[], np.ndarray]) -> np.ndarray:
    """(..., n) ranks from the residuals' squared lengths.

    The two residuals of a group of two are equally long, and so are many in discrete data. Only
    then is `tie_breaks` called, for other (..., n) numbers.
    """
    angles = SCRAMBLE * lengths / (lengths.mean(axis=-1, keepdims=True) + TINY)
    order, tiers = _sorted_tiers(np.sin(angles))
    same = np.diff(tiers, axis=-1, prepend=-1, append=-1) == 0
    *problems, _ = tied = np.nonzero(same[..., 1:] | same[..., :-1])
    if (subjects := order[tied]).size:  # among very many subjects, a few tie by chance
        others = tie_breaks()[(*problems, subjects)] * np.cos(angles[(*problems, subjects)])
        order[tied] = subjects[np.lexsort((others, tiers[tied], *problems[::-1]))]
    return inverse_order(order)


def tiers_of(values: np.ndarray) -> np.ndarray:
    """Ranks that values share if they differ by rounding only."""
    order, tiers = _sorted_tiers(values)
    return np.take_along_axis(tiers, inverse_order(order), axis=-1)


def positions_by_cell(ranks: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Each subject's place, with the cells together: by size, and then by their first subject."""
    sizes, n = np.bincount(cells), len(cells)
    cells = cells.astype(np.min_scalar_type(len(sizes)))  # short integers sort by radix
    by_cell = ranks[..., np.argsort(cells, kind="stable")]
    first = np.minimum.reduceat(by_cell, np.cumsum(sizes) - sizes, axis=-1)
    turn = inverse_order(np.argsort(sizes * n + first, axis=-1))
    order = inverse_order(ranks)
    turns = np.take_along_axis(turn.astype(cells.dtype), cells[order], axis=-1)
    return inverse_order(np.take_along_axis(order, np.argsort(turns, kind="stable"), axis=-1))


def inverse_order(order: np.ndarray) -> np.ndarray:
    places = np.empty_like(order)
    np.put_along_axis(places, order, np.arange(order.shape[-1]), axis=-1)
    return places


def _sorted_tiers(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(values, axis=-1)
    ordered = np.take_along_axis(values, order, axis=-1)
    return order, np.cumsum(np.diff(ordered, axis=-1, prepend=ordered[..., :1]) > TIE, axis=-1)
