"""The pseudo-inverse of the short-side Gram matrix T′T, by the cheapest route that is accurate.

1. Cholesky of T′T. Forming T′T squares the condition number, so the factor is trusted only as
   far as one step of refinement against T can repair it.
2. The same after deflating a null space that T itself confirms.
3. QR of T, with an SVD of the triangle if its rank is in doubt.
"""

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
    inverse_root,
    invert_lower,
    matmul,
    qr,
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
FLOAT32_EPS = 2.0**-23


class Root(NamedTuple):
    """(T′T)⁺ = P W′W, where P projects away from the null space."""

    whitener: Array
    """Lower triangular W, for T′T with its null space filled in."""
    null: Array
    """An orthonormal basis of the null space, padded with zero columns in a batch."""
    size: Array
    """The largest diagonal entry of T′T."""
    refine: bool
    """Whether solutions need a step of refinement."""

    @property
    def rank(self) -> Array:
        xp = namespace(self.whitener)
        nullity = xp.round(squared_norm(self.null)) if self.null.shape[-1] else 0.0
        return filled(self.whitener.shape[:-2], self.whitener.shape[-1], self.whitener) - nullity

    def project(self, x: Array) -> Array:
        return x - matmul(self.null, matmul(self.null.mT, x)) if self.null.shape[-1] else x

    def whiten(self, x: Array) -> Array:
        """Z with Z′Z = x′(T′T)⁺x."""
        return matmul(self.whitener, self.project(x))

    def solve(self, x: Array) -> Array:
        """(T′T)⁺ x."""
        return self.project(matmul(self.whitener.mT, self.whiten(x)))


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
    """Factor `gram` = T′T, overwriting it if orthonormal `null` vectors are known."""
    xp = namespace(gram)
    squares = xp.abs(diagonal(gram))
    fill = xp.max(squares, axis=-1) + TINY
    errors = noise.by_column(squares)
    if null is None:
        null = filled((gram.shape[-1], 0), 0.0, gram)
    else:  # null vectors get the eigenvalue `fill`, so that Cholesky works
        gram = subtract_product(gram, -fill[..., None, None] * null, null.mT, overwrite=True)
    root = _cholesky_root(gram, null, fill, errors)
    if root is None and gram.ndim == 2:
        root = _deflated_root(matrix, gram, null, fill, errors)
    return root or _qr_root(matrix, null, fill, noise)


def _cholesky_root(gram: Array, null: Array, fill: Array, errors: Array) -> Root | None:
    xp, size = namespace(gram), gram.shape[-1]
    whitener = inverse_root(gram)
    inverse_trace = squared_norm(whitener)
    condition = float(xp.max(fill * inverse_trace))
    above_noise = float(xp.max(xp.max(errors, axis=-1) ** 2 * inverse_trace)) < 1
    if above_noise and condition <= min(TRUST_UP_TO * size**2, NEVER_TRUST_ABOVE):
        return Root(whitener, null, fill, refine=condition > REFINE_ABOVE * size)
    return None


def _deflated_root(
    matrix: Matrix, gram: Array, null: Array, fill: Array, errors: Array
) -> Root | None:
    """Find null vectors by inverse iteration, and keep them if T maps them to rounding error."""
    xp, size = namespace(gram), gram.shape[-1]
    shift = DEFLATION_SHIFT * size * fill
    shifted = Root(inverse_root(add_to_diagonal(gram, shift), overwrite=True), null, fill, False)
    count = float(shift * squared_norm(shifted.whitener))  # each null vector adds 1 to this
    if not 0.5 < count < size / 2 or abs(count - round(count)) > 0.25:
        return None
    found = working(np.random.default_rng(0).standard_normal((size, round(count))), gram)
    for _ in range(3):
        found = qr(shifted.solve(found) * shift)[0]
    gram = subtract_product(gram, -fill * found, found.mT)
    root = _cholesky_root(gram, side_by_side(null, found), fill, errors)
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
        return Root(whitener, null, fill, refine=True)
    _, values, vectors = xp.linalg.svd(triangle / errors, full_matrices=False)
    lost = working(values <= 1)
    count = int(xp.max(xp.sum(lost, axis=-1)))
    if count:
        # Smallest first, so that each problem's own null vectors lead and span the right space.
        found = qr(xp.flip(vectors[..., -count:, :] / errors, axis=-2).mT)[0]
        found = found * xp.flip(lost[..., None, -count:], axis=-1)
        whitener = invert_lower(stack_triangles(triangle, height * found.mT).mT)
        null = side_by_side(null, found)
    return Root(whitener, null, fill, refine=True)
