"""Other libraries' containers give the answers of a plain array."""

import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose
from scipy import sparse

import hdsdr
from hdsdr.backend.checks import as_real
from hdsdr.blocks import Matrix, open_source
from hdsdr.linalg import scatter_pinv, top_eigh
from tests.helpers import with_peak


def stderr(Y):
    return hdsdr.growth_curve(Y, np.arange(Y.shape[-2]) % 2, 2, weight="pinv").stderr


def read(data):
    return Matrix.of(open_source(data, "Y")).dense()


@pytest.mark.parametrize("chunks", [None, (5, 5)])
@pytest.mark.parametrize("shape", [(30, 8), (8, 30)])
def test_hdf5(rng, tmp_path, chunks, shape):
    Y = rng.normal(size=shape)
    with pytest.importorskip("h5py").File(tmp_path / "Y.h5", "w") as file:
        stored = file.create_dataset("Y", data=Y, chunks=chunks)
        assert_allclose(stderr(stored), stderr(Y))


@pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")
def test_netcdf_is_unpacked_and_its_fill_values_are_missing(rng, tmp_path):
    Y = np.round(rng.normal(size=(12, 5)), 2)
    with pytest.importorskip("netCDF4").Dataset(tmp_path / "Y.nc", "w") as file:
        axes = [file.createDimension(name, size) for name, size in zip("np", Y.shape, strict=True)]
        stored = file.createVariable("Y", "i2", axes, fill_value=-9999)
        stored.scale_factor = 0.01
        stored[:] = Y
        assert_allclose(stderr(stored), stderr(Y))
        stored[3, 2], Y[3, 2] = np.ma.masked, np.nan
        assert_allclose(read(stored), Y)
        assert_allclose(as_real(stored, "y"), Y)


@pytest.mark.parametrize("dtype", [float, int])
def test_masked_dask_chunks(rng, dtype):
    Y = (100 * rng.normal(size=(12, 30))).astype(dtype)
    assert_allclose(stderr(da.ma.masked_equal(da.from_array(Y, 7), 10**6)), stderr(Y))
    masked = da.ma.masked_equal(da.from_array(Y, 7), Y[9, 20])
    assert_allclose(read(masked), np.where(Y[9, 20] == Y, np.nan, Y))


def test_sparse_dask_chunks(rng):
    Y = rng.poisson(0.5, (12, 30))
    assert_allclose(stderr(da.from_array(Y, 7).map_blocks(sparse.csr_array)), stderr(Y))


def test_an_xarray_on_dask_stays_on_dask(rng):
    Y = rng.normal(size=(12, 30))
    labelled = pytest.importorskip("xarray").DataArray(da.from_array(Y, 7))
    assert not open_source(labelled, "Y").resident
    assert_allclose(stderr(labelled), stderr(Y))
    assert_allclose(stderr(labelled.compute()), stderr(Y))


