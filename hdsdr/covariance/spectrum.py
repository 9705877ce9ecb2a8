"""From sample eigenvalues λ to the true variances d = u′Σu along their eigenvectors."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.optimize import brentq, isotonic_regression

from hdsdr.backend.arrays import Array, namespace
from hdsdr.backend.kernels import matmul

SHARPENINGS = 3

OverRows: TypeAlias = Callable[[np.ndarray], np.ndarray]
"""Gives the sum of `row_terms` over all rows, for some weights."""


def shrunk_spectrum(
    values: np.ndarray, n: int, df: int, p: int, over_rows: OverRows
) -> tuple[np.ndarray, float]:
    """The variances for the positive, ascending `values`, and the one for all other directions.

    They solve ∑ⱼ dⱼ / (λⱼ − z) = df · mean of bₖ / (1 − bₖ), where bₖ is the leverage of row k
    under the ridge −z. The left side is tr Σ(S − z)⁻¹, and the right its leave-one-out estimate.
    At z = λᵢ + iη, the imaginary part on the left sums d under a Cauchy kernel around λᵢ.
    """
    # The null space counts as one eigenvalue of zero, with its dimension as multiplicity.
    nulls, mean = int(p > len(values)), values.sum() / p
    counts = np.concat([[p - len(values)] * nulls, np.ones(len(values))])
    spectrum = np.concat([np.zeros(nulls), values / mean])
    floor = _least_width(spectrum, counts, df)
    width = np.hypot(1.5 * df ** (-1 / 3) * spectrum, floor)
    gaps = spectrum - spectrum[:, None]
    kernel = counts / (gaps**2 + width[:, None] ** 2)

    # Rows of equal leverage would give b = tr S(S − z)⁻¹ / df. What unequal ones change, as under
    # heavy tails, is smooth in z, so the pass over the rows needs only two points in each width.
    smoothed = np.einsum("ij,j", kernel, spectrum)
    b = (np.einsum("ij,ij,j->i", kernel, gaps, spectrum) + 1j * width * smoothed) / df
    steps = np.cumsum(np.diff(spectrum, prepend=0) / width)
    nodes = np.unique(np.floor(2 * steps), return_index=True)[1]
    near = kernel[nodes] * spectrum * (n / df)
    weights = np.vstack([near * gaps[nodes], near * width[nodes, None], spectrum * (n / p)])
    *held_out, kurtosis = over_rows(weights[:, nulls:].T) / n
    change = np.array(held_out) / (b[nodes].imag / np.abs(1 - b[nodes]) ** 2)
    target = smoothed / np.abs(1 - b) ** 2 * np.interp(steps, steps[nodes], change)

    curve = spectrum + floor
    for _ in range(SHARPENINGS):  # multiplicative steps undo the kernel's blur, and keep d > 0
        curve = curve * target / np.einsum("ij,j", kernel, curve)
    curve = np.exp(isotonic_regression(np.log(curve), weights=counts).x)

    # Near a sphere, one slope is all that the data can tell, and a free curve only adds noise.
    slope, z = _linear_shrinkage(counts @ spectrum**2 / p - 1, kurtosis, df, p)
    line = 1 + slope * (spectrum - 1)
    variances = mean * line * (curve / line) ** (1 - (3 / max(z, 3)) ** 2)
    return variances[nulls:], float(variances[0])


def row_terms(leverages: Array, weights: Array) -> Array:
    """For each z, the sum over these rows of Im b / (1 − b); then that of their norms⁴.

    `leverages` are the squared entries of the left singular vectors.
    """
    xp, nodes = namespace(leverages), weights.shape[1] // 2
    products = matmul(leverages, weights)
    real, imaginary, norms = products[:, :nodes], products[:, nodes:-1], products[:, -1:]
    terms = xp.concat([imaginary / ((1 - real) ** 2 + imaginary**2), norms**2], axis=1)
    return xp.sum(terms, axis=0)


def _linear_shrinkage(variance: float, kurtosis: float, df: int, p: int) -> tuple[float, float]:
    """The share of the eigenvalues' variance that is not noise, and John's test that it is zero.

    `variance` is that of the eigenvalues over their mean. For a spherical Σ, df · variance is near
    κp + 1 with a standard error of 2κ. Here κ is the kurtosis of the rows' norms beyond that of
    normal rows, for which it is 1.
    """
    true_variance = max(variance - (p + 1) / df, 0)
    kappa = max(kurtosis - 2 * (1 + true_variance) * (1 - 1 / p) / p * (df - 1) / (df + 2), 0.5)
    excess = df * variance - (kappa * p + 1 - 2 / p)
    certain = excess - 2 * kappa  # less one standard error
    slope = min(certain / (df * variance), df / (df + 1)) if certain > 0 else 0.0
    return slope, excess / (2 * kappa)


def _least_width(spectrum: np.ndarray, counts: np.ndarray, df: int) -> float:
    """The ridge η that leaves 1.5 √df residual degrees of freedom, df − h(−η).

    Without it, 1 − h / df is all noise at the smallest eigenvalues when p is near df.
    """

    def surplus(log_width: float) -> float:
        fitted = counts @ (spectrum / (spectrum + np.exp(log_width)))
        return df - fitted - min(1.5 * df**0.5, df / 2)

    return float(np.exp(brentq(surplus, -80, 80))) if surplus(-80) < 0 else 0.0
