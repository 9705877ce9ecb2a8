"""The subjects' leverages in a ridge regression on residuals."""

from hdsdr.backend.arrays import Array
from hdsdr.backend.kernels import matmul, subtract_product, sum_squares
from hdsdr.blocks import Matrix
from hdsdr.design.between import Design


def remainder(residuals: Matrix, design: Design, whitener: Array, ridge: Array) -> Array:
    """(..., n, 1): 1 minus the leverages of the design and of the residuals.

    `whitener` is the inverse root of their short-side Gram matrix plus the ridge, and may be
    overwritten. If they are wide, this is the diagonal of λ(RR′ + λ)⁻¹ on the residual space.
    """
    if not residuals.source.wide:
        leverage = residuals.expand_with_norms(whitener[..., :0], whitener)[1]
        return design.one_minus_leverage - leverage[..., None]
    along = matmul(whitener, design.orthonormal)
    rest = subtract_product(whitener, along, design.orthonormal.mT, overwrite=True)
    return (sum_squares(rest, -2) * ridge[..., None])[..., None]
