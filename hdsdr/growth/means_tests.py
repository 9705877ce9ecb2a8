"""The tests behind `manova`, each from the group means and one more pass."""

import numpy as np

from hdsdr.backend.arrays import TINY, Array, diagonal, namespace, pick, to_host, trace, working
from hdsdr.backend.kernels import add_gram, matmul, mirror, squared_norm, sum_squares, updated_gram
from hdsdr.backend.random import child
from hdsdr.backend.tails import normal_tail
from hdsdr.growth.design import Design
from hdsdr.growth.problem import Fault, Problem, choose, with_fault
from hdsdr.growth.spread import Spread, gram_and_spread
from hdsdr.growth.statistics import (
    CLASSICAL,
    Hypothesis,
    Outcome,
    classical,
    tail_outcome,
    trace_test,
)
from hdsdr.growth.unequal import unequal_test

POOLED = (*CLASSICAL, "dempster", "l2", "schott", "fhw", "srivastava_du", "permutation")
UNPOOLED = ("f_unequal", "l2_unequal")
PERMUTED_SIZE = 2**22  # values in one round of permutations


def compare_means(
    problem: Problem,
    rows: Array,
    method: str,
    permutations: int,
    seed: np.random.SeedSequence,
) -> tuple[Array, Outcome, Array]:
    """The means, the outcome and the fault, for the hypothesis rows @ means = 0."""
    design, p = problem.design, problem.source.shape[-1]
    hypothesis = Hypothesis.of(design, rows)
    contrasts = matmul(hypothesis.rows, problem.means).mT
    thin = contrasts if method == "permutation" and problem.source.wide else None
    short_gram, product, spread = gram_and_spread(problem.residuals, design, thin)
    total = trace(short_gram)
    fault = with_fault(problem.fault, problem.is_rounding(total), Fault.NO_VARIATION)

    if method in CLASSICAL or (method == "auto" and design.pooled and p <= design.df / 2):
        scatter = problem.scatter(short_gram)
        outcome = classical(
            method.replace("auto", "wilks"), scatter.whiten(contrasts), p, design.df
        )
        regular = scatter.root.rank == p
        if method == "auto":
            outcome = choose(regular, outcome, trace_test(contrasts, spread, hypothesis))
        else:
            fault = with_fault(fault, ~regular, Fault.SINGULAR)
    elif method == "auto" and not design.pooled:
        units = None if problem.source.wide else _units(problem, short_gram)
        outcome = unequal_test(contrasts, spread, hypothesis, units)
    elif method in ("schott", "fhw"):
        outcome = _normal_limit(method, contrasts, spread)
    elif method == "srivastava_du":
        outcome = _srivastava_du(problem, contrasts, short_gram)
    elif method == "permutation":
        outcome = _permutation(
            problem, hypothesis, contrasts, short_gram, product, permutations, seed
        )
    else:
        outcome = trace_test(contrasts, spread, hypothesis, l2=method.startswith("l2"))
    return problem.means, outcome, fault


def _units(problem: Problem, scatter: Array) -> Array:
    """One over the spread of each variable, and 0 for those that do not vary."""
    return _inverse_roots(diagonal(scatter), problem.rounding)


def _inverse_roots(squares: Array, rounding: Array) -> Array:
    return namespace(squares).where(squares > rounding**2, squares**-0.5, 0.0)


def _normal_limit(method: str, contrasts: Array, spread: Spread) -> Outcome:
    """Schott's test (Bai and Saranadasa's for two groups), or Fujikoshi, Himeno and Wakaki's."""
    h, df, size = contrasts.shape[-1], spread.df[..., 0], spread.traces[..., 0]
    if method == "schott":
        variance = (1 + h / df) * spread.unbiased()[1][..., 0, 0]
    else:
        variance = spread.products[..., 0, 0] - size**2 / df
    statistic = (squared_norm(contrasts) / spread.unit - h * size) / (2 * h * variance) ** 0.5
    return tail_outcome(method, statistic, normal_tail(statistic))


