"""The tests behind `manova`, each from the group means and one more pass."""

import numpy as np

from hdsdr.backend.arrays import Array, diagonal, namespace, side_by_side, trace
from hdsdr.backend.kernels import add_gram, matmul, mirror, squared_norm, sum_squares
from hdsdr.backend.tails import normal_tail
from hdsdr.inference.classical import classical
from hdsdr.inference.hypothesis import Hypothesis
from hdsdr.inference.outcome import CLASSICAL, Outcome, tail_outcome
from hdsdr.inference.rotation import Rotations
from hdsdr.inference.rotation.side import inverse_roots
from hdsdr.inference.trace_test import trace_test
from hdsdr.inference.traces import CovarianceTraces, gram_and_traces
from hdsdr.linear.faults import Fault, with_fault
from hdsdr.linear.problem import Problem
from hdsdr.multivariate.permutation import permutation_test

POOLED = (*CLASSICAL, "dempster", "l2", "schott", "fhw", "srivastava_du", "permutation")
UNPOOLED = ("f_unequal", "l2_unequal")


def compare_means(
    problem: Problem,
    hypotheses: list[Array],
    method: str,
    permutations: int,
    seed: np.random.SeedSequence,
) -> tuple[Array, list[Outcome], Array]:
    """The means, the outcome of each hypothesis rows @ means = 0, and the fault."""
    design, p, fault = problem.design, problem.source.shape[-1], problem.fault
    if method == "auto":
        rotations = Rotations.of(problem, own_units=True)
        fault = with_fault(fault, problem.is_rounding(rotations.side.total), Fault.NO_VARIATION)
        return problem.means, rotations.tests(hypotheses), fault

    tested = [Hypothesis.of(design, rows) for rows in hypotheses]
    contrasts = [matmul(hypothesis.rows, problem.means).mT for hypothesis in tested]
    thin = side_by_side(*contrasts) if method == "permutation" and problem.source.wide else None
    short_gram, product, traces = gram_and_traces(problem.residuals, design, thin)
    fault = with_fault(fault, problem.is_rounding(trace(short_gram)), Fault.NO_VARIATION)
    if method in CLASSICAL:
        scatter = problem.scatter(short_gram)
        outcomes = [classical(method, scatter.whiten(z), p, design.df) for z in contrasts]
        fault = with_fault(fault, scatter.root.rank != p, Fault.SINGULAR)
    elif method in ("schott", "fhw"):
        outcomes = [_normal_limit(method, z, traces) for z in contrasts]
    elif method == "srivastava_du":
        outcomes = [_srivastava_du(problem, z, short_gram) for z in contrasts]
    elif method == "permutation":
        outcomes = []
        for hypothesis, z in zip(tested, contrasts, strict=True):
            h, own = z.shape[-1], None
            if product is not None:
                own, product = product[..., :h], product[..., h:]
            outcomes.append(
                permutation_test(problem, hypothesis, z, short_gram, own, permutations, seed)
            )
    else:
        l2, each = method.startswith("l2"), zip(contrasts, tested, strict=True)
        outcomes = [trace_test(z, traces, hypothesis, l2) for z, hypothesis in each]
    return problem.means, outcomes, fault


def _normal_limit(method: str, contrasts: Array, moments: CovarianceTraces) -> Outcome:
    """Schott's test (Bai and Saranadasa's for two groups), or Fujikoshi, Himeno and Wakaki's."""
    h, df, size = contrasts.shape[-1], moments.df[..., 0], moments.traces[..., 0]
    if method == "schott":
        variance = (1 + h / df) * moments.unbiased()[1][..., 0, 0]
    else:
        variance = moments.products[..., 0, 0] - size**2 / df
    statistic = (squared_norm(contrasts) / moments.unit - h * size) / (2 * h * variance) ** 0.5
    return tail_outcome(method, statistic, normal_tail(statistic))


def _srivastava_du(problem: Problem, contrasts: Array, short_gram: Array) -> Outcome:
    """The trace test on standardised variables, leaving out any that do not vary."""
    xp, df, h = namespace(contrasts), problem.design.df, contrasts.shape[-1]
    if problem.source.wide:
        along = [contrasts, problem.rounding[..., None]]
        correlations, between = problem.residuals.reduce(_standardized, along)
        correlations = mirror(correlations)
    else:
        units = inverse_roots(diagonal(short_gram), problem.rounding**2)[..., None]
        correlations, between = units * short_gram * units.mT, squared_norm(units * contrasts)
    p, squares = xp.round(trace(correlations)), squared_norm(correlations)
    variance = 2 * h * (squares - p**2 / df) * (1 + squares / p**1.5)
    statistic = (df * between - df * p * h / (df - 2)) / variance**0.5
    return tail_outcome("srivastava_du", statistic, normal_tail(statistic))


def _standardized(columns: Array, contrasts: Array, rounding: Array) -> tuple[Array, Array]:
    units = inverse_roots(sum_squares(columns, -1)[..., None], rounding**2)
    return add_gram(units * columns), squared_norm(units * contrasts)


def check_exists(method: str, p: int, df: int, h: int, within: int = 1) -> None:
    """With `subjects`, each variable is there once for each of the contrasts `within` them."""
    least = p * within + (method == "hotelling_lawley" and min(p * within, h) > 1)
    if method in CLASSICAL and df < least:
        each = f" in each of {within} contrasts within subjects," * (within > 1)
        raise ValueError(
            f"the {method} test does not exist for {p} variable{'s' * (p > 1)}{each} and {df} "
            "residual degrees of freedom; use method='auto' or 'f_unequal', which work for any p"
        )
    if method not in (*CLASSICAL, "permutation") and df < 2 + (method == "srivastava_du"):
        raise ValueError(f"too few subjects: they leave {df} residual degrees of freedom")
