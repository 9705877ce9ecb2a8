"""QR factorisations and symmetric eigenproblems."""

import numpy as np
from scipy.linalg import eigh_tridiagonal, lapack

from hdsdr.backend.arrays import Array
from hdsdr.backend.lapack.layout import ABOVE, SMALL_SIDE, TILE
from hdsdr.backend.lapack.products import matmul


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


def _upper(packed: Array) -> Array:
    top = packed[: min(packed.shape)]
    if top.shape[1] > TILE:
        return np.triu(top)
    return np.where(ABOVE.T[: top.shape[0], : top.shape[1]], 0.0, top)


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