def _srivastava_du(problem: Problem, contrasts: Array, short_gram: Array) -> Outcome:
    """The trace test on standardised variables, leaving out any that do not vary."""
    xp, df, h = namespace(contrasts), problem.design.df, contrasts.shape[-1]
    if problem.source.wide:
        along = [contrasts, problem.rounding[..., None]]
        correlations, between = problem.residuals.reduce(_standardized, along)
        correlations = mirror(correlations)
    else:
        units = _units(problem, short_gram)[..., None]
        correlations, between = units * short_gram * units.mT, squared_norm(units * contrasts)
    p, squares = xp.round(trace(correlations)), squared_norm(correlations)
    variance = 2 * h * (squares - p**2 / df) * (1 + squares / p**1.5)
    statistic = (df * between - df * p * h / (df - 2)) / variance**0.5
    return tail_outcome("srivastava_du", statistic, normal_tail(statistic))


def _standardized(columns: Array, contrasts: Array, rounding: Array) -> tuple[Array, Array]:
    units = _inverse_roots(sum_squares(columns, -1)[..., None], rounding)
    return add_gram(units * columns), squared_norm(units * contrasts)


def _permutation(
    problem: Problem,
    hypothesis: Hypothesis,
    contrasts: Array,
    short_gram: Array,
    product: Array | None,
    count: int,
    seed: np.random.SeedSequence,
) -> Outcome:
    """Freedman and Lane's test of the ratio of the between and within sums of squares.

    Permuting the rows of the design equals permuting those of the null model's residuals, so
    wide data are needed only through their Gram matrix.
    """
    xp, design, h = namespace(short_gram), problem.design, hypothesis.rows.shape[0]
    directions = matmul(design.solver.mT, hypothesis.rows.mT)
    null = problem.residuals.minus(-directions, contrasts.mT)
    inner = None if product is None else updated_gram(short_gram, product, contrasts, directions)
    within, between = trace(short_gram), squared_norm(contrasts)
    total, observed = within + between, between / (within + TINY)

    generator, signs = (np.random.default_rng(child(seed, i)) for i in (0, 1))
    # No permutation changes the overall mean, so a hypothesis about it flips signs as well.
    flips = bool(xp.any(xp.abs(xp.sum(directions, axis=0)) > 1e-6))
    axes = _moved_axes(design, directions, flips)
    (k, n), exceeded = axes.shape, xp.zeros_like(within)
    step = max(1, PERMUTED_SIZE // (n * k * int(np.prod(within.shape))))
    for start in range(0, count, step):
        size = min(step, count - start)
        orders = generator.permuted(np.tile(np.arange(n), (size, 1)), axis=1)
        x = pick(axes, orders.ravel(), axis=1)
        if flips:
            x = x * working(signs.choice([-1, 1], size * n), x)
        x = xp.reshape(x, (-1, n)).mT
        if inner is None:
            squares = sum_squares(null.transposed_times(x), -2)
        else:
            squares = xp.sum(x * matmul(inner, x), axis=-2)
        squares = xp.reshape(squares, (*within.shape, k, size))
        left = total[..., None] - xp.sum(squares, axis=-2)
        larger = xp.sum(squares[..., :h, :], axis=-2) >= (1 - 1e-9) * observed[..., None] * left
        exceeded = exceeded + xp.sum(working(larger), axis=-1)
    return tail_outcome("permutation", observed * design.df / h, (1 + exceeded) / (1 + count))


def _moved_axes(design: Design, directions: Array, flips: bool) -> Array:
    """Orthonormal rows that span the design, with the span of `directions` first.

    A constant that no permutation moves is left out: the null model's residuals have none of it.
    """
    span = to_host(design.orthonormal)
    tested, constant = matmul(span.T, to_host(directions)), span.sum(axis=0)[:, None]
    fixed = not flips and np.isclose(np.sum(constant**2), len(span), rtol=1e-12)
    rotation = np.linalg.qr(np.hstack([tested, constant]), mode="complete")[0]
    rotation = np.delete(rotation, tested.shape[1], axis=1) if fixed else rotation
    return working(np.ascontiguousarray(matmul(span, rotation).T), directions)
