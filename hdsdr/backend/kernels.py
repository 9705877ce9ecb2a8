"""Dense linear algebra that the array API lacks, or that vendors do faster.

Every kernel takes float64 arrays with leading batch axes; `matmul`, `subtract_product` and
`add_gram` work in float32 too. None raises on a singular matrix, so that one bad problem cannot
stop a batch.
"""

import math

from hdsdr.backend.arrays import (
    TINY,
    Array,
    cast,
    cuts,
    diagonal,
    filled,
    identity,
    library,
    move,
    namespace,
    on_gpu,
    side_by_side,
    to_host,
)
from hdsdr.backend.dispatch import kernel

# cuSOLVER's eigh fails on millions of matrices, and PyTorch gives it half a megabyte for each.
MOST_GPU_EIGH = {"cupy": 2**18, "torch": 2**11}
SURE_GPU_EIGH = 20_000  # some versions are reported to refuse a side above about 25,000


@kernel
def matmul(a: Array, b: Array) -> Array:
    """`a @ b`, for products that may be large: it keeps a hot path within one BLAS."""
    return a @ b


@kernel
def symmetric_times(a: Array, b: Array) -> Array:
    """`a @ b` for a symmetric `a`, which may be float32: the product is then that precise."""
    return cast(matmul(a, cast(b, a.dtype)), b.dtype)


@kernel
def both_ways(a: Array, x: Array) -> Array:
    """(..., p, 2): two products with a vector, in the dtype of `a`, equal if `a` is symmetric."""
    column = cast(x, a.dtype)[:, None]
    return namespace(a).concat([a @ column, a.mT @ column], axis=-1)


@kernel
def subtract_product(a: Array, left: Array, right: Array, *, overwrite: bool = False) -> Array:
    """`a - left @ right` in the dtype of `left`, for `a` of any real dtype."""
    return cast(a, left.dtype) - left @ right


@kernel
def add_gram(block: Array, total: Array | None = None) -> Array:
    """`total + block′ block`, overwriting `total`. Only the lower triangle is meaningful."""
    return block.mT @ block if total is None else total + block.mT @ block


@kernel
def mirror(lower: Array) -> Array:
    """Complete a result of `add_gram`, which it may overwrite, from its lower triangle."""
    xp = namespace(lower)
    return xp.tril(lower) + xp.tril(lower, k=-1).mT


@kernel
def gram(a: Array) -> Array:
    """`a′ a`."""
    return mirror(add_gram(a))


@kernel
def weighted_gram(a: Array, weights: Array) -> Array:
    """`a′ diag(weights) a`, for weights of either sign."""
    return matmul(a.mT, weights[..., None] * a)


@kernel
def lower_gram(lower: Array, *, overwrite: bool = False) -> Array:
    """`gram` of a lower triangular matrix."""
    return gram(lower)


@kernel
def upper_gram(upper: Array) -> Array:
    """`gram` of an upper triangular matrix."""
    return gram(upper)


@kernel
def upper_product(a: Array, b: Array) -> Array:
    """`a @ b` for two upper triangular matrices."""
    return a @ b


@kernel
def add_to_diagonal(a: Array, shift: Array) -> Array:
    """`a + shift I` as a new matrix, with one shift per problem."""
    return a + shift[..., None, None] * identity(a.shape[-1], a)


@kernel
def cholesky(a: Array, *, overwrite: bool = False) -> Array:
    """The lower Cholesky factor, with NaN on its diagonal where `a` is not positive definite."""
    xp = namespace(a)
    try:
        return xp.linalg.cholesky(a)
    except (ValueError, RuntimeError):  # the bases of NumPy's and PyTorch's LinAlgError
        stack = xp.reshape(a, (-1, *a.shape[-2:]))
        half = stack.shape[0] // 2
        if half == 0:
            return filled(a.shape, math.nan, a)
        halves = [cholesky(stack[:half, ...]), cholesky(stack[half:, ...])]
        return xp.reshape(xp.concat(halves), a.shape)


@kernel
def pivoted_cholesky(a: Array, least: float) -> Array | None:
    """(p, r) F with F F′ ≈ `a`, from the pivots above `least`; None where a vendor has none."""
    return None


@kernel
def times_lower(a: Array, lower: Array, *, overwrite: bool = False) -> Array:
    """`a @ lower′`, where `lower` is lower triangular if it is square."""
    return matmul(a, lower.mT)


@kernel
def solve_lower(lower: Array, b: Array, *, transposed: bool = False) -> Array:
    """`lower⁻¹ b`, or `lower⁻¹′ b` if `transposed`; not finite where `lower` is singular."""
    inverse = invert_lower(lower)
    return (inverse.mT if transposed else inverse) @ b


