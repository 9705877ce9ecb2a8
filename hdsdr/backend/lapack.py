"""NumPy's versions of the kernels, on SciPy's BLAS and LAPACK.

NumPy and SciPy each ship an OpenBLAS whose threads spin after a call, and alternating between
the two can cost several times the work. So every large product goes through SciPy's.
"""

import math
from collections.abc import Callable, Iterable
from functools import wraps
from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import blas, eigh_tridiagonal, lapack

from hdsdr.backend.arrays import Array

SMALL_PRODUCT = 2**13  # multiplications; NumPy's BLAS does these on one thread, with less overhead
SMALL_SIDE = 48  # up to here, vectorising across a batch beats one LAPACK call per matrix
FEW_COLUMNS = 5
PANEL = 2**19  # values that stay in the cache, and that BLAS still shares among threads
TILE = 64


def _fortran(a: Array) -> tuple[Array, bool]:
    """`a` or its transpose, whichever BLAS reads without a copy, and whether it is the latter."""
    return (a.T, True) if a.strides[0] > a.strides[1] else (a, False)


def _each_matrix(function: Callable[..., Array]) -> Callable[..., Array]:
    """Extend a kernel that can work in place to batches of large matrices, declining small ones."""

    @wraps(function)
    def batched(a: Array, *, overwrite: bool = False) -> Array:
        if a.ndim == 2 and a.size:
            return function(a, overwrite=overwrite)
        if a.shape[-1] <= SMALL_SIDE or not a.size:
            return NotImplemented
        out = np.array(a.mT, order="C", copy=None if overwrite else True)
        for transposed in out.reshape(-1, *a.shape[-2:]):
            function(transposed.T, overwrite=True)
        return out.mT

    return batched


def matmul(a: Array, b: Array) -> Array:
    if a.ndim > 2 or b.ndim > 2 or a.size * b.shape[1] < SMALL_PRODUCT:
        return a @ b
    if a.shape[0] < b.shape[1]:  # OpenBLAS is up to three times faster on tall results
        return matmul(b.T, a.T).T
    if b.shape[1] <= FEW_COLUMNS and a.flags.forc:  # gemm would spend its time repacking `a`
        return _by_columns(*_fortran(a), np.ascontiguousarray(b.T)).T
    (a, trans_a), (b, trans_b) = _fortran(a), _fortran(b)
    return blas.dgemm(1.0, a, b, trans_a=trans_a, trans_b=trans_b)


