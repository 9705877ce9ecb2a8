"""The errors of least squares at each time by itself, in one pass for any number of times."""

import math

from hdsdr.backend.arrays import Array, filled, identity, namespace, side_by_side, working
from hdsdr.backend.kernels import matmul
from hdsdr.blocks.matrix import Matrix
from hdsdr.blocks.trees import tree_concat
from hdsdr.design.repeated import RepeatedDesign
from hdsdr.inference.kronecker import Covariance, Shares
from hdsdr.linear.problem import Problem
from hdsdr.linear.transforms import by_subject


def pointwise_errors(problem: Problem, groups: Array) -> tuple[Array, Array]:
    """(..., p, h) standard errors of `groups` @ means, and their degrees of freedom.

    They are those of the identity weight, from just the diagonal of its covariance.
    """
    design, classes = problem.design, problem.design.classes
    if isinstance(design, RepeatedDesign):
        each = (by_subject(problem, groups[j : j + 1, :]) for j in range(groups.shape[0]))
        return tree_concat([pointwise_errors(*reduced) for reduced in each], axis=-1)
    xp, (n, k), rest = namespace(groups), design.matrix.shape, design.one_minus_leverage
    # With a covariance of ones, the shares are the design's part of any variance.
    unit = Covariance(
        filled((classes.count, 1, 1), 1.0, groups),
        classes.df,
        filled((k, k), 0.0, groups),
        filled((n, 1), 1.0, groups),
    )
    (_, between), *subjects = unit.shares(design, identity(1, groups), groups).factors
    members = working(classes.members(), groups)
    weights = side_by_side(members / classes.sizes, *(own for _, own in subjects))
    weights = members / design.df if design.pooled else weights * xp.where(rest > 0, 1 / rest, 0.0)
    sums = weighted_squares(problem.residuals, weights).mT
    varies = (
        xp.sum(sums[..., : classes.count, :], axis=-2, keepdims=True) * n
        > problem.rounding[..., None, :] ** 2
    )
    sums = xp.where(varies, sums, math.nan)
    factors = [(sums[..., : classes.count, :], between)]
    factors += [
        (sums[..., classes.count :, :], identity(groups.shape[0], groups)) for _ in subjects
    ]
    return Shares(factors).errors(unit.degrees(design, groups))


def weighted_squares(residuals: Matrix, weights: Array) -> Array:
    """(R ∘ R)′ @ weights."""
    residuals = residuals.in_small_blocks()
    if residuals.source.wide:
        return residuals.map(_of_columns, shared=[weights])
    return residuals.reduce(_of_rows, [weights])


def _of_columns(columns: Array, weights: Array) -> Array:
    return matmul(columns * columns, weights)


def _of_rows(rows: Array, weights: Array) -> Array:
    return _of_columns(rows.mT, weights)
