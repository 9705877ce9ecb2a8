import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import hdsdr
from hdsdr import theory
from hdsdr.datasets import covariance
from tests.helpers import correlated

LABELS = np.repeat([0, 1], [10, 20])


def test_traces_follow_their_laws(backend, rng):
    sigma = covariance("ar1", 50)
    Y = backend(correlated(rng, (1500, 30), sigma))
    first, second = theory.t1(Y, LABELS, sigma), theory.t2(Y, LABELS, sigma, np.zeros((2, 50)))
    for trace, df in [(first, 50 * 28), (second, 50 * 2)]:
        assert stats.kstest(50 * backend.host(trace.statistic), stats.chi2(df).cdf).pvalue > 0.01
        assert 0.035 < np.mean(backend.host(trace.pvalue) < 0.05) < 0.065


@pytest.mark.parametrize("p", [10, 50])
def test_precision_makes_t1_equal_its_mean(backend, rng, p):
    Y = rng.normal(size=(30, p))
    R = Y - Y.mean(axis=0)
    assert_allclose(np.trace(backend.host(theory.precision(backend(Y))) @ R.T @ R) / p, 29)


@pytest.mark.parametrize(("name", "p"), [("brownian", 12), ("identity", 60)])
def test_dispersion_and_its_estimate_where_they_hold(rng, name, p):
    sigma = covariance(name, p)
    Y, formula = correlated(rng, (4000, 30), sigma), theory.dispersion(LABELS, 1, sigma)
    coef = hdsdr.growth_curve(Y, LABELS, 1, weight="pinv").coef.mT.reshape(-1, 4)
    scale = np.sqrt(np.outer(np.diag(formula), np.diag(formula)))
    assert_allclose(np.cov(coef.T) / scale, formula / scale, atol=0.07)
    assert_allclose(theory.dispersion_estimate(Y, LABELS, 1).mean(axis=0), formula, rtol=0.03)


def test_the_wide_formula_fails_for_correlated_curves(rng):
    Y = correlated(rng, (500, 30), covariance("ar1", 120))
    variance = hdsdr.growth_curve(Y, LABELS, 1, weight="pinv").coef[:, 0, 0].var()
    assert theory.dispersion_estimate(Y, LABELS, 1)[:, 0, 0].mean() < variance / 3
