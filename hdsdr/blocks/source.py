"""A matrix that can be passed over, one block of its long axis at a time."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from hdsdr.backend.arrays import (
    Array,
    computing_on,
    cuts,
    filled,
    move,
    namespace,
    on_gpu,
    to_host,
    working,
)
from hdsdr.backend.checks import nonfinite_error
from hdsdr.backend.limits import usable_cores
from hdsdr.blocks.progress import with_progress
from hdsdr.blocks.stores import Store
from hdsdr.blocks.tasks import run_here
from hdsdr.blocks.trees import tree_add, tree_concat, tree_map

CPU_BLOCK_BYTES = 2**23  # stays in the last-level cache between the steps of a pass
SMALL_BLOCK_BYTES, FEW_ROWS = 2**19, 64
GPU_BLOCK_BYTES = 2**30
# With so many problems in a slab, steps are so brief that further threads only wait for the GIL.
SMALL_PROBLEMS, THREADS_FOR_SMALL = 64, 8
FEW_PROBLEMS = 3
LEAST_SHARE = 2**16  # values
LEAST_ROWS = 384  # symmetric products on fewer rows run below the speed of BLAS


@dataclass(frozen=True, eq=False)
class Source:
    """An (..., n, p) array that supports slicing, and the device on which to work on it.

    A block always has its long axis first: it is some rows of a tall matrix, or the transpose of
    some columns of a wide one. It arrives in its stored dtype and must not be written to.

    Each pass calls `function(block, *along, *shared)`. The arrays in `along` have one row for
    each entry of the long axis and are cut to match the block; those in `shared` are passed
    whole. Both follow the block to its device, except integer NumPy arrays, which stay on the
    host. Functions take their arrays this way, never from a closure, so that they can travel.
    """

    array: Any
    like: Array
    """An empty float64 array on the device where the work is done."""
    narrow: bool
    """Whether the data are floats of up to 32 bits."""
    wide: bool
    resident: bool
    """Whether the array is already in the memory of that device."""
    columns: Sequence[str] | None = None
    block_bytes: int | None = None
    progress: bool = False
    frame: Any = None
    """For a data frame given to `stream`, one with its index and no columns."""
    header: Any = None
    """Likewise, one with its columns and no rows."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape)

    @property
    def dtype(self) -> Any:
        """The dtype of results."""
        return namespace(self.like).float32 if self.narrow else self.like.dtype

    @property
    def long(self) -> int:
        return self.array.shape[-1 if self.wide else -2]

    @property
    def short(self) -> int:
        return self.array.shape[-2 if self.wide else -1]

    def oriented(self, *, wide: bool) -> Self:
        """The same matrix, cut into blocks of columns if `wide` and of rows if not."""
        return self if wide == self.wide else replace(self, wide=wide)

    @property
    def is_at_hand(self) -> bool:
        """Whether a few scattered entries can be read at next to no cost."""
        return self.resident or isinstance(self.array, np.ndarray)

    @property
    def is_one_block(self) -> bool:
        return self.resident and self._rows_per_block() >= self.long

    @property
    def held_bytes(self) -> int:
        """The memory that the array itself takes on the device of the work."""
        in_file = isinstance(getattr(self.array, "base", None), np.memmap)
        return getattr(self.array, "nbytes", 0) if self.resident and not in_file else 0

    def in_blocks_of(self, rows: int) -> Self:
        """With blocks of at least so many rows, unless the user has set their size."""
        if self.block_bytes or rows <= self._rows_per_block():
            return self
        return replace(self, block_bytes=8 * rows * self.short * math.prod(self.shape[:-2]))

    def in_small_blocks(self) -> Self:
        """For many elementwise steps, whose temporaries then stay in the cache of a core."""
        plain = self.resident and isinstance(self.array, np.ndarray) and self.array.ndim == 2
        if not plain or self.block_bytes or self.progress:
            return self
        return replace(self, block_bytes=max(SMALL_BLOCK_BYTES, 8 * FEW_ROWS * self.short))

    def map(
        self, function: Callable[..., Any], along: Sequence[Array] = (), shared: Sequence[Any] = ()
    ) -> Any:
        """Join results that have one row for each row of their block."""
        parts = [function(*arguments, *shared) for arguments in self._blocks(along)]
        return tree_concat(parts, axis=-2)

    def fold(
        self,
        step: Callable[..., Any],
        merge: Callable[[Any, Any], Any],
        along: Sequence[Array] = (),
        shared: Sequence[Any] = (),
    ) -> Any:
        """Accumulate `total = step(total, block, ...)` from None, which lets `step` work in place.

        `merge` joins two totals where blocks are summarised in parallel.
        """
        total = None
        for arguments in self._blocks(along):
            total = step(total, *arguments, *shared)
        return total

    def reduce(
        self,
        summarize: Callable[..., Any],
        merge: Callable[[Any, Any], Any] = tree_add,
        along: Sequence[Array] = (),
        shared: Sequence[Any] = (),
    ) -> Any:
        """Merge the summaries of the blocks; by default, add them."""
        return self.fold(partial(_absorb, summarize, merge), merge, along, shared)

    def map_problems(self, function: Callable[..., Any]) -> Any:
        """Call `function(source)` on slabs of a batch, each a block in size, or half on a GPU.

        Every array that it returns has the batch axes of its source first.
        """
        size = self._bytes() // (8 * math.prod(self.shape[1:]) * (2 if on_gpu(self.like) else 1))

        def run(rows: slice) -> Any:
            slab = move(self.array[rows, ...], self.like)
            with computing_on(slab):
                if size > FEW_PROBLEMS:
                    return function(self.holding(slab))
                # Large problems go one by one, as plain matrices, which vendors' kernels prefer.
                one = self.holding(slab[0, ...])
                result = one.map_problems(function) if slab.ndim > 3 else function(one)
                return tree_map(lambda x: x[None, ...], result)

        threads = size > FEW_PROBLEMS and isinstance(self.like, np.ndarray)
        most = THREADS_FOR_SMALL if size >= SMALL_PROBLEMS else None
        if threads:  # a batch of less than a block for each core is still worth sharing
            share = -(-self.shape[0] // min(usable_cores(), THREADS_FOR_SMALL))
            size = min(size, max(share, LEAST_SHARE // math.prod(self.shape[1:]), SMALL_PROBLEMS))
        slabs = cuts(self.shape[0], size if size > FEW_PROBLEMS else 1)
        parts = run_here(run, slabs, "problems", self.progress, threads=threads, most=most)
        return tree_concat(parts, axis=0)

    def holding(self, array: Array) -> "Source":
        """A source with the same settings for an array in memory."""
        like = working(np.empty(0), array)
        return Source(array, like, self.narrow, self.wide, True, self.columns, self.block_bytes)

    def check_finite(self, name: str) -> None:
        """Raise on the first NaN or infinity. This is a pass: call it once a summary shows one."""
        found = to_host(self.map(_first_nonfinite))
        if (bad := np.argwhere(found[..., 0] != 0)).size:
            *problem, long = bad[0]
            value, short = found[tuple(bad[0])]
            index = (int(short), long) if self.wide else (long, int(short))
            raise nonfinite_error(name, value, (*problem, *index), self.columns)

    def _bytes(self) -> int:
        return self.block_bytes or (GPU_BLOCK_BYTES if on_gpu(self.like) else CPU_BLOCK_BYTES)

    def _rows_per_block(self) -> int:
        rows = self._bytes() // (8 * self.short * math.prod(self.array.shape[:-2]))
        return max(rows, 1 if self.block_bytes else max(LEAST_ROWS, self.short // 8))

    def _blocks(self, along: Sequence[Array]) -> Iterable[Sequence[Array]]:
        rows, array, axis = self._rows_per_block(), self.array, -1 if self.wide else -2
        if self.is_one_block:
            return [(array.mT if self.wide else array, *along)]
        if isinstance(array, Store):
            array = array.for_cutting(axis, rows * self.short)
        if isinstance(array, Store):  # it decodes whole chunks, so a block takes whole chunks too
            rows = max(rows // array.chunks[axis], 1) * array.chunks[axis]
        slices = cuts(self.long, rows)
        return with_progress(self._read(array, slices, along), len(slices), "blocks", self.progress)

    def _read(
        self, array: Any, slices: list[slice], along: Sequence[Array]
    ) -> Iterator[Sequence[Array]]:
        for rows in slices:
            block = move(array[..., rows] if self.wide else array[..., rows, :], self.like)
            yield block.mT if self.wide else block, *(x[..., rows, :] for x in along)


def _absorb(
    summarize: Callable[..., Any], merge: Callable[[Any, Any], Any], total: Any, *arguments: Any
) -> Any:
    summary = summarize(*arguments)
    return summary if total is None else merge(total, summary)


def _first_nonfinite(block: Array) -> Array:
    """For each row, its first value that is not finite (else 0) and that value's position."""
    xp = namespace(block)
    block = working(block)
    bad = xp.where(xp.isfinite(block), filled((), 0.0, block), block)
    position = xp.argmax(xp.astype(bad != 0, xp.int8), axis=-1, keepdims=True)
    value = xp.take_along_axis(bad, position, axis=-1)
    return xp.concat([value, working(position)], axis=-1)
