"""A quick version of bench/study_growth.py. Bounds allow for 1,000 replicates."""

import numpy as np
import pytest

import hdsdr
from hdsdr.datasets import COVARIANCES, covariance
from tests.helpers import correlated

LABELS = np.repeat([0, 1], [10, 20])


def study(name, ratio, labels=LABELS, **options):
    times = range(round(ratio * (len(labels) - 2)))
    return hdsdr.simulate(labels, 2, sigma=name, times=times, rng=1, progress=False, **options)


@pytest.mark.parametrize("name", COVARIANCES)
@pytest.mark.parametrize("ratio", [0.3, 1, 1.04, 3])
def test_pinv_intervals_cover(name, ratio):
    coverage = study(name, ratio, weight="pinv").coverage
    assert 0.93 <= coverage.mean() <= 0.99


@pytest.mark.parametrize("name", COVARIANCES)
@pytest.mark.parametrize(
    ("ratio", "errors"), [(0.2, {"scales": [2, 1]}), (1, {"tail_df": 5}), (2, {"scales": [2, 1]})]
)
def test_default_intervals_and_tests_hold(name, ratio, errors):
    auto = study(name, ratio, **errors)
    plain = study(name, ratio, weight="identity", **errors)
    by_group = auto.coverage.mean(axis=0)
    assert np.all((by_group >= 0.92) & (by_group <= 0.98))
    assert auto.power < 0.1
    assert np.all(auto.spread**2 <= 1.3 * plain.spread**2)


@pytest.mark.parametrize("name", [name for name in COVARIANCES if name != "qq"])
def test_default_avoids_the_blow_up_at_p_equal_n(name):
    labels = np.repeat([0, 1], [20, 40])
    auto, pinv = (study(name, 1, labels, weight=w, replicates=500) for w in ("auto", "pinv"))
    assert np.mean(pinv.spread**2 / auto.spread**2) >= 5


@pytest.mark.parametrize("p", [3, 25, 150])
@pytest.mark.parametrize("name", ["identity", "ar1", "equicorrelated"])
@pytest.mark.parametrize("sizes", [(12, 18, 24), (6, 12)])
def test_manova_holds_its_level_under_unequal_covariances(rng, p, name, sizes):
    labels = np.repeat(range(len(sizes)), sizes)
    Y = correlated(rng, (2000, len(labels)), covariance(name, p))
    Y[:, labels == 0] *= 2
    assert 0.03 <= np.mean(hdsdr.manova(Y, labels).pvalue < 0.05) <= 0.08


@pytest.mark.parametrize("q", [3, 12])
def test_simultaneous_bands_hold_whole_curves(rng, q):
    Y = correlated(rng, (2000, 30), covariance("ar1", 40))
    fit = hdsdr.growth_curve(Y, LABELS, hdsdr.basis.spline(range(40), q), weight="identity")
    band = fit.difference(0, 1, simultaneous=True)
    assert 0.935 <= np.mean(np.all((band.lower < 0) & (band.upper > 0), axis=-1)) <= 0.98
    band = fit.band()
    assert 0.94 <= np.mean((band.lower < 0) & (band.upper > 0)) <= 0.96


@pytest.mark.parametrize(("p", "equal_cov"), [(8, True), (8, False), (60, True), (60, False)])
def test_lack_of_fit_holds_its_level(rng, p, equal_cov):
    Y = correlated(rng, (2000, 30), covariance("brownian", p))
    test = hdsdr.growth_curve(Y, LABELS, 1, weight="identity", equal_cov=equal_cov).lack_of_fit
    assert 0.03 <= np.mean(test.pvalue < 0.05) <= 0.08
