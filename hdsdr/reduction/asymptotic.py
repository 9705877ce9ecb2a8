"""Large-sample laws for the size of a kernel within some whitened directions v.

Every statistic is n times a sum of squared moments: of g v for OLS and SIR, and, halved, of
g (v v′ − I) for the others. Its limit is a weighted sum of chi-squares, whose weights are the
eigenvalues of the covariance of those products. The forms differ in what they assume about it.
"""

from typing import NamedTuple

import numpy as np

from hdsdr.backend.arrays import TINY, Array, filled, namespace, to_host, trace
from hdsdr.backend.devices import check_fits
from hdsdr.backend.kernels import add_to_diagonal, cholesky, gram, matmul, squared_norm, sum_squares
from hdsdr.backend.tails import chi2_tail
from hdsdr.blocks import Source
from hdsdr.reduction.kernels import MeanKernel
from hdsdr.reduction.scores import centred, look_up, pick
from hdsdr.reduction.solution import Solution, whiten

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
    if isinstance(solution.kernel, MeanKernel):
        statistic = solution.n * np.cumsum(to_host(solution.values)[::-1])[::-1][:count]
        df = (solution.rank - m) * (scores.df - m)
    else:
        squares = to_host(solution.kernel.transformed(basis.mT).squares())[::-1, ::-1]
        statistic = solution.n / 2 * squares.cumsum(axis=0).cumsum(axis=1).diagonal()[::-1][:count]
        df = scores.df * _pairs(basis.shape[1] - m)
    return Tails(statistic, df, chi2_tail(statistic, df))


def corrected(solution: Solution, source: Source, basis: Array, count: int) -> Tails:
    """For second-order methods: weights that allow for the tails of X, from one more pass.

    The sum of the weights is exact. Their spread comes from the two ways in which fourth moments
    usually leave the normal law: through the length of a row, and through single columns.
    """
    statistic, scores, n = (
        normal_theory(solution, basis, count).statistic,
        solution.scores,
        solution.n,
    )
    size = basis.shape[1]
    # Whitened by Cholesky, the coordinates stay close to the columns, and so keep their tails.
    whole = size == solution.rank
    whitener = solution.whitener if whole else matmul(basis.mT, solution.whitener)
    leading = basis[:, : count - 1] if whole else basis[:size, :0]
    shared = [scores.table, solution.mean, whitener, leading]
    sums = source.reduce(_fourth_moments, along=[scores.rows], shared=shared)
    lengths, squares, columns = (to_host(x) / n for x in sums)
    if whole:
        solution.check_unchanged(lengths[0, 0])
    k, weight = size - np.arange(count), scores.df
    length, square = lengths[1] / weight, squares[1] / weight
    along_length = (square - 2 * k * length + k**2) / k
    rest, others = (
        np.maximum(square - 2 * length + k - along_length, 0),
        np.maximum(_pairs(k) - 1, 1),
    )
    typical = _unevenness(squares[0, 0], columns - 1) * rest / others
    first, second, third = (
        weight * (along_length**j + rest * typical ** (j - 1)) / 2**j for j in (1, 2, 3)
    )
    df = second**3 / (third**2 + TINY)  # three moments, since one weight can dwarf the others
    pvalue = chi2_tail(df + (statistic - first) * second / (third + TINY), df)
    return Tails(statistic, df, np.where(statistic > 0, pvalue, 1.0))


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


def quadratic_features(rows: Array) -> Array:
    """Centred features with the inner products of the entries of v v′, and at most n of them."""
    xp, (n, k) = namespace(rows), rows.shape
    check_fits(24 * n * min(n, _pairs(k)), "the products of the predictors", rows)
    if _pairs(k) <= n:
        first, second = np.triu_indices(k, 1)
        mixed = 2**0.5 * pick(rows, first, axis=1) * pick(rows, second, axis=1)
        return centred(xp.concat([rows**2, mixed], axis=1))
    products = gram(rows.mT) ** 2
    return centred(cholesky(add_to_diagonal(products, JITTER * k * trace(products) / n + TINY)))


def products(first: Array, second: Array) -> Array:
    """Every column of `first` times every column of `second`, centred."""
    n = first.shape[0]
    check_fits(24 * n * first.shape[1] * second.shape[1], "the products of the scores", first)
    return centred(namespace(first).reshape(first[:, :, None] * second[:, None, :], (n, -1)))


def _pairs(k: Array) -> Array:
    return k * (k + 1) // 2


def _unevenness(square: float, columns: np.ndarray) -> float:
    """The weights' mean square over their squared mean, leaving out that of the length.

    `square` is the mean of |z|⁴ and `columns` has the variance of each z².
    """
    k = len(columns)
    if k == 1:
        return 1.0
    along_length, mixed, own = (square - k**2) / k, k * (k - 1), columns.sum()
    shared, rest = k * along_length - own, square - k - along_length
    squares = columns @ columns + (shared**2 + 2 * (square - k - own) ** 2) / mixed
    return max((squares - along_length**2) * (_pairs(k) - 1) / (rest**2 + TINY), 1.0)


def _fourth_moments(
    block: Array, rows: Array, table: Array | None, mean: Array, whitener: Array, leading: Array
) -> tuple[Array, Array, Array]:
    """Sums of |v|² and of |v|⁴, plain and weighted by |g|², and of z⁴ for each coordinate."""
    xp, z = namespace(block), whiten(block, mean, whitener)
    removed = xp.cumulative_sum(matmul(z, leading) ** 2, axis=1, include_initial=True)
    z *= z
    lengths = matmul(z, filled((z.shape[1], 1), 1.0, z)) - removed
    sizes = sum_squares(look_up(rows, table), -1)
    weights = xp.stack([xp.ones_like(sizes), sizes])
    return matmul(weights, lengths), matmul(weights, lengths**2), sum_squares(z, -2)
