"""Which route to try, from a sample of T or from T′T."""

from hdsdr.backend.arrays import Array, diagonal, filled, namespace
from hdsdr.backend.devices import has_exact_float32
from hdsdr.backend.kernels import gram, squared_norm
from hdsdr.blocks import Matrix
from hdsdr.blocks.matrix import check_short_side, spaced
from hdsdr.linalg.root import Noise, Root, in_range
from hdsdr.linalg.routes.cholesky import (
    cholesky_root,
    deflated_root,
    filled_in,
    single_limit,
    whitened_root,
)
from hdsdr.linalg.routes.householder import householder_root
from hdsdr.linalg.routes.probes import LEAST_PROBED, Shifted
from hdsdr.linalg.routes.sketch import low_rank_root

LEAST_SAMPLED = 2**24  # multiplications in T′T; with fewer, a wrong start costs less than a sample
NEARLY_SQUARE, FAR_FROM_SQUARE = 1.25, 3  # long side over short side
# The mean eigenvalue of the sample's Gram matrix times that of its inverse: 2 for white noise.
ROUGH, SMOOTH = 4, 1e4
SINGLE_RANGE = 1e20  # squares between this and its reciprocal leave float32 room for their sums
SINGLE_OFFSET = 1e3  # the sum of squares of the source over that of T: float32 subtracts the two


def sampled_root(
    matrix: Matrix, noise: Noise, null: Array | None, x: Array | None
) -> tuple[Root | None, Array | None]:
    """The root, if a sample shows a better start than T′T in float64, and T′x if it came along."""
    source, (long, short) = matrix.source, (matrix.source.long, matrix.source.short)
    if len(source.shape) > 2 or not source.is_at_hand or long * short**2 < LEAST_SAMPLED:
        return None, None
    check_short_side(source)
    null = filled((short, 0), 0.0, source.like) if null is None else null
    columns = short // 10 + 40
    shape = 2 * columns, columns
    sample = matrix.sample(*shape)
    if not (in_range(squares := squared_norm(sample)) and squares > 0):
        return None, None
    size, small = sample.shape[1], gram(sample)
    if null.shape[-1] < size / 8:  # a whole group in the sample must not pass for a smooth curve
        small = filled_in(small, null[spaced(short, columns), :], squares / size)
    shifted = Shifted.of(small)
    condition = float(squares * squared_norm(shifted.whitener)) / size**2
    rank, most = size - round(shifted.nullity), short - null.shape[-1]
    if rank < 0.9 * size and (root := low_rank_root(matrix, noise, rank, most)):
        return root, None
    if long > FAR_FROM_SQUARE * short:
        if condition > SMOOTH:
            return whitened_root(matrix, noise, null, _rough_whitener(matrix, null), x)
    elif condition > (ROUGH if long < NEARLY_SQUARE * short else SMOOTH):
        return householder_root(matrix, noise, null, x, invert=False)
    if source.narrow and condition / 2 * long < single_limit(matrix) * (long - short):
        stored = squared_norm(Matrix.of(source).sample(*shape))
        ordinary = 1 / SINGLE_RANGE < squares / size**2 < SINGLE_RANGE
        if ordinary and stored < SINGLE_OFFSET * squares and has_exact_float32(sample):
            single, product = matrix.single_gram(x)
            return cholesky_root(matrix, single, noise, null, single=True), product
    return None, None


def _rough_whitener(matrix: Matrix, null: Array) -> Array:
    """That of about twice as many rows of T as it has columns."""
    long, short = matrix.source.long, matrix.source.short
    rows = matrix.sample(2 * short, short)
    return _shifted(gram(rows) * (long / rows.shape[0]), null).whitener


def _shifted(gram: Array, null: Array) -> Shifted:
    """With the known null vectors filled in, so that it shows only the others."""
    return Shifted.of(filled_in(gram, null, namespace(gram).max(diagonal(gram))))


def gram_root(matrix: Matrix, gram: Array, noise: Noise, null: Array | None = None) -> Root:
    """The root, from the lower triangle of `gram` = T′T. `null` has orthonormal null vectors."""
    source, size = matrix.source, gram.shape[-1]
    null = filled((size, 0), 0.0, gram) if null is None else null
    root = cholesky_root(matrix, gram, noise, null)
    if root is None and gram.ndim == 2 and source.long * size**2 >= LEAST_PROBED**3:
        shifted = _shifted(gram, null)
        most = size - null.shape[-1]
        if (nullity := shifted.nullity) > most / 2:
            root = low_rank_root(matrix, noise, most - round(nullity), most)
        root = root or deflated_root(matrix, gram, noise, null, shifted)
        if root is None and source.long > FAR_FROM_SQUARE * size:
            root = whitened_root(matrix, noise, null, shifted.whitener, None)[0]
    root = root or householder_root(matrix, noise, null, invert=True)[0]
    if root is None:
        raise ValueError("the data have values beyond about 1e±140, too extreme to square")
    return root
