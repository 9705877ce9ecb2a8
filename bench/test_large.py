"""Data on disk and on a cluster."""

from functools import partial

import dask.array as da
import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster, wait

import hdsdr
from bench.timing import best_time

LABELS = np.arange(500) % 2


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path, rng = tmp_path_factory.mktemp("large") / "Y.npy", np.random.default_rng(0)
    stored = np.lib.format.open_memmap(path, "w+", np.float32, (500, 2_000_000))
    for row in stored:
        rng.standard_normal(out=row, dtype=np.float32)
    stored.flush()
    yield path
    path.unlink()


@pytest.mark.parametrize("weight", ["pinv", "auto"])
def test_memory_map(race, file, weight):
    fit = partial(hdsdr.growth_curve, design=LABELS, basis=2, weight=weight)
    mapped = hdsdr.stream(np.load(file, mmap_mode="r"), progress=False)
    rivals = {"hdsdr in memory": partial(fit, np.load(file))}
    race(f"{weight}, 500 × 2,000,000 float32, .npy", partial(fit, mapped), rivals, 1 / 1.5)


def test_zarr(race, file, tmp_path):
    Y = np.load(file, mmap_mode="r")[:, :400_000].copy()
    stored = zarr.create_array(tmp_path / "Y.zarr", data=Y, chunks=(500, 10_000))
    fit = partial(hdsdr.growth_curve, design=LABELS, basis=2, weight="pinv")
    rivals = {"read it, then hdsdr": lambda: fit(stored[:])}
    ours = partial(fit, hdsdr.stream(stored, progress=False))
    race("pinv, 500 × 400,000 float32, Zarr", ours, rivals, 1 / 1.5)


def wide_fit():
    Y = da.random.default_rng(0).normal(size=(1000, 200_000), chunks=(1000, 12_500)).persist()
    wait(Y)
    return partial(hdsdr.growth_curve, Y, np.arange(1000) % 2, 2, weight="pinv")


def batch_fit():
    Y = da.random.default_rng(0).normal(size=(16_000, 30, 60), chunks=(1000, 30, 60)).persist()
    wait(Y)
    return partial(hdsdr.growth_curve, Y, np.arange(30) % 2, 2)


def study():
    return partial(hdsdr.simulate, LABELS[:60], times=range(250), replicates=2000, progress=False)


@pytest.mark.parametrize(
    ("case", "prepare"),
    [
        ("pinv, 1,000 × 200,000, two workers", wide_fit),
        ("auto, batch of 16,000 × 30 × 60, two workers", batch_fit),
        ("simulate, 2,000 × 60 × 250, two workers", study),
    ],
)
def test_two_workers(record, case, prepare):
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    times = []
    for workers in (1, 2):
        with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster):
            run = prepare()
            times.append(min(best_time(run), best_time(run)))
    speedup = times[0] / times[1]
    row = {"Case": case, "hdsdr, ms": 1e3 * times[1], "Fastest peer": "one worker"}
    row |= {"Peer, ms": 1e3 * times[0], "Speed-up": speedup}
    record(row | {"Target": "1.6" + " (missed)" * (speedup < 1.6)})
