"""The ridge fits and the tuning against the definitions, written out with p × p matrices."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge

import hdsdr
from hdsdr.backend.kernels import weighted_gram
from hdsdr.reduction.moments.kernels import SecondOrderKernel
from tests.reduction.problems import each_reducer, each_shape, problem


def by_definition(kind, X, y, ridge, slices):
    n, p = X.shape
    standard = (X - X.mean(axis=0)) / X.std(axis=0)
    values, vectors = np.linalg.eigh(standard.T @ standard / n + ridge * np.eye(p))
    Z, y = standard @ vectors / np.sqrt(values), y - y.mean()
    total = Z.T @ Z / n
    if kind is hdsdr.OLS:
        kernel = np.outer(Z.T @ y, Z.T @ y)
    elif kind is hdsdr.PHD:
        kernel = Z.T * (y - Z @ Z.T @ y / n) @ Z / n
    else:
        parts = [Z[slices == j] for j in np.unique(slices)]
        parts = [(len(z) / n, z.mean(axis=0), np.cov(z.T, bias=True)) for z in parts]
        if kind is hdsdr.SIR:
            kernel = sum(f * np.outer(a, a) for f, a, _ in parts)
        elif kind is hdsdr.SAVE:
            kernel = sum(f * (total - C) @ (total - C) for f, _, C in parts)
        else:  # Li and Wang's definition, from the differences between two subjects
            kernel = 0
            for (f, a, C), (g, b, D) in product(parts, repeat=2):
                gap = 2 * total - C - D - np.outer(a - b, a - b)
                kernel += f * g * gap @ gap
    found, directions = np.linalg.eigh(kernel)
    order = np.argsort(-np.abs(found))
    return found[order], vectors / np.sqrt(values) @ directions[:, order[0]] / X.std(axis=0)


@each_reducer
@pytest.mark.parametrize(
    ("shape", "ridge"), [("tall", 0), ("tall", 0.3), ("square", 0), ("square", 0.3), ("wide", 2)]
)
def test_fit_matches_the_definition(kind, shape, ridge):
    X, y = problem(shape)
    fit = kind(regularization=ridge).fit(X, y)
    values, direction = by_definition(kind, X, y, ridge, getattr(fit, "slices_", None))
    assert_allclose(fit.eigenvalues_[:4], values[:4], atol=1e-9 * abs(values[0]))
    assert hdsdr.subspace_distance(fit.components_[0], direction) < 1e-8
    raw = (X - X.mean(axis=0)) @ fit.components_.T
    assert_allclose(fit.transform(X), raw / raw.std(axis=0), atol=1e-9)
    assert_allclose(fit.index_scale_, raw.std(axis=0))
    assert_allclose(fit.scale_, X.std(axis=0))


@each_reducer
@each_shape
def test_the_chosen_ridge_reproduces_the_fit(kind, shape):
    X, y = problem(shape)
    fit = kind().fit(X, y)
    assert (fit.regularization_ == 0) == (shape == "tall")
    again = kind(regularization=fit.regularization_).fit(X, y)
    assert_allclose(again.components_[0], fit.components_[0], atol=1e-10)


@pytest.mark.parametrize("shape", ["square", "wide"])
def test_folds_equal_ridge_regression_on_their_own_rows(shape):
    X, y = problem(shape)
    fit = hdsdr.OLS().fit(X, y)._fitted()
    standard = X / X.std(axis=0)
    for (train, _), found in zip(*fit.cross_fit(), strict=True):
        slopes = Ridge(len(X) * fit.ridge).fit(standard[train], y[train]).coef_
        index = standard @ slopes
        assert hdsdr.subspace_distance(found.T, index - index.mean()) < 1e-8


@pytest.mark.parametrize("shape", ["square", "wide"])
@pytest.mark.parametrize("kind", [hdsdr.OLS, hdsdr.SIR])
def test_a_refit_to_a_fold_is_ridge_regression_too(kind, shape):
    X, y = problem(shape)
    fit = kind(regularization=0.5).fit(X, y > 1)._fitted()
    for (train, _), found in zip(*fit.cross_fit(), strict=True):
        index = (
            Ridge(len(X) / 2).fit(X[train] / X.std(axis=0), y[train] > 1).predict(X / X.std(axis=0))
        )
        assert hdsdr.subspace_distance(found.T, index - index.mean()) < 1e-6


def test_power_iteration_finds_the_leading_direction(rng):
    spreads = rng.normal(size=(3, 6, 6)) + 2
    kernel = SecondOrderKernel(spreads + spreads.mT, 2 * rng.normal(size=(3, 6)))
    weights = rng.uniform(0.5, 2, size=(6, 2))
    for weight, found in zip(weights.T, kernel.leading(weights, np.ones((6, 1))).T, strict=True):
        vectors = kernel.transformed(np.diag(weight**0.5)).spectrum(3)[1]
        assert hdsdr.subspace_distance(found, weight**0.5 * vectors[:, 0]) < 1e-3


@pytest.mark.parametrize("kind", [hdsdr.OLS, hdsdr.SIR])
def test_class_labels_give_the_first_discriminant(rng, kind):
    codes = rng.integers(12, size=300)
    X = rng.normal(size=(300, 4)) + rng.normal(size=(12, 4))[codes]
    expected = LinearDiscriminantAnalysis().fit(X, codes).scalings_[:, 0]
    fit = kind().fit(X, [f"class {code}" for code in codes])
    assert hdsdr.subspace_distance(fit.components_[0], expected) < 1e-9


@pytest.mark.parametrize("p", [5, 70])
def test_weighted_gram(backend, rng, p):
    rows, weights = rng.normal(size=(90, p)), rng.normal(size=90)
    for signed in weights, np.abs(weights):
        found = backend.host(weighted_gram(backend(rows), backend(signed)))
        assert_allclose(found, np.einsum("i,ij,ik->jk", signed, rows, rows), atol=1e-11)


@pytest.mark.parametrize("kind", [hdsdr.SAVE, hdsdr.DirectionalRegression])
def test_tuning_by_rows_matches_tuning_by_formed_moments(backend, monkeypatch, rng, kind):
    X = rng.normal(size=(40, 60))
    y, found = X[:, 0] + X[:, 1] ** 2, []
    for rank in 0, 1000:
        monkeypatch.setattr("hdsdr.reduction.moments.tuning.LARGE_RANK", rank)
        found.append(kind(1, n_slices=5).fit(backend(X), y)._fitted().tuning)
    by_rows, formed = found
    assert by_rows.ridge == formed.ridge
    assert_allclose(by_rows.cross_fit.indices, formed.cross_fit.indices, atol=1e-10)
