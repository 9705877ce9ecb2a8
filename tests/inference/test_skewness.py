"""The default test on skewed data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hdsdr
from hdsdr.blocks import open_source
from hdsdr.datasets import covariance
from hdsdr.design.between import build_design
from hdsdr.inference.rotation import Rotations
from hdsdr.inference.rotation.scale_bias import scale_bias
from hdsdr.linear.batches import solve_each
from tests.helpers import correlated, labels_of


def lognormal(rng, *shape):
    return rng.lognormal(size=shape) - np.exp(0.5)


@pytest.mark.parametrize(
    ("sizes", "p", "count"),
    [((10, 10), 100, 400), ((10, 30), 6, 1500), ((3, 50), 1, 3000), ((8,) * 5, 300, 100)],
)
def test_the_level_holds_with_unequal_spread(rng, sizes, p, count):
    labels = labels_of(sizes)
    Y = lognormal(rng, count, len(labels), p) * (1 + (labels[:, None] == 0))
    assert np.mean(hdsdr.manova(Y, labels).pvalue < 0.05) <= 0.08


def test_the_level_holds_where_each_group_is_the_wider_in_half_the_variables(rng):
    labels = labels_of((10, 10))
    Y = lognormal(rng, 150, 20, 500) * (1 + (labels[:, None] == np.arange(500) % 2))
    assert np.mean(hdsdr.manova(Y, labels).pvalue < 0.05) <= 0.08


@pytest.mark.parametrize(("size", "p", "count"), [(30, 100, 200), (30, 20, 600), (80, 80, 100)])
def test_the_level_holds_where_correlated_variables_take_turns_to_be_wider(rng, size, p, count):
    labels = labels_of((size, size))
    Y = np.exp(correlated(rng, (count, 2 * size), covariance("ar1", p))) - np.exp(0.5)
    Y *= 1 + (labels[:, None] == np.arange(p) % 2)
    assert np.mean(hdsdr.manova(Y, labels).pvalue < 0.05) <= 0.08


def test_a_change_that_only_whitening_shows_is_still_found(rng):
    labels, logs = labels_of((30, 30)), correlated(rng, (100, 60), covariance("ar1", 20))
    logs += 0.3 * (labels[:, None] == np.arange(20) % 2)
    assert np.mean(hdsdr.manova(np.exp(logs), labels).pvalue < 0.05) > 0.9
    assert np.mean(hdsdr.manova(np.exp(logs), labels, "f_unequal").pvalue < 0.05) < 0.5


@pytest.mark.parametrize("p", [4, 40])
@pytest.mark.parametrize("own_units", [False, True])
def test_whitening_is_that_of_plain_formulas(rng, p, own_units):
    labels = labels_of((7, 9))
    Y, design = lognormal(rng, 16, p), build_design(labels, None, 16, p, equal_cov=False)
    means = np.array([Y[labels == g].mean(axis=0) for g in (0, 1)])
    R, z = Y - means[labels], means[0] - means[1]
    units = np.linalg.norm(R, axis=0) if own_units else 1
    R, z = R / units, z / units
    ridge = 0.2 * np.exp(np.log(np.linalg.svd(R)[1][: min(p, 14)] ** 2).mean())
    metric = np.linalg.inv(R.T @ R + ridge * np.eye(p))

    def found(problem):
        side = Rotations.of(problem, own_units=own_units).side
        return side.whitened_products(np.array([[[1.0, -1.0]]])), side.whitening.left

    products, left = solve_each(open_source(Y, "Y"), design, found)
    assert_allclose(products.ravel(), R @ metric @ z, atol=1e-5)
    leverages = np.diag(R @ metric @ R.T) / (1 - 1 / np.bincount(labels)[labels])
    assert_allclose(left.ravel(), 1 - leverages, atol=1e-5)


@pytest.mark.parametrize("far", [10, 30, -30, 300])
def test_one_subject_far_out_does_not_undo_a_strong_effect(rng, far):
    labels, Y = labels_of((30, 30)), rng.normal(size=(20, 60, 20))
    Y[:, 30:, :4] += 3
    Y[:, 0] += far
    assert hdsdr.manova(Y, labels).pvalue.max() < 1e-6
    assert hdsdr.growth_curve(Y, labels, "visits").test().pvalue.max() < 1e-6


def test_the_level_of_a_fit_holds(rng):
    labels = labels_of((10, 30))
    Y = lognormal(rng, 1500, 40, 6) * (2 - labels[:, None])
    assert np.mean(hdsdr.growth_curve(Y, labels, 2).test().pvalue < 0.05) <= 0.08


def test_a_change_by_a_factor_is_still_found(rng):
    labels = labels_of((10, 30))
    for factor in (0.7, 1.5):
        Y = rng.lognormal(size=(100, 40, 100)) * np.where(labels == 0, factor, 1)[:, None]
        assert np.mean(hdsdr.manova(Y, labels).pvalue < 0.05) > 0.8


@pytest.mark.parametrize("p", [4, 60])
@pytest.mark.parametrize("adjusted", [False, True])
def test_units_order_and_blocks_do_not_matter(backend, rng, p, adjusted):
    labels, order = labels_of((12, 20)), rng.permutation(32)
    Y, x = lognormal(rng, 32, p) * (3 - 2 * labels[:, None]), rng.normal(size=32)
    Y[labels == 0] -= 1
    expected = hdsdr.manova(Y, labels, covariates=x if adjusted else None).pvalue
    changed = np.c_[Y[order] * 10.0 ** rng.uniform(-120, 120, p) * rng.choice([-1, 1], p), 0 * x]
    options = {"covariates": x[order] if adjusted else None}
    batch = backend(np.stack([rng.normal(size=changed.shape), changed]))
    for source in (batch, hdsdr.stream(backend(changed), block_bytes=500)):
        found = backend.host(hdsdr.manova(source, labels[order], **options).pvalue)
        assert_allclose(found.ravel()[-1], expected, rtol=1e-6)


def test_the_order_of_a_subjects_rows_does_not_matter(rng):
    frame = pd.DataFrame({"a": [*"ab"] * 50, "b": np.repeat([*"xy"], [24, 76])})
    Y, subjects = rng.normal(size=(10, 100, 4)), np.arange(100) // 2
    Y[:, 1::2] += 2 * lognormal(rng, 10, 50, 4) - (subjects[1::2, None] < 12)
    found = [
        hdsdr.manova(Y[:, rows], "a * b", data=frame.iloc[rows], subjects=subjects[rows]).anova()
        for rows in (np.arange(100), np.r_[1, 0, 2:100], rng.permutation(100))
    ]
    for other in found[1:]:
        assert_allclose(other.pvalue, found[0].pvalue, rtol=1e-6)


@pytest.mark.parametrize("p", [3, 20])
def test_the_jackknife_is_that_of_leaving_subjects_out(rng, p):
    labels = labels_of((5, 8))
    Y, design = lognormal(rng, 13, p), build_design(labels, None, 13, p, equal_cov=False)
    c = np.where(labels == 0, 1 / 5, -1 / 8)

    def estimate(kept):
        first, second = (Y[kept & (labels == g)] for g in (0, 1))
        variances = np.array([x.var(axis=0, ddof=1) for x in (first, second)])
        return first.mean(axis=0) - second.mean(axis=0), variances, [1 / 5, 1 / 8] @ variances

    z, variances, v = estimate(labels >= 0)
    whole, total = z**2 + 6 * v, 0
    for i in range(13):
        z_out, _, v_out = estimate(np.arange(13) != i)
        move = z - z_out
        normal = move * (1 - 2 * z**2 / whole) / whole
        share = move * (1 - abs(c[i]))
        total += np.sum(share * (z / whole - z_out / (z_out**2 + 6 * v_out) - normal))

    def found(problem):
        weights, units = c[:, None], np.ones((1, p))
        return scale_bias(
            problem.residuals, units, design, weights, 6 * weights**2, z[None], variances
        )

    assert_allclose(solve_each(open_source(Y, "Y"), design, found), total / np.sum(v / whole))
