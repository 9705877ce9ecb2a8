import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.multitest import multipletests

import hdsdr
from tests.growth.oracles import curves
from tests.helpers import with_peak


def test_names_carry_into_the_summary(rng):
    Y = pd.DataFrame(rng.normal(size=(12, 5)))
    covariates = pd.DataFrame({"age": rng.normal(size=12), "site": list("xyz") * 4})
    basis = pd.DataFrame({"level": np.ones(5), "trend": np.arange(5)})
    fit = hdsdr.growth_curve(Y, pd.Series(["<b>", "a"] * 6), basis, covariates=covariates)
    assert fit.groups == ["<b>", "a", "age", "site=y", "site=z"]
    assert fit.to_frame()["term"].tolist() == ["level", "trend"] * 5
    assert "site=z" in fit.summary()
    assert "&lt;b&gt;" in fit._repr_html_()


def test_any_coding_of_the_groups_gives_one_test(backend, rng):
    Y, labels, D, _ = curves(rng, (14, 12, 16), 30)
    coded = np.column_stack([np.ones(42), D[:, 1:]])
    found = [hdsdr.growth_curve(backend(Y), x, 2).test().pvalue for x in (labels, D, coded)]
    assert_allclose([backend.host(x) for x in found], backend.host(found[0]))


def test_one_constraint_is_students_t_test_with_one_covariance(backend, rng):
    Y, labels, _, A = curves(rng, (7, 12), 10, degree=1)
    slopes = (Y @ np.linalg.pinv(A).T)[:, 1]
    fit = hdsdr.growth_curve(backend(Y), labels, 1, weight="identity", equal_cov=True)
    expected = stats.ttest_ind(slopes[:7], slopes[7:]).pvalue
    for test in (fit.test("t"), fit.test([0, 1], ["0", "1"]), fit.test_parallel()):
        assert_allclose(backend.host(test.pvalue), expected)


def test_numeric_labels_are_not_taken_for_a_contrast(rng):
    Y, labels, _, _ = curves(rng, (9, 9, 9), 12)
    fit = hdsdr.growth_curve(Y, labels, 2)
    assert fit.test(groups=[1, 2]).pvalue == fit.test(groups=[[0, -1, 1]]).pvalue
    assert fit.band(groups=2).names == ["2"]
    with pytest.raises(ValueError, match="labels or the weights of a contrast"):
        fit.test(groups=[0, 1, 2])


def test_a_frames_own_headers_and_label_column_can_be_passed(rng):
    frame = pd.DataFrame(rng.normal(size=(8, 3)), columns=["1", "2.5", "7"])
    fit = hdsdr.growth_curve(frame, pd.DataFrame({"g": list("aabbbccc")}), times=frame.columns)
    assert "at times 1 to 7; each group has its own Σ, except a: too small" in fit.summary()


def test_pairs_are_adjusted(rng):
    Y, labels, _, _ = curves(rng, (9, 9, 9), 12)
    fit = hdsdr.growth_curve(Y, labels, 2)
    pairs = fit.test_pairs()
    assert pairs[["first", "second"]].to_numpy().tolist() == [["0", "1"], ["0", "2"], ["1", "2"]]
    assert_allclose(pairs["pvalue"][1], fit.test(groups=[1, 0, -1]).pvalue)
    assert_allclose(pairs["pvalue_adjusted"], multipletests(pairs["pvalue"], method="holm")[1])


def test_predictions_residuals_and_bands(backend, rng):
    Y, labels, D, A = curves(rng, (7, 12), 10)
    fit = hdsdr.growth_curve(backend(Y), labels, 2)
    coef = backend.host(fit.coef)
    assert_allclose(backend.host(fit.predict([2.5])), coef.T @ [[1], [2.5], [6.25]])
    assert_allclose(backend.host(fit.fitted), D @ (A @ coef).T)
    assert_allclose(backend.host(fit.residuals), Y - D @ (A @ coef).T)
    # At time 0 the curve is its intercept.
    assert_allclose(backend.host(fit.band(times=[0]).lower).T, backend.host(fit.conf_int()[0])[:1])
    assert np.all(backend.host(fit.band(simultaneous=True).upper) > backend.host(fit.band().upper))


@pytest.mark.parametrize("p", [10, 200])
def test_an_odd_shape_scores_highest(backend, rng, p):
    Y = rng.normal(size=(40, 1)) * 3 + rng.normal(size=(40, p)) * 0.5
    Y[17] += 2 * (-1) ** np.arange(p)
    scores = backend.host(hdsdr.growth_curve(backend(Y), [0, 1] * 20).outlier_scores)
    assert scores.argmax() == 17
    assert_allclose(np.median(scores), 1, atol=0.03)


def test_bands_of_many_groups_are_t_intervals_in_bounded_memory(rng):
    Y, labels = rng.normal(size=(400, 1000)), np.arange(400) // 4
    fit = hdsdr.growth_curve(Y, labels, 2, weight="identity", equal_cov=False)
    band, peak = with_peak(fit.band)
    basis = np.linalg.qr(np.vander(np.linspace(-1, 1, 1000), 3))[0]
    smooth = (Y @ basis @ basis.T).reshape(100, 4, 1000)
    half = stats.t.ppf(0.975, 3) * stats.sem(smooth, axis=1)
    assert_allclose(band.upper, smooth.mean(axis=1) + half, atol=1e-10)
    assert peak < 30 * band.upper.nbytes
