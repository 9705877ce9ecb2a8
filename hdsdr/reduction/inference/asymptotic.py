"""Large-sample laws for the size of a kernel within some whitened directions v.

Every statistic is n times a sum of squared moments: of g v for OLS and SIR, and, halved, of
g (v v′ − I) for the others. Its limit is a weighted sum of chi-squares, whose weights are the
eigenvalues of the covariance of those products. The forms differ in what they assume about it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hdsdr.backend.arrays import TINY, Array, namespace, pick, to_host, trace
from hdsdr.backend.devices import check_fits
from hdsdr.backend.kernels import add_to_diagonal, cholesky, gram, squared_norm
from hdsdr.backend.tails import chi2_tail
from hdsdr.reduction.moments.kernels import FirstOrderKernel
from hdsdr.reduction.moments.scores import centred
from hdsdr.reduction.moments.solution import Solution

JITTER = 1e-13  # times the mean diagonal, so that Cholesky accepts a semidefinite matrix


class Tails(NamedTuple):
    """Host arrays, with one entry for each number m of leading directions left out."""

    statistic: np.ndarray
    df: np.ndarray
    pvalue: np.ndarray


def normal_theory(solution: Solution, basis: Array, count: int) -> Tails:
    """Equal weights, for the columns of the orthonormal `basis` after the first m < `count`.

    For OLS and SIR, `basis` must be the eigenvectors.
    """
    m, scores = np.arange(count), solution.scores
    if isinstance(solution.kernel, FirstOrderKernel):
        statistic = solution.n * np.cumsum(to_host(solution.values)[::-1])[::-1][:count]
        df = (solution.rank - m) * (scores.df - m)
    else:
        statistic = solution.n / 2 * solution.kernel.trailing_sizes(basis)[0][:count]
        df = scores.df * pairs(basis.shape[1] - m)
    return Tails(statistic, df, chi2_tail(statistic, df))


def weighted(statistic: float, features: Array, divisor: float, copies: int) -> tuple[float, float]:
    """The df and p-value when the weights are the eigenvalues of `features`′`features` / divisor.

    Each is taken `copies` times. This is Satterthwaite's approximation.
    """
    square = gram(features if features.shape[0] > features.shape[1] else features.mT) / divisor
    return satterthwaite(
        statistic, copies * float(trace(square)), copies * float(squared_norm(square))
    )


def satterthwaite(statistic: float, total: float, squares: float) -> tuple[float, float]:
    """The df and p-value for weights with the given sum and sum of squares."""
    if not (total > 0 and statistic > 0):
        return 0.0, 1.0
    df = total**2 / squares
    return df, float(chi2_tail(np.asarray(statistic * total / squares), df))


def best_of(tests: Sequence[Any], tried: int | None = None) -> tuple[float, float, float]:
    """The (statistic, df, p-value) with the smallest p-value, times the number of tests."""
    statistic, df, pvalue = min(tests, key=lambda test: test[2])
    return statistic, df, min((tried or len(tests)) * pvalue, 1.0)


def quadratic_features(rows: Array) -> Array:
    """Centred features with the inner products of the entries of v v′, and at most n of them."""
    xp, (n, k) = namespace(rows), rows.shape
    if pairs(k) <= n:
        check_fits(24 * n * pairs(k), "the products of the predictors", rows)
        first, second = np.triu_indices(k, 1)
        mixed = 2**0.5 * pick(rows, first, axis=1) * pick(rows, second, axis=1)
        return centred(xp.concat([rows**2, mixed], axis=1))
    products = quadratic_gram(rows)
    return centred(cholesky(add_to_diagonal(products, JITTER * k * trace(products) / n + TINY)))


def quadratic_gram(rows: Array) -> Array:
    """(n, n): the inner products of the matrices v v′."""
    check_fits(24 * rows.shape[0] ** 2, "the products of the predictors", rows)
    return gram(rows.mT) ** 2


def products(first: Array, second: Array) -> Array:
    """Every column of `first` times every column of `second`, centred."""
    n = first.shape[0]
    check_fits(24 * n * first.shape[1] * second.shape[1], "the products of the scores", first)
    return centred(namespace(first).reshape(first[:, :, None] * second[:, None, :], (n, -1)))


def pairs(k: Array) -> Array:
    """The distinct entries of a symmetric k × k matrix."""
    return k * (k + 1) // 2
