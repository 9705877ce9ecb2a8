import numpy as np
import pytest
from numpy.testing import assert_allclose

import hdsdr
from tests.growth.oracles import REFERENCE, WEIGHTS, curves


def test_dental_data_match_r(backend):
    (Y, sex, age), expected = hdsdr.datasets.dental(), REFERENCE["orthodont_extended"]
    boys = (sex == "Male").astype(float)
    for second in [(sex == "Male", 2), (boys[:, None], age[:, None] ** 2)]:
        fit = hdsdr.extended_growth_curve(backend(Y), [(sex, 1), second], age, "pinv")
        assert_allclose(backend.host(fit.coef[0]), expected["coef"][:2], rtol=1e-8)
        assert_allclose(backend.host(fit.coef[1]), [expected["coef"][2][1:]], rtol=1e-8)
        assert_allclose(backend.host(fit.sigma), expected["sigma"], rtol=1e-8)
        assert_allclose(backend.host(fit.loglik), expected["loglik"], rtol=1e-10)


def test_four_terms_match_iterated_least_squares(rng):
    Y, whole = rng.normal(size=(40, 9)).cumsum(axis=1), rng.normal(size=(40, 5))
    terms = [(whole[:, :k], rng.normal(size=(9, q))) for k, q in [(5, 2), (3, 1), (3, 1), (1, 2)]]
    X, sigma = np.hstack([np.kron(D, A) for D, A in terms]), np.eye(9)
    for _ in range(300):
        weighted = X.T @ np.kron(np.eye(40), np.linalg.inv(sigma))
        coef = np.linalg.solve(weighted @ X, weighted @ Y.ravel())
        residuals = Y - (X @ coef).reshape(Y.shape)
        sigma = residuals.T @ residuals / 40
    fit = hdsdr.extended_growth_curve(Y, terms, weight="pinv")
    assert_allclose(np.concatenate([each.T.ravel() for each in fit.coef]), coef, rtol=1e-7)
    assert_allclose(fit.residuals, residuals, atol=1e-8)


@pytest.mark.parametrize("p", [6, 40])
@pytest.mark.parametrize("weight", WEIGHTS)
def test_one_term_is_the_plain_model(rng, p, weight):
    Y, labels, _, _ = curves(rng, (10, 14), p)
    plain = hdsdr.growth_curve(Y, labels, 2, weight=weight)
    extended = hdsdr.extended_growth_curve(Y, [(labels, 2)], weight=weight)
    assert extended.weight == plain.weight
    assert_allclose(extended.coef[0], plain.coef)
    assert_allclose(extended.conf_int()[0][0], plain.conf_int()[0])
    assert_allclose(extended.predict([2.5]), plain.predict([2.5]))


@pytest.mark.parametrize(
    ("p", "weight", "scale"), [(8, "pinv", 1), (50, "pinv", 1), (22, "auto", 2)]
)
def test_intervals_cover(rng, p, weight, scale):
    labels, covered = np.repeat([0, 1], [9, 15]), []
    for _ in range(300):
        Y = rng.normal(size=(24, p)).cumsum(axis=1) * np.where(labels, 1, scale)[:, None]
        fit = hdsdr.extended_growth_curve(Y, [(labels, 1), (None, 2)], weight=weight)
        lower, upper = (np.concatenate(limits, axis=None) for limits in fit.conf_int())
        covered.append((lower < 0) & (upper > 0))
    assert 0.92 <= np.mean(covered) <= 0.98


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ([(None, 1), ([0, 1] * 5, 2)], "not nested: design 2"),
        ([(None, 2), (None, 1)], "must increase"),
        ([(None, 1), (None, np.arange(5.0))], "short rank"),
        ([None, 1], "pairs"),
    ],
)
def test_bad_terms(rng, terms, message):
    with pytest.raises(ValueError, match=message):
        hdsdr.extended_growth_curve(rng.normal(size=(10, 5)), terms)


@pytest.mark.parametrize("p", [6, 40])
def test_one_term_has_hotellings_test(backend, rng, p):
    Y, labels, _, _ = curves(rng, (10, 14), p)
    plain = hdsdr.growth_curve(Y, labels, 2, weight="identity").test(method="wilks")
    extended = hdsdr.extended_growth_curve(backend(Y), [(labels, 2)], weight="identity").test()
    assert_allclose(backend.host(extended.pvalue), plain.pvalue)


def test_a_term_of_one_group_is_tested_as_its_coefficient():
    Y, sex, age = hdsdr.datasets.dental()
    fit = hdsdr.extended_growth_curve(Y, [(sex, 1), (sex == "Male", 2)], age)
    assert_allclose(fit.test_top_term().pvalue, fit.to_frame()["pvalue"].iloc[-1])
    assert fit.test().df1 == 3


@pytest.mark.parametrize(("p", "weight"), [(8, "pinv"), (50, "auto")])
def test_tests_hold_their_level(rng, p, weight):
    labels, pvalues = np.repeat([0, 1, 2], [9, 15, 10]), []
    for _ in range(300):
        Y = rng.normal(size=(34, p)).cumsum(axis=1)
        fit = hdsdr.extended_growth_curve(Y, [(labels, 1), (labels == 2, 2)], weight=weight)
        pvalues.append(fit.test().pvalue)
    assert 0.015 <= np.mean(np.array(pvalues) < 0.05) <= 0.08
