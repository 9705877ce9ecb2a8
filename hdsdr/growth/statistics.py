"""Test statistics for a linear hypothesis, and their null distributions."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hdsdr.backend.arrays import TINY, Array, diagonal, namespace
from hdsdr.backend.kernels import gram, inverse_root, matmul, squared_norm, sum_squares
from hdsdr.backend.tails import f_tail
from hdsdr.growth.design import Design
from hdsdr.growth.spread import Spread

CLASSICAL = ("wilks", "pillai", "hotelling_lawley", "roy")
METHODS = (
    *CLASSICAL,
    *("wald", "f_unequal", "dempster", "l2", "l2_unequal", "schott", "fhw", "srivastava_du"),
    *("permutation", "chi_square"),
)
SINGULAR = 1e9  # a covariance of contrasts with a larger condition number is not inverted


class Outcome(NamedTuple):
    """Each field has the batch axes. `f` is referred to F(df1, df2), where there is such a form."""

    method: Array
    statistic: Array
    f: Array
    df1: Array
    df2: Array
    pvalue: Array


def f_outcome(method: str, statistic: Array, f: Array, df1: Array, df2: Array) -> Outcome:
    zero = namespace(statistic).zeros_like(statistic)
    df1, df2 = zero + df1, zero + df2
    return Outcome(zero + METHODS.index(method), statistic, f, df1, df2, f_tail(f, df1, df2))


def tail_outcome(method: str, statistic: Array, pvalue: Array) -> Outcome:
    zero = namespace(statistic).zeros_like(statistic)
    absent = zero + math.nan
    return Outcome(zero + METHODS.index(method), statistic, absent, absent, absent, pvalue)


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """Contrasts of the design's columns, rescaled to be uncorrelated with variance 1."""

    rows: Array
    """(..., h, k)."""
    loadings: Array
    owner: np.ndarray
    owners: Array

    @classmethod
    def of(cls, design: Design, rows: Array, inflation: Array | None = None) -> "Hypothesis":
        classes = design.classes
        variance = gram(matmul(rows, classes.loadings).mT)
        if inflation is not None:
            variance = variance + matmul(matmul(rows, inflation), rows.mT)
        rows = matmul(inverse_root(variance), rows)
        return cls(rows, matmul(rows, classes.loadings), classes.owner, classes.owners)

    def by_class(self) -> Array:
        """(..., classes, h, h): each class's share of the covariance of the contrasts."""
        loadings = self.loadings[..., None, :, :]
        return (loadings * self.owners.mT[:, None, :]) @ loadings.mT

    @cached_property
    def weights(self) -> tuple[Array, Array]:
        """The traces of `by_class` and of its products in pairs."""
        xp, owners = namespace(self.rows), self.owners
        if owners.shape[1] == 1:  # that share is everything, inflation included
            count = xp.ones_like(owners[:1, :]) * self.rows.shape[-2]
            return count[0, :], count
        first = matmul(sum_squares(self.loadings, -2)[..., None, :], owners)[..., 0, :]
        if self.rows.shape[-2] == 1:
            return first, first[..., None] * first[..., None, :]
        return first, matmul(owners.mT, matmul(gram(self.loadings) ** 2, owners))


def classical(method: str, whitened: Array, dimension: int, df: Array | int) -> Outcome:
    """Wilks, Pillai, Hotelling-Lawley or Roy, with R's F approximations.

    The eigenvalues of E⁻¹H are those of `whitened`′`whitened`, which has a column per contrast.
    """
    xp, d, h = namespace(whitened), dimension, whitened.shape[-1]
    small = gram(whitened if h <= whitened.shape[-2] else whitened.mT)
    if small.shape[-1] > 1:
        roots = xp.abs(xp.linalg.eigvalsh(xp.where(xp.isfinite(small), small, 0.0)))
    else:
        roots = small[..., 0]
    s, df1 = min(d, h), d * h
    if method == "wilks":
        u = ((df1**2 - 4) / (d**2 + h**2 - 5)) ** 0.5 if d**2 + h**2 > 5 else 1.0
        log = xp.sum(xp.log1p(roots), axis=-1)
        value, ratio = xp.exp(-log), xp.expm1(log / u)
        df2 = u * (df - (d - h + 1) / 2) - df1 / 2 + 1
    elif method == "pillai":
        value = xp.sum(roots / (1 + roots), axis=-1)
        ratio, df2 = value / (s - value), s * (df - d + s)
    elif method == "hotelling_lawley":
        value = xp.sum(roots, axis=-1)
        ratio, df2 = value / s, s * (df - d - 1) + 2
    else:
        value = ratio = xp.max(roots, axis=-1)
        df1, df2 = max(d, h), df - max(d, h) + h
    return f_outcome(method, value, ratio * df2 / df1, df1, df2)


def trace_test(
    contrasts: Array, spread: Spread, hypothesis: Hypothesis, l2: bool = False
) -> Outcome:
    """The squared norm of the contrasts over its null mean, with two moments matched.

    This is Dempster's F for one class, and the F-type test of Zhang and others for several.
    With `l2` the null mean counts as known, which gives their χ²-type tests.
    """
    xp = namespace(contrasts)
    (first, second), (square, product) = hypothesis.weights, spread.unbiased()
    mean = xp.sum(first * spread.traces, axis=-1)
    squared_mean = xp.sum(first[..., None] * square * first[..., None, :], axis=(-2, -1))
    variance = xp.abs(xp.sum(second * product, axis=(-2, -1))) + 1e-30 * squared_mean + TINY
    mean_variance = xp.abs(xp.sum(first**2 * diagonal(product) / spread.df, axis=-1))
    total, df1, pooled = squared_norm(contrasts), squared_mean / variance, first.shape[-1] == 1
    ratio = total / spread.unit / mean
    if l2:
        scaled = ratio * mean**2 / squared_mean
        return f_outcome("l2" if pooled else "l2_unequal", total, scaled, df1, math.inf)
    method = "dempster" if pooled else "f_unequal"
    return f_outcome(method, ratio, ratio, df1, squared_mean / mean_variance)


def whitener_of(covariance: Array) -> tuple[Array, Array]:
    """The inverse root of a covariance, and whether it is far enough from singular to use."""
    xp, whitener = namespace(covariance), inverse_root(covariance)
    return whitener, xp.max(diagonal(covariance), axis=-1) * squared_norm(whitener) < SINGULAR