def _by_columns(a: Array, transposed: bool, vectors: Array) -> Array:
    """`a`, or its transpose, times each vector: in panels, so that memory is read only once."""
    width = max(PANEL // len(a), 1)
    if width >= a.shape[1]:
        return np.array([blas.dgemv(1.0, a, vector, trans=transposed) for vector in vectors])
    cuts = [slice(start, start + width) for start in range(0, a.shape[1], width)]
    if transposed:
        return np.hstack([_by_columns(a[:, cut], True, vectors) for cut in cuts])
    return sum(_by_columns(a[:, cut], False, vectors[:, cut]) for cut in cuts)


def symmetric_times(a: Array, b: Array) -> Array:
    """With few columns, memory is the limit, and `symv` reads half of the matrix."""
    if a.ndim > 2 or b.ndim > 2 or not b.size or not a.flags.forc:
        return NotImplemented
    symv, gemm = blas.get_blas_funcs(("symv", "gemm"), (a,))
    a = _fortran(a)[0]
    if b.shape[1] > 4:
        return gemm(1.0, a, b).astype(b.dtype, copy=False)
    return np.array([symv(1.0, a, column) for column in b.T], dtype=b.dtype).T


def both_ways(a: Array, x: Array) -> Array:
    if a.ndim > 2 or not a.flags.forc:
        return NotImplemented
    symv, a = blas.get_blas_funcs("symv", (a,)), _fortran(a)[0]
    return np.stack([symv(1.0, a, x, lower=lower) for lower in (False, True)], axis=-1)


def subtract_product(a: Array, left: Array, right: Array, *, overwrite: bool = False) -> Array:
    if a.size * left.shape[-1] < SMALL_PRODUCT:
        return a - left @ right
    if a.ndim > 2:
        if a.strides[-2] < a.strides[-1]:
            return subtract_product(a.mT, right.mT, left.mT, overwrite=overwrite).mT
        product = left @ right
        out = a if overwrite else product if product.shape == a.shape else None
        return np.subtract(a, product, out=out)
    if a.strides[0] > a.strides[1]:
        return subtract_product(a.T, right.T, left.T, overwrite=overwrite).T
    out = np.array(a, dtype=np.float64, order="F", copy=None if overwrite else True)
    (left, trans_a), (right, trans_b) = _fortran(left), _fortran(right)
    return blas.dgemm(-1.0, left, right, 1.0, out, trans_a, trans_b, overwrite_c=True)


def add_gram(block: Array, total: Array | None = None) -> Array:
    if block.ndim > 2 and total is None:
        return (block.mT @ block).mT  # in the order that LAPACK wants
    if block.ndim > 2 or not block.size or (total is not None and total.ndim > 2):
        return NotImplemented
    block, transposed = _fortran(block)
    if total is None:
        return blas.dsyrk(1.0, block, trans=not transposed, lower=True)
    return blas.dsyrk(1.0, block, 1.0, total, not transposed, lower=True, overwrite_c=True)


def gram(a: Array) -> Array:
    return a.mT @ a if a.ndim > 2 or a.size * a.shape[1] < SMALL_PRODUCT else NotImplemented


def weighted_gram(a: Array, weights: Array) -> Array:
    """One symmetric product for each sign is half the work of a general product."""
    if a.ndim > 2 or a.shape[1] <= SMALL_SIDE:
        return NotImplemented
    total = np.zeros((a.shape[1], a.shape[1]), order="F")
    for sign, chosen in (1.0, weights > 0), (-1.0, ~(weights > 0)):
        if chosen.any():
            rows = a[chosen]
            rows *= np.sqrt(sign * weights[chosen, None])
            total = blas.dsyrk(sign, rows.T, 1.0, total, lower=True, overwrite_c=True)
    return mirror(total)


_ABOVE = np.triu(np.ones((TILE, TILE), dtype=bool), 1)


def mirror(lower: Array) -> Array:
    if lower.ndim > 2:
        return lower  # batched products are whole already
    for start in range(0, len(lower), TILE):
        rows, after = slice(start, start + TILE), slice(start + TILE, None)
        tile = lower[rows, rows]
        np.copyto(tile, tile.T, where=_ABOVE[: len(tile), : len(tile)])
        lower[rows, after] = lower[after, rows].T
    return lower


@_each_matrix
def lower_gram(lower: Array, *, overwrite: bool = False) -> Array:
    return mirror(lapack.dlauum(lower, lower=True, overwrite_c=overwrite)[0])


def upper_gram(upper: Array) -> Array:
    """Like `upper_product`, on NumPy's BLAS: it frees the GIL, and takes tiles without a copy."""
    if upper.shape[-1] <= TILE:
        return NotImplemented
    out = np.empty(upper.shape)
    for rows, columns in _upper_tiles(upper.shape[-1]):
        left, right = upper[..., : rows.stop, rows], upper[..., : rows.stop, columns]
        np.matmul(left.mT, right, out=out[..., rows, columns])
        if rows != columns:
            out[..., columns, rows] = out[..., rows, columns].mT
    return out


def upper_product(a: Array, b: Array) -> Array:
    if a.shape[-1] <= TILE:
        return NotImplemented
    out = np.zeros(np.broadcast_shapes(a.shape, b.shape))
    for rows, columns in _upper_tiles(a.shape[-1]):
        between = slice(rows.start, columns.stop)  # every other term is zero
        np.matmul(a[..., rows, between], b[..., between, columns], out=out[..., rows, columns])
    return out


def _upper_tiles(size: int) -> Iterable[tuple[slice, slice]]:
    side = math.ceil(size / min(math.ceil(size / TILE), 8))
    cuts = [slice(start, start + side) for start in range(0, size, side)]
    return combinations_with_replacement(cuts, 2)


def add_to_diagonal(a: Array, shift: Array) -> Array:
    shifted = a.copy(order="K")
    np.einsum("...ii->...i", shifted)[...] += shift[..., None]
    return shifted


@_each_matrix
def cholesky(a: Array, *, overwrite: bool = False) -> Array:
    factor, failed = lapack.dpotrf(a, lower=True, overwrite_a=overwrite)
    if failed:
        factor.fill(math.nan)
    return factor


@_each_matrix
def _trtri(lower: Array, *, overwrite: bool = False) -> Array:
    inverse, failed = lapack.dtrtri(lower, lower=True, overwrite_c=overwrite)
    if failed:
        inverse.fill(math.nan)
    return inverse


def times_lower(a: Array, lower: Array) -> Array:
    if a.ndim > 2 or lower.ndim > 2 or len(lower) <= TILE:
        return NotImplemented
    a, transposed = _fortran(a)
    product = blas.dtrmm(1.0, lower, a, not transposed, lower=True, trans_a=not transposed)
    return product.T if transposed else product


def solve_lower(lower: Array, b: Array, *, transposed: bool = False) -> Array:
    if lower.ndim > 2 or b.ndim > 2 or not b.size:
        return NotImplemented
    return blas.dtrsm(1.0, lower, b, lower=True, trans_a=transposed)


def invert_lower(lower: Array, *, overwrite: bool = False) -> Array:
    inverse = _trtri(lower, overwrite=overwrite)
    return _invert_by_rows(lower, factor=False) if inverse is NotImplemented else inverse


def inverse_root(a: Array, *, overwrite: bool = False) -> Array:
    if a.ndim == 2 or a.shape[-1] > SMALL_SIDE:
        return NotImplemented
    return _invert_by_rows(a, factor=True)


def _invert_by_rows(a: Array, *, factor: bool) -> Array:
    """Invert small triangles, or with `factor` the Cholesky factors of `a`, across a batch."""
    size = a.shape[-1]
    stack = np.moveaxis(a.reshape(math.prod(a.shape[:-2]), size, size), 0, -1).copy()
    inverse = np.zeros_like(stack)
    for j in range(size):
        done, row, pivot = inverse[:j, :j], stack[j, :j], stack[j, j]
        if factor:
            row = np.einsum("ijb,jb->ib", done, row)
            pivot = np.sqrt(pivot - np.einsum("ib,ib->b", row, row))
        inverse[j, j] = 1 / pivot
        inverse[j, :j] = np.einsum("ib,ijb->jb", row, done) * -inverse[j, j]
    return np.moveaxis(inverse, -1, 0).copy().reshape(a.shape)


def _upper(packed: Array) -> Array:
    top = packed[: min(packed.shape)]
    if top.shape[1] > TILE:
        return np.triu(top)
    return np.where(_ABOVE.T[: top.shape[0], : top.shape[1]], 0.0, top)


def qr(a: Array) -> tuple[Array, Array]:
    if a.ndim > 2 or not a.size:
        return NotImplemented
    work = TILE * a.shape[1]
    packed, reflectors = lapack.dgeqrf(a, lwork=work)[:2]
    triangle = _upper(packed)
    columns = packed[:, : len(reflectors)]
    return lapack.dorgqr(columns, reflectors, lwork=work, overwrite_a=True)[0], triangle


def qr_triangle(a: Array) -> Array:
    if a.ndim > 2 or not a.size:
        return np.linalg.qr(a, mode="r")
    return _upper(lapack.dgeqrt(min(TILE, *a.shape), a)[0])


def eigh(a: Array) -> tuple[Array, Array]:
    if a.ndim > 2 or not a.size:
        return NotImplemented
    values, vectors, failed = lapack.dsyevd(a, lower=True)
    return NotImplemented if failed else (values, vectors)


def outer_eigh(a: Array, lowest: int, highest: int) -> tuple[Array, Array]:
    """One reduction to tridiagonal form serves both ends, and only their vectors are found."""
    size = a.shape[-1]
    if size <= SMALL_SIDE or 8 * (lowest + highest) > size or not a.size:
        return NotImplemented
    if a.ndim > 2:
        each = [outer_eigh(one, lowest, highest) for one in a]
        if any(pair is NotImplemented for pair in each):
            return NotImplemented
        return np.stack([pair[0] for pair in each]), np.stack([pair[1] for pair in each])
    packed, main, beside, reflectors, _ = lapack.dsytrd(a, lower=True, lwork=TILE * size)
    scale = max(np.abs(main).max(), np.abs(beside).max()) or 1.0
    main, beside = main / scale, beside / scale
    ends = [(0, lowest - 1)] * bool(lowest) + [(size - highest, size - 1)] * bool(highest)
    try:
        pairs = [eigh_tridiagonal(main, beside, select="i", select_range=end) for end in ends]
    except ValueError:  # the base of LinAlgError
        return NotImplemented
    values, vectors = map(np.hstack, zip(*pairs, strict=True))
    # Inverse iteration can fail quietly on repeated eigenvalues; divide and conquer cannot.
    residuals = (main[:, None] - values) * vectors
    residuals[1:] += beside[:, None] * vectors[:-1]
    residuals[:-1] += beside[:, None] * vectors[1:]
    overlaps = matmul(vectors.T, vectors) - np.eye(len(values))
    if not np.abs(np.vstack([residuals, overlaps])).max() < 1e-13:
        return NotImplemented
    work = TILE * (len(values) + TILE + 1)
    vectors[1:] = lapack.dormqr("L", "N", packed[1:, :-1], reflectors, vectors[1:], work)[0]
    return values * scale, vectors


def solves_fast(a: Array) -> bool:
    return a.ndim == 2 and len(a) > TILE


def squared_norm(a: Array) -> Array:
    if a.ndim > 2 or not a.flags.forc or not a.size:
        return np.einsum("...ij,...ij->...", a, a)
    flat = a.ravel("K")
    return np.float64(blas.ddot(flat, flat)) if flat.size < 2**31 else NotImplemented


def sum_squares(a: Array, axis: int) -> Array:
    return np.einsum("...ij,...ij->...i" if axis == -1 else "...ij,...ij->...j", a, a)
