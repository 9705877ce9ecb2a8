import dask.array as da
import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose

import hdsdr
from hdsdr.blocks import progress
from tests.growth.oracles import curves
from tests.helpers import with_peak


def stored(kind, Y, folder):
    if kind == "npy":
        np.save(folder / "Y.npy", Y)
        return hdsdr.stream(np.load(folder / "Y.npy", mmap_mode="r"), block_bytes=2000)
    if kind == "zarr":
        array = zarr.create_array(folder / "Y.zarr", shape=Y.shape, chunks=(32, 32), dtype=Y.dtype)
        array[:] = Y
        return hdsdr.stream(array, block_bytes=2000)
    chunks = {"dask rows": (11, -1), "dask columns": (-1, 13), "dask tiles": (17, 19)}[kind]
    return hdsdr.stream(da.from_array(Y, chunks=chunks), block_bytes=4000)


@pytest.mark.parametrize("kind", ["npy", "zarr", "dask rows", "dask columns", "dask tiles"])
@pytest.mark.parametrize(("sizes", "p"), [((30, 50), 8), ((8, 12), 70)])
def test_stored_arrays_give_the_answers_of_memory(rng, tmp_path, kind, sizes, p):
    Y, labels, _, _ = curves(rng, sizes, p)
    Y = Y.astype(np.float32)
    Y[1], Y[:, 1] = Y[0], 0  # takes S⁺ through its fallbacks

    def results(Y):
        fits = [hdsdr.growth_curve(Y, labels, 2, weight=w) for w in ("auto", "pinv", "ridge")]
        tests = [hdsdr.manova(Y, labels, method) for method in ("auto", "srivastava_du")]
        return [fit.stderr for fit in fits] + [fits[0].residuals] + [t.pvalue for t in tests]

    for found, expected in zip(results(stored(kind, Y, tmp_path)), results(Y), strict=True):
        assert found.dtype == np.float32
        assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("kind", ["npy", "zarr", "dask tiles"])
@pytest.mark.parametrize("shape", [(40, 70), (70, 40)])
def test_a_stored_infinity_is_located(rng, tmp_path, kind, shape):
    Y = rng.normal(size=shape)
    Y[37, 35] = np.inf
    with pytest.raises(ValueError, match="row 37, column 35"):
        hdsdr.growth_curve(stored(kind, Y, tmp_path))


@pytest.mark.parametrize("batch", [(), (6,)])
def test_host_data_stream_through_another_device(backend, rng, batch):
    Y = rng.normal(size=(*batch, 12, 50))
    fit = hdsdr.growth_curve(hdsdr.stream(Y, device=backend.like, block_bytes=1000), [0, 1] * 6)
    assert_allclose(backend.host(fit.stderr), hdsdr.growth_curve(Y, [0, 1] * 6).stderr)


@pytest.mark.parametrize("shape", [(100, 100_000), (100_000, 100)])
@pytest.mark.parametrize("weight", ["auto", "pinv"])
def test_memory_stays_well_below_the_data(rng, shape, weight):
    Y = rng.normal(size=shape)
    hdsdr.growth_curve(Y[:9, :9], weight=weight)  # imports allocate too
    _, peak = with_peak(lambda: hdsdr.growth_curve(Y, weight=weight))
    assert peak < Y.nbytes / 2


def test_an_impossible_short_side_is_refused_before_reading():
    unread = da.map_blocks(lambda: 1 / 0, chunks=((10**6,), (10**6,)), meta=np.empty((0, 0)))
    with pytest.raises(ValueError, match=r"1,000,000 would need 24,000\.0 GB"):
        hdsdr.growth_curve(unread)


def test_long_passes_show_progress(rng, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY", 0)
    hdsdr.growth_curve(stored("npy", rng.normal(size=(10, 200)), tmp_path))
    assert "blocks" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("device", "message"), [("cuda:99", "'cuda:99' is not available"), (0, "device must be")]
)
def test_unknown_devices_are_named(device, message):
    with pytest.raises(ValueError, match=message):
        hdsdr.stream(np.eye(2), device=device)
