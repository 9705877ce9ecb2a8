"""Subjects with no value at all."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hdsdr
from tests.gaps import own_times, trial

KEPT = np.arange(40) % 7 != 2


def study(rng, missing):
    Y, labels, times = trial(rng, n=40, missing=missing)
    Y[~KEPT] = np.nan
    return Y, pd.DataFrame({"arm": labels.astype(str), "x": rng.normal(size=40)}), times


@pytest.mark.parametrize("missing", [0.0, 0.15])
@pytest.mark.parametrize("case", ["default", "own times", "pairs", "unstructured"])
def test_a_fit_is_that_of_the_others(backend, rng, missing, case):
    Y, frame, times = study(rng, missing)
    by_row = {
        "own times": {"times": own_times(rng, times, 40)},
        "pairs": {"subjects": np.arange(40) % 20},
    }.get(case, {})
    weight = case if case == "unstructured" else "auto"

    def fit(rows):
        given = {name: x[rows] for name, x in by_row.items()}
        return hdsdr.growth_curve(
            backend(Y[rows]), "arm + x", 1, data=frame[rows], weight=weight, **given
        )

    found, expected = fit(KEPT | True), fit(KEPT)
    for name in ("coef", "stderr", "df"):
        assert_allclose(*(backend.host(getattr(x, name)) for x in (found, expected)), rtol=1e-6)
    assert_allclose(found.anova().pvalue, expected.anova().pvalue, rtol=1e-6)
    assert_allclose(found.means().estimate, expected.means().estimate, rtol=1e-6)
    for name in ("fitted", "residuals", "outlier_scores"):
        ours, theirs = (backend.host(getattr(x, name)) for x in (found, expected))
        assert_allclose(ours[KEPT], theirs, atol=1e-6)
        assert np.isnan(ours[~KEPT]).all()
    assert np.isnan(backend.host(found.predict_subjects())[~KEPT]).all()
    assert "with no value" in found.heading()


@pytest.mark.parametrize("method", ["auto", "wilks"])
def test_a_manova_is_that_of_the_others(rng, method):
    Y, frame, _ = study(rng, 0.0)
    found, expected = (
        hdsdr.manova(np.stack([Y, 2 * Y])[:, rows], "arm * x", method, data=frame[rows])
        for rows in (KEPT | True, KEPT)
    )
    assert_allclose(found.anova().pvalue, expected.anova().pvalue, rtol=1e-6)
    assert_allclose(found.pvalue, expected.pvalue, rtol=1e-6)
    assert_allclose(found.df2, expected.df2)


def test_a_group_of_none_but_these_is_named(rng):
    Y, frame, _ = study(rng, 0.0)
    with pytest.raises(ValueError, match="group 'none' has no value"):
        hdsdr.growth_curve(Y, frame.arm.where(KEPT, "none"))
