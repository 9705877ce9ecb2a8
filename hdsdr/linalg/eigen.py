"""The leading eigenpairs of symmetric matrices and operators."""

import math
from typing import Any, NamedTuple

import numpy as np

from hdsdr.backend.arrays import (
    Array,
    cast,
    computing_on,
    identity,
    is_device_array,
    namespace,
    result_dtype,
    working,
)
from hdsdr.backend.checks import as_real, check_choice, check_count, check_finite, check_symmetric
from hdsdr.backend.devices import check_fits
from hdsdr.backend.kernels import matmul, outer_eigh
from hdsdr.linalg.lanczos import Operator, basis_limit, lanczos, pick, ranking

LEAST_ITERATIVE_SIZE = 256
LEAST_STEPS = 8  # with room for fewer, iteration is not worth trying
LARGEST_FORMED = 4096  # an operator up to this size is written out if iteration stalls
MOST_STEPS = 5000


class Eigenpairs(NamedTuple):
    """The result of `top_eigh`, leading pair first."""

    values: Array
    """(..., k)."""
    vectors: Array
    """(..., p, k), with orthonormal columns."""


def top_eigh(M: Any, k: int, *, by: str = "magnitude", like: Array = None) -> Eigenpairs:
    """The k leading eigenvalues of a symmetric matrix or operator, and their vectors.

    Small problems are solved directly. Large ones go to block Lanczos, which stops once every
    residual ‖Mv − λv‖ is below 1e-10 |λ| or at rounding level, and hands over to the direct
    method if the spectrum has no gap. The largest entry of each vector is positive.

    Parameters
    ----------
    M : (..., p, p) array or operator
        An operator is anything with `shape` for which `M @ X` takes an (..., p, c) array: a
        sparse matrix, a SciPy `LinearOperator`, or the result of `scatter_pinv`.
    k : int
    by : "magnitude" or "value"
        Whether the largest |λ| or the largest λ comes first.
    like : array, optional
        An array on the device of an operator that cannot take NumPy arrays.

    Examples
    --------
    >>> values, vectors = hdsdr.linalg.top_eigh([[1.0, 0.0], [0.0, -3.0]], 1)
    >>> values.tolist(), vectors.tolist()
    ([-3.0], [[0.0], [1.0]])
    """
    check_count(k, "k")
    check_choice(by, "by", ("magnitude", "value"))
    implicit = hasattr(M, "shape") and not (hasattr(M, "__array__") or is_device_array(M))
    M = M if implicit else as_real(M, "M")
    shape = tuple(M.shape)
    if len(shape) < 2 or shape[-1] != shape[-2] or 0 in shape:
        raise ValueError(f"M must be a square matrix, not of shape {shape}")
    if k > shape[-1]:
        raise ValueError(f"k is {k}, but M has only {shape[-1]} eigenvalues")
    sample = _probe(M, like) if implicit else M
    dtype = result_dtype(sample)
    with computing_on(sample):
        values, vectors = _of_operator(M, sample, k, by) if implicit else _of_matrix(M, k, by)
        return Eigenpairs(cast(values, dtype), cast(orient(vectors), dtype))


def orient(vectors: Array) -> Array:
    """Make the largest entry of each column positive: the first of them, if several are close."""
    xp = namespace(vectors)
    sizes = xp.abs(vectors)
    large = sizes >= 0.999 * xp.max(sizes, axis=-2, keepdims=True)
    first = xp.argmax(xp.astype(large, xp.int8), axis=-2, keepdims=True)
    return xp.where(xp.take_along_axis(vectors, first, axis=-2) < 0, -vectors, vectors) + 0.0


def _of_matrix(M: Array, k: int, by: str) -> tuple[Array, Array]:
    size, checked = M.shape[-1], False
    check_fits(16 * math.prod(M.shape), f"eigenpairs of shape {tuple(M.shape)}", M)

    def check(_: Array = None) -> None:
        """Reading M costs as much as iterating, so that path checks it only on suspicion."""
        nonlocal checked
        if not checked:
            check_finite(M, "M")
            check_symmetric(M, "M")
        checked = True

    matrix = working(M)
    # A step costs about as much as one with 8 vectors, and p / 6 vectors half a direct solution.
    steps = size // (6 * max(k, 8))
    if size >= LEAST_ITERATIVE_SIZE and steps >= LEAST_STEPS:
        operator = Operator(lambda x: matmul(matrix, x), M.shape, matrix, _precision(M), check)
        if pairs := lanczos(operator, k, by, steps):
            return pairs
    check()
    return _direct(matrix, k, by)


def _of_operator(M: Any, sample: Array, k: int, by: str) -> tuple[Array, Array]:
    shape, like, precision = tuple(M.shape), working(sample), _precision(sample)
    size, xp = shape[-1], namespace(sample)

    def times(x: Array) -> Array:
        return working(M @ cast(x, sample.dtype), like)

    def check(projection: Array) -> None:
        if not xp.all(xp.isfinite(projection)):
            raise ValueError("the products of the operator M hold NaN or infinity")
        try:
            check_symmetric(cast(projection, sample.dtype), "M")
        except ValueError:
            raise ValueError("the operator M is not symmetric: x′My differs from y′Mx") from None

    if size > 2 * basis_limit(k):
        check_fits(32 * basis_limit(k) * math.prod(shape[:-1]), f"{k:,} eigenvectors", like)
        steps = size // k if size <= LARGEST_FORMED else MOST_STEPS
        if pairs := lanczos(Operator(times, shape, like, precision, check), k, by, steps):
            return pairs
        if size > LARGEST_FORMED:
            raise ValueError(
                f"the {k} leading eigenvalues of M did not separate from the rest in {steps:,} "
                "steps; a larger k may reach a gap, and a dense array always works"
            )
    check_fits(24 * math.prod(shape), f"{k:,} eigenvectors", like)
    matrix = times(xp.broadcast_to(identity(size, like), shape))
    check(matrix)
    return _direct(matrix, k, by)


def _direct(matrix: Array, k: int, by: str) -> tuple[Array, Array]:
    lowest = 0 if by == "value" else min(k, matrix.shape[-1] - k)
    values, vectors = outer_eigh(matrix, lowest, k)
    return pick(values, vectors, ranking(values, by)[..., :k])


def _probe(M: Any, like: Array) -> Array:
    """One product, whose device and dtype are those of the operator."""
    like = np.empty(0) if like is None else like
    dtype = result_dtype(like)
    zeros = namespace(like).zeros((*M.shape[:-1], 1), dtype=dtype, device=like.device)
    product = as_real(M @ zeros, "M")
    return cast(product, result_dtype(product))


def _precision(x: Array) -> float:
    return float(namespace(x).finfo(result_dtype(x)).eps)
