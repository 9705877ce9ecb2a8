"""A source minus a matrix of low rank, such as residuals, that is never formed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hdsdr.backend.arrays import (
    Array,
    cast,
    cuts,
    filled,
    move,
    namespace,
    on_gpu,
    side_by_side,
    working,
)
from hdsdr.backend.devices import check_fits
from hdsdr.backend.grouping import Grouping
from hdsdr.backend.kernels import (
    add_gram,
    matmul,
    mirror,
    qr_triangle,
    stack_triangles,
    subtract_product,
    sum_squares,
    times_lower,
)
from hdsdr.blocks.source import Source
from hdsdr.blocks.tasks import same
from hdsdr.blocks.trees import tree_add

SPARE_SQUARES = 2
QR_SQUARES = 2  # the length of a block of a QR factorisation, in short sides
SINGLE_ROWS = 4096  # the longest sum that float32 gets right to a few units of its last digit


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

    def in_small_blocks(self) -> "Matrix":
        return Matrix(self.source.in_small_blocks(), self.left, self.right)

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
        return self.map(matmul, shared=[x])

    def contract(self, x: Array) -> Array:
        """T′ x."""
        if self._is_plain_array():
            return matmul(self._oriented_array().mT, x)
        return self.reduce(_contract, [x])

    def expand_with_norms(self, x: Array, whitener: Array | None = None) -> tuple[Array, Array]:
        """T x, and the squared norms of the rows of T, or of T W′ for a lower triangle W."""
        product, norms = self.map(_expand_with_norms, shared=[x, whitener])
        return product, norms[..., 0]

    def gram(self, x: Array | None = None) -> tuple[Array, Array]:
        """T′T and, from the same pass, T′ x (None without `x`)."""
        grams, product = self.grams(None, x)
        return grams[0], product

    def grams(self, groups: np.ndarray | None, x: Array | None = None) -> tuple[list[Array], Array]:
        """`gram` with one T′T for each group of rows of T, numbered from 0."""
        halves, product = self.lower_grams(groups, x)
        return [mirror(half) for half in halves], product

    def lower_grams(self, groups: np.ndarray | None, x: Array | None) -> tuple[list[Array], Array]:
        """`grams`, of which only the lower triangles are meaningful."""
        count = 1 if groups is None else int(groups.max()) + 1
        check_short_side(self.source, count)
        long, short = self._factors()
        codes = long[..., :0] if groups is None else groups[:, None]
        along = [long, codes, long[..., :0] if x is None else x]
        grams, product = self.source.fold(_add_grams, _merge_grams, along, [short, count])
        return grams, None if x is None else product

    def single_gram(self, x: Array | None = None) -> tuple[Array, Array]:
        """T′T below its diagonal, and T′x, for one matrix and by float32 products."""
        long, short = self._factors()
        single = namespace(short).float32
        along = [cast(long, single), cast(long[:, :0] if x is None else x, single)]
        sums = self.source.fold(_add_single, tree_add, along, [cast(short, single)])
        return sums.flushed(), None if x is None else sums.product

    def whitened_gram(self, whitener: Array, x: Array | None = None) -> tuple[Array, Array, Array]:
        """W T′T W′ below its diagonal, for a lower triangle W; the diagonal of T′T; and T′x."""
        long, short = self._factors()
        along, shared = [long, long[..., :0] if x is None else x], [short, whitener]
        gram, squares, product = self.source.fold(_add_whitened, tree_add, along, shared)
        return gram, squares, None if x is None else product

    def normal_residual(self, z: Array, x: Array | None = None) -> Array:
        """T′(x − T z), where x is zero by default."""
        return self.reduce(_normal_residual, [] if x is None else [x], [z])

    def map(
        self, function: Callable[..., Any], along: Sequence[Array] = (), shared: Sequence[Any] = ()
    ) -> Any:
        """`Source.map` on the blocks of T, which are float64."""
        long, short = self._factors()
        return self.source.map(partial(_on_block, function), [long, *along], [*shared, short])

    def reduce(
        self,
        summarize: Callable[..., Any],
        along: Sequence[Array] = (),
        shared: Sequence[Any] = (),
        merge: Callable[[Any, Any], Any] = tree_add,
    ) -> Any:
        """`Source.reduce` on the blocks of T, which are float64."""
        long, short = self._factors()
        function = partial(_on_block, summarize)
        return self.source.reduce(function, merge, [long, *along], [*shared, short])

    def triangle(self, x: Array | None = None) -> Array:
        """The QR triangle of T, or of T beside x: as accurate as T, where T′T is not."""
        check_short_side(self.source, min(QR_SQUARES, self.source.long // self.source.short))
        long, short = self._factors()
        source = self.source.in_blocks_of(QR_SQUARES * self.source.short)
        return source.fold(
            _add_to_triangle, _merge_triangles, [long, long[..., :0] if x is None else x], [short]
        )

    def sample(self, rows: int, columns: int) -> Array:
        """About so many evenly spaced rows and columns of T, for one matrix that `is_at_hand`."""
        source, (long, short) = self.source, self._factors()
        down, across = spaced(source.long, rows), spaced(source.short, columns)
        entries = move(self._oriented_array()[down, across], source.like)
        return _block(entries, long[down, :], short[:, across])

    def dense(self) -> Array:
        """R itself."""
        shape = self.source.shape
        check_fits(16 * float(np.prod(shape)), f"an array of shape {shape}", self.source.like)
        whole = self.map(same)
        return whole.mT if self.source.wide else whole

    def held(self) -> "Matrix":
        """Formed once for several passes, if it is only one block in any case."""
        if self.left.shape[-1] and self.source.is_one_block:
            return Matrix.of(self.source.holding(self.dense()))
        return self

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
    needed = (grams + SPARE_SQUARES) * 8 * source.short**2 + source.held_bytes
    check_fits(needed, f"a short side of {source.short:,}", source.like)


def spaced(length: int, count: int) -> slice:
    """About `count` evenly spaced positions."""
    return slice(0, length, max(round(length / count), 1))


def _block(block: Array, long: Array, short: Array) -> Array:
    return subtract_product(block, long, short) if long.shape[-1] else cast(block, short.dtype)


def _on_block(function: Callable[..., Any], block: Array, long: Array, *rest: Any) -> Any:
    *arguments, short = rest
    return function(_block(block, long, short), *arguments)


def _contract(block: Array, x: Array) -> Array:
    return matmul(block.mT, x)


def _expand_with_norms(block: Array, x: Array, whitener: Array | None) -> tuple[Array, Array]:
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


@dataclass
class _SingleSums:
    """Float32 sums lose digits as they lengthen, so they move into float64 every so often."""

    gram: Array = None
    product: Array = 0.0
    recent: Array = None
    rows: int = 0

    def flushed(self) -> Array:
        if self.recent is not None:
            recent, self.recent, self.rows = self.recent, None, 0
            if self.gram is None:
                self.gram = working(recent)
            else:
                self.gram += recent
        return self.gram


def _add_single(
    sums: _SingleSums | None, block: Array, long: Array, x: Array, short: Array
) -> _SingleSums:
    sums = sums or _SingleSums()
    # A GPU adds up the terms of one product in turn, where OpenBLAS adds them by panels.
    for cut in cuts(block.shape[0], SINGLE_ROWS // 4 if on_gpu(block) else SINGLE_ROWS):
        rows = _block(block[cut, :], long[cut, :], short)
        if x.shape[-1]:
            sums.product = sums.product + working(matmul(rows.mT, x[cut, :]))
        sums.recent, sums.rows = add_gram(rows, sums.recent), sums.rows + rows.shape[0]
        if sums.rows > SINGLE_ROWS:
            sums.flushed()
    return sums


def _add_whitened(
    total: Any, block: Array, long: Array, x: Array, short: Array, whitener: Array
) -> tuple[Array, Array, Array]:
    (gram, squares, product), block = total or (None, 0.0, 0.0), _block(block, long, short)
    squares, product = squares + sum_squares(block, -2), product + matmul(block.mT, x)
    whitened = times_lower(block, whitener, overwrite=long.shape[-1] > 0)
    return add_gram(whitened, gram), squares, product


def _normal_residual(block: Array, *operands: Array) -> Array:
    *x, z = operands
    image = matmul(block, z)
    return matmul(block.mT, x[0] - image if x else -image)


def _add_to_triangle(
    total: Array | None, block: Array, long: Array, x: Array, short: Array
) -> Array:
    if x.shape[-1]:  # the joined copy serves for the subtraction too
        block = namespace(x).concat([working(block).mT, x.mT], axis=-2).mT
        short = side_by_side(short, filled((short.shape[-2], x.shape[-1]), 0.0, short))
        block = subtract_product(block, long, short, overwrite=True)
    else:
        block = _block(block, long, short)
    if total is None:
        return qr_triangle(block, overwrite=long.shape[-1] + x.shape[-1] > 0)
    return stack_triangles(total, block)


def _merge_triangles(first: Array, second: Array) -> Array:
    return stack_triangles(first.copy(), second)  # a cluster may need `first` again
