"""Passes over the blocks of a matrix: in memory, streamed from disk, or on Dask."""

from hdsdr.blocks.matrix import Matrix
from hdsdr.blocks.opening import open_source, stream
from hdsdr.blocks.source import Source

__all__ = ["Matrix", "Source", "open_source", "stream"]
