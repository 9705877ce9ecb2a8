"""Orthonormal patterns over the subjects, and their products with the data.

Each set of patterns is one *pairing*. Many subjects are dealt into folds, each with a few patterns
of its own, which keeps the cost linear in n.
"""

import math
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hdsdr.backend.arrays import Array, namespace, pick, working
from hdsdr.backend.kernels import matmul, subtract_product
from hdsdr.blocks import Matrix

PATTERN_VALUES = 2**15  # of one pairing, before the subjects are dealt into folds


class Draw(NamedTuple):
    """Which patterns to take."""

    copies: int
    """In each pairing, or a few less."""
    pairings: range
    ranks: np.ndarray
    """(..., n): the order in which the subjects meet the patterns."""
    most_subjects: int
    """Of a cell; the patterns leave out the rest."""
    spares: bool
    """Whether the residual rows that the patterns leave are to be used."""


@dataclass(frozen=True, eq=False)
class Patterns:
    """A map from the n subjects to a few rows for each segment, which is a set of subjects."""

    weights: Array
    """(..., n, pairings × rows)."""
    segments: np.ndarray
    """(n,), or with batch axes if problems differ in it. Subjects who are left out have `count`."""
    count: int
    pairings: int

    def times(self, x: Array) -> Array:
        """(..., pairings, segments, rows, p), for an (..., n, p) array."""
        return self._by_pairing(_products(self.count, x, self.weights, self.segments[..., None]))

    def dense(self) -> Array:
        """`times` the identity."""
        member = working(
            self.segments[..., None, :] == np.arange(self.count)[:, None], self.weights
        )
        return self._by_pairing(member[..., None, :] * self.weights.mT[..., None, :, :])

    def over(self, residuals: Matrix) -> Array:
        """The same, in one pass over a tall matrix."""
        along = [self.weights, self.segments[..., None], residuals.left]
        summarize = partial(_products, self.count)
        return self._by_pairing(
            residuals.source.reduce(summarize, along=along, shared=[residuals.right])
        )

    def _by_pairing(self, products: Array) -> Array:
        xp, (*lead, _, p) = namespace(products), products.shape
        return xp.moveaxis(xp.reshape(products, (*lead, self.pairings, -1, p)), -3, -4)


def folds_for(values: int, draw: Draw, least: int) -> tuple[int, int]:
    """How many folds, and how many patterns of `values` numbers in each, make up a pairing."""
    folds = max(1, min(-(-values * draw.copies // PATTERN_VALUES), draw.copies // least))
    return folds, draw.copies // folds


def dealt(
    sizes: ArrayLike, folds: int, width: int, draw: Draw, *, centred: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Patterns for cells of ascending `sizes` in a row: a table, and each place's row and fold.

    They are random orthonormal columns, the same on every call. Places that are left out have the
    fold `folds` and the table's first row, of zeros: those of a cell that is too small, and those
    that remain when the folds of a cell are full.
    """
    pairings, slots, dealing = draw.pairings, [], []
    tables, start, place = [np.zeros((1, len(pairings) * width))], 1, 0
    for size, cells in zip(*np.unique(sizes, return_counts=True), strict=True):
        depth = min(size, draw.most_subjects) // folds
        depth *= depth >= width + centred
        slot, fold = np.divmod(np.arange(size), folds)
        slots.append(((start + depth * np.arange(cells)[:, None] + slot) * (slot < depth)).ravel())
        dealing.append(np.tile(np.where(slot < depth, fold, folds), cells))
        if depth:
            tables.append(
                _frames(size, (cells, depth, width), pairings, place % 2 if centred else None)
            )
            start, place = start + cells * depth, place + cells
    return np.concatenate(tables), np.concatenate(slots), np.concatenate(dealing)


@lru_cache(maxsize=8)  # every slab of a batch, and every term of a table, asks for the same
def _frames(
    seed: int, shape: tuple[int, int, int], pairings: range, place: int | None
) -> np.ndarray:
    """For some cells from that `place` on, or for all subjects at once if it is None.

    Cells get columns that sum to zero. Every second pairing repeats the one before with every
    second cell negated, so that the chance agreement of two cells' residuals cancels.
    """
    turn, mirrored = np.divmod(pairings, 1 if place is None else 2)
    # Pairings come first in the stream, so each is the same in whatever range it is drawn.
    normals = np.random.default_rng(seed).standard_normal((turn[-1] + 1, *shape))[turn]
    if place is not None:
        normals -= normals.mean(axis=-2, keepdims=True)
        normals *= (-1.0) ** np.outer(mirrored, place + np.arange(shape[0]))[..., None, None]
    frames, triangle = np.linalg.qr(normals)
    frames *= np.sign(np.linalg.diagonal(triangle))[..., None, :]
    return np.moveaxis(frames, 0, -2).reshape(shape[0] * shape[1], -1)


def rows_at(x: Array, indices: np.ndarray) -> Array:
    """Rows of a matrix or of each of a batch, at (m,) indices or at each problem's own."""
    xp, (*batch, n, p) = namespace(x), x.shape
    if indices.ndim == 1:
        return pick(x, indices, axis=-2)
    indices = indices + n * np.arange(math.prod(batch)).reshape(*batch, 1)
    return xp.reshape(pick(xp.reshape(x, (-1, p)), indices.ravel()), (*indices.shape, p))


def _products(
    count: int,
    x: Array,
    weights: Array,
    segments: np.ndarray,
    left: Array | None = None,
    right: Array | None = None,
) -> Array:
    """(..., count, columns, p): weights′(x − left @ right) over each segment.

    The low-rank part comes off once the rows are in order, when those left out are gone.
    """
    codes = segments[..., 0].astype(np.min_scalar_type(count))  # short integers sort by radix
    sizes = np.bincount(codes[(0,) * (codes.ndim - 1)], minlength=count)  # alike in all problems
    edges, lowered = [0, *sizes[:count].cumsum().tolist()], left is not None and left.shape[-1]
    if copied := bool(np.any(codes[..., :-1] > codes[..., 1:])):
        order = np.argsort(codes, axis=-1, kind="stable")[..., : edges[-1]]
        x, weights = rows_at(x, order), rows_at(weights, order)
        left = rows_at(left, order) if lowered else left
    x = subtract_product(working(x), left, right, overwrite=copied) if lowered else working(x)
    parts = [matmul(weights[..., a:b, :].mT, x[..., a:b, :]) for a, b in pairwise(edges)]
    return namespace(x).stack(parts, axis=-3)
