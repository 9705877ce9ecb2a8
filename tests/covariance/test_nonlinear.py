import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.covariance import LedoitWolf
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.utils.estimator_checks import check_estimator

import hdsdr
from hdsdr import NonlinearShrinkage
from hdsdr.datasets import COVARIANCES, covariance
from tests.helpers import correlated, with_peak

SHAPES = [(12, 30), (31, 30), (90, 30)]


def draw(rng, n, p, name="factors"):
    return correlated(rng, (n,), covariance(name, p)) + 3


def loss(precision, sigma):
    ratio = precision @ sigma
    return (np.trace(ratio) - np.linalg.slogdet(ratio)[1]) / len(sigma) - 1


@pytest.mark.parametrize("name", COVARIANCES)
@pytest.mark.parametrize("n", [20, 50, 51, 52, 200])
@pytest.mark.parametrize("tail_df", [1e6, 6])
def test_it_is_no_worse_than_linear_shrinkage(name, n, tail_df, rng):
    scales = np.sqrt((tail_df - 2) / rng.chisquare(tail_df, (8, n, 1)))
    sigma, samples = covariance(name, 50), [(draw(rng, n, 50, name) - 3) * s for s in scales]
    ours, theirs = (
        np.mean([loss(each.fit(X).precision_, sigma) for X in samples])
        for each in (NonlinearShrinkage(), LedoitWolf())
    )
    assert ours < 1.05 * theirs


@pytest.mark.parametrize("n", [100, 201, 400])
def test_with_factors_it_is_near_the_best_that_its_eigenvectors_allow(n, rng):
    sigma, X = covariance("factors", 200), draw(rng, n, 200)
    vectors = np.linalg.eigh(np.cov(X.T))[1]
    oracle = vectors / np.sum(vectors * (sigma @ vectors), axis=0) @ vectors.T
    ours = loss(NonlinearShrinkage().fit(X).precision_, sigma)
    assert ours < min(1.25 * loss(oracle, sigma), loss(LedoitWolf().fit(X).precision_, sigma) / 4)


def test_many_rows_give_the_sample_covariance(rng):
    X = draw(rng, 50_000, 4, "brownian")
    assert_allclose(NonlinearShrinkage().fit(X).covariance_, np.cov(X.T), rtol=2e-3)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("count", [3, 40])
def test_distances_and_likelihood_follow_from_the_matrix(shape, count, backend, rng):
    X, new = draw(rng, *shape), draw(rng, count, shape[1])
    fit = NonlinearShrinkage().fit(backend(X))
    sigma, gaps = backend.host(fit.covariance_), new - X.mean(axis=0)
    assert_allclose(backend.host(fit.precision_), np.linalg.inv(sigma), atol=1e-10)
    expected = np.sum(gaps.T * np.linalg.solve(sigma, gaps.T), axis=0)
    assert_allclose(backend.host(fit.mahalanobis(backend(new))), expected)
    density = stats.multivariate_normal(X.mean(axis=0), sigma).logpdf(new)
    assert_allclose(fit.score(backend(new)), density.mean())
    others = NonlinearShrinkage().fit(np.delete(X, np.s_[1::3], axis=0))
    held_out = backend.host(fit.held_out_mahalanobis(backend(X), 3))
    assert_allclose(held_out[1::3], others.mahalanobis(X[1::3]))


@pytest.mark.parametrize("shape", SHAPES)
def test_it_turns_and_scales_with_the_data_from_any_source(shape, rng):
    X, turn = draw(rng, *shape), stats.ortho_group.rvs(shape[1], random_state=0)
    expected = turn.T @ NonlinearShrinkage().fit(X).covariance_ @ turn
    moved = 1e-60 * (X @ turn + 1e4)
    for source in hdsdr.stream(moved, block_bytes=1000), da.from_array(moved, chunks=10):
        fit = NonlinearShrinkage().fit(source)
        assert_allclose(1e120 * fit.covariance_, expected, atol=1e-7)
        assert_allclose(fit.mahalanobis(source), fit.mahalanobis(moved))


def test_repeated_rows_and_constant_columns_leave_it_invertible(rng):
    X = draw(rng, 20, 60)
    once, twice = (NonlinearShrinkage().fit(x).noise_variance_ for x in (X, np.r_[X, X]))
    assert_allclose(twice, once, rtol=0.05)
    padded = np.c_[draw(rng, 90, 5), np.full(90, 0.1)]
    assert np.linalg.cond(NonlinearShrinkage().fit(padded).covariance_) < 100
    with pytest.raises(ValueError, match="does not vary"):
        NonlinearShrinkage().fit(np.full((7, 3), 0.1))


def test_a_known_mean_is_not_estimated(rng):
    X = rng.normal(size=(5000, 1)) + 3
    assert_allclose(NonlinearShrinkage(assume_centered=True).fit(X).covariance_, np.mean(X**2))


def test_no_square_of_the_long_side_is_formed(rng):
    X = rng.normal(size=(10, 20_000))
    _, peak = with_peak(lambda: NonlinearShrinkage().fit(X).score(X))
    assert peak < 10 * X.nbytes


def test_an_outlier_among_the_rows_of_a_fit_stands_out(rng):
    X = draw(rng, 40, 300)
    X[7, :10] += 8  # less than a factor moves a row
    distances = NonlinearShrinkage().held_out_mahalanobis(X)
    assert distances[7] > 1.5 * np.delete(distances, 7).max()
    assert_allclose(np.median(distances), 300, rtol=0.1)


def test_scikit_learns_contract():
    check_estimator(NonlinearShrinkage(), on_skip=None)


def test_it_serves_discriminant_analysis(rng):
    X, y = draw(rng, 1100, 100, "equicorrelated"), np.arange(1100) % 2
    X[:, :50] += 0.6 * y[:, None]
    for solver in ("lsqr", "eigen"):
        lda = LinearDiscriminantAnalysis(solver, covariance_estimator=NonlinearShrinkage())
        assert lda.fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.93
