"""Cholesky factors, and products and inverses of triangles."""

import math
from collections.abc import Iterable
from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import blas, lapack

from hdsdr.backend.arrays import Array, cuts
from hdsdr.backend.lapack.layout import (
    SMALL_SIDE,
    TILE,
    clear_above,
    each_matrix,
    fortran,
    panels,
)
from hdsdr.backend.lapack.products import mirror, syrk
from hdsdr.backend.lapack.unlocked import on_lower

TINY_SIDE = 10  # up to here a BLAS call per matrix is mostly a wait for its buffer's lock


@each_matrix
def cholesky(a: Array, *, overwrite: bool = False) -> Array:
    if len(parts := panels(len(a))) == 1:
        return clear_above(on_lower("dpotrf", a, overwrite))
    a = np.array(a, order="K", copy=None if overwrite else True)
    for cut in parts:
        after = slice(cut.stop, None)
        a[cut, cut] = corner = on_lower("dpotrf", a[cut, cut], False)
        if cut.stop < len(a):
            a[after, cut] = below = blas.dtrsm(1.0, corner, a[after, cut], 1, lower=True, trans_a=1)
            a[after, after] = syrk(-1.0, below.T, a[after, after])
    return clear_above(a)


def pivoted_cholesky(a: Array, least: float) -> Array:
    if a.ndim > 2 or len(a) <= TILE or len(panels(len(a))) > 1:
        return NotImplemented
    factor, pivots, rank, _ = lapack.dpstrf(a, tol=least, lower=True)
    return np.tril(factor[:, :rank])[np.argsort(pivots)]


def inverse_root(a: Array, *, overwrite: bool = False) -> Array:
    if a.shape[-1] > SMALL_SIDE or not a.size:
        return NotImplemented
    if a.ndim > 2:
        return _invert_by_rows(a, factor=True)
    factor, failed = lapack.dpotrf(a, lower=True)  # too brief to be worth giving up the GIL
    return factor * math.nan if failed else lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]


def invert_lower(lower: Array, *, overwrite: bool = False) -> Array:
    inverse = _trtri(lower, overwrite=overwrite)
    return _invert_by_rows(lower, factor=False) if inverse is NotImplemented else inverse


@each_matrix
def _trtri(lower: Array, *, overwrite: bool = False) -> Array:
    return on_lower("dtrtri", lower, overwrite)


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


def solve_lower(lower: Array, b: Array, *, transposed: bool = False) -> Array:
    if lower.ndim > 2 and lower.shape[:-2] == b.shape[:-2] and b.shape[-2] > 2 * TILE and b.size:
        pairs = zip(lower, b, strict=True)
        return np.stack([solve_lower(*pair, transposed=transposed) for pair in pairs])
    if lower.ndim > 2 or b.ndim > 2 or not b.size:
        return NotImplemented
    triangle, flipped = fortran(lower)
    return blas.dtrsm(1.0, triangle, b, lower=not flipped, trans_a=transposed != flipped)


def solves_fast(a: Array) -> bool:
    return a.ndim == 2 and len(a) > TILE


def times_lower(a: Array, lower: Array, *, overwrite: bool = False) -> Array:
    if a.ndim > 2 or lower.ndim > 2 or not TILE < len(lower) == lower.shape[1]:
        return NotImplemented
    (a, transposed), (triangle, flipped) = fortran(a), fortran(lower)
    options = {"lower": not flipped, "trans_a": transposed == flipped, "overwrite_b": overwrite}
    product = blas.dtrmm(1.0, triangle, a, not transposed, **options)
    return product.T if transposed else product


def lower_gram(lower: Array, *, overwrite: bool = False) -> Array:
    if lower.ndim > 2 and lower.shape[-1] <= TILE:  # one call for the batch beats skipping zeros
        return NotImplemented
    return _lauum(lower, overwrite=overwrite)


@each_matrix
def _lauum(lower: Array, *, overwrite: bool = False) -> Array:
    if len(parts := panels(len(lower))) == 1:
        return mirror(on_lower("dlauum", lower, overwrite))
    out = np.array(lower, order="K", copy=None if overwrite else True)
    for cut in parts:  # these rows add to the corner that ends with them, and to nothing beyond
        corner, rows = slice(cut.stop), out[cut, : cut.stop].copy()
        out[cut, corner] = 0
        out[corner, corner] = syrk(1.0, rows, out[corner, corner])
    return mirror(out)


def upper_gram(upper: Array) -> Array:
    """Like `upper_product`, on NumPy's BLAS: it frees the GIL, and takes tiles without a copy."""
    if upper.shape[-1] <= TINY_SIDE and upper.ndim == 3:
        stack = np.moveaxis(upper, 0, -1).copy()
        return np.moveaxis(np.einsum("kib,kjb->ijb", stack, stack), -1, 0)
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
        if b.ndim > 2:
            return NotImplemented
        rows, out, half = (
            a.reshape(-1, len(b)),
            np.empty(a.shape),
            len(b) // 2 * (len(b) > TILE // 2),
        )
        for start, stop in (0, half), (half, len(b)):  # the whole batch at once
            np.matmul(
                rows[:, :stop], b[:stop, start:stop], out=out.reshape(rows.shape)[:, start:stop]
            )
        return out
    out = np.zeros(np.broadcast_shapes(a.shape, b.shape))
    for rows, columns in _upper_tiles(a.shape[-1]):
        between = slice(rows.start, columns.stop)  # every other term is zero
        np.matmul(a[..., rows, between], b[..., between, columns], out=out[..., rows, columns])
    return out


def _upper_tiles(size: int) -> Iterable[tuple[slice, slice]]:
    side = math.ceil(size / min(math.ceil(size / TILE), 8))
    return combinations_with_replacement(cuts(size, side), 2)
