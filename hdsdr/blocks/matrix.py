"""A source minus a matrix of low rank, such as residuals, that is never formed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hdsdr.backend.arrays import Array, namespace, side_by_side, working
from hdsdr.backend.devices import check_fits
from hdsdr.backend.grouping import Grouping
from hdsdr.backend.kernels import (
    add_gram,
    matmul,
    mirror,
    qr_triangle,
    subtract_product,
    sum_squares,
    times_lower,
)
from hdsdr.blocks.source import Source
from hdsdr.blocks.trees import tree_add

SPARE_SQUARES = 2


@dataclass(frozen=True, eq=False)
class Matrix:
    """R = source − left @ right, with the products that estimators need. Each is one pass.

    T stands for R with its long axis first: R itself when tall, and R′ when wide.
    """

    source: Source
    left: Array
    right: Array

    @classmethod
    def of(cls, source: Source) -> "Matrix":
        n, p = source.shape[-2:]
        xp, like = namespace(source.like), source.like
        left = xp.empty((n, 0), dtype=like.dtype, device=like.device)
        return cls(source, left, xp.empty((0, p), dtype=like.dtype, device=like.device))

    def minus(self, left: Array, right: Array) -> "Matrix":
        if self.left.shape[-1]:
            left, right = side_by_side(self.left, left), side_by_side(self.right.mT, right.mT).mT
        return Matrix(self.source, left, right)

    def times(self, x: Array) -> Array:
        """R x."""
        return self.contract(x) if self.source.wide else self.expand(x)

    def transposed_times(self, x: Array) -> Array:
        """R′ x."""
        return self.expand(x) if self.source.wide else self.contract(x)

    def expand(self, x: Array) -> Array:
        """T x."""
        if self._is_plain_array():
            return matmul(self._oriented_array(), x)
        long, short = self._factors()
        return self.source.map(_expand, [long], [short, x])

    def contract(self, x: Array) -> Array:
        """T′ x."""
        if self._is_plain_array():
            return matmul(self._oriented_array().mT, x)
        return self.reduce(_contract, [x])

    def expand_with_norms(self, x: Array, whitener: Array | None = None) -> tuple[Array, Array]:
        """T x, and the squared norms of the rows of T, or of T W′ for a lower triangle W."""
        long, short = self._factors()
        product, norms = self.source.map(_expand_with_norms, [long], [short, x, whitener])
        return product, norms[..., 0]

    def gram(self, x: Array | None = None) -> tuple[Array, Array]:
        """T′T and, from the same pass, T′ x (None without `x`)."""
        grams, product = self.grams(None, x)
        return grams[0], product

    def grams(self, groups: np.ndarray | None, x: Array | None = None) -> tuple[list[Array], Array]:
        """`gram` with one T′T for each group of rows of T, numbered from 0."""
        count = 1 if groups is None else int(groups.max()) + 1
        check_short_side(self.source, count)
        long, short = self._factors()
        codes = long[..., :0] if groups is None else groups[:, None]
        along = [long, codes, long[..., :0] if x is None else x]
        grams, product = self.source.fold(_add_grams, _merge_grams, along, [short, count])
        return [mirror(gram) for gram in grams], None if x is None else product

    def reduce(self, summarize: Callable[..., Any], along: Sequence[Array]) -> Any:
        """The sum of `summarize(block, *along)` over the blocks of T."""
        long, short = self._factors()
        return self.source.reduce(partial(_summarize, summarize), tree_add, [long, *along], [short])

    def triangle(self) -> Array:
        """The triangle of a QR factorisation of T: as accurate as T, where T′T is not."""
        long, short = self._factors()
        return self.source.fold(_add_to_triangle, stack_triangles, [long], [short])

    def dense(self) -> Array:
        """R itself."""
        shape = self.source.shape
        check_fits(16 * float(np.prod(shape)), f"an array of shape {shape}", self.source.like)
        long, short = self._factors()
        whole = self.source.map(_block, [long], [short])
        return whole.mT if self.source.wide else whole

    def _factors(self) -> tuple[Array, Array]:
        """The factors of the low-rank part of T."""
        return (self.right.mT, self.left.mT) if self.source.wide else (self.left, self.right)

    def _is_plain_array(self) -> bool:
        """Whether BLAS can take the whole matrix as it lies, with no blocks to copy."""
        array, like = self.source.array, self.source.like
        if self.left.shape[-1] or not self.source.resident or array.dtype != like.dtype:
            return False
        return not isinstance(array, np.ndarray) or array.flags.forc

    def _oriented_array(self) -> Array:
        return self.source.array.mT if self.source.wide else self.source.array


def check_short_side(source: Source, grams: int = 1) -> None:
    """Refuse a problem whose Gram matrices cannot fit in memory, with room to factor them."""
    needed = (grams + SPARE_SQUARES) * 8 * source.short**2
    check_fits(needed, f"a short side of {source.short:,}", source.like)


def stack_triangles(first: Array, second: Array) -> Array:
    """The QR triangle of two matrices, one above the other."""
    return qr_triangle(side_by_side(first.mT, second.mT).mT)


def _block(block: Array, long: Array, short: Array) -> Array:
    return subtract_product(block, long, short) if long.shape[-1] else working(block)


def _expand(block: Array, long: Array, short: Array, x: Array) -> Array:
    return matmul(_block(block, long, short), x)


def _summarize(summarize: Callable[..., Any], block: Array, long: Array, *rest: Array) -> Any:
    *along, short = rest
    return summarize(_block(block, long, short), *along)


def _contract(block: Array, x: Array) -> Array:
    return matmul(block.mT, x)


def _expand_with_norms(
    block: Array, long: Array, short: Array, x: Array, whitener: Array | None
) -> tuple[Array, Array]:
    block = _block(block, long, short)
    whitened = block if whitener is None else times_lower(block, whitener)
    return matmul(block, x), sum_squares(whitened, -1)[..., None]


def _add_grams(
    total: Any, block: Array, long: Array, groups: Array, x: Array, short: Array, count: int
) -> tuple[list[Array], Array]:
    grams, product = total or ([None] * count, 0.0)
    grouping = Grouping.of(groups[:, 0], count) if count > 1 else None
    if grouping is None or grouping.order is None:
        block = _block(block, long, short)
    else:  # the sorted copy serves for the subtraction too
        block, long, x = working(grouping.sort(block)), grouping.sort(long), grouping.sort(x)
        block = subtract_product(block, long, short, overwrite=True) if long.shape[-1] else block
    if x.shape[-1]:
        product = product + matmul(block.mT, x)
    for group, rows in enumerate([block] if grouping is None else grouping.cut(block)):
        if rows.shape[-2] or grams[group] is None:
            grams[group] = add_gram(rows, grams[group])
    return grams, product


def _merge_grams(first: Any, second: Any) -> tuple[list[Array], Array]:
    return tree_add(first[0], second[0]), first[1] + second[1]


def _add_to_triangle(total: Array | None, block: Array, long: Array, short: Array) -> Array:
    block = _block(block, long, short)
    return qr_triangle(block) if total is None else stack_triangles(total, block)
