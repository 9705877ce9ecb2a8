"""General and symmetric products."""

import math
from typing import Any

import numpy as np
from scipy.linalg import blas

from hdsdr.backend.arrays import Array, cuts
from hdsdr.backend.lapack.layout import ABOVE, SMALL_SIDE, TILE, fortran, panels
from hdsdr.backend.threads import blas_is_serial

SMALL_PRODUCT = 2**13  # multiplications; NumPy's BLAS does these on one thread, with less overhead
THREADED_PRODUCT = 2**18  # OpenBLAS shares a general product among threads above this
FEW_COLUMNS, DOT_COLUMNS = 2, 8
GEMV_COLUMNS, LOCK_BOUND = 5, 2**14
PANEL = 2**19  # values that stay in the cache, and that BLAS still shares among threads


def _blas(name: str, *operands: Array) -> Any:
    """The float32 routine if all operands are float32, and else the float64 one."""
    return getattr(blas, ("s" if all(x.dtype == np.float32 for x in operands) else "d") + name)


def matmul(a: Array, b: Array) -> Array:
    if a.ndim > 2 or b.ndim > 2:
        return _stacked(a, b)
    if a.size * b.shape[1] < SMALL_PRODUCT:
        return a @ b
    if a.shape[0] < b.shape[1]:  # OpenBLAS is up to three times faster on tall results
        return matmul(b.T, a.T).T
    if b.shape[1] <= FEW_COLUMNS and a.flags.forc:  # gemm would spend its time repacking `a`
        return _by_columns(*fortran(a), np.ascontiguousarray(b.T)).T
    (a, trans_a), (b, trans_b) = fortran(a), fortran(b)
    return _blas("gemm", a, b)(1.0, a, b, trans_a=trans_a, trans_b=trans_b)


def _stacked(a: Array, b: Array) -> Array:
    """NumPy's loop is the quickest, as long as it does not wake NumPy's threads."""
    if a.shape[-2] * a.shape[-1] * b.shape[-1] <= THREADED_PRODUCT or blas_is_serial():
        return _without_locks(a, b)
    lead = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (np.broadcast_to(x, lead + x.shape[-2:]) for x in (a, b))
    out = np.empty((*lead, a.shape[-2], b.shape[-1]), np.result_type(a, b))
    for index in np.ndindex(lead):
        out[index] = matmul(a[index], b[index])
    return out


def _without_locks(a: Array, b: Array) -> Array:
    """Each gemm locks OpenBLAS's buffers, so threads queue for tiny ones. A small gemv does not."""
    (rows, inner), columns = a.shape[-2:], b.shape[-1]
    if not (a.size and b.size) or rows * inner * columns > LOCK_BOUND:
        return a @ b
    if b.ndim == 2 and (a.flags.c_contiguous or rows <= GEMV_COLUMNS):
        flat = a.reshape(-1, inner)
        return (flat @ b if blas_is_serial() else matmul(flat, b)).reshape(*a.shape[:-1], columns)
    if a.ndim == 2 and columns <= GEMV_COLUMNS:
        return _without_locks(b.mT, a.T).mT
    if rows < columns and rows <= GEMV_COLUMNS:
        return (a[..., None, :] @ b[..., None, :, :])[..., 0, :]
    if columns <= GEMV_COLUMNS:
        return (a[..., None, :, :] @ b.mT[..., None])[..., 0].mT
    return a @ b


