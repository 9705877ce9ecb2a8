import tracemalloc

import numpy as np


def relative_error(found, expected):
    return np.max(np.abs(np.asarray(found) - expected)) / np.max(np.abs(expected))


def conditioned(rng, shape, condition):
    """A random matrix whose singular values fall geometrically from 1 to 1 / condition."""
    size = min(shape)
    left, right = (np.linalg.qr(rng.normal(size=(side, size)))[0] for side in shape)
    return left * np.geomspace(1, 1 / condition, size) @ right.T


def with_peak(function, *arguments):
    """The result of a call, and the most bytes that it held at once."""
    tracemalloc.start()
    try:
        return function(*arguments), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
