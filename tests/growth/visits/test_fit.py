import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hdsdr
from tests.gaps import own_times, padded, trial

WEIGHTS = ["auto", "unstructured", "random"]
ROUTES = [(weight, 6, False) for weight in WEIGHTS]
ROUTES += [("auto", 50, False), ("auto", 6, True), ("random", 6, True)]


@pytest.mark.parametrize(("weight", "p", "own"), ROUTES)
def test_each_problem_of_a_batch_gets_its_own_answer(backend, rng, weight, p, own):
    Y, labels, times = trial(rng, 20, p, batch=(2, 2), missing=0.1)
    Y[1, 0, labels == 1], Y[0, 1, 2, 3] = np.nan, np.inf
    if own:
        Y[:, :, np.isnan(Y[0, 0])] = np.nan
        Y[1, 1, np.isnan(Y[1, 1]) & np.isfinite(Y[0, 0])] = 10
    options = {"times": own_times(rng, times, 20) if own else times, "weight": weight}
    with pytest.warns(RuntimeWarning, match="(?s)infinite.*too few values"):
        fit = hdsdr.growth_curve(backend(Y), labels, 1, **options)
    assert backend.host(fit.ok).tolist() == [[True, False], [False, True]]

    def answers(fit):
        band = fit.band(simultaneous=True)
        return (
            fit.coef,
            fit.stderr,
            fit.df,
            fit.test().pvalue,
            band.upper,
            fit.residuals,
            fit.predict_subjects(),
        )

    together = [backend.host(x) for x in answers(fit)]
    assert all(np.isnan(x[1, 0]).all() for x in together)
    for found, expected in zip(
        together, answers(hdsdr.growth_curve(Y[1, 1], labels, 1, **options)), strict=True
    ):
        assert_allclose(found[1, 1], expected, rtol=0.02, atol=2e-3)


@pytest.mark.parametrize("p", [5, 50])
def test_manova_with_gaps_ignores_units_and_the_order_of_variables(backend, rng, p):
    Y, labels, _ = trial(rng, 20, p)
    plain, order = hdsdr.manova(Y, labels), rng.permutation(p)
    units = 10.0 ** rng.uniform(-3, 3, p)
    other = hdsdr.manova(backend((Y * units)[:, order]), labels)
    assert_allclose(backend.host(other.means), (plain.means * units)[:, order], rtol=1e-5)
    assert_allclose(backend.host(other.pvalue), plain.pvalue, rtol=0.01)


@pytest.mark.parametrize(("weight", "p", "own"), ROUTES)
def test_units_origins_and_the_order_of_subjects_do_not_matter(rng, weight, p, own):
    Y, labels, times = trial(rng, 30, p)
    times, order = own_times(rng, times, 30) if own else times, rng.permutation(30)
    fit = hdsdr.growth_curve(Y, labels, 1, times=times, weight=weight)
    times = 2000 + 7 * (times[order] if own else times)
    other = hdsdr.growth_curve(
        (1e6 + Y[order]) * 1e-30, labels[order], 1, times=times, weight=weight
    )
    assert_allclose(other.predict() * 1e30 - 1e6, fit.predict(), atol=1e-4)
    assert_allclose(other.stderr[1] * 7e30, fit.stderr[1], rtol=1e-3)


