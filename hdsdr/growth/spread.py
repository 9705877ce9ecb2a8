"""The traces of the classes' covariances, which are all that trace tests need of them."""

from typing import NamedTuple

import numpy as np

from hdsdr.backend.arrays import TINY, Array, diagonal, filled, identity, namespace, trace, working
from hdsdr.backend.kernels import gram, matmul
from hdsdr.blocks import Matrix, Source
from hdsdr.growth.design import Design

FEW_CLASSES, STACK_SIZE = 8, 2**24


class Spread(NamedTuple):
    """For sample covariances U_g, in units that keep fourth powers within float64."""

    unit: Array
    traces: Array
    """tr U_g."""
    products: Array
    """tr U_g U_h."""
    df: Array
    covariances: Array | None = None
    """The U_g themselves, where they were formed."""

    @classmethod
    def of(cls, covariances: Array, df: Array) -> "Spread":
        """From an (..., classes, p, p) stack."""
        xp, traces = namespace(covariances), trace(covariances)
        unit = xp.max(traces, axis=-1) + TINY
        flat = xp.reshape(covariances, (*covariances.shape[:-2], -1)) / unit[..., None, None]
        return cls(unit, traces / unit[..., None], gram(flat.mT), df, covariances)

    def unbiased(self) -> tuple[Array, Array]:
        """Estimates of tr Σ_g tr Σ_h and of tr Σ_g Σ_h."""
        xp, df, traces = namespace(self.traces), self.df, self.traces
        own, factor = diagonal(self.products), df / ((df - 1) * (df + 2))
        square = factor * ((df + 1) * traces**2 - 2 * own)
        product = factor * (df * own - traces**2)
        same = identity(traces.shape[-1], traces) > 0
        return (
            xp.where(same, square[..., None], traces[..., None] * traces[..., None, :]),
            xp.where(same, product[..., None], self.products),
        )


def gram_and_spread(
    residuals: Matrix, design: Design, thin: Array | None = None
) -> tuple[Array, Array, Spread]:
    """`residuals.gram(thin)` and the spread of the classes, from the same pass."""
    if keeps_covariances(residuals.source, design):
        short_gram, product, covariances = class_covariances(residuals, design, thin)
        return short_gram, product, Spread.of(covariances, design.classes.df)
    short_gram, product = residuals.gram(thin)
    if residuals.source.wide:
        return short_gram, product, _of_subjects(short_gram, design)
    return short_gram, product, _of_one_shape(residuals, short_gram, design)


def keeps_covariances(source: Source, design: Design) -> bool:
    """Whether the classes are few enough, or small enough in all, for a p × p matrix each."""
    count = design.classes.count
    return not source.wide and (count <= FEW_CLASSES or count * source.short**2 <= STACK_SIZE)


def class_covariances(
    residuals: Matrix, design: Design, thin: Array | None = None
) -> tuple[Array, Array, Array]:
    """`residuals.gram(thin)` of a tall matrix, and the (..., classes, p, p) covariances."""
    grams, product = residuals.grams(design.classes.codes, thin)
    # Transposed, they are in row order, which `Spread.of` flattens without a copy.
    stack = namespace(grams[0]).stack([each.mT for each in grams], axis=-3)
    total = namespace(stack).sum(stack, axis=-3).mT
    covariances = design.classes.lend(stack)
    covariances /= design.classes.df[:, None, None]
    return total, product, covariances


def _averaging(design: Design) -> Array:
    """(n, classes): a sum over subjects with these weights estimates each class's moment."""
    members = design.classes.codes[:, None] == np.arange(design.classes.count)
    members[:, -1] |= design.classes.borrows
    return working(members, design.classes.df) / design.classes.df


def _of_subjects(inner_products: Array, design: Design) -> Spread:
    weights, unit = _averaging(design), trace(inner_products) / design.df + TINY
    squares = inner_products / unit[..., None, None]
    traces = matmul(diagonal(squares)[..., None, :], weights)[..., 0, :]
    squares *= squares
    return Spread(unit, traces, matmul(weights.mT, matmul(squares, weights)), design.classes.df)


def _of_one_shape(residuals: Matrix, scatter: Array, design: Design) -> Spread:
    """With very many classes, let their covariances differ in size alone. This takes a pass."""
    xp, df = namespace(scatter), design.classes.df
    pooled = Spread.of(scatter[..., None, :, :], filled((1,), design.df, df))
    square, product = pooled.unbiased()
    shape = product / square
    _, norms = residuals.expand_with_norms(scatter[..., :0])
    traces = matmul(norms[..., None, :], _averaging(design))[..., 0, :] / pooled.unit[..., None]
    # A sample covariance of this shape has a larger tr U² than the covariance itself.
    own = (shape * (df + 1) + 1) / (df + 2 * shape)
    shapes = xp.where(identity(df.shape[0], df) > 0, own, shape)
    return Spread(pooled.unit, traces, shapes * traces[..., None] * traces[..., None, :], df)
