"""Devices by name, and the memory they have."""

import re
from functools import cache
from typing import Any

import numpy as np

from hdsdr.backend.arrays import Array, library, namespace, on_gpu, working

HOST_CHECK_BYTES = 2**28  # smaller needs are not worth asking the system about


def empty_on(device: Any) -> Array:
    """An empty float64 array on "cpu", "cuda", "cuda:N", or beside a given array."""
    if not isinstance(device, str):
        return working(np.empty(0), device)
    if device == "cpu":
        return np.empty(0)
    if not (match := re.fullmatch(r"cuda(?::(\d+))?", device)):
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {device!r}")
    index, found = int(match[1] or 0), gpu_names()
    if index >= len(found):
        raise ValueError(
            f"device {device!r} is not available: CuPy finds {len(found) or 'no'} GPUs here. It "
            "needs an NVIDIA GPU and hdsdr's 'cuda12' or 'cuda13' extra; or use the CPU"
        )
    import cupy

    with cupy.cuda.Device(index):
        return cupy.empty(0)


@cache
def gpu_names() -> list[str]:
    """The CUDA devices that CuPy can use; none without CuPy or a driver."""
    try:
        from cupy.cuda import runtime

        count = runtime.getDeviceCount()
    except (ImportError, RuntimeError):  # CUDARuntimeError is a RuntimeError
        return []
    return [runtime.getDeviceProperties(i)["name"].decode() for i in range(count)]


def check_fits(size: float, what: str, like: Array) -> None:
    """Refuse, before any work, a job that needs more than `size` bytes on the device."""
    if size < HOST_CHECK_BYTES:
        return
    if library(like) == "cupy":
        memory = like.device.mem_info[1]
    elif on_gpu(like):
        memory = namespace(like).cuda.mem_get_info(like.device)[1]
    else:
        from psutil import virtual_memory

        memory = virtual_memory().total
    if size > memory:
        raise ValueError(
            f"{what} would need {size / 1e9:,.1f} GB of memory, but there are {memory / 1e9:.1f} GB"
        )
