import numpy as np
import pytest
from numpy.testing import assert_allclose

import hdsdr
from tests.growth import oracles
from tests.growth.oracles import curves, ridge_map, split


def rest_of(R, A):
    return R - R @ A @ np.linalg.pinv(A)


def test_identity_weight_is_least_squares_on_each_curve(backend, rng):
    Y, labels, D, A = curves(rng, (5, 9), 30)
    dose = rng.normal(size=14)
    D = np.column_stack([D, dose])
    fit = hdsdr.growth_curve(backend(Y), labels, 2, covariates=dose, weight="identity")
    coef, residuals = split(Y @ np.linalg.pinv(A).T, D)
    variance = np.outer(np.sum(residuals**2, axis=0) / 11, np.diag(np.linalg.inv(D.T @ D)))
    assert_allclose(backend.host(fit.coef), coef.T)
    assert_allclose(backend.host(fit.stderr), variance**0.5)
    assert_allclose(backend.host(fit.df), 11)


def test_known_sigma_is_generalised_least_squares(backend, rng):
    (Y, labels, D, A), sigma = curves(rng, (5, 9), 30), hdsdr.datasets.covariance("ar1", 30)
    fit = hdsdr.growth_curve(backend(Y), labels, 2, weight=sigma)
    weighted = np.linalg.solve(sigma, A).T
    inverse = np.linalg.inv(weighted @ A)
    stderr = np.sqrt(np.outer(np.diag(inverse), [1 / 5, 1 / 9]))
    assert fit.weight == "known"
    assert_allclose(backend.host(fit.coef), inverse @ weighted @ split(Y, D)[0].T)
    assert_allclose(backend.host(fit.conf_int()[1] - fit.coef), 1.959963984540054 * stderr)


@pytest.mark.parametrize("p", [6, 18, 19, 50])
@pytest.mark.parametrize("equal_cov", [True, False])
def test_ridge_matches_refitting_without_each_subject(backend, rng, p, equal_cov):
    Y, labels, D, A = curves(rng, (8, 12), p)
    fit = hdsdr.growth_curve(
        backend(Y), labels, 2, weight="ridge", penalty=0.3, equal_cov=equal_cov
    )
    means, R = split(Y, D)
    ridge = 0.3 * np.sum(rest_of(R, A) ** 2) / 18
    terms = oracles.left_out_terms(Y, D, lambda R: ridge_map(R, A, ridge))
    expected = (oracles.pooled_stderr if equal_cov else oracles.group_stderr)(terms, D)
    assert_allclose(backend.host(fit.coef), ridge_map(R, A, ridge) @ means.T, rtol=1e-8)
    assert_allclose(backend.host(fit.stderr), expected, rtol=1e-8)


@pytest.mark.parametrize("p", [12, 38, 120])
@pytest.mark.parametrize("name", hdsdr.datasets.COVARIANCES)
def test_penalty_maximises_the_restricted_likelihood(rng, p, name):
    _, labels, D, A = curves(rng, (15, 25), p)
    Y = rng.multivariate_normal(np.zeros(p), hdsdr.datasets.covariance(name, p), 40)
    R = np.linalg.qr(D, mode="complete")[0][:, 2:].T @ Y
    U, K = R @ np.linalg.qr(A)[0], rest_of(R, A) @ R.T

    def criterion(penalty):
        shifted = K + penalty * np.trace(K) / 38 * np.eye(38)
        left = U.T @ np.linalg.solve(shifted, U)
        return 38 * np.linalg.slogdet(left)[1] + 3 * np.linalg.slogdet(shifted)[1]

    found = float(hdsdr.growth_curve(Y, labels, 2, weight="ridge").penalty)
    assert criterion(found) < min(map(criterion, np.logspace(-4, 4, 81))) + 0.2


def test_a_group_of_one_borrows_the_pooled_covariance(rng):
    Y, labels, D, A = curves(rng, (1, 6, 9), 30)
    fit = hdsdr.growth_curve(Y, labels, 2, weight="identity", equal_cov=False)
    residuals = split(Y @ np.linalg.pinv(A).T, D)[1][1:]
    terms = residuals / np.sqrt(1 - 1 / np.array([6] * 6 + [9] * 9))[:, None]
    assert_allclose(fit.stderr[:, 0], np.sqrt(np.mean(terms**2, axis=0)))
    assert_allclose(fit.stderr[:, 1:], oracles.group_stderr(terms, D[1:, 1:]))
    assert_allclose(fit.df[0], [13, 5, 8])
