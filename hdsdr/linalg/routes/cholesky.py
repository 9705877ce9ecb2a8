"""Cholesky of T′T, and of (T W′)′(T W′) for a rough whitener W: shifted Cholesky QR.

Forming a Gram matrix squares the condition number. The error of its factor is about eps times
`condition`, its largest diagonal entry times the trace of its inverse. That is s for an orthogonal
matrix of side s, and above 2,000 s² for 2% of square noise matrices.

References
----------
Björck (1987). Stability analysis of the method of seminormal equations for linear least squares
problems. Linear Algebra and its Applications 88/89, 31–48.
Fukaya et al. (2020). Shifted Cholesky QR for computing the QR factorization of ill-conditioned
matrices. SIAM Journal on Scientific Computing 42, A477–A503.
"""

from hdsdr.backend.arrays import TINY, Array, diagonal, namespace, side_by_side, trace
from hdsdr.backend.kernels import (
    cholesky,
    inverse_root,
    matmul,
    qr,
    solve_lower,
    solves_fast,
    squared_norm,
    subtract_product,
    sum_squares,
    times_lower,
)
from hdsdr.blocks import Matrix
from hdsdr.linalg.root import Noise, Root, in_range
from hdsdr.linalg.routes.probes import PROBES, Shifted, probes

REFINE_ABOVE = 100  # times s
TRUST_UP_TO = 2e3  # times s²
NEVER_TRUST_ABOVE = 1e10  # one refinement squares the error, which then matches an SVD's
SINGLE_REFINE_ABOVE = 2  # times s, for float32 products


def cholesky_root(
    matrix: Matrix, gram: Array, noise: Noise, null: Array, *, single: bool = False
) -> Root | None:
    """The root from `gram` = T′T, if it can be trusted. `single` says that float32 formed it."""
    xp, size = namespace(gram), gram.shape[-1]
    squares = xp.abs(diagonal(gram))
    fill = xp.max(squares, axis=-1) + TINY
    gram, own = filled_in(gram, null, fill), null.shape[-1] > 0
    inverted = matrix.source.wide or not solves_fast(gram)  # wide fits need the inverse anyway
    if inverted:
        triangle = inverse_root(gram, overwrite=own)
        inverse_trace = squared_norm(triangle)
    else:
        triangle = cholesky(gram, overwrite=own)
        inverse_trace = squared_norm(solve_lower(triangle, probes(size, PROBES, gram))) / PROBES
    condition = _largest(fill * inverse_trace) / size
    exact, trusted = REFINE_ABOVE, min(TRUST_UP_TO * size, NEVER_TRUST_ABOVE / size)
    if single:
        exact, trusted = SINGLE_REFINE_ABOVE, single_limit(matrix)
    error = noise.relative * (size * fill[..., None]) ** 0.5 + noise.absolute  # at most
    if condition <= trusted and _largest(error * error * inverse_trace[..., None]) < 0.1:
        total = xp.sum(squares, axis=-1)
        return Root(triangle, inverted, null, fill, total, condition > exact, single=single)
    return None


def single_limit(matrix: Matrix) -> float:
    """The `condition` over s for float32 products. A wide fit's errors are not refined."""
    return 4 if matrix.source.wide else 30


def filled_in(gram: Array, null: Array, fill: Array) -> Array:
    """A copy in which null vectors have the eigenvalue `fill`, or `gram` if there are none."""
    if not null.shape[-1]:
        return gram
    return subtract_product(gram, -fill[..., None, None] * null, null.mT)


def deflated_root(
    matrix: Matrix, gram: Array, noise: Noise, null: Array, shifted: Shifted
) -> Root | None:
    """`cholesky_root` with the null vectors that `shifted` shows, if T confirms them."""
    if (found := shifted.null_vectors()) is None:
        return None
    root = cholesky_root(matrix, gram, noise, side_by_side(null, found))
    return root and _confirmed(matrix, root, found.shape[-1], noise.by_column(diagonal(gram)))


def whitened_root(
    matrix: Matrix, noise: Noise, null: Array, rough: Array, x: Array | None
) -> tuple[Root | None, Array]:
    """The root, if a pass over T `rough`′ gives a factor to trust, and T′x from the same pass."""
    gram, squares, product = matrix.whitened_gram(rough, x)
    xp, size = namespace(gram), gram.shape[-1]
    fill, total, errors = xp.max(squares), xp.sum(squares), noise.by_column(squares)
    if not (in_range(total) and in_range(trace(gram))):
        return None, product
    gram, found = filled_in(gram, matmul(rough, null), fill), null[:, :0]
    height, second = xp.max(diagonal(gram)), inverse_root(gram)
    if not height * squared_norm(second) <= NEVER_TRUST_ABOVE:
        if (found := Shifted.of(gram).null_vectors()) is None:
            return None, product
        second = inverse_root(filled_in(gram, found, height), overwrite=True)
        found = qr(matmul(rough.mT, found))[0]
    condition, whitener = float(height * squared_norm(second)), times_lower(rough.mT, second).mT
    inverse_diagonal = sum_squares(whitener, -2)
    # QR itself would lose the square root of the whole condition number.
    of_qr = float(fill * xp.sum(inverse_diagonal)) ** 0.5
    above_noise = xp.sum(inverse_diagonal * errors**2) < 1
    if not (condition <= max(TRUST_UP_TO * size, of_qr) and above_noise):
        return None, product
    refine = matrix.source.wide or condition > max(REFINE_ABOVE * size, of_qr)
    root = Root(whitener, True, side_by_side(null, found), fill, total, refine)
    return _confirmed(matrix, root, found.shape[-1], errors) if found.shape[-1] else root, product


def _confirmed(matrix: Matrix, root: Root, count: int, errors: Array) -> Root | None:
    """Refine the last `count` null vectors, and keep them if T maps them to rounding error."""
    known, found = root.null[:, :-count], root.null[:, -count:]
    found = found + root.solve(matrix.normal_residual(found))
    found = qr(found - matmul(known, matmul(known.mT, found)))[0]
    small = sum_squares(matrix.expand(found), -2) <= sum_squares(errors[:, None] * found, -2)
    return root._replace(null=side_by_side(known, found)) if namespace(small).all(small) else None


def _largest(x: Array) -> float:
    return float(namespace(x).max(x))
