"""The pseudo-inverse of symmetric matrices."""

from typing import Any

from hdsdr.backend.arrays import (
    EPS,
    TINY,
    Array,
    cast,
    computing_on,
    diagonal,
    namespace,
    result_dtype,
    working,
)
from hdsdr.backend.checks import as_finite, check_probability, check_symmetric
from hdsdr.backend.kernels import (
    eigh,
    gram,
    inverse_root,
    lower_gram,
    matmul,
    pivoted_cholesky,
    squared_norm,
    subtract_product,
)

GAP = 1e-2  # the cut-off over the smallest eigenvalue kept, at most, for Cholesky to be trusted


def pinvh(S: Any, *, rtol: float | None = None) -> Array:
    """The Moore-Penrose inverse of symmetric matrices, definite or not.

    Definite matrices go through Cholesky, and so does a large semidefinite one of clear rank, with
    pivoting. The others go through an eigendecomposition.
    If S = R′R and you have R, `scatter_pinv` is faster and keeps twice the digits.

    Parameters
    ----------
    S : (..., p, p) array
    rtol : float, optional
        Eigenvalues below `rtol` times the largest, in magnitude, count as zero. The default is
        the larger of p float64 epsilons and min(p, 32) epsilons of S's dtype.

    Notes
    -----
    For S = ∑ λ v v′, S⁺ = ∑ v v′ / λ over the nonzero λ. For S = F F′, it is F (F′F)⁻² F′.

    References
    ----------
    Penrose (1955). A generalized inverse for matrices. Proceedings of the Cambridge Philosophical
    Society 51, 406–413.

    Examples
    --------
    >>> hdsdr.linalg.pinvh([[-2.0, 0.0], [0.0, 0.0]]).tolist()
    [[-0.5, 0.0], [0.0, 0.0]]
    """
    S = as_finite(S, "S")
    xp, dtype = namespace(S), result_dtype(S)
    with computing_on(S):
        check_symmetric(S, "S")
        if rtol is None:
            rtol = max(S.shape[-1] * EPS, min(S.shape[-1], 32) * float(xp.finfo(dtype).eps))
        check_probability(rtol, "rtol")
        S = working(S)
        whitener = inverse_root(S)
        # The largest row sum bounds the top eigenvalue; 1 / tr S⁻¹ bounds the bottom one.
        top = xp.max(xp.sum(xp.abs(S), axis=-1), axis=-1)
        if xp.all(top * squared_norm(whitener) * rtol < 1):
            return cast(lower_gram(whitener), dtype)
        inverse = _semidefinite_pinv(S, rtol) if S.ndim == 2 else None
        return cast(spectral_pinv(S, rtol)[0] if inverse is None else inverse, dtype)


def _semidefinite_pinv(S: Array, rtol: float) -> Array | None:
    """F (F′F)⁻² F′, if S = F F′ leaves a clear gap around the cut-off; else None."""
    xp = namespace(S)
    size = float(xp.max(diagonal(S)))
    factor = pivoted_cholesky(S, rtol * size) if size > 0 else None
    if factor is None or not factor.shape[1]:
        return None
    factor = factor / size**0.5
    inner = gram(factor)
    top = squared_norm(inner) ** 0.5
    whitener, rest = inverse_root(inner), subtract_product(S / size, factor, factor.mT)
    # tr G⁴ / tr G² is a close lower bound on the square of the top eigenvalue.
    dropped = squared_norm(rest) < rtol**2 * squared_norm(gram(inner)) / top**2
    if not (dropped and top * squared_norm(whitener) * rtol < GAP):
        return None
    return gram(matmul(lower_gram(whitener), factor.mT)) / size


def spectral_pinv(S: Array, rtol: float) -> tuple[Array, Array]:
    """The pseudo-inverse and the rank, without eigenvalues up to `rtol` × largest."""
    xp = namespace(S)
    values, vectors = eigh(S)
    sizes = xp.abs(values)
    kept = sizes > rtol * xp.max(sizes, axis=-1, keepdims=True) + TINY
    inverse = xp.where(kept, 1 / values, 0.0)
    return matmul(vectors * inverse[..., None, :], vectors.mT), xp.sum(working(kept), axis=-1)
