"""The default test for cells that give their own covariances."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import hdsdr
from hdsdr.blocks import open_source
from hdsdr.datasets import covariance
from hdsdr.design.between import build_design
from hdsdr.inference.rotation import Rotations
from hdsdr.inference.rotation.effort import Effort
from hdsdr.inference.rotation.planning import whole_plan
from hdsdr.inference.rotation.sandwich import CellScatters, parts_by_subject
from hdsdr.linear.batches import solve_each
from tests.helpers import labels_of, with_peak


def without_skewness(Y, labels):
    def test(problem):
        rotations = Rotations.of(problem, own_units=True)
        effort = rotations.effort._replace(heeds_skewness=False)
        return Rotations(rotations.design, rotations.side, effort).test(np.array([[1.0, -1]]))

    design = build_design(labels, None, *Y.shape[-2:], equal_cov=False)
    with np.errstate(all="ignore"):
        return solve_each(open_source(Y, "Y"), design, test).pvalue


@pytest.mark.parametrize("sizes", [(10, 10), (12, 40), (150, 400)])
def test_one_variable_gives_welchs_test(rng, sizes):
    labels = labels_of(sizes)
    Y = rng.normal(size=(200, len(labels), 1)) * (3 - 2 * labels[:, None])
    welch = stats.ttest_ind(*np.split(Y[..., 0], sizes[:1], axis=1), axis=1, equal_var=False)
    assert_allclose(without_skewness(Y, labels), welch.pvalue, atol=0.008, rtol=0)


@pytest.mark.parametrize(("sizes", "p"), [((10, 10), 16), ((10, 20), 8)])
def test_the_level_holds_where_the_covariances_differ_in_shape(rng, sizes, p):
    roots = [np.linalg.cholesky(covariance(name, p)).T for name in ("brownian", "unequal")]
    parts = [rng.normal(size=(6000, n, p)) @ x / x.std() for n, x in zip(sizes, roots, strict=True)]
    pvalues = hdsdr.manova(np.concatenate(parts, axis=1), labels_of(sizes)).pvalue
    assert 0.035 < np.mean(pvalues < 0.05) < 0.068


def test_the_level_holds_where_spread_goes_with_a_covariate(rng):
    frame = pd.DataFrame({"arm": [*"ab"] * 60, "x": rng.normal(size=120)})
    Y = rng.normal(size=(3000, 120, 4)) * (0.2 + np.abs(frame[["x"]].to_numpy()))
    table = hdsdr.manova(Y, "arm + x", data=frame).anova().query("term != 'Intercept'")
    assert (table.pvalue < 0.05).groupby(table.term).mean().between(0.03, 0.07).all()


def test_the_level_holds_for_arms_with_slopes_of_their_own(rng):
    frame = pd.DataFrame({"arm": [*"ab"] * 30, "x": rng.normal(size=60)})
    Y = rng.normal(size=(500, 60, 30)) * np.exp(frame[["x"]].to_numpy() / 2)
    table = hdsdr.manova(Y, "arm * x", data=frame).anova()
    assert np.mean(table.pvalue[table.term == "arm"] < 0.05) < 0.08


def test_an_effect_along_the_smallest_axis_is_found(rng):
    labels, noise = labels_of((10, 10)), rng.normal(size=(400, 20, 12))
    Y = noise - 0.99 * noise.mean(axis=-1, keepdims=True) + 0.011 * labels[:, None]
    found, wilks = (np.mean(hdsdr.manova(Y, labels, x).pvalue < 0.05) for x in ("auto", "wilks"))
    assert found > wilks - 0.3 > 0.4


def test_slightly_different_data_give_nearly_the_same_pvalue(rng):
    labels = labels_of((15, 20))
    Y = rng.normal(size=(100, 35, 6)) + 0.5 * labels[:, None]
    first, second = (hdsdr.manova(Y + 1e-5 * rng.normal(size=Y.shape), labels) for _ in "12")
    assert_allclose(first.pvalue, second.pvalue, rtol=0.01)


@pytest.mark.parametrize("constants", [1, 5, 40])
def test_constant_columns_change_nothing_though_they_hide_that_data_are_tall(
    backend, rng, constants
):
    labels, p = labels_of((10, 10)), 17 + constants
    Y = rng.normal(size=(2, 20, p)) + 0.3 * labels[:, None]
    Y[0, :, 3 : 3 + constants] = 7.0
    alone = [hdsdr.manova(x[:, np.ptp(x, axis=0) > 0], labels).pvalue for x in Y]
    assert_allclose(backend.host(hdsdr.manova(backend(Y), labels).pvalue), alone, rtol=1e-6)


def test_a_group_that_does_not_vary_leaves_the_test_to_the_other(rng):
    labels = labels_of((10, 10))
    Y = rng.normal(size=(3000, 20, 12)) * labels[:, None]
    assert 0.01 < np.mean(hdsdr.manova(Y, labels).pvalue < 0.05) < 0.065


@pytest.mark.parametrize(
    ("sizes", "p", "rate"), [((50, 500), 20, 0.02), ((12, 40), 1, 0.1), ((40, 120, 200), 3, 0.05)]
)
def test_events_that_a_small_group_happens_to_lack_are_no_find(rng, sizes, p, rate):
    labels = labels_of(sizes)
    Y = 1.0 * (rng.random((1000 // (1 + p // 8), len(labels), p)) < rate)
    Y = Y[Y.any(axis=(1, 2))]
    for found in (hdsdr.manova(Y, labels), hdsdr.growth_curve(Y, labels).test()):
        assert np.mean(found.pvalue < 0.05) < 0.08


def test_the_pvalue_keeps_falling_where_the_variables_outnumber_the_df(rng):
    labels = labels_of((10, 10))
    noise = rng.normal(size=(20, 1)) * (1 + 2 * labels[:, None])
    Y = noise + np.array([3, 10, 30, 1000])[:, None, None] * labels[:, None]
    alone, copied = (hdsdr.manova(np.tile(Y, count), labels).pvalue for count in (1, 15))
    assert_allclose(copied, alone, rtol=0.01)
    assert np.all(np.diff(copied) < 0) and copied[-1] < 1e-20


@pytest.mark.parametrize(("groups", "size", "p"), [(1000, 10, 5), (40, 130, 250)])
def test_many_cells_take_little_memory(rng, groups, size, p):
    labels = np.arange(groups * size) % groups
    Y, row = rng.normal(size=(len(labels), p)), (-1.0) ** np.arange(groups)[None]
    _, peak = with_peak(lambda: hdsdr.manova(Y, labels, groups=row))
    assert peak < 3 * Y.nbytes + 8 * 8 * groups**2  # the design has a few k × k matrices


def test_the_cells_parts_are_those_of_the_sandwich(rng):
    labels = rng.permutation(labels_of((40, 50, 60)))
    Y, design = rng.normal(size=(150, 3)), build_design(labels, None, 150, 3, equal_cov=False)
    contrasts = design.orthonormal_rows(np.diff(np.eye(3), axis=0))

    def both(problem):
        plan = whole_plan(design, contrasts, Effort.usual(problem.source))
        cells, _ = CellScatters.of(problem.residuals, design, 3)
        return cells.parts(plan)[0], parts_by_subject(problem.residuals, design, plan)[0]

    weights = design.on_columns(contrasts) @ design.solver
    expected = [
        np.kron(weights[:, rows] @ weights[:, rows].T, np.cov(Y[rows].T))
        for rows in labels == np.arange(3)[:, None]
    ]
    for found in solve_each(open_source(Y, "Y"), design, both):
        assert_allclose(found, expected, atol=1e-12)
