"""Which predictors matter: tests that some columns add nothing to the others."""

import numpy as np

from hdsdr.backend.arrays import Array, diagonal, namespace, pick, to_host
from hdsdr.backend.kernels import eigh, matmul, qr, squared_norm
from hdsdr.reduction.asymptotic import best_of, normal_theory, products, satterthwaite, weighted
from hdsdr.reduction.conditional import NEGLIGIBLE, conditional_test
from hdsdr.reduction.corrected import corrected, interaction
from hdsdr.reduction.dimension import check_form, is_classical, second_order_law
from hdsdr.reduction.fit import Fit
from hdsdr.reduction.results import CoordinateTest
from hdsdr.reduction.solution import Solution


def coordinate_test(fit: Fit, columns: np.ndarray, form: str) -> CoordinateTest:
    """`columns` are increasing positions. No dimension is assumed."""
    second_order = fit.solution.method.second_order
    if form == "auto" and fit.principal is None and (fit.roomy or is_classical(fit)):
        form = "corrected" if second_order and not is_classical(fit) else "chi2"
        fit = fit.unregularized()
    if form in ("auto", "conditional"):
        return CoordinateTest(*conditional_test(fit, columns), "conditional")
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
