"""The pseudo-inverse of the short-side Gram matrix T′T, by the cheapest route that is accurate.

1. Cholesky of T′T. Forming T′T squares the condition number, so the factor is trusted only as
   far as one step of refinement against T can repair it.
2. The same after deflating a null space that T itself confirms.
3. QR of T, with an SVD of the triangle if its rank is in doubt.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hdsdr.backend.arrays import (
    EPS,
    TINY,
    Array,
    diagonal,
    filled,
    namespace,
    side_by_side,
    working,
)
from hdsdr.backend.kernels import (
    add_to_diagonal,
    cholesky,
    inverse_root,
    invert_lower,
    matmul,
    qr,
    solve_lower,
    solves_fast,
    squared_norm,
    subtract_product,
    sum_squares,
)
from hdsdr.blocks import Matrix
from hdsdr.blocks.matrix import stack_triangles

# The error of route 1 is about eps times `max diagonal × trace of the inverse`. That product is
# s for an orthogonal matrix of side s, and exceeds 2,000 s² for 2% of square noise matrices.
REFINE_ABOVE = 100  # times s
TRUST_UP_TO = 2e3  # times s²
NEVER_TRUST_ABOVE = 1e10  # one refinement squares the error, which then matches an SVD's
DEFLATION_SHIFT = 1e-13  # times the trace: above the rounding of T′T, below trusted eigenvalues
DEFLATE_FROM = 64  # QR is as quick on a shorter side
PROBES = 12  # estimate a trace to within a factor of 10, but for 4 cases in 100,000
FLOAT32_EPS = 2.0**-23


class Root(NamedTuple):
    """(T′T)⁺ = P W′W, where P projects away from the null space."""

    triangle: Array
    """The Cholesky factor of T′T with its null space filled in or, if `inverted`, its inverse W."""
    inverted: bool
    null: Array
    """An orthonormal basis of the null space, padded with zero columns in a batch."""
    size: Array
    """The largest diagonal entry of T′T."""
    refine: bool = False
    """Whether solutions need a step of refinement."""

    @property
    def whitener(self) -> Array:
        return self.triangle if self.inverted else invert_lower(self.triangle)

    @property
    def rank(self) -> Array:
        full = filled(self.size.shape, self.triangle.shape[-1], self.size)
        return (
            full - namespace(full).round(squared_norm(self.null)) if self.null.shape[-1] else full
        )

    def project(self, x: Array) -> Array:
        return x - matmul(self.null, matmul(self.null.mT, x)) if self.null.shape[-1] else x

    def whiten(self, x: Array) -> Array:
        """Z with Z′Z = x′(T′T)⁺x."""
        return (matmul if self.inverted else solve_lower)(self.triangle, self.project(x))

    def solve(self, x: Array) -> Array:
        """(T′T)⁺ x."""
        if self.inverted:
            return self.project(matmul(self.triangle.mT, self.whiten(x)))
        return self.project(solve_lower(self.triangle, self.whiten(x), transposed=True))


class Noise(NamedTuple):
    """The rounding error in T, below which a singular value counts as zero."""

    relative: float
    """As a share of the Frobenius norm of T."""
    absolute: Array | float = 0.0
    """Added for each column, for errors that T inherits from larger numbers."""
    own_units: bool = False
    """Whether each column has its own unit, so that a small column is not a negligible one."""

    def by_column(self, squares: Array) -> Array:
        """The error of each column, given their sums of squares."""
        xp = namespace(squares)
        overall = self.relative * xp.sum(squares, axis=-1, keepdims=True) ** 0.5 + self.absolute
        overall = xp.broadcast_to(overall + TINY**0.5, squares.shape)
        if not self.own_units:
            return overall
        own = self.relative * (squares.shape[-1] * squares) ** 0.5 + self.absolute
        return xp.where(squares**0.5 > own, own, overall)


def rounding_level(matrix: Matrix, stored_errors: float) -> float:
    """Float64 rounding over the long axis, or some roundings of the stored dtype if more."""
    source = matrix.source
    return max(source.long * EPS, stored_errors * (FLOAT32_EPS if source.narrow else EPS))


def gram_root(matrix: Matrix, gram: Array, noise: Noise, null: Array | None = None) -> Root:
    """Factor `gram` = T′T, overwriting it. `null` holds known orthonormal null vectors."""
    xp, size = namespace(gram), gram.shape[-1]
    squares = xp.abs(diagonal(gram))
    fill = xp.max(squares, axis=-1) + TINY
    null = filled((size, 0), 0.0, gram) if null is None else null
    root = _cholesky_root(matrix, _filled_in(gram, null, fill), null, fill, noise)
    if root is None and gram.ndim == 2 and size >= DEFLATE_FROM:
        root = _deflated_root(matrix, null, fill, noise, noise.by_column(squares))
    return root or _qr_root(matrix, null, fill, noise)


def _filled_in(gram: Array, null: Array, fill: Array) -> Array:
    """Give null vectors the eigenvalue `fill`, overwriting `gram`, so that Cholesky works."""
    if not null.shape[-1]:
        return gram
    return subtract_product(gram, -fill[..., None, None] * null, null.mT, overwrite=True)


def _cholesky_root(
    matrix: Matrix, gram: Array, null: Array, fill: Array, noise: Noise
) -> Root | None:
    xp, size = namespace(gram), gram.shape[-1]
    inverted = matrix.source.wide or not solves_fast(gram)  # wide fits need the inverse anyway
    if inverted:
        triangle = inverse_root(gram, overwrite=True)
        inverse_trace = squared_norm(triangle)
    else:
        triangle = cholesky(gram, overwrite=True)
        probes = working(_probes(size, PROBES), gram)
        inverse_trace = squared_norm(solve_lower(triangle, probes)) / PROBES
    condition = float(xp.max(fill * inverse_trace))
    error = noise.relative * (size * fill[..., None]) ** 0.5 + noise.absolute  # at most
    above_noise = float(xp.max(error * error * inverse_trace[..., None])) < 0.1
    if above_noise and condition <= min(TRUST_UP_TO * size**2, NEVER_TRUST_ABOVE):
        return Root(triangle, inverted, null, fill, refine=condition > REFINE_ABOVE * size)
    return None


@lru_cache(maxsize=4)
def _probes(size: int, count: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((count, size)).T


def _deflated_root(
    matrix: Matrix, null: Array, fill: Array, noise: Noise, errors: Array
) -> Root | None:
    """Find null vectors by inverse iteration, and keep them if T maps them to rounding error."""
    gram = _filled_in(matrix.gram()[0], null, fill)
    xp, size = namespace(gram), gram.shape[-1]
    shift = DEFLATION_SHIFT * size * fill
    shifted = Root(inverse_root(add_to_diagonal(gram, shift), overwrite=True), True, null, fill)
    count = float(shift * squared_norm(shifted.triangle))  # each null vector adds 1 to this
    if not 0.5 < count < size / 2 or abs(count - round(count)) > 0.25:
        return None
    found = working(_probes.__wrapped__(size, round(count)), gram)
    for _ in range(3):
        found = qr(shifted.solve(found) * shift)[0]
    gram = _filled_in(gram, found, fill)
    root = _cholesky_root(matrix, gram, side_by_side(null, found), fill, noise)
    if root is None:
        return None
    found = qr(found - root.solve(matrix.contract(matrix.expand(found))))[0]
    confirmed = sum_squares(matrix.expand(found), -2) <= sum_squares(errors[:, None] * found, -2)
    return root._replace(null=side_by_side(null, found)) if xp.all(confirmed) else None


def _qr_root(matrix: Matrix, null: Array, fill: Array, noise: Noise) -> Root:
    xp = namespace(fill)
    triangle = matrix.triangle()
    errors = noise.by_column(sum_squares(triangle, -2))[..., None, :]
    height = fill[..., None, None] ** 0.5 + 4 * xp.max(errors, axis=-1, keepdims=True)
    if null.shape[-1]:
        triangle = stack_triangles(triangle, height * null.mT)
    whitener = invert_lower(triangle.mT)
    if xp.all(squared_norm(whitener * errors) < 1):
        return Root(whitener, True, null, fill, refine=matrix.source.wide)
    _, values, vectors = xp.linalg.svd(triangle / errors, full_matrices=False)
    lost = working(values <= 1)
    count = int(xp.max(xp.sum(lost, axis=-1)))
    if count:
        # Smallest first, so that each problem's own null vectors lead and span the right space.
        found = qr(xp.flip(vectors[..., -count:, :] / errors, axis=-2).mT)[0]
        found = found * xp.flip(lost[..., None, -count:], axis=-1)
        whitener = invert_lower(stack_triangles(triangle, height * found.mT).mT)
        null = side_by_side(null, found)
    return Root(whitener, True, null, fill, refine=matrix.source.wide)
