"""Permutation tests of dimension, which hold at any p and any ridge.

The scores are permuted against the whitened rows with their first m directions removed. Every
statistic is built from products with the scores, so all the permutations share those products and
none needs a refit. Where rows are grouped, each group's mean score goes to another group, and the
deviations from it are permuted within the group.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator, SeedSequence

from hdsdr.backend.arrays import TINY, Array, diagonal, namespace, pick, to_host, working
from hdsdr.backend.kernels import matmul, squared_norm, subtract_product, sum_squares
from hdsdr.backend.random import child
from hdsdr.reduction.fit import Fit, make_scores
from hdsdr.reduction.inference.asymptotic import pairs, quadratic_features, quadratic_gram
from hdsdr.reduction.moments.folds import canonical_order, run_lengths
from hdsdr.reduction.moments.scores import centred
from hdsdr.reduction.moments.tuning import candidate_ridges

LADDER = 4  # ridges tried together against m = 0
BATCH_VALUES = 2**21  # of permuted scores at a time
FIRST_LOOK = 49  # permutations
OVERWHELMING = 15  # estimated standard deviations; 10 true ones have a chance under 1% (Cantelli)
HOPELESS = 0.1  # a first p-value from which the full one cannot come down to 1%
TIES = 1e-8  # standard deviations within which a statistic counts as equalled


class Null(NamedTuple):
    """What is left to test when there are m directions."""

    tail: Array
    """The whitened rows without those directions."""
    scores: Array
    removed: Array
    """Whitened columns that the fit took out of the scores."""
    quadratic: bool
    """Whether to test the second moments or the means."""


class Form(NamedTuple):
    """A quadratic form g′K g in the scores of the n rows."""

    of: Callable[[Array], Array]
    """Its value for each column g."""
    diagonal: Array


def permutation_pvalues(
    fit: Fit, permutations: int, seed: SeedSequence, *, verdicts: bool = False
) -> Iterator[float]:
    """(1 + exceedances) / (1 + permutations) for m = 0, 1, ..., each when it is asked for.

    With `verdicts`, only their side of 1% matters, and a few permutations often settle that.
    """
    rows = fit.rows()
    order = canonical_order(fit.response, sum_squares(rows, -1))
    # Residuals differ between replicates in step with X, so groups permute the response itself.
    scores = (
        fit.scores if fit.response.groups is None else make_scores(fit.response, fit.settings, rows)
    )
    rows, dense = pick(rows, order), pick(scores.dense(), order)
    sizes = None if fit.response.groups is None else run_lengths(fit.response.groups[order])
    for m in range(fit.most):
        nulls = [null_hypothesis(fit, rows, dense, m)]
        if fit.method.second_order and fit.kernel.means is not None and m < fit.scores.df:
            nulls.append(trend_hypothesis(fit, nulls[0].tail, dense, m))
        tests = [
            _statistics(fit, null._replace(tail=tail), m, sizes, child(seed, m))
            for tail in (_ladder(fit, rows) if m == 0 else [nulls[0].tail])
            for null in nulls
        ]
        found = _draw(tests, FIRST_LOOK if verdicts else permutations, m)
        if verdicts and _lead(found) > OVERWHELMING:
            yield 0.0
            continue
        if verdicts and _pvalue(found) < HOPELESS:
            more = _draw(tests, permutations - FIRST_LOOK, m)
            found = np.concatenate([found, more[..., 1:]], axis=-1)
        yield _pvalue(found)


def _draw(tests: list[Callable[[int], np.ndarray]], count: int, m: int) -> np.ndarray:
    """(tests, sums, 1 + count) statistics, the observed ones first."""
    found = np.array(np.broadcast_arrays(*(test(count) for test in tests)))
    # Fitted directions bias the sum over pairs up, and heavy tails the whole sum: ask both.
    return found if m else found[:, :1]


def _pvalue(found: np.ndarray) -> float:
    """That of the best test, for the sum that gives the larger one."""
    largest = np.max(_standardised(found, found), axis=0)
    return float(np.mean(largest >= largest[:, :1] - TIES, axis=1).max())


def _lead(found: np.ndarray) -> float:
    """How many standard deviations the observed statistics lie above the permuted ones."""
    if np.any(np.ptp(found[..., 1:], axis=-1) <= TIES * np.abs(found[..., 0])):
        return 0.0  # their variance says nothing
    return float(_standardised(found[..., :1], found[..., 1:]).max(axis=0).min())


def _standardised(values: np.ndarray, sample: np.ndarray) -> np.ndarray:
    sd = sample.std(axis=-1, keepdims=True) + TINY
    return (values - sample.mean(axis=-1, keepdims=True)) / sd


def null_hypothesis(fit: Fit, rows: Array, scores: Array, m: int) -> Null:
    leading = fit.vectors[:, :m]
    tail = subtract_product(rows, matmul(rows, leading), leading.mT) if m else rows
    if not fit.method.second_order:
        return trend_hypothesis(fit, tail, scores, m)
    return Null(tail, scores, rows if fit.method.residual else rows[:, :0], quadratic=True)


def trend_hypothesis(fit: Fit, tail: Array, scores: Array, m: int) -> Null:
    """For the means alone: the scores whose trend lies mostly outside the first m directions."""
    if m:
        xp, means = namespace(tail), fit.means
        mixes, inside, _ = xp.linalg.svd(matmul(means, fit.vectors[:, :m]), full_matrices=True)
        if fit.method.second_order:  # a direction kept for its variance may carry no trend
            whole = sum_squares(matmul(mixes[:, :m].mT, means), -1)
            m = int(xp.count_nonzero(2 * inside**2 > whole))
        scores = matmul(scores, mixes)
    return Null(tail, scores[:, m:], scores[:, :m], quadratic=False)


def _ladder(fit: Fit, rows: Array) -> Iterator[Array]:
    """A tuned ridge has seen the response, so the test takes the best of a few that have not."""
    if fit.tuning is None or fit.principal is None:
        yield rows
        return
    variances = fit.principal.variances
    for ridge in candidate_ridges(variances, LADDER):
        yield rows * ((variances + fit.ridge) / (variances + float(ridge))) ** 0.5


def _statistics(
    fit: Fit, null: Null, m: int, sizes: np.ndarray | None, seed: SeedSequence
) -> Callable[[int], np.ndarray]:
    """Gives `_sizes` of the scores as they are, followed by those of so many new permutations."""
    tail, scores, removed, quadratic = null
    xp, (n, c) = namespace(tail), scores.shape
    # Elliptical X ties a row's length to the fitted indices.
    form = _quadratic_form(tail, less_length=0 < m < fit.rank - 2) if quadratic else None
    rng, batch = np.random.default_rng(seed), max(1, BATCH_VALUES // (n * c))
    own = scores if sizes is None else _beyond(removed, scores)
    observed = _sizes(fit, tail, form, own, c)

    def draw(count: int) -> np.ndarray:
        found = [observed]
        for done in range(0, count, batch):
            permuted = _permuted(scores, sizes, min(batch, count - done), rng)
            # Or the observed scores would be special even under the null.
            found.append(_sizes(fit, tail, form, _beyond(removed, permuted), c))
        return to_host(xp.concat(found, axis=1))

    return draw


def _quadratic_form(tail: Array, *, less_length: bool) -> Form:
    """That of the centred products v v′, less their regression on |v|² if `less_length`."""
    length = centred(sum_squares(tail, -1)[:, None])

    def adjusted(x: Array) -> Array:
        if not less_length:
            return x
        return subtract_product(x, length, matmul(length.mT, x) / (squared_norm(length) + TINY))

    if pairs(tail.shape[1]) <= tail.shape[0]:
        features = adjusted(quadratic_features(tail))
        return Form(lambda g: sum_squares(matmul(features.mT, g), -2), sum_squares(features, -1))
    xp, inner = namespace(tail), quadratic_gram(tail)
    for _ in range(2):
        inner = adjusted(centred(inner)).mT
    return Form(lambda g: xp.sum(g * matmul(inner, g), axis=0), diagonal(inner))


def _beyond(removed: Array, scores: Array) -> Array:
    """What the whitened columns leave of the scores, at their former size."""
    if removed.shape[1] == 0:
        return scores
    left = subtract_product(scores, removed, matmul(removed.mT, scores) / scores.shape[0])
    return left * (sum_squares(scores, -2) / (sum_squares(left, -2) + TINY)) ** 0.5


def _permuted(scores: Array, sizes: np.ndarray | None, count: int, rng: Generator) -> Array:
    """(n, count × c): so many permutations side by side, for groups in runs of these sizes."""
    n = scores.shape[0]
    if sizes is None:
        orders = rng.permuted(np.tile(np.arange(n), (count, 1)), axis=1)
        return namespace(scores).reshape(pick(scores, orders.T.ravel()), (n, -1))
    units = len(sizes)
    host, groups = to_host(scores), np.repeat(np.arange(units), sizes)
    means = np.add.reduceat(host, np.cumsum(sizes) - sizes) / sizes[:, None]
    keys = rng.random((count, units + n))
    orders, within = keys[:, :units].argsort().T, (groups + keys[:, units:]).argsort().T
    permuted = means[orders[groups]] + (host - means[groups])[within]
    return working(centred(permuted.reshape(n, -1)), scores)


def _sizes(fit: Fit, tail: Array, form: Form | None, scores: Array, c: int) -> Array:
    """The squared size of the kernel's factors, for each run of c columns of `scores`.

    Second-order methods have two rows: the sum over pairs of different subjects, and the whole
    sum. A subject's product with itself says nothing about direction, and is mostly noise.
    """
    xp = namespace(tail)

    def by_run(each: Array) -> Array:
        return xp.sum(xp.reshape(each, (-1, c)), axis=1)

    whole = by_run(sum_squares(matmul(tail.mT, scores), -2) if form is None else form.of(scores))
    if form is not None or not fit.method.second_order:
        whole = fit.method.null_statistic(whole, tail, scores, fit.scores.shares)
    if form is None:
        return whole[None, :]
    own = by_run(matmul((scores**2).mT, form.diagonal[:, None]))
    return xp.stack([whole - own, whole])