@pytest.mark.parametrize("basis", [1, "auto"])
@pytest.mark.parametrize(("n", "p"), [(10, 14), (60, 8), (20, 300)])
def test_one_missing_cell_changes_little(rng, n, p, basis):
    Y, labels, _ = trial(rng, n, p, missing=0)
    whole = hdsdr.growth_curve(Y, labels, basis)
    Y[3, p // 2] = np.nan
    fit = hdsdr.growth_curve(Y, labels, basis)
    # A mean at that very visit loses one of its values, so it alone may move by their share.
    moves = np.sort(np.abs((fit.coef - whole.coef) / whole.stderr), axis=None)
    assert moves[-1] < 2 / (n / 2) ** 0.5 and moves[-2] < 0.25
    assert_allclose(np.median(fit.stderr / whole.stderr), 1, atol=0.03)


@pytest.mark.parametrize("weight", WEIGHTS)
def test_every_way_to_give_the_same_visits_gives_one_fit(rng, weight):
    Y, labels, times = trial(rng)
    packed = np.argsort(np.isnan(Y), axis=1, kind="stable")
    own = np.take_along_axis(np.where(np.isnan(Y), np.nan, times), packed, axis=1)
    expected = hdsdr.growth_curve(Y, labels, 2, times=times, weight=weight)
    for given, at in [
        (np.take_along_axis(Y, packed, axis=1), own),
        (np.ma.masked_invalid(Y), times),
        (pd.DataFrame(Y).astype("Float64"), times),
        (hdsdr.stream(Y, block_bytes=200), times),
    ]:
        fit = hdsdr.growth_curve(given, labels, 2, times=at, weight=weight)
        assert_allclose([fit.coef, fit.stderr], [expected.coef, expected.stderr], rtol=1e-8)
        assert_allclose(np.nansum(fit.residuals**2), np.nansum(expected.residuals**2))


@pytest.mark.parametrize("basis", [1, "auto"])
@pytest.mark.parametrize(("weight", "p", "own"), ROUTES)
def test_everything_on_a_fit_works(rng, weight, p, own, basis):
    Y, labels, times = trial(rng, 40, p)
    Y[labels == 1] += 3
    times = own_times(rng, times, 40) if own else times
    table = pd.DataFrame({"arm": np.array(["a", "b"])[labels], "x": rng.normal(size=40)})
    fit = hdsdr.growth_curve(
        Y.astype("f4"), "arm + x", basis, data=table, times=times, weight=weight
    )
    assert fit.coef.dtype == fit.df.dtype == fit.residuals.dtype == np.float32
    assert fit.anova().set_index(["term", "part"]).pvalue["arm", "level"] < 1e-4
    assert np.isfinite(fit.means("arm").stderr).all() and len(fit.regions("a", "b"))
    assert fit.compare("arm", of="auc").pvalue[0] < 1e-4 and fit.test_pairs().pvalue[0] < 0.01
    assert_allclose(fit.fitted + fit.residuals, Y, rtol=1e-5)
    assert np.isfinite(fit.outlier_scores).all() and np.isfinite(fit.observed_means).all()
    assert fit.predict_subjects([1, 2.5]).shape == (40, 2)
    kept = pickle.loads(pickle.dumps(fit))
    assert kept.summary() == fit.summary() and kept.data.held is None


def test_pictures_draw_the_values_themselves(rng):
    Y, labels, times = trial(rng)
    times = own_times(rng, times, 24)
    fit = hdsdr.growth_curve(Y, labels, "auto", times=times)
    drawn = hdsdr.plot.curves(fit).collections[0].get_segments()[0]
    assert_allclose(drawn, np.column_stack([times[0], Y[0]])[np.isfinite(Y[0])])


def test_the_summary_counts_subjects_values_and_dropouts():
    Y, times, diet = padded("datasets", "ChickWeight", "Chick", "Time", "weight", "Diet")
    text = hdsdr.growth_curve(Y, diet, "auto", times=times).summary()
    assert "1: 20 subjects, 220 values, 4 dropouts" in text and "on what was observed" in text


@pytest.mark.parametrize(
    "table",
    [
        ("survival", "pbcseq", "id", "day", "bili", "trt"),
        ("datasets", "Theoph", "Subject", "Time", "conc"),
        ("nlme", "Soybean", "Plot", "Time", "weight", "Variety"),
        ("carData", "Blackmore", "subject", "age", "exercise", "group"),
    ],
)
def test_real_curves_have_bands_on_the_scale_of_their_data(table):
    Y, times, labels = padded(*table)
    band = hdsdr.growth_curve(Y, labels, "auto", times=times).band()
    assert np.max(band.upper - band.lower) < np.nanmax(Y) - np.nanmin(Y)


def test_a_baseline_of_zeros_is_not_tested_on_rounding_errors(rng):
    Y, labels, _ = trial(rng)
    Y[:, 0] = 0
    first, *later = hdsdr.growth_curve(Y, labels).compare()["pvalue"]
    assert np.isnan(first) and np.isfinite(later).all()
    with pytest.raises(ValueError, match="every value at time 1 is 0"):
        hdsdr.growth_curve(Y, labels, weight="unstructured")
