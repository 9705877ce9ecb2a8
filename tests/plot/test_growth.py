import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import hdsdr

Y, SEX, AGE = hdsdr.datasets.dental()


@pytest.fixture
def ax():
    return Figure().subplots()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_curves_show_the_means_and_the_fit(backend, ax):
    fit = hdsdr.growth_curve(backend(Y), SEX, times=AGE)
    assert hdsdr.plot.curves(fit, ax=ax) is ax
    girls, _, fitted, _ = (line.get_ydata() for line in ax.lines)
    assert_allclose(girls, Y[:11].mean(axis=0))
    assert_allclose(fitted[[0, -1]], backend.host(fit.predict())[0, [0, -1]])
    assert legend(ax) == ["Female", "Male", "group mean"]


def test_groups_are_drawn_at_the_mean_covariates(ax, rng):
    size = rng.normal(100, 5, 27)
    fit = hdsdr.growth_curve(Y, SEX, 1, times=AGE, covariates=size)
    centred = np.column_stack([SEX == "Female", SEX == "Male", size - size.mean()])
    assert_allclose(
        hdsdr.plot.curves(fit, ax=ax).lines[1].get_ydata(), np.linalg.lstsq(centred, Y)[0][1]
    )


def test_differences_and_residuals(ax):
    fit = hdsdr.extended_growth_curve(Y, [(SEX, 1), (SEX == "Male", 2)], AGE)
    gap = hdsdr.plot.differences(fit, ax=ax).lines[-1].get_ydata()
    assert_allclose(gap[-1], fit.predict()[0, -1] - fit.predict()[1, -1])
    assert legend(ax) == ["Female − Male"]
    mean = hdsdr.plot.residuals(fit, ax=Figure().subplots()).lines[-1].get_ydata()
    assert_allclose(mean, fit.residuals[11:].mean(axis=0))


def test_long_curves_are_thinned(ax, rng):
    fit = hdsdr.growth_curve(rng.normal(size=(6, 100_000)), np.eye(2)[[0, 1] * 3])
    assert max(len(line.get_xdata()) for line in hdsdr.plot.curves(fit, ax=ax).lines) <= 1000


def test_differences_shade_their_regions_and_own_up_to_a_misfit(ax, rng):
    table, values = {"sex": SEX, "site": np.arange(27) % 2 == 0}, rng.normal(size=(27, 30))
    values[SEX == "Male", 10:15] += 8
    fit = hdsdr.growth_curve(values, "site * sex", "visits", data=table)
    hdsdr.plot.differences(fit, by="sex", reference="Male", ax=ax)
    assert legend(ax) == ["Female − Male"] and "misfit" not in ax.get_title()
    assert [(x.get_x(), x.get_width()) for x in ax.patches] == [(11, 4)]
    assert "misfit" in hdsdr.plot.curves(hdsdr.growth_curve(values, SEX, 1), ax=ax).get_title()


def test_a_band_closes_at_a_baseline_with_no_variation(ax):
    fit = hdsdr.growth_curve(Y - Y[:, :1], SEX, times=AGE)
    hdsdr.plot.curves(fit, subjects=False, ax=ax)
    assert ax.collections[0].get_paths()[0].vertices[:, 0].min() == AGE[0]
