"""The distance between two subspaces."""

from typing import Any

from hdsdr.backend.arrays import EPS, Array, computing_on, namespace, result_dtype, working
from hdsdr.backend.checks import as_finite, check_choice, check_same_device
from hdsdr.backend.kernels import eigh, gram, matmul, qr, squared_norm, subtract_product


def subspace_distance(a: Any, b: Any, *, norm: str = "spectral") -> float:
    """The norm of the difference between the projections on two subspaces.

    Parameters
    ----------
    a, b : (d, p) arrays whose rows span the subspaces, vectors of length p, or fitted estimators
    norm : "spectral" or "frobenius"
        "spectral" is the sine of the largest angle: 0 for the same subspace, and 1 if either has
        a direction orthogonal to the other, as it must if the dimensions differ. "frobenius"
        counts every angle.

    Examples
    --------
    >>> round(hdsdr.subspace_distance([1, 0, 0], [1, 1, 0]), 4)
    0.7071
    """
    check_choice(norm, "norm", ("spectral", "frobenius"))
    a, b = (as_finite(getattr(x, "components_", x), name) for x, name in ((a, "a"), (b, "b")))
    check_same_device(a, b=b)
    with computing_on(a):
        first, second = _basis(a, a, "a"), _basis(b, a, "b")
        if first.shape[1] != second.shape[1]:
            raise ValueError(
                f"a has rows of length {first.shape[1]} and b of length {second.shape[1]}; "
                "each row must be one direction"
            )
        # What each leaves of the other gives sines directly, which keeps small angles accurate.
        left = [
            subtract_product(x, matmul(x, y.mT), y) for x, y in ((first, second), (second, first))
        ]
        if norm == "frobenius":
            return sum(float(squared_norm(x)) for x in left) ** 0.5
        return min(max(float(eigh(gram(x.mT))[0][-1]) for x in left) ** 0.5, 1.0)


def _basis(x: Array, like: Array, name: str) -> Array:
    if x.ndim not in (1, 2) or 0 in x.shape:
        raise ValueError(f"{name} must be a vector or a matrix, not of shape {tuple(x.shape)}")
    if x.ndim == 2 and x.shape[0] > x.shape[1]:
        raise ValueError(f"{name} looks transposed: each row must be one direction")
    precision = max(float(namespace(x).finfo(result_dtype(x)).eps), EPS * x.shape[-1])
    xp, rows = namespace(like), working(x if x.ndim == 2 else x[None, :], like)
    sizes = xp.max(xp.abs(rows), axis=1, keepdims=True)
    orthonormal, triangle = qr((rows / xp.where(sizes > 0, sizes, 1.0)).mT)
    vectors, values, _ = xp.linalg.svd(triangle)
    rank = int(xp.count_nonzero(values > 8 * precision * values[0]))
    if rank == 0:
        raise ValueError(f"{name} is zero, so it spans no subspace")
    return (orthonormal if rank == rows.shape[0] else matmul(orthonormal, vectors[:, :rank])).mT