@kernel
def invert_lower(lower: Array, *, overwrite: bool = False) -> Array:
    """The inverse of a lower triangular matrix; not finite where it is singular."""
    xp = namespace(lower)
    regular = xp.all(xp.abs(diagonal(lower)) > 0, axis=-1)[..., None, None]
    # The transpose is upper triangular, so LU factorisation makes no row swaps.
    inverse = xp.linalg.inv(xp.where(regular, lower.mT, identity(lower.shape[-1], lower))).mT
    return xp.where(regular, inverse, math.nan)


@kernel
def inverse_root(a: Array, *, overwrite: bool = False) -> Array:
    """Lower triangular W with W′W = a⁻¹; not finite where `a` is not positive definite."""
    return invert_lower(cholesky(a, overwrite=overwrite), overwrite=True)


@kernel
def solves_fast(a: Array) -> bool:
    """Whether `solve_lower` with a factor of `a` is much cheaper than inverting the factor."""
    return False


@kernel
def qr(a: Array) -> tuple[Array, Array]:
    """The thin QR factorisation."""
    xp = namespace(a)
    if a.ndim > 2 and on_gpu(a):  # PyTorch's batched routine overflows on entries beyond 1e±154
        units = xp.max(xp.abs(a), axis=-2, keepdims=True) + TINY
        orthonormal, triangle = xp.linalg.qr(a / units)
        return orthonormal, triangle * units
    orthonormal, triangle = xp.linalg.qr(a)
    return orthonormal, triangle


@kernel
def qr_triangle(a: Array, *, overwrite: bool = False) -> Array:
    """The triangle of `qr` alone."""
    return qr(a)[1]


@kernel
def stack_triangles(first: Array, second: Array, *, triangular: bool = False) -> Array:
    """`qr_triangle` of a triangle, which it may overwrite, above rows that may be `triangular`."""
    return qr_triangle(side_by_side(first.mT, second.mT).mT)


@kernel
def svd(a: Array) -> tuple[Array, Array, Array]:
    """The thin singular value decomposition U, s, V′ of a finite matrix."""
    left, values, right = namespace(a).linalg.svd(a, full_matrices=False)
    return left, values, right


@kernel
def eigh(a: Array) -> tuple[Array, Array]:
    """Ascending eigenvalues and their vectors, from the lower triangle of a finite matrix."""
    xp = namespace(a)
    if on_gpu(a) and math.prod(a.shape[:-2]) > (most := MOST_GPU_EIGH[library(a)]):
        stack = xp.reshape(a, (-1, *a.shape[-2:]))
        parts = [eigh(stack[cut, ...]) for cut in cuts(stack.shape[0], most)]
        values = xp.reshape(xp.concat([part[0] for part in parts]), a.shape[:-1])
        return values, xp.reshape(xp.concat([part[1] for part in parts]), a.shape)
    try:
        values, vectors = xp.linalg.eigh(a)
    except RuntimeError:
        if not (on_gpu(a) and a.shape[-1] > SURE_GPU_EIGH):
            raise
        values, vectors = (move(x, a) for x in eigh(to_host(a)))
    return values, vectors


@kernel
def eigvalsh(a: Array) -> Array:
    """The values of `eigh`."""
    return eigh(a)[0] if on_gpu(a) else namespace(a).linalg.eigvalsh(a)


@kernel
def outer_eigh(a: Array, lowest: int, highest: int) -> tuple[Array, Array]:
    """The first `lowest` and the last `highest` pairs of `eigh`, which must not overlap."""
    xp, start = namespace(a), a.shape[-1] - highest
    values, vectors = (xp.concat([x[..., :lowest], x[..., start:]], axis=-1) for x in eigh(a))
    return values, vectors


@kernel
def sum_squares(a: Array, axis: int) -> Array:
    """The sums of squares along axis -1 (one per row) or -2 (one per column)."""
    return namespace(a).sum(a * a, axis=axis)


@kernel
def sum_cubes(a: Array) -> Array:
    """One for each column."""
    return namespace(a).sum(a * a * a, axis=-2)


@kernel
def squared_norm(a: Array) -> Array:
    """The squared Frobenius norm."""
    return namespace(a).sum(sum_squares(a, -1), axis=-1)


def updated_gram(old: Array, product: Array, long: Array, short: Array) -> Array:
    """The Gram matrix of T + long @ short′, from `old` = T′T and `product` = T′ long."""
    half = matmul(product + matmul(short, gram(long) / 2), short.mT)
    return old + half + half.mT


def invert_upper(upper: Array) -> Array:
    return invert_lower(upper.mT).mT


def log_determinant(triangle: Array) -> Array:
    """log det T′T for a triangular T."""
    xp = namespace(triangle)
    return 2 * xp.sum(xp.log(xp.abs(diagonal(triangle))), axis=-1)
