"""Permutation tests of dimension, which hold at any p and any ridge.

The scores are permuted against the whitened rows with their first m directions removed. Every
statistic is a quadratic form in the scores, so all the permutations share one product and none
needs a refit.
"""

from collections.abc import Iterator

import numpy as np
from numpy.random import SeedSequence

from hdsdr.backend.arrays import TINY, Array, namespace, to_host
from hdsdr.backend.kernels import matmul, subtract_product, sum_squares
from hdsdr.backend.random import child
from hdsdr.reduction.asymptotic import quadratic_features
from hdsdr.reduction.fit import Fit, canonical_order
from hdsdr.reduction.kernels import average_variance, directional
from hdsdr.reduction.scores import pick
from hdsdr.reduction.solution import Solution
from hdsdr.reduction.tuning import candidate_ridges

LADDER = 5  # ridges tried together against m = 0
BATCH_VALUES = 2**21  # of permuted scores at a time


def permutation_pvalues(fit: Fit, permutations: int, seed: SeedSequence) -> Iterator[float]:
    """(1 + exceedances) / (1 + permutations) for m = 0, 1, ..., each when it is asked for."""
    solution = fit.solution
    rows = solution.rows(fit.source)
    order = canonical_order(fit.response, sum_squares(rows, -1))
    rows, scores = pick(rows, order), pick(solution.scores.dense(), order)
    for m in range(solution.most):
        versions = _ladder(fit, rows) if m == 0 else [rows]
        found = np.array(
            [
                _statistics(solution, one, scores, rows, m, permutations, child(seed, m))
                for one in versions
            ]
        )
        found -= found.mean(axis=1, keepdims=True)
        largest = np.max(found / (found.std(axis=1, keepdims=True) + TINY), axis=0)
        yield float(np.mean(largest >= largest[0] - 1e-8))


def _ladder(fit: Fit, rows: Array) -> Iterator[Array]:
    """A tuned ridge has seen the response, so the test takes the best of a few that have not."""
    if fit.tuning is None or fit.principal is None:
        yield rows
        return
    variances = fit.principal.variances
    for ridge in candidate_ridges(variances, LADDER):
        yield rows * ((variances + fit.ridge) / (variances + float(ridge))) ** 0.5


def _statistics(
    solution: Solution,
    rows: Array,
    scores: Array,
    fitted: Array,
    m: int,
    count: int,
    seed: SeedSequence,
) -> np.ndarray:
    """The statistic of the scores as they are, followed by that of `count` permutations.

    `fitted` holds the rows as the fit whitened them. What the fit took out of the scores is taken
    out of each permutation too, or the observed scores would be special even under the null.
    """
    xp, n, method = namespace(rows), solution.n, solution.method
    leading = solution.vectors[:, :m]
    tail = subtract_product(rows, matmul(rows, leading), leading.mT) if m else rows
    removed = fitted if method.residual else rows[:, :0]
    if not method.second_order and m:
        scores, removed = split_scores(solution, scores, m)
    features = quadratic_features(tail) if method.second_order else None
    rng, c = np.random.default_rng(seed), scores.shape[1]
    found = [_statistic(solution, tail, features, scores)]
    batch = max(1, BATCH_VALUES // (n * c))
    for done in range(0, count, batch):
        orders = rng.permuted(np.tile(np.arange(n), (min(batch, count - done), 1)), axis=1)
        permuted = xp.reshape(pick(scores, orders.T.ravel()), (n, -1))
        if removed.shape[1]:
            size = sum_squares(permuted, -2)
            permuted = subtract_product(permuted, removed, matmul(removed.mT, permuted) / n)
            permuted = permuted * xp.sqrt(size / (sum_squares(permuted, -2) + TINY))
        found.append(_statistic(solution, tail, features, permuted, c))
    return to_host(xp.concat(found))


def split_scores(solution: Solution, scores: Array, m: int) -> tuple[Array, Array]:
    """For OLS and SIR: orthonormal scores that the first m directions do not predict, and do."""
    xp = namespace(scores)
    mixes = xp.linalg.svd(solution.kernel.means, full_matrices=True)[0]
    mixed = matmul(scores, mixes)
    return mixed[:, m:], mixed[:, :m]


def _statistic(
    solution: Solution, tail: Array, features: Array | None, scores: Array, c: int | None = None
) -> Array:
    """The squared size of the kernel's factors, for each run of c columns of `scores`."""
    xp, n, kernel = namespace(tail), solution.n, solution.method.kernel
    c = c or scores.shape[1]
    if features is None:
        each = sum_squares(matmul(tail.mT, scores), -2)
    else:
        # A row's product with itself says nothing about direction, and is all the noise in the tails.
        own = matmul((scores**2).mT, sum_squares(features, -1)[:, None])[:, 0]
        each = sum_squares(matmul(features.mT, scores), -2) - own
    if kernel is average_variance:
        means = matmul(tail.mT, scores)
        roots = xp.tile(solution.scores.shares**0.5, (scores.shape[1] // c,)) * n
        along = xp.sum(scores * matmul(tail, means) ** 2, axis=0)
        each = each + (sum_squares(means, -2) / roots) ** 2 - 2 * along / roots
    total = xp.sum(xp.reshape(each, (-1, c)), axis=1)
    if kernel is directional:
        means = xp.reshape(matmul(scores.mT, tail), (-1, c, tail.shape[1]))
        total = total + xp.sum((means @ means.mT) ** 2, axis=(1, 2)) / n**2
    return total
