"""Tails and quantiles of the t, F and χ² laws, for arrays on any device.

They are evaluated on the host, once per result and on a few numbers per problem.
Infinite degrees of freedom in the denominator are allowed.
"""

from collections.abc import Callable

import numpy as np

from hdsdr.backend.arrays import Array, to_host, working


def on_host(function: Callable[..., Array], first: Array, *others: Array | float) -> Array:
    """Apply a NumPy function and return its result on the device of the first argument."""
    with np.errstate(all="ignore"):
        result = function(*(to_host(x).astype(np.float64) for x in (first, *others)))
    return working(result, first)


def t_quantile(df: Array, probability: float) -> Array:
    from scipy.special import ndtri, stdtrit

    def quantile(df: Array, p: Array) -> Array:
        # Each is a search, and a band has the same df at every time.
        distinct, places = np.unique(df.ravel(), return_inverse=True)
        found = np.where(np.isinf(distinct), ndtri(p), stdtrit(distinct, p))
        return found[places].reshape(df.shape)

    return on_host(quantile, df, probability)


def chi2_tail(statistic: Array, df: Array | float) -> Array:
    from scipy.special import chdtrc

    return on_host(lambda x, df: chdtrc(df, np.maximum(x, 0)), statistic, df)


def f_tail(statistic: Array, df1: Array | float, df2: Array | float) -> Array:
    from scipy.special import chdtrc, fdtrc

    def tail(x: Array, df1: Array, df2: Array) -> Array:
        x = np.maximum(x, 0)
        return np.where(np.isinf(df2), chdtrc(df1, x * df1), fdtrc(df1, df2, x))

    return on_host(tail, statistic, df1, df2)


def normal_tail(statistic: Array) -> Array:
    from scipy.special import ndtr

    return on_host(lambda x: ndtr(-x), statistic)
