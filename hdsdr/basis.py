"""Bases for growth curves: (p, q) matrices that remember how to evaluate at other times."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from hdsdr.backend.arrays import to_host
from hdsdr.backend.checks import as_finite, check_count

__all__ = ["BasisMatrix", "fourier", "spline"]


class BasisMatrix(np.ndarray):
    """A read-only NumPy array with its times, the names of its columns, and the function behind it.

    A copy or a pickle keeps all that while its entries are unchanged. Anything else derived from
    one is a plain matrix.
    """

    times: np.ndarray | None = None
    names: Sequence[str] | None = None
    evaluate: Callable[[np.ndarray], np.ndarray] | None = None

    def __array_finalize__(self, original: Any) -> None:
        if isinstance(original, BasisMatrix) and original.shape == self.shape:
            vars(self).update(vars(original))

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        if self.is_intact():
            return from_function, (self.evaluate, self.times, self.names)
        return np.array, (self.view(np.ndarray),)

    def is_intact(self) -> bool:
        """Whether it still holds the values of its function at its times."""
        if self.evaluate is None or self.times is None:
            return False
        untouched = self.flags.c_contiguous and not self.flags.writeable
        return untouched or np.array_equal(self.evaluate(self.times), self)

    def at(self, times: Any) -> "BasisMatrix":
        """The same functions at other times."""
        if self.evaluate is None or self.names is None:
            raise ValueError("a matrix derived from a basis has no values at other times")
        return from_function(self.evaluate, as_times(times), list(self.names))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)


def spline(times: Any, q: int, *, degree: int = 3) -> BasisMatrix:
    """q B-splines, with knots at quantiles of the times. They add up to 1 at every time.

    The degree falls to q − 1 if q is too small for it.

    Examples
    --------
    >>> hdsdr.basis.spline(range(20), 6).shape
    (20, 6)
    """
    times = as_times(times)
    check_count(q, "q")
    check_count(degree, "degree", least=0)
    distinct = np.unique(times)
    if q > distinct.size or distinct.size < 2:
        raise ValueError(f"{q} splines need {max(q, 2)} distinct times, not {distinct.size}")
    names = [f"spline{j + 1}" for j in range(q)]
    return from_function(partial(_splines, *spline_knots(distinct, q, degree)), times, names)


def spline_knots(distinct: np.ndarray, q: int, degree: int = 3) -> tuple[np.ndarray, int]:
    """De Boor's averaged knots, which keep the basis well conditioned, and their degree."""
    degree, sites = min(degree, q - 1), np.quantile(distinct, np.linspace(0, 1, q))
    if degree:
        inner = np.convolve(sites, np.full(degree, 1 / degree), "valid")[1:-1]
    else:
        inner = (sites[1:] + sites[:-1]) / 2
    return np.r_[[distinct.min()] * (degree + 1), inner, [distinct.max()] * (degree + 1)], degree


def fourier(times: Any, q: int, *, period: float | None = None) -> BasisMatrix:
    """The first q of 1, sin ωt, cos ωt, sin 2ωt, cos 2ωt, ..., where ω = 2π / period.

    By default the period is the span of the times plus one mean step: 365 for days 1 to 365.

    Examples
    --------
    >>> hdsdr.basis.fourier(range(1, 13), 3).names
    ['1', 'sin1', 'cos1']
    """
    times = as_times(times)
    check_count(q, "q")
    count = np.unique(times).size
    if q > count:
        raise ValueError(f"{q} Fourier terms need {q} distinct times, not {count}")
    if period is None:
        period = float(np.ptp(times)) * count / (count - 1) if count > 1 else 1.0
    if not 0 < period < np.inf:
        raise ValueError(f"period must be a positive number, not {period!r}")
    names = ["1", *(f"{'sin' if j % 2 else 'cos'}{(j + 1) // 2}" for j in range(1, q))]
    return from_function(partial(_waves, q, period), times, names)


def of_kind(kind: str, times: Any, size: int, period: float | None = None) -> Any:
    """The `basis` argument for a "polynomial" of degree `size`, or that many of the other kinds."""
    if kind == "fourier":
        return fourier(times, size, period=period)
    return spline(times, size) if kind == "spline" else size


def as_times(times: Any) -> np.ndarray:
    """Finite times as a vector on the host."""
    if to_host(times).dtype.kind in "UO":  # such as the headers of a data frame
        with suppress(ValueError, TypeError):
            times = np.array(times, dtype=np.float64)
    values = to_host(as_finite(times, "times")).astype(np.float64)
    if values.ndim != 1 or not values.size:
        raise ValueError(f"times must be a list of numbers, not of shape {values.shape}")
    return values


def as_time_or_times(times: Any) -> np.ndarray:
    """`as_times`, where a single time may stand alone."""
    return as_times([times] if np.ndim(times) == 0 else times)


def from_function(
    evaluate: Callable[[np.ndarray], np.ndarray], times: np.ndarray, names: list[str]
) -> BasisMatrix:
    matrix = evaluate(times).view(BasisMatrix)
    matrix.times, matrix.names, matrix.evaluate = times, names, evaluate
    matrix.flags.writeable = False  # a changed entry would part it from its function
    return matrix


def _splines(knots: np.ndarray, degree: int, times: np.ndarray) -> np.ndarray:
    return sparse_splines(knots, degree, times).toarray()


def sparse_splines(knots: np.ndarray, degree: int, times: np.ndarray) -> Any:
    from scipy.interpolate import BSpline

    if times.min() < knots[0] or times.max() > knots[-1]:
        raise ValueError(f"the splines are defined only from time {knots[0]:g} to {knots[-1]:g}")
    # Allowed to extrapolate, SciPy skips its own check of the range, which takes half its time.
    return BSpline.design_matrix(times, knots, degree, extrapolate=True)


def _waves(q: int, period: float, times: np.ndarray) -> np.ndarray:
    order = np.arange(q)
    angles = np.outer(times % period * (2 * np.pi / period), (order + 1) // 2)
    return np.cos(angles - order % 2 * (np.pi / 2))
