import numpy as np


def relative_error(found, expected):
    return np.max(np.abs(np.asarray(found) - expected)) / np.max(np.abs(expected))


def conditioned(rng, shape, condition):
    """A random matrix whose singular values fall geometrically from 1 to 1 / condition."""
    size = min(shape)
    left, right = (np.linalg.qr(rng.normal(size=(side, size)))[0] for side in shape)
    return left * np.geomspace(1, 1 / condition, size) @ right.T
