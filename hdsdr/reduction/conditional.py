"""A test of some predictors for any p: correlate what the others leave of them and of the response.

Both are residuals of ridge regressions on the other predictors, so that what they share through
those, such as a common factor, enters the test only as a product of two small remainders.
"""

import numpy as np

from hdsdr.backend.arrays import Array, namespace, pick, to_host, working
from hdsdr.backend.kernels import eigh, gram, matmul, squared_norm, sum_squares
from hdsdr.backend.tails import chi2_tail
from hdsdr.reduction.asymptotic import best_of, products
from hdsdr.reduction.fit import Fit, make_scores
from hdsdr.reduction.principal import centre_columns
from hdsdr.reduction.scores import centred
from hdsdr.reduction.selection import gather
from hdsdr.reduction.tuning import candidate_ridges
from hdsdr.reduction.whitening import stored_precision

NEGLIGIBLE = 1e-8


def conditional_test(fit: Fit, columns: np.ndarray) -> tuple[float, float, float]:
    """The statistic, df and p-value."""
    source, method = fit.predictors.source, fit.solution.method
    xp, n = namespace(source.like), source.shape[0]
    tested, _, inverse = centre_columns(gather(source, columns).mT, stored_precision(source))
    tested, scored = (tested * inverse).mT, make_scores(fit.response, fit.settings, source.like)
    scores = targets = scored.dense()
    others = fit.predictors.principal.without(tested)
    axes = others.rows / xp.sqrt(n * others.variances)
    if others.variances.shape[0]:
        if method.second_order:  # an index bends with a new column through their product
            index = matmul(others.rows, others.solve(scored, method, fit.ridge).directions(1))
            targets = xp.concat([scores, products(scores, index / xp.std(index))], axis=1)
        tested, targets = (_residuals(axes, others.variances, x) for x in (tested, targets))
    pairs = [(tested, targets)] + [(tested**2, scores)] * method.second_order
    return best_of([_pillai(_orthonormal(a), _orthonormal(b), axes) for a, b in pairs])


def _residuals(axes: Array, variances: Array, x: Array) -> Array:
    """Of ridge regressions on the principal `axes`, at each column's most likely ridge."""
    xp, (n, rank) = namespace(x), axes.shape
    inside = matmul(axes.mT, x)
    outside = x - matmul(axes, inside)
    ridges = working(candidate_ridges(variances, 60), x)
    shrink = ridges / (variances[:, None] + ridges)
    spread = matmul((inside**2).mT, shrink) + xp.sum(outside**2, axis=0)[:, None]
    best = xp.argmin((n - 1) * xp.log(spread) - xp.sum(xp.log(shrink), axis=0), axis=1)
    left = matmul(axes, inside * xp.take(shrink, best, axis=1))
    return left + outside if rank < n - 1 else left


def _orthonormal(x: Array) -> Array:
    x = centred(x)
    squares, mixes = eigh(gram(x))
    host = to_host(squares)
    return pick(
        matmul(x, mixes) / squares**0.5, np.flatnonzero(host > NEGLIGIBLE * host[-1]), axis=1
    )


def _pillai(first: Array, second: Array, axes: Array) -> tuple[float, float, float]:
    """Pillai's trace, less the factor by which the two sets crowd onto the same axes."""
    (n, rank), df = axes.shape, first.shape[1] * second.shape[1]
    if first.shape[1] >= n - 1:
        raise ValueError(f"{n} rows can test fewer than {n - 1} columns at a time")
    if df == 0:
        return 0.0, 0.0, 1.0
    a, b = (to_host(sum_squares(matmul(axes.mT, x), -1)) for x in (first, second))
    beyond = (first.shape[1] - a.sum()) * (second.shape[1] - b.sum()) / max(n - 1 - rank, 1)
    crowding = max((n - 1) * float(a @ b + beyond) / df, 1.0)
    statistic = (n - 1) * float(squared_norm(matmul(first.mT, second))) / crowding
    return statistic, float(df), float(chi2_tail(np.asarray(statistic), df))
