"""Each cell's part of the sandwich estimate of a contrast's covariance, for tall data.

The h contrasts of p variables are one vector here, so a part has the side h p.
"""

from typing import NamedTuple, Self

import numpy as np

from hdsdr.backend.arrays import Array, cuts, namespace, on_gpu, pick, working
from hdsdr.backend.grouping import Grouping
from hdsdr.backend.kernels import add_gram, mirror
from hdsdr.blocks import Matrix
from hdsdr.design.between import Design
from hdsdr.inference.rotation.effort import give_covariances
from hdsdr.inference.rotation.plan import Plan

CACHED_VALUES = 2**18


class CellScatters(NamedTuple):
    """The residual scatters of the cells that can give their own covariance, and of all others."""

    each: Array
    """(..., count, p, p)."""
    places: np.ndarray
    """Of the design's cells among them."""

    @classmethod
    def of(cls, residuals: Matrix, design: Design, p: int, x: Array = None) -> tuple[Self, Array]:
        """For p variables that vary. Also R′x, from the same pass."""
        places, codes = np.zeros(1, np.intp), None
        if design.saturated is not None and not design.pooled:
            own = give_covariances(np.bincount(design.saturated) - 1, p)
            places = np.where(own, np.cumsum(own) - 1, own.sum())
            if own.any():
                codes = design.saturated if own.all() else places[design.saturated]
        each, product = residuals.grams(codes, x)
        return cls(namespace(each[0]).stack(each, axis=-3), places), product

    def total(self) -> Array:
        return namespace(self.each).sum(self.each, axis=-3)

    def parts(self, plan: Plan) -> Array:
        """(..., tests, c, h p, h p)."""
        assert plan.cells is not None and plan.parts
        xp, (*batch, _, p, _) = namespace(self.each), self.each.shape
        (tests, c), h = plan.cells.shape, plan.loadings.shape[-2]
        scatters = pick(self.each, self.places[plan.cells].ravel(), axis=-3)
        scatters = xp.reshape(scatters, (*batch, tests, c, 1, p, 1, p))
        loadings = plan.loadings.mT / working(plan.parts.df, scatters)[..., None] ** 0.5
        shares = loadings[..., :, None, None, None] * loadings[..., None, None, :, None]
        return xp.reshape(shares * scatters, (*batch, tests, c, h * p, h * p))


def parts_by_subject(residuals: Matrix, design: Design, plan: Plan) -> Array:
    """`CellScatters.parts` for any design, from a pass of its own."""
    weights = design.weights(plan.contrasts[0, ...])
    xp, room = namespace(weights), design.one_minus_leverage
    along = [xp.where(room > 0, weights / room**0.5, 0.0), design.classes.codes[:, None]]
    return residuals.reduce(_class_grams, along, [design.classes.count])[..., None, :, :, :]


def _class_grams(rows: Array, weights: Array, codes: np.ndarray, count: int) -> Array:
    xp, grouping = namespace(rows), Grouping.of(codes[:, 0], count)
    each = zip(grouping.split(weights), grouping.split(rows), strict=True)
    return xp.stack([_kronecker_gram(w, x) for w, x in each], axis=-3)


def _kronecker_gram(weights: Array, rows: Array) -> Array:
    """That of the rows wᵢ ⊗ xᵢ, formed a few at a time so that they stay in the cache."""
    xp, (*batch, n, p), total = namespace(rows), rows.shape, None
    size = weights.shape[-1] * p
    for cut in cuts(max(n, 1), n if batch or on_gpu(rows) else CACHED_VALUES // size):
        w, x = _transposed(weights[cut, :]), _transposed(rows[..., cut, :])
        products = xp.reshape(w[:, None, :] * x[..., None, :, :], (*batch, size, x.shape[-1]))
        total = add_gram(products.mT, total)
    return mirror(total)


def _transposed(x: Array) -> Array:
    """In memory too: products of short rows are several times slower."""
    xp = namespace(x)
    return xp.reshape(xp.reshape(x.mT, (-1,)), x.mT.shape)
