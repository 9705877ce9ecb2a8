"""The bias that comes of whitening skewed variables by their own covariance.

Whitening shrinks a subject the more, the farther out it lies. Where those subjects lie to one side,
the others are left to show a difference that the means do not have. The statistic z′M z is a sum
over pairs of subjects, and each pair would have mean zero if it were left out of M. To first order
that divides each subject's terms by its 1 − leverage.
"""

from typing import NamedTuple, Self

from hdsdr.backend.arrays import TINY, Array, finite_or_zero, namespace, pick, trace
from hdsdr.backend.kernels import (
    add_to_diagonal,
    cholesky,
    invert_lower,
    log_determinant,
    lower_gram,
    squared_norm,
)
from hdsdr.blocks import Matrix
from hdsdr.design.between import Design, group_sums
from hdsdr.inference.rotation.ridges import both_ridges
from hdsdr.linear.leverage import remainder

MOST_GROWTH = 3.0  # of a subject's terms; or one that lies far out could undo any effect


class Whitening(NamedTuple):
    """That of the middle ridge, by all residuals."""

    design: Design
    inverse: Array
    """Of their short-side Gram matrix plus the ridge."""
    left: Array
    """(..., n, 1): the share of each residual that the others do not explain."""
    excess: Array
    """1 less the growth of each subject's terms on leaving it out, beside that in its class."""

    @classmethod
    def of(
        cls, residuals: Matrix, design: Design, gram: Array, rank: Array, units: Array | float = 1.0
    ) -> Self:
        """Tall residuals, and their `gram`, are yet to be scaled by the (..., 1, p) `units`."""
        xp, room = namespace(gram), design.one_minus_leverage
        gram = gram if isinstance(units, float) else gram * units * units.mT
        mean = trace(gram) / rank + TINY

        def shrunk(ridge: Array) -> tuple[tuple[Array, Array], Array]:
            factor = cholesky(add_to_diagonal(gram, ridge * mean), overwrite=True)
            return (factor, ridge * mean), log_determinant(factor) - gram.shape[-1] * xp.log(mean)

        factor, ridge = both_ridges(shrunk, gram.shape[-1], rank)[0]
        whitener = invert_lower(factor, overwrite=True) * units
        inverse = lower_gram(whitener)
        left = finite_or_zero(remainder(residuals, design, whitener, ridge) / room)
        codes, count = design.classes.codes, design.classes.count
        sums, sizes = (group_sums(x, codes[:, None], count) for x in (left, xp.sign(left)))
        growth = xp.clip(pick(sums / sizes, codes, axis=-2) / left, None, MOST_GROWTH)
        return cls(design, inverse, left, xp.where(left > 0, 1 - growth, 0.0))

    def shift(self, contrasts: Array, products: Array) -> Array:
        """(..., tests): the bias in standard deviations, for (tests, h, k) orthonormal contrasts.

        `products` are the (..., tests, n, h) rᵢ′M z.
        """
        xp, (design, _, left, excess), (tests, h, k) = namespace(products), self, contrasts.shape
        weights = design.weights(xp.reshape(contrasts, (-1, k)))
        weights = xp.moveaxis(xp.reshape(weights, (-1, tests, h)), 1, 0)
        others = products - weights * (1 - left[..., None, :, :])  # less its own part of z
        bias = 2 * xp.sum(excess[..., None, :, :] * weights * others, axis=(-2, -1))
        return finite_or_zero(bias / (2 * squared_norm(products) / left.shape[-2]) ** 0.5)
