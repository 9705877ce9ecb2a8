"""Allowing for skewed data, whose spread rises and falls with their mean.

A group of right-skewed values that happens to lie low also looks too steady, so its t is too large.
In a contrast of unequal groups that does not cancel. Under the null the variance is 1 − κt times
what the residuals show, where κ is the contrast's skewness. So the test's normal scores are lowered
by about −κt. They are never raised, and normal data are seldom touched.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hdsdr.backend.arrays import EPS, TINY, Array, finite_or_zero, namespace, pick, to_host, working
from hdsdr.backend.grouping import Grouping
from hdsdr.backend.kernels import matmul, sum_cubes, sum_squares
from hdsdr.blocks import Matrix
from hdsdr.design.between import Design, group_sums
from hdsdr.inference.rotation.plan import Plan
from hdsdr.inference.rotation.scale_bias import scale_bias

UNSEEN = 2  # a few principal axes show only part of it, and no jackknife helps them
FARTHEST, MOST_SHIFT = 3.0, 1.0  # of t and of a score: the data say little of their spread far off
MOST_HIDDEN = 0.3  # of the log of a spread: a tiny group can seem to be far off
MOST_BIAS = 1.0  # more comes of one gross outlier, which would then hide any effect
SLIGHT = 0.05  # in standard deviations of the statistic: a smaller bias is not worth a pass
CLEAR = 20  # n times the squared skewness, which normal data seldom reach


@dataclass(frozen=True, eq=False)
class Skewness:
    """Along some axes of the data, for the subjects of each of `Design.classes`."""

    design: Design
    means: Array
    """(..., k, axes)."""
    variances: Array
    """(..., classes, axes)."""
    skewness: Array
    """(..., 1, axes): that of all classes, less what normal data would show by chance."""
    spreads: Array
    """(..., classes, axes): the mean, in logs, of each axis's own spread and of that over all."""
    varying: Array
    """(..., 1): the number of axes that vary."""
    scaled: tuple[Matrix, Array] | None
    """The residuals and (..., 1, p) units, if the axes are variables that the test scales."""

    @classmethod
    def of(
        cls,
        design: Design,
        means: Array,
        powers: tuple[Array, Array],
        scaled: tuple[Matrix, Array] | None = None,
    ) -> Self:
        """From `class_powers`, which are zero along axes that do not vary."""
        xp, (squares, cubes) = namespace(means), powers
        n = np.bincount(design.classes.codes).clip(2)[:, None]
        precisions = (n - 2) / n * (n + 1) / (n - 1) * (n + 3) / 6  # of a normal sample's skewness
        chance = 1 / max(float(precisions.sum()), EPS)
        weights = working(chance * precisions * n * (n - 1) ** 0.5 / (n - 2).clip(1), means)
        skewness = xp.sum(finite_or_zero(weights * cubes / squares**1.5), axis=-2, keepdims=True)

        variances = squares / working(n - 1, means)
        # A class that does not vary, as with rare events, is taken to have missed them by chance.
        usual = xp.mean(variances, axis=-2, keepdims=True)
        sizes = xp.where(variances > EPS * usual, variances, usual) ** 0.5
        shares = finite_or_zero(sizes / xp.sum(sizes, axis=-2, keepdims=True))
        overall = xp.sum(shares, axis=-1, keepdims=True)
        varying, found = xp.sum(overall, axis=-2), sum_squares(skewness, -1)
        # The share that chance does not explain, after James and Stein.
        kept = xp.clip(1 - chance * (varying + 1) / (found + TINY), 0.0, 1.0)
        skewness, spreads = kept[..., None] * skewness, (shares * overall) ** 0.5
        return cls(design, means, variances, skewness, spreads, varying, scaled)

    def shift(self, plan: Plan, rows: Array) -> Array:
        """(..., tests): how much too high the normal scores of `rows` @ means may be.

        It goes with the mean of −κt over the axes, each weighted by its t².
        """
        xp, (owners, squares, cubes) = namespace(rows), _weights(self.design, plan)
        variances, spreads = (
            xp.reshape(pick(x, owners.ravel(), axis=-2), (*x.shape[:-2], *owners.shape, -1))
            for x in (self.variances, self.spreads)
        )
        errors = matmul(squares, variances) ** 0.5
        t = finite_or_zero(matmul(rows, self.means[..., None, :, :]) / errors)
        # A low mean hides a wide spread. Under the null, each class is so many of its own off.
        offsets = finite_or_zero(matmul((cubes / squares).mT, t / errors)) * variances**0.5
        hidden = xp.clip(-self.skewness[..., None, :, :] * offsets / 4, -MOST_HIDDEN, MOST_HIDDEN)
        spreads = spreads * xp.exp(hidden)  # half of its log is the axis's own
        imbalance = finite_or_zero(
            matmul(cubes, spreads * spreads * spreads) / matmul(squares, spreads * spreads) ** 1.5
        )
        weights = sum_squares(t, -2)
        each = -t.shape[-2] * self.skewness * xp.sum(imbalance * t, axis=-2)
        each = each / xp.clip(weights**0.5 / FARTHEST, 1.0, None)
        mean = finite_or_zero(xp.sum(weights * each, axis=-1) / xp.sum(weights, axis=-1))
        return xp.clip(mean if self.scaled else UNSEEN * mean, 0.0, MOST_SHIFT)

    def exposure(self, dimension: int) -> Array:
        """From 0 to 1: how far the skewness is both clear and enough to bias a whitened statistic.

        That bias is about the sum of the squared skewness of all `dimension` variables, over n.
        """
        xp, df, k = namespace(self.means), self.design.df, len(self.design.names)
        seen = 1.0 if self.scaled else self.skewness.shape[-1] / (UNSEEN * dimension)
        least = max(CLEAR / df, SLIGHT * df * k * seen)
        return xp.clip(sum_squares(self.skewness, -1) / least - 1, 0.0, 1.0)

    def unbiased(self, plan: Plan, rows: Array, *, paired: bool) -> Array:
        """The rows of one test, shrunk by any `scale_bias`."""
        if self.scaled is None or plan.parts is None:
            return rows
        xp, least = namespace(rows), SLIGHT * float(plan.parts.df.min()) * self.varying**0.5
        matters = sum_squares(self.skewness, -1) > least
        if not xp.any(matters):
            return rows
        weights = self.design.weights(plan.contrasts[0, ...])
        contrasts = matmul(rows[0, ...], self.means)
        in_scale = plan.in_scale(self.design, to_host(sum_squares(weights, -1)), paired=paired)
        in_scale = working(in_scale[:, None], weights)
        bias = scale_bias(*self.scaled, self.design, weights, in_scale, contrasts, self.variances)
        bias = xp.where(matters, xp.clip(bias[..., None], 0.0, MOST_BIAS), 0.0)
        return rows * (1 + bias)[..., None, None] ** -0.5


