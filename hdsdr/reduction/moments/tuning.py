"""Choose the ridge by cross-validating the first direction, all from one decomposition.

In principal coordinates every ridge is a diagonal scaling. Each fold builds the kernel from its
training rows, and the block update of ridge regression takes the held-out rows back out of the
whitening, so that no fold needs a decomposition of its own.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hdsdr.backend.arrays import (
    Array,
    filled,
    finite_or_zero,
    identity,
    namespace,
    pick,
    to_host,
    working,
)
from hdsdr.backend.grouping import Grouping
from hdsdr.backend.kernels import gram, inverse_root, matmul, qr_triangle
from hdsdr.reduction.method import Method
from hdsdr.reduction.moments.folds import CrossFit, Split, fold_kernel
from hdsdr.reduction.moments.kernels import POWER_STEPS, RowScatters
from hdsdr.reduction.moments.principal import Principal
from hdsdr.reduction.moments.scores import Scores, centred

PER_DECADE, MOST_RIDGES = 2, 24
BELOW, ABOVE = 30, 10  # how far the ridges reach beyond the smallest and the largest eigenvalue
SMALLEST = 1e-11  # times the largest eigenvalue
# Second moments are noisy, so they get the largest ridge that is within this share of the best.
TOLERANCE = 0.02
# Beside a bend, a trend counts less: it survives small ridges that would drown later directions.
TREND_SHARE = 0.25
LARGE_RANK = 128  # below this, one product with formed moments beats a small one for each slice


class Tuning(NamedTuple):
    ridge: float
    quality: float
    """About the squared correlation between the held-out index and its prediction."""
    cross_fit: CrossFit


def candidate_ridges(variances: Array, count: int | None = None) -> np.ndarray:
    """From next to no shrinkage to next to no whitening. They do not depend on the response."""
    host = to_host(variances)
    low, high = max(host.min() / BELOW, SMALLEST * host.max()), ABOVE * host.max()
    steps = min(round(PER_DECADE * math.log10(high / low)) + 1, MOST_RIDGES)
    return np.geomspace(low, high, count or steps)


def tune(
    principals: Sequence[Principal],
    scores: Scores,
    method: Method,
    ridges: np.ndarray,
    splits: Sequence[Split],
    order: np.ndarray,
) -> Tuning:
    """The ridge whose held-out index agrees best with what its training rows predict.

    Each split has its own coordinates of all the rows, as it may have selected its own columns.
    """
    dense, n, indices, agreement = scores.dense(), len(order), [], 0.0
    # Drawn for the rows in their canonical order, so that reordering them changes nothing.
    start = working(np.random.default_rng(0).standard_normal(n)[np.argsort(order), None], dense)
    for principal, (train, test) in zip(principals, splits, strict=True):
        rows, variances, xp = principal.rows, principal.variances[:, None], namespace(dense)
        weights, targets = 1 / (variances + working(ridges, rows)), dense
        if method.residual:  # one moderate ridge removes the trend for all the candidates
            slopes = matmul(rows.mT, dense) / (n * (variances + xp.mean(variances)))
            targets = dense - matmul(rows, slopes)
        known, own = centred(pick(rows, train)), centred(pick(targets, train))
        second = None
        if method.takes_rows:
            second = _row_scatters(known, own, scores.rows[train, 0], len(ridges))
        kernel = fold_kernel(known, own, method, scores.shares, second)
        found = kernel.leading(weights, matmul(rows.mT, start))
        if (key := train.tobytes() + ridges.tobytes()) not in principal.downdates:
            principal.downdates[key] = _downdates(np.delete(np.arange(n), train), rows, weights)
        unseen, roots = principal.downdates[key]
        # Woodbury: (Σ + λ)⁻¹ b becomes the same for the covariance of the training rows.
        left = roots.mT @ (roots @ matmul(unseen, found).mT[..., None])
        found = found + weights * matmul(unseen.mT, left[..., 0].mT) / n
        # A fold in which nothing varies gives 0 / 0, and should count for nothing.
        indices.append(to_host(matmul(rows, finite_or_zero(found))))
        x, y = predictions(indices[-1], to_host(targets), (train, test), method)
        agreement = agreement + np.sum([x * y, x * x, y * y], axis=2)
    cross, first, second = np.asarray(agreement)
    correlations = np.nan_to_num(cross / np.sqrt(first * second))
    shares = [TREND_SHARE, 1.0][-len(correlations) :]
    quality = shares @ (correlations * np.abs(correlations))
    tolerance = TOLERANCE * abs(quality.max()) if method.second_order else 1e-12
    best = int(np.flatnonzero(quality >= quality.max() - tolerance)[-1])
    cross_fit = CrossFit(splits, [index[:, [best]] for index in indices])
    return Tuning(float(ridges[best]), float(quality[best]), cross_fit)


def predictions(index: np.ndarray, scores: np.ndarray, split: Split, method: Method) -> np.ndarray:
    """(2, features, held-out rows, indices): the features, and what the scores predict for them.

    The features are the index, unless only a Hessian is sought, and its absolute value, if
    second moments count. A square would let a few extreme rows decide.
    """
    train, test = split
    scores, index = (x - x[train].mean(axis=0) for x in (scores, index))
    features = np.array([index] * method.sees_trend + [np.abs(index)] * method.second_order)
    features -= features[:, train].mean(axis=1, keepdims=True)
    features /= features[:, train].std(axis=1, keepdims=True)
    slopes = np.array([matmul(scores[train].T, feature[train]) for feature in features])
    predicted = scores[test] @ (slopes / np.linalg.norm(slopes, axis=1, keepdims=True))
    found = np.array([features[:, test], predicted])
    return np.where(np.isfinite(found).all(axis=0), found, 0.0)


def _row_scatters(
    known: Array, targets: Array, slices: np.ndarray, ridges: int
) -> RowScatters | None:
    """The second moments of a training set, if power iteration is cheaper without forming them."""
    (n, r), products = known.shape, 4 * POWER_STEPS * ridges
    if r < LARGE_RANK or 3 * products * n > r * (n + products * targets.shape[1]):
        return None
    # The rows of a slice share their scores, so each row enters one product and not c.
    _, first, codes = np.unique(slices, return_index=True, return_inverse=True)
    return RowScatters(Grouping.of(codes, len(first)).split(known), pick(targets, first) / n)


def _downdates(held_out: np.ndarray, rows: Array, weights: Array) -> tuple[Array, Array]:
    """Those rows, and for each ridge R with R′R = (I − H)⁻¹, where H is their block of the hat."""
    xp, n = namespace(rows), rows.shape[0]
    both = xp.concat([pick(rows, held_out), filled((len(held_out), 1), 1.0, rows)], axis=1)
    both = qr_triangle(both) if both.shape[0] > both.shape[1] else both  # the short side will do
    unseen, rest = both[:, :-1], identity(both.shape[0], both) - gram(both[:, -1:].mT) / n
    scales = xp.unstack(xp.sqrt(weights / n), axis=1)
    return unseen, xp.stack([inverse_root(rest - gram((unseen * s).mT)) for s in scales])