def test_dask_in_a_process_that_has_not_imported_distributed():
    script = """
import dask.array as da, hdsdr
Y = da.random.default_rng(0).normal(size=(16, 200), chunks=(16, 50))
gap = hdsdr.growth_curve(Y, None, 1).coef - hdsdr.growth_curve(Y.compute(), None, 1).coef
assert abs(gap).max() < 1e-12
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("by_subject", [True, False])
def test_zarr_in_strips_is_read_once_and_never_whole(rng, tmp_path, monkeypatch, by_subject):
    Y = rng.normal(size=(40, 50_000))
    Y, chunks = (Y, (1, 50_000)) if by_subject else (Y.T, (50_000, 1))
    stored = zarr.create_array(tmp_path / "Y", data=Y, chunks=chunks, compressors=None)
    expected, sizes, getitem = scatter_pinv(Y) @ Y[0], [], zarr.Array.__getitem__

    def counted(array, index):
        sizes.append((part := getitem(array, index)).size)
        return part

    monkeypatch.setattr(zarr.Array, "__getitem__", counted)
    found, size = with_peak(lambda: scatter_pinv(hdsdr.stream(stored, block_bytes=2**20)) @ Y[0])
    assert_allclose(found, expected, atol=1e-12)
    assert size < Y.nbytes / 2
    assert sum(sizes) <= Y.size + 1


def test_a_damaged_zarr_array_is_named(rng, tmp_path):
    stored = zarr.create_array(tmp_path / "Y", data=rng.normal(size=(12, 30)), chunks=(12, 10))
    (tmp_path / "Y/c/0/1").write_bytes(b"not a chunk")
    with pytest.raises(ValueError, match="Y cannot be read; its file may be damaged"):
        stderr(stored)


def test_longdouble_is_worked_as_float64(rng):
    Y = rng.normal(size=(12, 5))
    assert stderr(Y.astype(np.longdouble)).dtype == np.float64
    assert_allclose(stderr(Y.astype(np.longdouble)), stderr(Y))
    assert_allclose(top_eigh((Y.T @ Y).astype(np.longdouble), 1)[0], np.linalg.svdvals(Y)[0] ** 2)


def test_numpy_bfloat16_is_worked_as_float32(rng):
    Y = rng.normal(size=(12, 5)).astype(pytest.importorskip("ml_dtypes").bfloat16)
    assert_allclose(stderr(Y), stderr(Y.astype(np.float32)), strict=True)


def test_torch_bfloat16_and_devices(rng):
    torch = pytest.importorskip("torch")
    Y = torch.asarray(rng.normal(size=(12, 5))).bfloat16()
    expected = stderr(Y.float().numpy())
    assert_allclose(stderr(Y).numpy(), expected, rtol=1e-6, strict=True)
    assert_allclose(stderr(hdsdr.stream(Y, device="cpu")), expected, rtol=1e-6)
    on_torch = hdsdr.stream(Y.float().numpy(), device=torch.device("cpu"))
    assert_allclose(stderr(on_torch).numpy(), expected, rtol=1e-6)


def test_jax_needs_float64_and_then_draws_as_numpy_does():
    jax = pytest.importorskip("jax")
    with jax.enable_x64(False), pytest.raises(ValueError, match="jax_enable_x64"):
        hdsdr.Wishart(4, jax.numpy.eye(3))
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        found = hdsdr.Wishart(4, jax.numpy.eye(3)).sample(20_000, rng=0)
        assert_allclose(found, hdsdr.Wishart(4, np.eye(3)).sample(20_000, rng=0), atol=1e-12)


ESTIMATORS = {
    "growth_curve": lambda X, y: hdsdr.growth_curve(X, y > 0, 2).stderr,
    "pinv": lambda X, y: stderr(X),
    "residuals": lambda X, y: hdsdr.growth_curve(X, y > 0, 2).residuals,
    "extended": lambda X, y: hdsdr.extended_growth_curve(X, [(y > 0, 1), (y > 0, 2)]).coef[1],
    "manova": lambda X, y: hdsdr.manova(X, y > 0).statistic,
    "scatter_pinv": lambda X, y: scatter_pinv(X).dense(),
    "shrinkage": lambda X, y: hdsdr.NonlinearShrinkage().fit(X).mahalanobis(X),
    "SIR": lambda X, y: hdsdr.SIR(1).fit(X, y).transform(X),
    "PHD": lambda X, y: hdsdr.PHD(1).fit(X, y).components_,
    "regressor": lambda X, y: hdsdr.SingleIndexRegressor().fit(X, y).predict(X),
}


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize(
    ("shape", "kind"),
    [((90, 8), sparse.csc_matrix), ((30, 70), sparse.csr_array), ((90, 8), sparse.coo_array)],
)
def test_sparse_counts_give_the_dense_answer(rng, name, shape, kind):
    X = rng.poisson(0.5, shape)
    y = X[:, :3].sum(axis=1) - 1.5 + 0.1 * rng.normal(size=len(X))
    assert_allclose(ESTIMATORS[name](kind(X), y), ESTIMATORS[name](X, y), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("shape", [(60, 40_000), (40_000, 60)])
@pytest.mark.parametrize("name", ["growth_curve", "manova", "SIR"])
def test_a_sparse_matrix_is_never_dense_whole(rng, monkeypatch, shape, name):
    places = [rng.integers(side, size=50_000) for side in shape]
    X, sizes = sparse.csr_array((np.ones(50_000), places), shape), []
    for kind in (sparse.csr_array, sparse.csc_array):

        def counted(part, toarray=kind.toarray):
            sizes.append(np.prod(part.shape))
            return toarray(part)

        monkeypatch.setattr(kind, "toarray", counted)
    ESTIMATORS[name](X, rng.normal(size=shape[0]))
    assert 0 < max(sizes) < np.prod(shape) / 2
