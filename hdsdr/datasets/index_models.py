"""Simulated regressions whose true directions are known."""

import numpy as np

from hdsdr.backend.checks import check_count
from hdsdr.backend.random import Seed, seed_sequence

LECTURE_COVARIANCE = ((1.0, 0.0, 0.8), (0.0, 0.2, 0.0), (0.8, 0.0, 1.0))
LECTURE_NOISE = 0.2


def lecture_example(n: int = 100, rng: Seed = None) -> tuple[np.ndarray, np.ndarray]:
    """Y = |X₁ + X₂| + ε, where scatter plots mislead and least squares finds nothing.

    This is Example 1 of the 2014 lecture "Dimension reduction estimation: can linear methods
    solve nonlinear problems?". X₂ varies little, so it looks irrelevant; X₃ is irrelevant, but
    has correlation 0.8 with X₁. The true direction is (1, 1, 0). The lecture gives no size for
    ε: here it is normal with standard deviation 0.2.

    Returns
    -------
    X : (n, 3) array
    y : (n,) array

    Examples
    --------
    >>> X, y = hdsdr.datasets.lecture_example(rng=0)
    >>> X.shape, y.shape
    ((100, 3), (100,))
    """
    check_count(n, "n")
    draws = np.random.default_rng(seed_sequence(rng)).standard_normal((n, 4))
    X = draws[:, :3] @ np.linalg.cholesky(LECTURE_COVARIANCE).T
    return X, np.abs(X[:, 0] + X[:, 1]) + LECTURE_NOISE * draws[:, 3]


def factor_indices(
    n: int, p: int, n_indices: int = 1, *, n_factors: int = 5, rng: Seed = None
) -> tuple[np.ndarray, np.ndarray]:
    """Predictors that share a few factors, and linear indices that a response can depend on.

    X is F L + E, with standard normal factors F, loadings L and noise E. Each index is X times a
    combination of the rows of L, so every predictor counts a little. The indices are uncorrelated
    and have variance 1.

    Returns
    -------
    X : (n, p) array
    indices : (n, n_indices) array

    Examples
    --------
    >>> from hdsdr.datasets.index_models import factor_indices
    >>> X, indices = factor_indices(100, 500, rng=0)
    >>> y = np.exp(indices[:, 0])
    """
    for name, value in {"n": n, "p": p, "n_indices": n_indices, "n_factors": n_factors}.items():
        check_count(value, name)
    if n_indices > min(n_factors, p):
        raise ValueError(f"n_indices={n_indices} cannot exceed n_factors={n_factors} or p={p}")
    draw = np.random.default_rng(seed_sequence(rng)).standard_normal
    loadings = draw((n_factors, p))
    directions = loadings.T @ draw((n_factors, n_indices))
    shared = loadings @ directions
    root = np.linalg.cholesky(shared.T @ shared + directions.T @ directions)
    X = draw((n, n_factors)) @ loadings + draw((n, p))
    return X, X @ np.linalg.solve(root, directions.T).T
