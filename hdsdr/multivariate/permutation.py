"""Freedman and Lane's test of the ratio of the between and within sums of squares.

Permuting the rows of the design equals permuting those of the null model's residuals, so wide data
are needed only through their Gram matrix.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from hdsdr.backend.arrays import (
    TINY,
    Array,
    cuts,
    finite_or_zero,
    namespace,
    on_gpu,
    pick,
    to_host,
    trace,
    working,
)
from hdsdr.backend.kernels import eigh, matmul, qr, squared_norm, sum_squares, updated_gram
from hdsdr.backend.random import child
from hdsdr.blocks import Matrix, Source
from hdsdr.design.between import HELD_VALUES, Design
from hdsdr.inference.hypothesis import Hypothesis
from hdsdr.inference.outcome import Outcome, tail_outcome
from hdsdr.linear.problem import Problem

PERMUTED_SIZE = 2**22  # values in one round of permutations
MANY_CELLS = 16  # with fewer, a dense product on several threads is as fast as the sums

Explained: TypeAlias = Callable[[np.ndarray, np.ndarray | None], tuple[Array, Array]]
"""From (count, n) orders and signs, the (..., count) squares along the tested axes and all axes."""


def permutation_test(
    problem: Problem,
    hypothesis: Hypothesis,
    contrasts: Array,
    short_gram: Array,
    product: Array | None,
    count: int,
    seed: np.random.SeedSequence,
) -> Outcome:
    """`product` is R times the contrasts if the data are wide, and else None."""
    xp, design, h = namespace(short_gram), problem.design, hypothesis.rows.shape[0]
    directions = matmul(design.solver.mT, hypothesis.rows.mT)
    null = problem.residuals.minus(-directions, contrasts.mT)
    inner = None if product is None else updated_gram(short_gram, product, contrasts, directions)
    within, between = trace(short_gram), squared_norm(contrasts)
    total, observed = within + between, between / (within + TINY)

    generator, signs = (np.random.default_rng(child(seed, i)) for i in (0, 1))
    # No permutation changes the overall mean, so a hypothesis about it flips signs as well.
    flips = bool(xp.any(xp.abs(xp.sum(directions, axis=0)) > 1e-6))
    rotation = _rotation(design, directions, flips)
    axes = matmul(design.orthonormal, rotation).mT
    k, n = axes.shape
    if design.saturated is not None and k >= MANY_CELLS and _fits_host(problem.source):
        explained = _by_cell_sums(design.saturated, axes, h, null, inner)
    else:
        explained = _by_products(axes, h, null, inner)

    exceeded = xp.zeros_like(within)
    for slab in cuts(count, PERMUTED_SIZE // (n * k * math.prod(within.shape))):
        orders = generator.permuted(np.tile(np.arange(n), (slab.stop - slab.start, 1)), axis=1)
        tested, whole = explained(orders, signs.choice([-1, 1], orders.shape) if flips else None)
        larger = tested >= (1 - 1e-9) * observed[..., None] * (total[..., None] - whole)
        exceeded = exceeded + xp.sum(working(larger), axis=-1)
    return tail_outcome("permutation", observed * design.df / h, (1 + exceeded) / (1 + count))


def _by_products(axes: Array, h: int, null: Matrix, inner: Array | None) -> Explained:
    """For any design: the product of its permuted (k, n) `axes` with the residuals."""
    xp, (k, n) = namespace(axes), axes.shape

    def explained(orders: np.ndarray, signs: np.ndarray | None) -> tuple[Array, Array]:
        x = pick(axes, orders.ravel(), axis=1)
        if signs is not None:
            x = x * working(signs.ravel(), x)
        x = xp.reshape(x, (-1, n)).mT
        if inner is None:
            squares = sum_squares(null.transposed_times(x), -2)
        else:
            squares = xp.sum(x * matmul(inner, x), axis=-2)
        squares = xp.reshape(squares, (*squares.shape[:-1], k, len(orders)))
        return xp.sum(squares[..., :h, :], axis=-2), xp.sum(squares, axis=-2)

    return explained


def _fits_host(source: Source) -> bool:
    """Whether the residuals can be held for SciPy. A GPU is better off with dense products."""
    return not on_gpu(source.like) and (source.wide or math.prod(source.shape) <= HELD_VALUES)


def _by_cell_sums(
    cells: np.ndarray, axes: Array, h: int, null: Matrix, inner: Array | None
) -> Explained:
    """The axes are constant within cells, so a permutation adds each residual to just one sum."""
    from scipy.sparse import csc_array

    if inner is None:
        residuals = to_host(null.dense())
    else:  # any matrix with the same Gram matrix will do
        values, vectors = eigh(finite_or_zero(inner))
        residuals = to_host(vectors) * to_host(values)[..., None, :].clip(0) ** 0.5
    *batch, n, p = residuals.shape
    residuals = np.ascontiguousarray(np.moveaxis(residuals, -2, 0)).reshape(n, -1)
    _, first, sizes = np.unique(cells, return_index=True, return_counts=True)
    weights, on_cells = sizes[cells] ** -0.5, to_host(axes)[:, first] * sizes**0.5
    # The tested and the other axes explain the whole between them, so the fewer will do.
    directly = 2 * h <= len(on_cells)
    fewer = on_cells[:h] if directly else on_cells[h:]

    def explained(orders: np.ndarray, signs: np.ndarray | None) -> tuple[Array, Array]:
        count = len(orders)
        entries = weights[orders] if signs is None else weights[orders] * signs
        rows = cells[orders] * count + np.arange(count)[:, None]
        adding = csc_array((entries.T.ravel(), rows.T.ravel(), count * np.arange(n + 1)))
        sums = (adding @ residuals).reshape(len(sizes), -1)
        whole, part = (
            np.moveaxis(sum_squares(x, -2).reshape(count, *batch, p).sum(axis=-1), 0, -1)
            for x in (sums, matmul(fewer, sums))
        )
        return working(part if directly else whole - part, axes), working(whole, axes)

    return explained


def _rotation(design: Design, directions: Array, flips: bool) -> Array:
    """Turns the design's orthonormal columns so that the first ones span `directions`.

    A constant that no permutation moves is left out: the null model's residuals have none of it.
    """
    span = to_host(design.orthonormal)
    tested, constant = matmul(span.T, to_host(directions)), span.sum(axis=0)[:, None]
    k = len(tested)
    rotation = qr(np.hstack([tested, constant, np.eye(k)])[:, :k])[0]  # orthogonal at any rank
    if not flips and math.isclose(np.sum(constant**2), len(span), rel_tol=1e-12):
        rotation = np.delete(rotation, tested.shape[1], axis=1)
    return working(rotation, directions)
