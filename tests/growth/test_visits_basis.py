"""`basis="visits"` and `basis="auto"`, and the bands that must hold the true means."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hdsdr
from tests.growth.oracles import curves
from tests.helpers import correlated, with_peak


@pytest.mark.parametrize("p", [5, 40])
@pytest.mark.parametrize("equal_cov", [False, True])
@pytest.mark.parametrize("adjusted", [False, True])
def test_visits_are_the_identity_basis(backend, rng, p, equal_cov, adjusted):
    Y, labels, _, _ = curves(rng, (9, 2, 14), p)
    options = {"covariates": rng.normal(size=25) if adjusted else None, "equal_cov": equal_cov}
    found = hdsdr.growth_curve(backend(Y), labels, "visits", **options)
    formed = hdsdr.growth_curve(Y, labels, np.eye(p), weight="identity", **options)
    for name in ("coef", "stderr", "df", "cov_coef"):
        assert_allclose(backend.host(getattr(found, name)), getattr(formed, name), atol=1e-12)
    for ask in (
        lambda fit: fit.anova()["pvalue"],
        lambda fit: fit.test_pairs()["pvalue"],
        lambda fit: fit.compare(of="change")["upper"],
        lambda fit: fit.compare(of="auc")["upper"],
    ):
        assert_allclose(ask(found), ask(formed), rtol=1e-6)


def test_repeated_and_unsorted_times(rng):
    Y = rng.normal(size=(12, 5))
    fit = hdsdr.growth_curve(Y, times=[4, 0, 4, 2, 1])
    assert fit.terms == ["t=4", "t=0", "t=2", "t=1"]
    assert_allclose(fit.predict([3]), [[(Y[:, [0, 2]].mean() + Y[:, 3].mean()) / 2]])
    assert_allclose(
        hdsdr.growth_curve(Y, times=[4, 0, 3, 2, 1]).predict([0.5]), [[Y[:, [1, 4]].mean()]]
    )


@pytest.mark.parametrize("shape", [(16, 3000), (600, 130)])
def test_auto_smooths_only_smooth_means(backend, rng, shape):
    (n, p), times = shape, np.linspace(0, 1, shape[1])
    Y = rng.normal(size=shape) + rng.normal(size=(n, 1)) + times**2
    peak = 4 / n**0.5 * (np.abs(times - 0.3) < 10 / p)

    def size(Y):
        return len(hdsdr.growth_curve(Y, np.arange(n) % 2).basis.names)

    assert size(backend(Y)) == size(hdsdr.stream(Y, block_bytes=20_000)) == 8
    assert (
        size(Y + peak * 3 * (np.arange(p) % 5 < 2))
        == size(np.stack([Y, Y + np.sin(np.arange(p))]))
        == p
    )


def test_rough_means_at_many_times_need_no_square_matrix(rng):
    Y = rng.normal(size=(12, 100_000)) + 3 * rng.normal(size=100_000)
    hdsdr.growth_curve(Y[:, :99]).anova()  # imports allocate too

    def analyse():
        fit = hdsdr.growth_curve(Y, np.arange(12) % 2)
        assert len(fit.anova()) == 6 and len(fit.compare(of="auc")) == 1
        return fit

    fit, peak = with_peak(analyse)
    assert fit.coef.shape == (100_000, 2) and peak < 8 * Y.nbytes


@pytest.mark.parametrize(("basis", "rho"), [("visits", 0), ("visits", 0.98), (3, 0.5)])
@pytest.mark.parametrize("sizes", [(12, 12), (5, 20)])
def test_simultaneous_bands_are_sharp(rng, basis, rho, sizes):
    labels, sigma = np.repeat([0, 1], sizes), rho ** np.abs(np.arange(40) - np.arange(40)[:, None])
    Y = correlated(rng, (1000, len(labels)), sigma)
    fit = hdsdr.growth_curve(Y, labels, basis, weight="identity", equal_cov=False)
    assert 0.02 <= fit.regions(0, 1)["problem"].nunique() / 1000 <= 0.075
