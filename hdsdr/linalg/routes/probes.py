"""What a few random vectors, or a shifted Cholesky factor, tell about a matrix."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hdsdr.backend.arrays import TINY, Array, trace, working
from hdsdr.backend.kernels import add_to_diagonal, inverse_root, matmul, qr, squared_norm
from hdsdr.backend.random import normal

PROBES = 12  # estimate a trace to within a factor of 10, but for 4 cases in 100,000
SHIFT = 1e-14  # times the trace: above the rounding of a Gram matrix, below trusted eigenvalues
LEAST_PROBED = 64  # on a shorter side, QR and an SVD are as quick
KEPT_VALUES = 2**19


def probes(size: int, count: int, like: Array) -> Array:
    """(size, count) standard normal numbers, the same each time."""
    if size * count > KEPT_VALUES:
        return normal(np.random.SeedSequence(0), (count, size), like).mT
    return working(_normals(size, count), like)


@lru_cache(maxsize=8)
def _normals(size: int, count: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((count, size)).T


class Shifted(NamedTuple):
    """The inverse root of G + shift I, which exists for any Gram matrix G."""

    whitener: Array
    shift: Array

    @classmethod
    def of(cls, gram: Array) -> "Shifted":
        shift = SHIFT * trace(gram) + TINY
        return cls(inverse_root(add_to_diagonal(gram, shift), overwrite=True), shift)

    @property
    def nullity(self) -> float:
        """∑ shift / (shift + λ): an eigenvalue far below the shift adds 1, and one far above 0."""
        return float(self.shift * squared_norm(self.whitener))

    def null_vectors(self) -> Array | None:
        """By inverse iteration, if a clear gap parts fewer than half of the eigenvalues."""
        count, size = self.nullity, self.whitener.shape[-1]
        if not 0.5 < count < size / 2 or abs(count - round(count)) > 0.25:
            return None
        found, half = probes(size, round(count), self.whitener), self.shift**0.5
        for _ in range(3):
            found = qr(matmul(self.whitener.mT, matmul(self.whitener, found * half) * half))[0]
        return found
