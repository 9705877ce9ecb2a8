import tracemalloc

import numpy as np


def relative_error(found, expected):
    return np.max(np.abs(np.asarray(found) - expected)) / np.max(np.abs(expected))


def conditioned(rng, shape, condition):
    """A random matrix whose singular values fall geometrically from 1 to 1 / condition."""
    size = min(shape)
    left, right = (np.linalg.qr(rng.normal(size=(side, size)))[0] for side in shape)
    return left * np.geomspace(1, 1 / condition, size) @ right.T


def correlated(rng, shape, sigma):
    """Normal rows of covariance `sigma`, along a further last axis."""
    return rng.normal(size=(*shape, len(sigma))) @ np.linalg.cholesky(sigma).T


def svd_whitener(R, rank):
    """W with W′W = (R′R)⁺, from the `rank` leading singular values."""
    _, values, vectors = np.linalg.svd(R.astype(np.float64), full_matrices=False)
    return vectors[:rank] / values[:rank, None]


def svd_pinv(R, rank):
    whitener = svd_whitener(R, rank)
    return whitener.T @ whitener


def with_peak(function, *arguments):
    """The result of a call, and the most bytes that it held at once."""
    tracemalloc.start()
    try:
        return function(*arguments), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def labels_of(sizes):
    return np.repeat(range(len(sizes)), sizes)
