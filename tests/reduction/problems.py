"""What the tests of dimension reduction share."""

import numpy as np
import pytest

import hdsdr
from hdsdr.datasets.index_models import factor_indices

REDUCERS = [hdsdr.OLS, hdsdr.PHD, hdsdr.SIR, hdsdr.SAVE, hdsdr.DirectionalRegression]
SHAPES = {"tall": (240, 6), "square": (60, 40), "wide": (50, 130)}

each_reducer = pytest.mark.parametrize("kind", REDUCERS, ids=lambda kind: kind.__name__)
each_shape = pytest.mark.parametrize("shape", SHAPES)


def problem(shape, seed=0):
    """One index with a trend and a bend, which every method can see."""
    rng = np.random.default_rng(seed)
    X, index = factor_indices(*SHAPES[shape], n_factors=2, rng=rng)
    return X, (index[:, 0] + 0.7) ** 2 + 0.1 * rng.normal(size=len(X))


def correlation(first, second):
    return abs(np.corrcoef(np.ravel(first), np.ravel(second))[0, 1])
