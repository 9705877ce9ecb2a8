"""What the tests of dimension reduction share."""

import numpy as np
import pytest
from scipy.stats import binomtest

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


def assert_level(pvalues, level=0.1):
    """The rejections are not too many to be chance, and the test is not dead."""
    rejected = int(np.sum(np.less_equal(pvalues, level)))
    assert binomtest(rejected, len(pvalues), level, alternative="greater").pvalue > 0.002
    assert np.min(pvalues) < 0.2


def stored(X, store, folder):
    if store == "blocks":
        return hdsdr.stream(X, block_bytes=8 * 7 * min(X.shape))
    if store == "memmap":
        np.save(folder / "X.npy", np.asfortranarray(X))
        return np.load(folder / "X.npy", mmap_mode="r")
    if store == "zarr":
        return pytest.importorskip("zarr").create_array(folder / "X", data=X, chunks=(64, 64))
    chunked = pytest.importorskip("dask.array").from_array(X, chunks=(37, 29))
    return hdsdr.stream(chunked, block_bytes=8 * 45 * min(X.shape))
