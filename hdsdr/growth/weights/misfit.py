"""Two tests of whether the basis describes the means."""

from hdsdr.backend.arrays import Array, namespace, working
from hdsdr.backend.kernels import gram, matmul, squared_norm, sum_squares
from hdsdr.backend.tails import f_tail
from hdsdr.design.between import Design
from hdsdr.growth.weights.ridge import Split
from hdsdr.inference.hypothesis import Hypothesis
from hdsdr.inference.outcome import Outcome
from hdsdr.inference.rotation import Rotations
from hdsdr.inference.rotation.effort import Effort
from hdsdr.inference.rotation.tall import Tall
from hdsdr.inference.rotation.wide import Wide
from hdsdr.linalg.symmetric import spectral_pinv


def lack_of_fit(split: Split, groups: Array, effort: Effort) -> Outcome:
    """The default test that what the basis leaves of these contrasts of groups has mean zero."""
    xp, design, (p, q) = namespace(groups), split.problem.design, split.basis.shape
    kind, known = (Tall, split.cells) if split.cells else (Wide, (split.gram, split.product))
    side = kind(split.rest, split.rest_means.mT, design, p - q, known=known)
    outcome = Rotations(design, side, effort, sum_squares(split.scores, -1)).test(groups)
    if not xp.any(split.is_empty):
        return outcome
    # With no variation outside the basis, the means either lie in it or do not.
    left = matmul(design.orthonormal_rows(groups), design.standardized(side.means))
    certain = working(split.problem.is_rounding(squared_norm(left) / 100))
    return outcome._replace(pvalue=xp.where(split.is_empty, certain, outcome.pvalue))


def hausman(
    design: Design, move: Array, noise: Array, hypothesis: Hypothesis, most_rank: int
) -> tuple[Array, Array]:
    """The p-value for a weight's having moved the coefficients by no more than its `noise`.

    Also the part of the move that exceeds noise, squared, in the form of `Covariance.noise`. It
    estimates the bias from a misfit too mild for any test to reject.
    """
    xp = namespace(move)
    inverse, rank = spectral_pinv(design.classes.pooled(noise), 1e-10)
    rank = xp.clip(rank, 1.0, float(min(most_rank, design.df)))
    # Classes may differ in the size of this noise; its shape is pooled.
    sizes = xp.sum(inverse[..., None, :, :] * noise, axis=(-2, -1)) / rank[..., None]
    (first, second), count = hypothesis.weights, hypothesis.rows.shape[-2]
    # A ratio of sums, since a small class knows its own size too poorly to be divided by it.
    total = xp.sum(first * sizes, axis=-1)
    shift = matmul(move, hypothesis.rows.mT) * (count / total)[..., None, None] ** 0.5
    statistic = xp.sum(shift * matmul(inverse, shift), axis=(-2, -1))
    squares = xp.sum(second * sizes[..., None] * sizes[..., None, :], axis=(-2, -1))
    df1, df2 = rank * total**2 / squares, design.df - rank + 1
    ratio = statistic * df2 / (design.df * rank * count)
    share = xp.where(ratio > 1, 1 - 1 / ratio, 0.0)  # James and Stein's
    excess = share[..., None, None] * gram(shift.mT) / count
    return f_tail(ratio, df1, df2), sizes[..., None, None] * excess[..., None, :, :]
