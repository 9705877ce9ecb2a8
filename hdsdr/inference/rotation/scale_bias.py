"""The bias that comes of scaling skewed variables by their own spread, estimated by the jackknife.

The trace statistic is ∑ z′f over the variables, with f = z / (‖z‖² + q), where q is a weighted
sum of squared residuals. Under the null its mean is the covariance of z and f. Leaving out one
subject at a time estimates that for any law, whereas the rotation test allows for its value for
normal data. The difference is small for one variable, but it adds up.
"""

from typing import NamedTuple

import numpy as np

from hdsdr.backend.arrays import TINY, Array, finite_or_zero, namespace, pick
from hdsdr.backend.kernels import matmul, sum_squares
from hdsdr.blocks import Matrix
from hdsdr.design.between import Design, group_sums

LEAST_LEFT = 1e-3  # of a variance, by any one subject


class _Subjects(NamedTuple):
    weights: Array
    in_scale: Array
    room: Array
    """1 − leverage."""
    classes: np.ndarray


class _Variables(NamedTuple):
    units: Array
    contrasts: Array
    variances: Array
    """Of each class."""
    rest: Array
    """q."""


def scale_bias(
    residuals: Matrix,
    units: Array,
    design: Design,
    weights: Array,
    in_scale: Array,
    contrasts: Array,
    variances: Array,
) -> Array:
    """As a share of the statistic's mean, for (..., h, p) contrasts with (n, h) `weights`.

    `in_scale` is (n, 1): how much of each subject's variance is in q. The contrasts and the
    classes' `variances` are in the (..., 1, p) `units`.
    """
    xp, codes, room = namespace(weights), design.classes.codes[:, None], design.one_minus_leverage
    noise, rest = (
        matmul(group_sums(x, codes, design.classes.count).mT, variances)
        for x in (sum_squares(weights, -1)[:, None], in_scale)
    )
    subjects = _Subjects(weights, in_scale, xp.where(room > 0, room, 1.0), codes)
    variables = _Variables(units, contrasts, variances, rest)
    residuals = residuals.in_small_blocks()
    if residuals.source.wide:
        bias = residuals.reduce(_of_columns, [x.mT for x in variables], subjects)
    else:
        bias = residuals.reduce(_of_rows, subjects, variables)
    whole = sum_squares(contrasts, -2)[..., None, :] + rest + TINY
    return finite_or_zero(bias / xp.sum(noise / whole, axis=(-2, -1)))


def _of_columns(block: Array, *rest: Array) -> Array:
    return _bias(block.mT, _Subjects(*rest[4:]), _Variables(*(x.mT for x in rest[:4])))


def _of_rows(block: Array, *rest: Array) -> Array:
    return _bias(block, _Subjects(*rest[:4]), _Variables(*rest[4:]))


def _bias(rows: Array, subjects: _Subjects, variables: _Variables) -> Array:
    xp, (weights, in_scale, room, classes) = namespace(rows), subjects
    units, contrasts, variances, rest = variables
    rows, squares = rows * units, sum_squares(contrasts, -2)[..., None, :]
    own_variance, along = rows * rows / room, rows * matmul(weights, contrasts)
    own, whole = own_variance * sum_squares(weights, -1)[:, None], squares + rest + TINY

    # Without a subject, the variance of a class of n moves by n / (n − 2) times what that one adds.
    growth = in_scale * xp.where(room > 0.5 + 1e-9, 1 / (2 * room - 1), 0.0)
    change = growth * (pick(variances, classes[:, 0], axis=-2) - own_variance)
    rest = xp.maximum(rest + change, LEAST_LEFT * rest)
    without = xp.abs(squares + (own - 2 * along) / room) + rest + TINY
    jackknife = along / whole - (along - own) / without
    normal = (own - 2 * along * along / (whole * room)) / whole
    return xp.sum(jackknife - normal, axis=(-2, -1))
