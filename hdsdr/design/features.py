"""Linear features of a curve: its values, area, slope, and change from baseline."""

from typing import Any

import numpy as np
from numpy.polynomial.legendre import leggauss

from hdsdr.backend.arrays import Array, cuts, to_host, working
from hdsdr.backend.checks import check_choice
from hdsdr.backend.kernels import matmul
from hdsdr.basis import as_time_or_times
from hdsdr.design.functions import Basis
from hdsdr.design.visits import neighbours

SLAB_VALUES = 2**22
STEP = 1e-6  # of a difference quotient, as a share of the span of the times


def feature_rows(basis: Basis, of: str, at: Any) -> tuple[np.ndarray, Array]:
    """The time of each feature (NaN if it has none), and its row for the orthonormal basis."""
    check_choice(of, "of", FEATURES)
    at = None if at is None else as_time_or_times(at)
    if of != "curve" and not np.ptp(to_host(basis.times)):
        raise ValueError(f"the {of} of a curve needs two distinct times")
    return FEATURES[of](basis, to_host(basis.times), at)


def _values(basis: Basis, times: np.ndarray, at: np.ndarray | None) -> tuple[np.ndarray, Array]:
    return times if at is None else at, basis.at(at)[1]


def _change(basis: Basis, times: np.ndarray, at: np.ndarray | None) -> tuple[np.ndarray, Array]:
    first = _combination(basis, 1.0 * (np.arange(len(times)) == times.argmin()))
    if at is None:
        return times, basis.at(None)[1] - first
    # At the first time the change is exactly zero, and not a rounding error to be tested.
    return at, (basis.at(at)[1] - first) * working(at != times.min(), basis.times)[:, None]


def _slope(basis: Basis, times: np.ndarray, at: np.ndarray | None) -> tuple[np.ndarray, Array]:
    """The derivative at some times; by default, the least-squares slope over all of them."""
    if at is None:
        centred = times - times.mean()
        return np.array([np.nan]), _combination(basis, centred / (centred @ centred))
    step = STEP * np.ptp(times)
    low, high = (
        np.where(at == times.min(), at, at - step),
        np.where(at == times.max(), at, at + step),
    )
    return at, (basis.at(high)[1] - basis.at(low)[1]) / working(high - low, basis.times)[:, None]


def _area(basis: Basis, times: np.ndarray, at: np.ndarray | None) -> tuple[np.ndarray, Array]:
    """The integral over the span of `at`, or of all times, by Gauss's rule between the times."""
    if at is not None and not np.ptp(at):
        raise ValueError("an area needs a start and an end, as in at=[0, 12]")
    ends = times if at is None else at
    edges = np.unique(np.r_[ends, times[(ends.min() < times) & (times < ends.max())]])
    half = np.diff(edges)[:, None] / 2
    nodes, weights = leggauss(3)
    nodes, weights = (edges[:-1, None] + half * (1 + nodes)).ravel(), (half * weights).ravel()
    if basis.evaluate is None or basis.is_visits:  # the curve is then straight between the times
        return np.array([np.nan]), _combination(basis, _spread_over(times, nodes, weights))
    slabs = cuts(len(nodes), SLAB_VALUES // len(basis.names))
    row = sum(weights[slab] @ basis.evaluate(nodes[slab]) for slab in slabs)
    return np.array([np.nan]), working(row, basis.times)[None, :]


def _spread_over(times: np.ndarray, nodes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weights of the `times` in a weighted sum of a broken line's values at the `nodes`."""
    visits, codes, counts = np.unique(times, return_inverse=True, return_counts=True)
    before, after, share = neighbours(visits, nodes)
    sums = np.bincount(
        np.r_[before, after], np.r_[weights * (1 - share), weights * share], len(visits)
    )
    return (sums / counts)[codes]


def _combination(basis: Basis, weights: np.ndarray) -> Array:
    """The row for a weighted sum over the observed times."""
    return matmul(basis.orthonormal.mT, working(weights[:, None], basis.times)).mT


FEATURES = {"curve": _values, "auc": _area, "slope": _slope, "change": _change}
