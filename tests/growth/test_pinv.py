import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import hdsdr
from tests.growth import oracles
from tests.growth.oracles import REFERENCE, curves, pinv_map, split
from tests.helpers import conditioned, relative_error


def test_dental_data_match_r(backend):
    (Y, sex, age), expected = hdsdr.datasets.dental(), REFERENCE["orthodont_growth"]
    fit = hdsdr.growth_curve(backend(Y), sex, 1, times=age, weight="pinv")
    for name, key in [("coef",) * 2, ("sigma",) * 2, ("loglik",) * 2, ("stderr", "se_conditional")]:
        assert_allclose(backend.host(getattr(fit, name)), expected[key], rtol=1e-8)
    tests = expected["tests"]
    oracles.assert_matches_r(fit.test(), tests["equal_curves"]["wilks"], backend.host)
    oracles.assert_matches_r(fit.lack_of_fit, tests["lack_of_fit"]["wilks"], backend.host)
    for method in ("wilks", "pillai", "hotelling_lawley", "roy"):
        for test, key in [
            (fit.test(method=method), "equal_curves"),
            (fit.test(terms=[[0, 1]], groups=[[1, -1]], method=method), "equal_slopes"),
            (fit.test_parallel(method=method), "equal_slopes"),
            (fit.test_top_term(method=method), "top_coefficient_zero"),
        ]:
            oracles.assert_matches_r(test, tests[key][method], backend.host)


@pytest.mark.parametrize("p", [19, 20, 21, 60])
@pytest.mark.parametrize("equal_cov", [True, False])
def test_wide_errors_are_those_of_refitting_without_each_subject(backend, rng, p, equal_cov):
    Y, labels, D, A = curves(rng, (8, 12), p)
    fit = hdsdr.growth_curve(backend(Y), labels, 2, weight="pinv", equal_cov=equal_cov)
    means, R = split(Y, D)
    terms = oracles.left_out_terms(Y, D, lambda R: pinv_map(R, A, 17))
    expected = (oracles.pooled_stderr if equal_cov else oracles.group_stderr)(terms, D)
    assert_allclose(backend.host(fit.coef), pinv_map(R, A, 18) @ means.T, rtol=1e-8)
    assert_allclose(backend.host(fit.stderr), expected, rtol=1e-8)


def test_tall_errors_by_group_are_those_of_refitting(backend, rng):
    Y, labels, D, A = curves(rng, (8, 12), 7)
    fit = hdsdr.growth_curve(backend(Y), labels, 2, weight="pinv", equal_cov=False)
    terms = oracles.left_out_terms(Y, D, lambda R: pinv_map(R, A, 7))
    assert_allclose(backend.host(fit.stderr), oracles.group_stderr(terms, D), rtol=1e-8)


def test_leverages_of_very_tall_data_are_close_to_exact(rng):
    Y, labels, D, A = curves(rng, (100, 320), 8)
    Y[labels == 0] *= 2
    fit = hdsdr.growth_curve(Y, labels, 2, weight="pinv", equal_cov=False)
    terms = oracles.left_out_terms(Y, D, lambda R: pinv_map(R, A, 8))
    assert_allclose(fit.stderr, oracles.group_stderr(terms, D), rtol=0.02)


@pytest.mark.parametrize("p", [10, 17, 18, 19, 40])
@pytest.mark.parametrize("condition", [1e3, 1e5, 1e7])
def test_ill_conditioned_residuals_keep_the_accuracy_of_an_svd(rng, p, condition):
    _, labels, D, A = curves(rng, (8, 12), p)
    space = np.linalg.qr(D, mode="complete")[0][:, 2:]
    Y = space @ conditioned(rng, (18, p), condition) + D @ rng.normal(size=(2, p))
    fit, (means, R) = hdsdr.growth_curve(Y, labels, 2, weight="pinv"), split(Y, D)
    if p <= 18:
        stderr = oracles.conditional_stderr(Y, D, A, p)
    else:
        stderr = oracles.pooled_stderr(
            oracles.left_out_terms(Y, D, lambda R: pinv_map(R, A, 17)), D
        )
    assert relative_error(fit.coef, pinv_map(R, A, min(p, 18)) @ means.T) < 1e-13 * condition
    assert relative_error(fit.stderr, stderr) < 1e-13 * condition


@pytest.mark.parametrize("p", [8, 18, 19, 40])
def test_large_means_cost_only_their_own_rounding(backend, rng, p):
    Y, labels, _, _ = curves(rng, (8, 12), p)
    Y = np.round(Y * 2**20) / 2**20  # so that the shift is exact
    plain, shifted = (
        hdsdr.growth_curve(backend(Y + shift), labels, 2, weight="pinv") for shift in (0, 1e7)
    )
    change = backend.host(shifted.coef) - backend.host(plain.coef) - [[1e7], [0], [0]]
    assert np.max(np.abs(change) / backend.host(plain.stderr)) < 1e-6
    assert_allclose(backend.host(shifted.stderr), backend.host(plain.stderr), rtol=1e-6)


@pytest.mark.parametrize("p", [8, 18, 19, 40])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("flaw", ["repeated subject", "constant column", "smoothed"])
def test_short_rank_projects_on_the_range_of_s(backend, rng, p, dtype, flaw):
    Y, labels, D, A = curves(rng, (8, 12), p)
    if flaw == "repeated subject":
        Y[1], rank = Y[0], min(p, 17)
    elif flaw == "constant column":
        Y[:, 0], rank = 1e3 / 3, min(p - 1, 18)
    else:
        Y, rank = Y[:, :6] @ rng.normal(size=(6, p)), 6
    Y = Y.astype(dtype)
    fit = hdsdr.growth_curve(backend(Y), labels, 2, weight="pinv")
    (means, R), tolerance = split(Y.astype(float), D), max(1e-8, 100 * np.finfo(dtype).eps)
    assert backend.host(fit.coef).dtype == dtype
    assert relative_error(backend.host(fit.coef), pinv_map(R, A, rank) @ means.T) < tolerance
    if rank < 18 or p <= 18:
        expected = oracles.conditional_stderr(Y.astype(float), D, A, rank)
        assert relative_error(backend.host(fit.stderr), expected) < tolerance


def test_calendar_years_cost_no_digits(rng):
    Y, labels, D, _ = curves(rng, (15, 15), 20)
    years, (means, R) = range(2001, 2021), split(Y, D)
    with mpmath.workdps(80):
        A = mpmath.matrix([[year**power for power in range(5)] for year in years])
        weighted = A.T * mpmath.matrix((R.T @ R).tolist()) ** -1
        expected = (weighted * A) ** -1 * weighted * mpmath.matrix(means.T.tolist())
    fit = hdsdr.growth_curve(Y, labels, 4, times=years, weight="pinv")
    assert_allclose(fit.coef, np.array(expected.tolist(), dtype=float), rtol=1e-9)


@pytest.mark.parametrize("p", [10, 60])
def test_row_centred_data_hide_the_intercept_from_pinv_alone(rng, p):
    Y, labels, _, _ = curves(rng, (8, 12), p)
    Y -= Y.mean(axis=1, keepdims=True)
    with pytest.raises(ValueError, match="orthogonal to every residual"):
        hdsdr.growth_curve(Y, labels, 2, weight="pinv")
    fit = hdsdr.growth_curve(Y, labels, 2)
    assert_allclose(fit.predict().sum(axis=1), 0, atol=1e-9)
    assert 0 <= fit.test().pvalue <= 1