def _by_columns(a: Array, transposed: bool, vectors: Array) -> Array:
    """`a`, or its transpose, times each vector: in panels, so that memory is read only once."""
    width = max(PANEL // len(a), 1)
    if width >= a.shape[1]:
        gemv = _blas("gemv", a, vectors)
        return np.array([gemv(1.0, a, vector, trans=transposed) for vector in vectors])
    parts = cuts(a.shape[1], width)
    if transposed:
        return np.hstack([_by_columns(a[:, cut], True, vectors) for cut in parts])
    return sum(_by_columns(a[:, cut], False, vectors[:, cut]) for cut in parts)


def symmetric_times(a: Array, b: Array) -> Array:
    """With few columns, memory is the limit, and `symv` reads half of the matrix."""
    if a.ndim > 2 or b.ndim > 2 or not b.size or not a.flags.forc:
        return NotImplemented
    symv, gemm = blas.get_blas_funcs(("symv", "gemm"), (a,))
    a = fortran(a)[0]
    if b.shape[1] > 4:
        return gemm(1.0, a, b).astype(b.dtype, copy=False)
    return np.array([symv(1.0, a, column) for column in b.T], dtype=b.dtype).T


def both_ways(a: Array, x: Array) -> Array:
    if a.ndim > 2 or not a.flags.forc:
        return NotImplemented
    symv, a = blas.get_blas_funcs("symv", (a,)), fortran(a)[0]
    return np.stack([symv(1.0, a, x, lower=lower) for lower in (False, True)], axis=-1)


def subtract_product(a: Array, left: Array, right: Array, *, overwrite: bool = False) -> Array:
    if a.size * left.shape[-1] < SMALL_PRODUCT:
        return a - left @ right
    if a.ndim > 2:
        if a.strides[-2] < a.strides[-1]:
            return subtract_product(a.mT, right.mT, left.mT, overwrite=overwrite).mT
        if overwrite and a.ndim == 3 and a.shape[-1] > TILE and a.flags.c_contiguous:
            factors = (np.broadcast_to(x, (len(a), *x.shape[-2:])) for x in (left, right))
            for one, *pair in zip(a, *factors, strict=True):  # no temporary the size of `a`
                one[...] = subtract_product(one, *pair, overwrite=True)
            return a
        product = matmul(left, right)
        out = a if overwrite else product if product.shape == a.shape else None
        return np.subtract(a, product, out=out)
    if a.strides[0] > a.strides[1]:
        return subtract_product(a.T, right.T, left.T, overwrite=overwrite).T
    out = np.array(a, dtype=left.dtype, order="F", copy=None if overwrite else True)
    (left, trans_a), (right, trans_b) = fortran(left), fortran(right)
    return _blas("gemm", out)(-1.0, left, right, 1.0, out, trans_a, trans_b, overwrite_c=True)


def add_gram(block: Array, total: Array | None = None) -> Array:
    if block.ndim > 2 and total is None:
        return gram(block).mT  # in the order that LAPACK wants
    if block.ndim > 2 or not block.size or (total is not None and total.ndim > 2):
        return NotImplemented
    return syrk(1.0, block, total)


def syrk(factor: float, block: Array, total: Array | None) -> Array:
    """The lower triangle of `total + factor block′ block`, at any size."""
    if len(parts := panels(block.shape[1])) == 1:
        routine, (block, transposed) = _blas("syrk", block), fortran(block)
        if total is None:
            return routine(factor, block, trans=not transposed, lower=True)
        return routine(factor, block, 1.0, total, not transposed, lower=True, overwrite_c=True)
    total = np.zeros((block.shape[1],) * 2, block.dtype, order="F") if total is None else total
    pieces = [np.asfortranarray(block[:, cut]) for cut in parts]
    for j, (columns, right) in enumerate(zip(parts, pieces, strict=True)):
        total[columns, columns] += syrk(factor, right, None)
        for rows, left in zip(parts[j + 1 :], pieces[j + 1 :], strict=True):
            total[rows, columns] += _blas("gemm", block)(factor, left, right, trans_a=True)
    return total


def gram(a: Array) -> Array:
    # NumPy's product would wake its own threads, and is a syrk with the same limit.
    threaded = math.prod(a.shape[-2:]) * a.shape[-1] > 8 * THREADED_PRODUCT and not blas_is_serial()
    if a.ndim > 2 and a.size and (threaded or len(panels(a.shape[-1])) > 1):
        return np.stack([gram(one) if one.ndim > 2 else mirror(add_gram(one)) for one in a])
    if a.ndim > 2 and a.shape[-1] <= GEMV_COLUMNS:
        return np.vecdot(a.mT[..., None, :], a.mT[..., None, :, :])
    if a.ndim == 2 and a.shape[1] <= DOT_COLUMNS and len(a) > LOCK_BOUND and a.strides[0] == 8:
        return np.array([[blas.ddot(x, y) for y in a.T] for x in a.T])  # syrk would repack them
    return a.mT @ a if a.ndim > 2 or a.size * a.shape[1] < SMALL_PRODUCT else NotImplemented


def weighted_gram(a: Array, weights: Array) -> Array:
    """One symmetric product for each sign is half the work of a general product."""
    if a.ndim > 2 or a.shape[1] <= SMALL_SIDE:
        return NotImplemented
    total = np.zeros((a.shape[1], a.shape[1]), order="F")
    for sign, chosen in (1.0, weights > 0), (-1.0, ~(weights >= 0)):
        if chosen.any():
            rows = a[chosen]
            rows *= np.sqrt(sign * weights[chosen, None])
            total = syrk(sign, rows, total)
    return mirror(total)


def mirror(lower: Array) -> Array:
    if lower.ndim > 2:
        return lower  # batched products are whole already
    for start in range(0, len(lower), TILE):
        rows, after = slice(start, start + TILE), slice(start + TILE, None)
        tile = lower[rows, rows]
        np.copyto(tile, tile.T, where=ABOVE[: len(tile), : len(tile)])
        lower[rows, after] = lower[after, rows].T
    return lower


def add_to_diagonal(a: Array, shift: Array) -> Array:
    shifted = a.copy(order="K")
    np.einsum("...ii->...i", shifted)[...] += shift[..., None]
    return shifted


def squared_norm(a: Array) -> Array:
    if a.ndim > 2 or not a.flags.forc or not a.size:
        return np.einsum("...ij,...ij->...", a, a)
    flat = a.ravel("K")
    return np.float64(blas.ddot(flat, flat)) if flat.size < 2**31 else NotImplemented


def sum_squares(a: Array, axis: int) -> Array:
    return np.einsum("...ij,...ij->...i" if axis == -1 else "...ij,...ij->...j", a, a)


def sum_cubes(a: Array) -> Array:
    return np.einsum("...ij,...ij,...ij->...j", a, a, a)
