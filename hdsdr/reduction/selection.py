"""Select predictors: screen the columns in one pass, then add the best one at a time.

A predictor's gain is the likelihood ratio for its best partial correlation with a score of the
response. The path is cut where the total gain most exceeds what the best of p noise columns
would give, as in the extended BIC. Scores of numbers are normal scores of ranks, so that neither
a steep link nor heavy tails can make a noise column look good.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hdsdr.backend.arrays import TINY, Array, filled, namespace, take_rows, to_host, working
from hdsdr.backend.devices import check_fits
from hdsdr.backend.kernels import matmul, subtract_product, sum_squares
from hdsdr.blocks import Source
from hdsdr.linalg.scatter import check_magnitude
from hdsdr.reduction.kernels import Method
from hdsdr.reduction.principal import centre_columns
from hdsdr.reduction.response import Response
from hdsdr.reduction.scores import centred, pick
from hdsdr.reduction.whitening import stored_precision

CANDIDATES = 2000  # or 4n, if that is more
LOOK_AHEAD = 8  # steps between looks at the gains, each of which waits for the device
MOST_PARTNERS = 8  # the earliest predictors, whose products with a candidate are tried too
SPENT = 1e-10  # the share of its variance below which a column has nothing left to add


class Selection(NamedTuple):
    columns: np.ndarray
    """In increasing order."""
    values: Array
    """Those columns of X, for all the rows."""
    mean: Array
    """(1, p), over the rows used."""


def select(
    source: Source, response: Response, method: Method, least: int, rows: np.ndarray | None = None
) -> Selection:
    """At least `least` predictors, judged on the given rows or on all: two passes."""
    n, p = source.shape
    xp, source = namespace(source.like), source.oriented(wide=True)
    used = response if rows is None else response.rows(rows)
    scores = _unit_columns(working(_selection_scores(used, method), source.like))
    shared = [scores, rows, stored_precision(source), method.second_order]
    mean, explained = source.map(_screen, shared=shared)
    check_magnitude(xp.sum(explained + 2), source, "X")
    candidates = np.sort(np.argsort(-to_host(explained)[:, 0])[: max(CANDIDATES, 4 * n)])
    values = gather(source, candidates)
    columns, _, inverse = centre_columns(_some_rows(values.mT, rows), stored_precision(source))
    columns = _unit_columns((columns * inverse).mT)
    chosen = np.sort(_forward(columns, scores, method.second_order, p, least))
    return Selection(candidates[chosen], pick(values, chosen, axis=1), mean.mT)


def gather(source: Source, columns: np.ndarray) -> Array:
    """The columns at increasing positions, in memory and in float64: one pass."""
    n, p = source.shape
    check_fits(32 * n * len(columns), f"holding {len(columns):,} predictors", source.like)
    wanted = np.zeros((p, 1), dtype=np.int8)
    wanted[columns] = 1
    return source.oriented(wide=True).map(_wanted_columns, [wanted]).mT


def _selection_scores(response: Response, method: Method) -> np.ndarray:
    """Class indicators; for a number, its normal score and, to see spread, that of its size."""
    from scipy.special import ndtri
    from scipy.stats import rankdata

    scores, n = [], len(response.values)
    for column, labels in zip(response.values.T, response.classes, strict=True):
        distinct = np.unique(column)
        if labels is not None or (method.most_slices and len(distinct) <= method.most_slices):
            scores.append(column[:, None] == distinct)
        if labels is None:
            ranks = rankdata(column)
            scores.append(ndtri(ranks / (n + 1)))
            if method.most_slices or method.second_order:
                scores.append(ndtri(rankdata(np.abs(2 * ranks - n - 1)) / (n + 1)))
    return centred(np.column_stack(scores).astype(np.float64))


def _forward(columns: Array, scores: Array, quadratic: bool, p: int, least: int) -> np.ndarray:
    xp, (n, size) = namespace(columns), columns.shape
    steps = min(size, max(n // 3, least))
    targets, path, surplus = scores, [], []
    for step in range(steps):
        explained = _explained(columns, targets, scores if quadratic else None)
        best = xp.argmax(explained, keepdims=True)
        gain = -(n - step - 2) * xp.log1p(-xp.clip(xp.take(explained, best), max=1 - SPENT))
        tries = p * (targets.shape[1] + quadratic * scores.shape[1])
        path.append(best)
        # A step with nothing left to choose from must never be kept.
        surplus.append(xp.where(gain < 0, -xp.inf, gain - 2 * math.log(tries) - 2))
        added = _unit_columns(xp.take(columns, best, axis=1))
        if quadratic and step < MOST_PARTNERS:
            targets = xp.concat([targets, _unit_columns(centred(scores * added))], axis=1)
        columns, targets = (_residuals(x, added) for x in (columns, targets))
        if (step + 1) % LOOK_AHEAD == 0 or step + 1 == steps:
            totals = np.cumsum(to_host(xp.concat(surplus)))
            count = min(max(int(np.argmax(totals)) + 1, least), int(np.isfinite(totals).sum()))
            if count + LOOK_AHEAD // 2 <= step:
                break
    if count == 0:
        raise ValueError("every column of X is constant")
    return to_host(xp.concat(path))[:count]


def _explained(columns: Array, targets: Array, scores: Array | None) -> Array:
    """Each column's top squared correlation with `targets`, or that of its square with `scores`."""
    xp, sizes = namespace(columns), sum_squares(columns, -2)
    best = xp.max(matmul(columns.mT, _unit_columns(targets)) ** 2, axis=1) / sizes
    if scores is not None:
        squares = columns * columns
        variation = sum_squares(squares, -2) - sizes**2 / columns.shape[0]
        curved = xp.max(matmul(squares.mT, scores) ** 2, axis=1) / (variation + SPENT * sizes**2)
        best = xp.maximum(best, curved)
    return xp.where(sizes > SPENT, best, -1.0)


def _residuals(columns: Array, added: Array) -> Array:
    return subtract_product(columns, added, matmul(added.mT, columns))


def _unit_columns(x: Array) -> Array:
    """Columns scaled to length 1; those that are used up become 0."""
    xp, squares = namespace(x), sum_squares(x, -2)
    return x * xp.where(squares > SPENT, 1 / xp.sqrt(squares + TINY), filled((), 0.0, x))


def _screen(block: Array, scores: Array, rows: Any, precision: float, quadratic: bool) -> Any:
    block, mean, inverse = centre_columns(_some_rows(block, rows), precision)
    block *= inverse
    explained = _explained(block.mT, scores, scores if quadratic else None)[:, None]
    return mean, explained + 0 * inverse  # NaN marks a column that is not finite


def _some_rows(transposed: Array, rows: np.ndarray | None) -> Array:
    return transposed if rows is None else pick(transposed, rows, axis=1)


def _wanted_columns(block: Array, wanted: np.ndarray) -> Array:
    rows = np.flatnonzero(wanted[:, 0])
    return namespace(block).asarray(working(take_rows(block, rows)), copy=True)
