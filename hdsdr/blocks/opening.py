"""From what a user passes to a source."""

from dataclasses import replace
from typing import Any

import numpy as np

from hdsdr.backend.arrays import is_device_array, library, namespace, result_dtype, working
from hdsdr.backend.checks import as_real, check_count, column_names
from hdsdr.backend.devices import empty_on
from hdsdr.blocks.source import Source

SNAPSHOT_SIZE = 2**15  # so few values are copied, since results look at the data again later
HOST = np.empty(0)


def stream(
    data: Any, *, device: Any = None, block_bytes: int | None = None, progress: bool = True
) -> Source:
    """Say how an estimator should pass over `data`; use the result in place of the data.

    Memory-mapped, Zarr and Dask arrays work without this. It is needed to send host or disk data
    through a GPU one block at a time, to set the size of a block, or to hide progress.

    Parameters
    ----------
    data : (..., n, p) array, data frame, memory map or Zarr array
    device : "cpu", "cuda", "cuda:N" or an array, optional
        Where to compute and leave the results. An array stands for its library and device.
    block_bytes : int, optional
        The size of a block in float64: by default 8 MiB on a CPU and 1 GiB on a GPU.
    progress : bool
        Show progress on standard error once a pass has taken two seconds.
    """
    source = open_source(data, "data")
    if block_bytes is not None:
        check_count(block_bytes, "block_bytes")
    if device is not None:
        if library(source.array) == "dask":
            raise ValueError("a Dask array is processed where its chunks are; leave out `device`")
        like = empty_on(device)
        stays = library(like) == library(source.like) and like.device == source.like.device
        source = replace(source, like=like, resident=source.resident and stays)
    return replace(source, block_bytes=block_bytes, progress=progress)


def open_source(data: Any, name: str) -> Source:
    """Check that `data` is a real (..., n, p) array, without reading one that is on disk."""
    if isinstance(data, Source):
        return data
    lazy = library(data) in ("dask", "zarr", "h5py")
    array = data if lazy else as_real(data, name)
    shape = tuple(array.shape)
    if len(shape) < 2 or 0 in shape:
        raise ValueError(
            f"{name} must have one row per subject and one column per variable, but its shape "
            f"is {shape}"
        )
    wide = shape[-1] > shape[-2]
    if is_device_array(array):
        narrow = result_dtype(array) == namespace(array).float32
        return Source(array, working(HOST, array), narrow, wide, resident=True)
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{name} holds values of type {array.dtype}, not real numbers")
    narrow = array.dtype.kind == "f" and array.dtype.itemsize <= 4
    if library(data) == "dask":
        from hdsdr.blocks.cluster import DaskSource

        if np.isnan(shape).any():
            raise ValueError(f"{name} has chunks of unknown size; call .compute_chunk_sizes()")
        return DaskSource(array, HOST, narrow, wide, resident=False)
    if lazy or isinstance(data, np.memmap):
        return Source(array, HOST, narrow, wide, resident=not lazy, progress=True)
    if array.size <= SNAPSHOT_SIZE:
        array = array.copy()
    return Source(array, HOST, narrow, wide, resident=True, columns=column_names(data))
