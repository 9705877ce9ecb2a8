import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import hdsdr
from hdsdr.datasets.index_models import lecture_example
from hdsdr.plot.reduction import eigenvalues, residuals, scatter_matrix, sufficient

X, y = lecture_example(200, rng=0)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def points(ax):
    return np.asarray(ax.collections[0].get_offsets())


def test_one_direction_shows_the_response_and_its_curve(backend):
    fit = hdsdr.PHD().fit(backend(X), y)
    ax = sufficient(fit, backend(X), backend(y))
    assert_allclose(points(ax), np.column_stack([backend.host(fit.transform(backend(X))), y]))
    index, curve = ax.lines[0].get_data()
    assert np.abs(curve - np.abs(index) * 2**0.5).mean() < 0.25
    assert "x1" in ax.get_xlabel()
    assert not ax.get_title()


def test_two_directions_colour_by_the_response():
    fit, given = hdsdr.SAVE(2).fit(X, y), pyplot.subplots()[1]
    assert sufficient(fit, X, y, ax=given) is given
    assert_allclose(points(given), fit.transform(X))
    assert_allclose(given.collections[0].get_array(), y)


@pytest.mark.parametrize("count", [1, 2])
def test_names_stay_text(count):
    table = pd.DataFrame(X, columns=[r"$\bad", "a$", "b"])
    labels = pd.Series(np.array([r"$\x$", "_low", "mid"])[np.digitize(y, [0.5, 1])], name=r"$\y$")
    ax = sufficient(hdsdr.SAVE(count).fit(table, labels), table, labels)
    texts = ax.get_yticklabels() if count == 1 else ax.get_legend().get_texts()
    assert [text.get_text() for text in texts] == [r"\$\x\$", "_low", "mid"]
    ax.figure.canvas.draw()


def test_no_signal_is_said(rng):
    noise = rng.normal(size=len(X))
    assert "No signal" in sufficient(hdsdr.SIR().fit(X, noise), X, noise).get_title()


def test_residuals():
    model = hdsdr.SingleIndexRegressor().fit(X, y)
    fitted = model.predict(X)
    assert_allclose(points(residuals(model, X, y)), np.column_stack([fitted, y - fitted]))
    design = np.column_stack([np.ones(len(X)), X])
    linear = design @ np.linalg.lstsq(design, y)[0]
    assert_allclose(points(residuals(hdsdr.OLS().fit(X, y), X, y))[:, 1], y - linear, atol=1e-10)


def test_scatter_matrix():
    panels = scatter_matrix(X, y).axes
    assert len(panels) == 16
    assert_allclose(points(panels[2]), np.column_stack([X[:, 1], y]))
    with pytest.raises(ValueError, match="1 to 11 columns"):
        scatter_matrix(np.tile(X, 4), y)


def test_eigenvalues_mark_the_signal():
    fit = hdsdr.PHD().fit(X, y)
    drawn = {line.get_label(): line.get_ydata() for line in eigenvalues(fit).lines}
    assert_allclose(drawn["signal"], fit.eigenvalues_[:1])
    assert_allclose(drawn["not significant"], fit.eigenvalues_[1:])
