"""Which variables carry an effect, with the family's error controlled under any correlation.

Each variable has the statistic F = ‖z‖² / v, where z holds its contrasts and v is the sandwich
estimate of their summed variance. The null law of the largest F comes from rotating the contrasts
and their replicates, the same way for all variables, which keeps their correlation. Stepping down
then drops from that maximum the variables that rank above.

References
----------
Langsrud, Ø. (2005). Rotation tests. Statistics and Computing 15, 53–60.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hdsdr.backend.arrays import TINY, Array, cuts, namespace, working
from hdsdr.backend.kernels import matmul, sum_squares
from hdsdr.backend.tails import on_host
from hdsdr.design.between import Design
from hdsdr.inference.pointwise import weighted_squares
from hdsdr.inference.rotation.plan import Plan
from hdsdr.inference.rotation.planning import whole_plan
from hdsdr.inference.rotation.rotations import ROUNDING_MARGIN, Rotations
from hdsdr.linear.problem import Problem
from hdsdr.linear.transforms import stratum_for_test

STEP = 16  # each step down takes this part of the variables that are left
SLAB_VALUES = 2**20


class Drivers(NamedTuple):
    """Each is (..., p)."""

    effect: Array
    statistic: Array
    pvalue_adjusted: Array


def find_drivers(problem: Problem, hypothesis: Array, count: int) -> Drivers:
    """For `hypothesis` @ means = 0, by `count` rotations."""
    xp, (*batch, _, p) = namespace(hypothesis), problem.means.shape
    reduced, rows = stratum_for_test(problem, hypothesis, "auto")
    design, rotations = reduced.design, Rotations.of(reduced, own_units=True)
    rotations = replace(rotations, effort=rotations.effort._replace(rotating_share=1.0))
    plan, weights = _plan(design, design.orthonormal_rows(rows), rotations)
    contrasts = matmul(design.on_columns(plan.contrasts[0, ...]), reduced.means)
    replicates = rotations.replicates(plan)

    def by_variable(squares: Array) -> Array:  # a subject's several rows lie side by side
        return xp.sum(xp.reshape(squares, (*batch, -1, p)), axis=-2)

    noise = by_variable(weighted_squares(reduced.residuals, weights)[..., 0])
    varies = noise > by_variable(ROUNDING_MARGIN * reduced.rounding) ** 2 * xp.max(weights)
    statistic = xp.where(varies, by_variable(sum_squares(contrasts, -2)) / noise, math.nan)
    stack = xp.concat([contrasts, replicates], axis=-2)
    stack = xp.reshape(stack, (*batch, stack.shape[-2] // rows.shape[0], -1, p))
    return Drivers(_effects(problem, hypothesis), statistic, _step_down(stack, statistic, count))


def _plan(design: Design, contrasts: Array, rotations: Rotations) -> tuple[Plan, Array]:
    """How to replicate the contrasts, and (n, 1) weights of the squares in their variance."""
    xp, h, room = namespace(contrasts), contrasts.shape[0], design.one_minus_leverage
    plan = whole_plan(design, contrasts, rotations.effort)
    if plan.copies:
        shares = sum_squares(design.weights(contrasts), -1)[:, None]
        return plan, xp.where(room > 0, shares / room, 0.0)
    if design.df < h:
        raise ValueError(
            f"too few subjects for drivers: {h} contrasts need as many residual degrees of "
            f"freedom, and there are {design.df}"
        )
    copies = min(design.df // h, max(1, rotations.effort.most_values // h))
    return plan._replace(copies=copies, cells=None), 0 * room + h / design.df


def _effects(problem: Problem, rows: Array) -> Array:
    """One contrast's estimate; for several, the root mean square of what they add to the fit."""
    if rows.shape[0] == 1:
        return matmul(rows, problem.means)[..., 0, :]
    design = problem.design
    contrasts = matmul(design.on_columns(design.orthonormal_rows(rows)), problem.means)
    return (sum_squares(contrasts, -2) / problem.source.shape[-2]) ** 0.5


def _step_down(stack: Array, statistic: Array, count: int) -> Array:
    """Adjusted p-values from (..., m, h, p) contrasts and replicates; NaN where `statistic` is."""
    xp, (*batch, m, h, p) = namespace(stack), stack.shape
    known = ~xp.isnan(statistic)
    # As shares of a variable's sum of squares, which no rotation changes.
    shares = xp.where(known, statistic / (statistic + m - 1), 0.0)
    norms = (xp.sum(stack * stack, axis=(-3, -2)) + TINY) ** 0.5
    stack = stack * xp.where(known, 1 / norms, 0.0)[..., None, None, :]
    order = xp.argsort(shares, axis=-1)
    shares = xp.take_along_axis(shares, order, axis=-1)
    stack = xp.take_along_axis(stack, order[..., None, None, :], axis=-1)

    directions = np.random.default_rng(0).standard_normal((count, m))
    directions = working(directions / np.linalg.norm(directions, axis=1, keepdims=True), stack)
    largest, exceeded, start = 0 * matmul(directions, stack[..., 0, :1]), [], 0
    while start < p:
        size, maxima = math.ceil((p - start) / STEP), [largest]
        slabs = cuts(size, SLAB_VALUES // (math.prod(batch) * count * h))
        slabs = [slice(start + slab.start, start + slab.stop) for slab in slabs]
        for slab in slabs:
            turned = matmul(directions, xp.reshape(stack[..., slab], (*batch, m, -1)))
            squares = sum_squares(xp.reshape(turned, (*batch, count, h, -1)), -2)
            maxima.append(xp.max(squares, axis=-1, keepdims=True))
        largest, start = xp.max(xp.concat(maxima, axis=-1), axis=-1, keepdims=True), start + size
        exceeded += [
            xp.count_nonzero(largest >= shares[..., None, slab], axis=-2) for slab in slabs
        ]
    pvalues = (1 + working(xp.concat(exceeded, axis=-1))) / (1 + count)
    pvalues = on_host(lambda x: np.maximum.accumulate(x[..., ::-1], axis=-1)[..., ::-1], pvalues)
    return xp.where(
        known, xp.take_along_axis(pvalues, xp.argsort(order, axis=-1), axis=-1), math.nan
    )
