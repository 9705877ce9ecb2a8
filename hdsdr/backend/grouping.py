"""The rows of arrays on any device, gathered into groups that are known on the host."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hdsdr.backend.arrays import Array, pick


class Grouping(NamedTuple):
    order: np.ndarray | None
    """The rows by group; None if they stand that way already."""
    edges: list[int]

    @classmethod
    def of(cls, codes: np.ndarray, count: int) -> "Grouping":
        """For codes from 0 to `count` − 1."""
        codes = codes.astype(np.min_scalar_type(count))  # NumPy sorts short integers by radix
        order = None if np.all(codes[:-1] <= codes[1:]) else np.argsort(codes, kind="stable")
        ordered = codes if order is None else codes.take(order)
        edges = ordered.searchsorted(np.arange(count + 1, dtype=codes.dtype))
        return cls(order, edges.tolist())

    def sort(self, x: Array) -> Array:
        return x if self.order is None else pick(x, self.order, axis=-2)

    def cut(self, ordered: Array) -> list[Array]:
        """Each group's rows of a result of `sort`."""
        return [ordered[..., start:stop, :] for start, stop in pairwise(self.edges)]

    def split(self, x: Array) -> list[Array]:
        return self.cut(self.sort(x))
