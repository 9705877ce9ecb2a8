import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.stats.power import TTestIndPower

import hdsdr
from hdsdr.datasets import covariance

LABELS = np.repeat([0, 1], [10, 20])


@pytest.mark.parametrize("weight", ["pinv", "identity", "known"])
def test_sufficient_statistics_follow_the_law_of_the_data(backend, rng, weight):
    sigma, coef = covariance("ar1", 12), np.array([[1.0, 1.5], [0.2, 0.25]])
    weight = sigma if weight == "known" else weight
    study = hdsdr.simulate(LABELS, 1, coef, backend(sigma), weight=weight, replicates=4000, rng=0)
    mean = (np.vander(np.arange(1, 13), 2, True) @ coef).T[LABELS]
    Y = mean + rng.multivariate_normal(np.zeros(12), sigma, (4000, 30))
    fit = hdsdr.growth_curve(Y, LABELS, 1, weight=weight)
    assert np.all(np.abs(study.bias) < 4 * study.bias_error)
    assert np.all(np.abs(study.coverage - 0.95) < 4 * study.coverage_error)
    assert np.all(np.abs(study.spread - fit.coef.std(axis=0)) < 6 * study.spread_error)
    assert_allclose(study.stderr, fit.stderr.mean(axis=0), rtol=0.02)
    assert abs(study.power - np.mean(fit.test().pvalue < 0.05)) < 6 * study.power_error


def test_scales_and_heavy_tails_keep_their_variance():
    options = {"scales": [2, 1], "tail_df": 8, "replicates": 6000, "weight": "identity"}
    study = hdsdr.simulate(LABELS, 0, times=[1], rng=0, **options)
    assert_allclose(study.spread, [[2 / 10**0.5, 1 / 20**0.5]], rtol=0.03)


def test_a_seed_repeats():
    first, again, other = (hdsdr.simulate(LABELS, times=range(5), rng=seed) for seed in (1, 1, 2))
    assert first.to_frame().equals(again.to_frame())
    assert not first.to_frame().equals(other.to_frame())


def test_the_talks_study_shows_no_bias_and_a_formula_that_falls_short():
    study = hdsdr.simulate(rng=0, progress=False)
    frame = study.to_frame()
    assert len(study.designs) == 13
    assert np.all(np.abs(frame["bias"]) < 4 * frame["bias_error"])
    assert 0.93 < frame["coverage"].mean() < 0.97
    assert (study.table("plug_in_stderr") / study.table("spread")).mean(axis=None) < 0.8
    assert "Table 2" in study.summary()


def test_sample_size_matches_the_t_test():
    plan = hdsdr.sample_size(0, [[0, 0.8]], times=[1], weight="identity", replicates=8000, rng=0)
    assert abs(plan.sizes[0] - TTestIndPower().solve_power(0.8, alpha=0.05, power=0.8)) < 2
    assert plan.power >= 0.8


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hdsdr.simulate(LABELS), "number of time points"),
        (lambda: hdsdr.simulate(LABELS, 1, [[1, 2]], times=range(4)), r"shape \(2, 2\)"),
        (lambda: hdsdr.simulate(sigma="ar1"), "give a design"),
        (lambda: hdsdr.sample_size(0, [[0, 0]], times=[1], most=20), "power is only"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("weight", ["auto", "identity", "pinv"])
@pytest.mark.parametrize("p", [5, 40])
def test_the_default_covariance_is_the_identity_matrix(weight, p):
    options = {"times": range(p), "weight": weight, "replicates": 20, "rng": 0}
    default, given = (hdsdr.simulate([0, 1] * 8, sigma=x, **options) for x in (None, np.eye(p)))
    assert_allclose([default.bias, default.stderr], [given.bias, given.stderr], rtol=1e-6)


def test_long_curves_need_no_square_matrix_or_are_refused_at_once():
    options = {"times": np.arange(300_000), "replicates": 2, "rng": 0, "weight": "pinv"}
    assert np.isfinite(hdsdr.simulate([0, 1] * 4, **options).stderr).all()
    with pytest.raises(ValueError, match="'ar1' at 300,000 times would need"):
        hdsdr.simulate([0, 1] * 4, sigma="ar1", **options)