def class_powers(rows: Array, codes: np.ndarray, count: int) -> tuple[Array, Array]:
    """(..., count, p) sums of the squares and of the cubes of each class's rows."""
    xp, each = namespace(rows), Grouping.of(codes[:, 0], count).split(rows)
    squares, cubes = [sum_squares(x, -2) for x in each], [sum_cubes(x) for x in each]
    return xp.stack(squares, axis=-2), xp.stack(cubes, axis=-2)


def _weights(design: Design, plan: Plan) -> tuple[np.ndarray, Array, Array]:
    """Some (tests, parts) classes, with ∑ ‖c‖² and ∑ ‖c‖² c over their subjects' weights c."""
    xp, classes = namespace(plan.contrasts), design.classes
    if not plan.by_cell or plan.parts is None:
        weights = design.weights(plan.contrasts[0, ...])
        squares = sum_squares(weights, -1)[:, None]
        both = xp.concat([squares, squares * weights], axis=1)
        sums = group_sums(both, classes.codes[:, None], classes.count).mT[None, ...]
        return np.arange(classes.count)[None], sums[:, :1, :], sums[:, 1:, :]
    owners = np.zeros(len(design.names), np.intp)
    owners[design.saturated] = classes.codes
    squares = sum_squares(plan.loadings, -2)[:, None, :]
    roots = working((plan.parts.df[:, None, :] + 1) ** 0.5, squares)
    return owners[plan.cells], squares, squares * plan.loadings / roots
