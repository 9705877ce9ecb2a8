"""One fixture runs a test on every array library that is installed."""

from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import settings

from hdsdr.backend.arrays import library, move, to_host
from hdsdr.backend.devices import empty_on

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@dataclass
class Backend:
    like: object

    def __call__(self, x):
        """A host array on this backend."""
        return move(np.asarray(x), self.like)

    def host(self, x):
        """A result as a NumPy array, after checking that it stayed on this backend's device."""
        assert library(x) == library(self.like)
        assert x.device == self.like.device
        return to_host(x)


@pytest.fixture(
    params=[
        "numpy",
        *(["strict"] if find_spec("array_api_strict") else []),
        *(["torch"] if find_spec("torch") else []),
        pytest.param("cupy", marks=pytest.mark.gpu),
        *([pytest.param("torch_cuda", marks=pytest.mark.gpu)] if find_spec("torch") else []),
    ]
)
def backend(request):
    if request.param == "strict":
        import array_api_strict as xp

        # device1 refuses conversion to NumPy; the flags refuse whatever would wait for a GPU.
        with xp.ArrayAPIStrictFlags(boolean_indexing=False, data_dependent_shapes=False):
            yield Backend(xp.empty(0, device=xp.Device("device1")))
    elif request.param.startswith("torch"):
        import torch

        device = "cpu" if request.param == "torch" else "cuda"
        if device == "cuda" and not torch.cuda.is_available():
            pytest.skip("this PyTorch has no CUDA")
        yield Backend(torch.empty(0, device=device))
    else:
        yield Backend(empty_on({"numpy": "cpu", "cupy": "cuda"}[request.param]))


@pytest.fixture
def rng():
    return np.random.default_rng(20101001)
