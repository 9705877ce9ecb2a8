"""Which predictors matter: tests that some columns add nothing to the others."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hdsdr.backend.arrays import Array, diagonal, namespace, to_host, working
from hdsdr.backend.kernels import eigh, gram, matmul, qr, squared_norm
from hdsdr.backend.tails import chi2_tail
from hdsdr.reduction.asymptotic import normal_theory, products, satterthwaite, weighted
from hdsdr.reduction.corrected import corrected, interaction
from hdsdr.reduction.dimension import check_form, is_classical, second_order_law
from hdsdr.reduction.fit import Fit, make_scores
from hdsdr.reduction.principal import Principal, centre_columns
from hdsdr.reduction.results import CoordinateTest
from hdsdr.reduction.scores import centred, pick
from hdsdr.reduction.selection import gather
from hdsdr.reduction.solution import Solution
from hdsdr.reduction.tuning import candidate_ridges
from hdsdr.reduction.whitening import stored_precision

NEGLIGIBLE = 1e-8


def coordinate_test(fit: Fit, columns: np.ndarray, form: str) -> CoordinateTest:
    """`columns` are increasing positions. No dimension is assumed."""
    second_order = fit.solution.method.second_order
    if form == "auto" and fit.principal is None and (fit.roomy or is_classical(fit)):
        form = "corrected" if second_order and not is_classical(fit) else "chi2"
        fit = fit.unregularized()
    if form in ("auto", "conditional"):
        return CoordinateTest(*_conditional(fit, columns), "conditional")
    check_form(fit, form)
    if fit.principal is not None:
        raise ValueError(f"the {form!r} test needs more rows than columns; leave method as 'auto'")
    basis = _own_directions(fit.solution, columns)
    if basis.shape[1] == 0:
        return CoordinateTest(0.0, 0.0, 1.0, form)
    test = _second_order if second_order else _first_order
    statistic, df, pvalue = map(float, test(fit, basis, form))
    return CoordinateTest(statistic, df, pvalue, form)


def _own_directions(solution: Solution, columns: np.ndarray) -> Array:
    """An orthonormal basis of the whitened directions that the other columns cannot reach."""
    scale = diagonal(solution.covariance) ** 0.5
    own = pick(solution.whitener * scale, columns, axis=1)
    if solution.rank < scale.shape[0]:
        xp = namespace(own)
        loadings = pick(solution.covariance / xp.where(scale > 0, scale, 1.0), columns, axis=1)
        # A block of the projection on the span of the correlation matrix.
        shares, mixes = eigh(matmul(matmul(solution.whitener, loadings).mT, own))
        own = pick(matmul(own, mixes), np.flatnonzero(to_host(shares) > 1 - NEGLIGIBLE), axis=1)
    return qr(own)[0] if own.shape[1] else own


def _first_order(fit: Fit, basis: Array, form: str) -> tuple[float, float, float]:
    solution, size = fit.solution, basis.shape[1]
    means: Array = solution.kernel.means
    statistic = solution.n * float(squared_norm(matmul(means, basis)))
    if form == "general":
        rows = solution.rows(fit.source)
        errors = solution.scores.dense() - matmul(rows, means.mT)
        return statistic, *weighted(statistic, products(errors, matmul(rows, basis)), solution.n, 1)
    # One weight for each score, even beyond the p eigenvalues: fewer would inflate the level.
    weights = np.ones(solution.scores.df)
    weights[: solution.most] -= to_host(solution.values)[: solution.most]
    weights = np.maximum(weights, NEGLIGIBLE**2)
    return statistic, *satterthwaite(statistic, size * weights.sum(), size * weights @ weights)


def _second_order(fit: Fit, basis: Array, form: str) -> tuple[float, float, float]:
    solution = fit.solution
    if form == "corrected":
        tests = [tuple(x[0] for x in corrected(solution, fit.source, basis, 1))]
        if basis.shape[1] < solution.rank:
            tests.append(interaction(solution, fit.source, basis))
        return best_of(tests)
    statistic, df, pvalue = (x[0] for x in normal_theory(solution, basis, 1))
    if form in ("general", "independence"):
        tail = matmul(solution.rows(fit.source), basis)
        df, pvalue = second_order_law(solution, tail, statistic, form, solution.n)
    return statistic, df, pvalue


def _conditional(fit: Fit, columns: np.ndarray) -> tuple[float, float, float]:
    """For any p: correlate what the other predictors leave of the columns with the response.

    Each column is modelled as a regression on the others with random coefficients. Whitened under
    that model it is noise, independent of anything made from the response and the others.
    """
    source, method = fit.predictors.source, fit.solution.method
    xp, n = namespace(source.like), source.shape[0]
    tested, _, inverse = centre_columns(gather(source, columns).mT, stored_precision(source))
    tested, scored = (tested * inverse).mT, make_scores(fit.response, fit.settings, source.like)
    scores = targets = scored.dense()
    others = fit.predictors.principal.without(tested)
    if others.variances.shape[0]:
        if method.second_order:  # an index bends with a new column through their product
            index = matmul(others.rows, others.solve(scored, method, fit.ridge).directions(1))
            targets = xp.concat([scores, products(scores, index / xp.std(index))], axis=1)
        tested, targets = _innovations(others, tested), _innovations(others, targets)
    pairs = [(tested, targets)] + [(tested**2, scores)] * method.second_order
    return best_of(
        [_pillai(_orthonormal(first), _orthonormal(second), n) for first, second in pairs]
    )


def best_of(tests: Sequence[Any], tried: int | None = None) -> tuple[float, float, float]:
    """The (statistic, df, p-value) with the smallest p-value, times the number of tests."""
    statistic, df, pvalue = min(tests, key=lambda test: test[2])
    return statistic, df, min((tried or len(tests)) * pvalue, 1.0)


def _innovations(others: Principal, x: Array) -> Array:
    """(K + λ)^(−1/2) x for the Gram matrix K of the others, at each column's most likely λ."""
    xp, (n, rank) = namespace(x), others.rows.shape
    basis = others.rows / xp.sqrt(n * others.variances)
    inside = matmul(basis.mT, x)
    outside = x - matmul(basis, inside)
    ridges = working(candidate_ridges(others.variances, 60), x)
    shrink = ridges / (others.variances[:, None] + ridges)
    spread = matmul((inside**2).mT, shrink) + xp.sum(outside**2, axis=0)[:, None]
    best = xp.argmin((n - 1) * xp.log(spread) - xp.sum(xp.log(shrink), axis=0), axis=1)
    left = matmul(basis, inside * xp.sqrt(xp.take(shrink, best, axis=1)))
    return left + outside if rank < n - 1 else left


def _orthonormal(x: Array) -> Array:
    x = centred(x)
    squares, mixes = eigh(gram(x))
    host = to_host(squares)
    return pick(
        matmul(x, mixes) / squares**0.5, np.flatnonzero(host > NEGLIGIBLE * host[-1]), axis=1
    )


def _pillai(first: Array, second: Array, n: int) -> tuple[float, float, float]:
    df = first.shape[1] * second.shape[1]
    if first.shape[1] >= n - 1:
        raise ValueError(f"{n} rows can test fewer than {n - 1} columns at a time")
    if df == 0:
        return 0.0, 0.0, 1.0
    statistic = (n - 1) * float(squared_norm(matmul(first.mT, second)))
    return statistic, float(df), float(chi2_tail(np.asarray(statistic), df))
