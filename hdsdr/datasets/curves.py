"""Growth curve data: one real set, and the simulation design of von Rosen's talk."""

from typing import Any, NamedTuple

import numpy as np

from hdsdr.backend.checks import check_count
from hdsdr.datasets.covariances import covariance

# Potthoff and Roy (1964), Biometrika 51, as given in R's nlme::Orthodont.
_GIRLS = """21 20 21.5 23  21 21.5 24 25.5  20.5 24 24.5 26  23.5 24.5 25 26.5  21.5 23 22.5 23.5
20 21 21 22.5  21.5 22.5 23 25  23 23 23.5 24  20 21 22 21.5  16.5 19 19 19.5  24.5 25 28 28"""
_BOYS = """26 25 29 31  21.5 22.5 23 26.5  23 22.5 24 27.5  25.5 27.5 26.5 27  20 23.5 22.5 26
24.5 25.5 27 28.5  22 22 24.5 26.5  24 21.5 24.5 25.5  23 20.5 31 26  27.5 28 31 31.5
23 23 23.5 25  21.5 23.5 24 28  17 24.5 26 29.5  22.5 25.5 25.5 26  23 24.5 26 30
22 21.5 23.5 25"""


def dental() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Potthoff and Roy's (1964) data as (Y, sex, age).

    Y is the distance in mm from the pituitary to the pterygomaxillary fissure of 11 girls and
    16 boys, at ages 8, 10, 12 and 14.
    """
    Y = np.array(f"{_GIRLS} {_BOYS}".split(), dtype=float).reshape(-1, 4)
    return Y, np.repeat(["Female", "Male"], [11, 16]), np.array([8.0, 10.0, 12.0, 14.0])


class Sample(NamedTuple):
    """Simulated curves with the truth behind them."""

    Y: np.ndarray
    groups: np.ndarray
    basis: np.ndarray
    coef: np.ndarray
    sigma: np.ndarray


def talk_design(sizes: tuple[int, int] = (20, 40), p: int = 250, rng: Any = None) -> Sample:
    """Data from the simulation in Dietrich von Rosen's talk (Paris, 2010).

    Two groups follow the basis 1, 0.7 t, 0.01 t² at t = 1 … p, with Σ = `covariance("qq", p)`.

    Examples
    --------
    >>> hdsdr.datasets.talk_design(rng=0).Y.shape
    (60, 250)
    """
    if len(sizes) != 2:
        raise ValueError(f"the design has two groups, so sizes needs two numbers, not {sizes}")
    for size in sizes:
        check_count(size, "each size")
    sigma, times = covariance("qq", p), np.arange(1.0, p + 1)
    basis = np.column_stack([np.ones(p), 0.7 * times, 0.01 * times**2])
    coef, groups = np.array([[1.0, 3.0], [2.0, 2.0], [7.0, 2.0]]), np.repeat([1, 2], sizes)
    noise = np.random.default_rng(rng).standard_normal((len(groups), p))
    Y = (basis @ coef).T[groups - 1] + noise @ np.linalg.cholesky(sigma).T
    return Sample(Y, groups, basis, coef, sigma)
