"""The S⁺ fit with standard errors on a GPU, in float64. Reading a result waits for the device."""

from functools import partial
from importlib.util import find_spec

import numpy as np
import pytest

import hdsdr
from bench.timing import best_time
from hdsdr.backend.devices import gpu_names

pytestmark = pytest.mark.gpu


def data(*shape):
    import cupy

    return cupy.random.default_rng(0).standard_normal(shape)


def fit(Y, weight="pinv"):
    return hdsdr.growth_curve(Y, np.arange(Y.shape[-2]) % 2, 2, weight=weight).stderr.get()


@pytest.mark.parametrize(("n", "p", "limit"), [(10_000, 10_000, 0.15), (2000, 1_000_000, 0.4)])
def test_time(record, n, p, limit):
    seconds = best_time(partial(fit, data(n, p)))
    target = f"{1e3 * limit:.0f} ms" + " (missed)" * (seconds > limit)
    record(
        {
            "Case": f"{n:,} × {p:,}",
            "hdsdr, ms": 1e3 * seconds,
            "Target": target,
            "GPU": gpu_names()[0],
        }
    )


@pytest.mark.parametrize("p", [3900, 4100])
def test_beside_pinv(race, p):
    import cupy

    Y = data(4000, p)
    rivals = {"cupy.linalg.pinv": lambda: float(cupy.linalg.pinv(Y.T @ Y)[0, 0])}
    if find_spec("torch"):
        import torch

        if torch.cuda.is_available():
            T = torch.from_dlpack(Y)
            rivals["torch.linalg.pinv"] = lambda: float(
                torch.linalg.pinv(T.T @ T, hermitian=True)[0, 0]
            )
    race(f"4,000 × {p:,}", partial(fit, Y), rivals, 5, GPU=gpu_names()[0])


@pytest.mark.parametrize("weight", ["pinv", "auto"])
def test_batch(record, weight):
    seconds = best_time(partial(fit, data(100_000, 25, 70), weight))
    record(
        {
            "Case": f"{weight}, batch of 100,000 × 25 × 70",
            "hdsdr, ms": 1e3 * seconds,
            "GPU": gpu_names()[0],
        }
    )
