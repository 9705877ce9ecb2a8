"""Each route to S⁺ is taken where it should be, and is as accurate as an SVD."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

import hdsdr
from hdsdr.blocks import Matrix
from hdsdr.linalg import scatter_pinv
from hdsdr.linalg.routes import choice, householder
from tests.growth import oracles
from tests.helpers import conditioned, relative_error, svd_whitener

SQUARE, TALL, WIDE = (150, 140), (900, 100), (100, 900)


@pytest.fixture(autouse=True)
def taken(monkeypatch):
    """The costly steps that were taken, with small matrices sampled as large ones are."""
    steps = []

    def watch(owner, name, label):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a: steps.append(label) or function(*a))

    monkeypatch.setattr(choice, "LEAST_SAMPLED", 0)
    for name in ("lower_grams", "single_gram", "whitened_gram", "triangle"):
        watch(Matrix, name, name.removesuffix("s").removeprefix("lower_"))
    watch(householder, "svd", "svd")
    return steps


def smooth(rng, n, p, noise=1e-5):
    times, centres = np.linspace(0, 1, p), np.linspace(0, 1, 8)[:, None]
    peaks = np.exp(-(((times - centres) / 0.1) ** 2))
    return rng.normal(size=(n, 8)) @ peaks + noise * rng.normal(size=(n, p))


def interpolated(rng, n, p, knots=9):
    hats = 1 - np.abs(np.linspace(0, knots - 1, p) - np.arange(knots)[:, None])
    return rng.normal(size=(n, knots)) @ hats.clip(0)


def assert_as_an_svd(op, R, rank, host=np.asarray):
    half, values = svd_whitener(R, rank), np.linalg.svdvals(R.astype(float))
    allowed = 50 * np.finfo(R.dtype).eps * values[0] / values[rank - 1]
    assert op.rank == rank
    assert relative_error(host(op.dense()), half.T @ half) < allowed
    x = np.cos(np.arange(R.shape[1]))
    assert relative_error(host(op @ x), half.T @ (half @ x)) < allowed


@pytest.mark.parametrize("shape", [SQUARE, TALL, WIDE])
@pytest.mark.parametrize("kind", ["noise", "smooth", "low rank"])
def test_a_sample_spares_every_wrong_pass(backend, rng, taken, shape, kind):
    R, rank, route = {
        "noise": (rng.normal(size=shape), min(shape), ["gram"]),
        "smooth": (smooth(rng, *shape), min(shape), ["whitened_gram"]),
        "low rank": (interpolated(rng, *shape), 9, []),
    }[kind]
    assert_as_an_svd(scatter_pinv(backend(R)), R, rank, backend.host)
    if shape != SQUARE or kind == "low rank":
        assert taken == route
    elif kind == "smooth" and isinstance(backend.like, np.ndarray):
        assert taken == ["triangle"]


@pytest.mark.parametrize("shape", [SQUARE, SQUARE[::-1], TALL, WIDE])
@pytest.mark.parametrize("condition", [1e2, 1e5, 1e8, 1e10])
def test_any_condition(backend, rng, taken, shape, condition):
    R = conditioned(rng, shape, condition)
    assert_as_an_svd(scatter_pinv(backend(R)), R, min(shape), backend.host)
    assert "svd" not in taken


@pytest.mark.parametrize("shape", [SQUARE[::-1], WIDE])
@pytest.mark.parametrize("noise", [1, 1e-5])
def test_a_few_null_vectors_need_no_svd(backend, rng, taken, shape, noise):
    R = smooth(rng, *shape, noise)
    R[1], R[7] = R[0], 0
    R -= R.mean(axis=0)
    assert_as_an_svd(scatter_pinv(backend(R)), R, min(shape) - 2, backend.host)
    assert "svd" not in taken


@pytest.mark.parametrize("shape", [SQUARE, TALL, WIDE])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("rank", [1, 9, 30, 60, 97])
def test_any_rank(rng, shape, dtype, rank):
    R = (rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1]))).astype(dtype)
    assert_as_an_svd(scatter_pinv(R), R, rank)


@pytest.mark.parametrize("shape", [SQUARE, TALL, WIDE])
@pytest.mark.parametrize("size", [1, 1e-9])
def test_a_direction_that_the_sample_misses_is_kept(rng, shape, size):
    R = interpolated(rng, *shape)
    R[1, 1] += size
    assert_as_an_svd(scatter_pinv(R), R, 10)


@pytest.mark.parametrize("shape", [SQUARE, TALL, WIDE])
@pytest.mark.parametrize("make", [smooth, interpolated])
@pytest.mark.parametrize(("value", "message"), [(np.nan, "row 1, column 1"), (1e200, "extreme")])
def test_a_bad_value_that_the_sample_misses_is_refused(rng, shape, make, value, message):
    R = make(rng, *shape)
    R[1, 1] = value
    with pytest.raises(ValueError, match=message):
        scatter_pinv(R)


@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize(("make", "rank"), [(smooth, 100), (interpolated, 9)])
def test_dask_takes_the_same_routes_after_one_gram_matrix(rng, taken, shape, make, rank):
    R = make(rng, *shape)
    assert_as_an_svd(scatter_pinv(hdsdr.stream(da.from_array(R, 50), block_bytes=2**18)), R, rank)
    assert taken == (["gram", "whitened_gram"] if make is smooth else ["gram"])


@pytest.mark.parametrize("shape", [(9000, 70), (70, 9000)])
@pytest.mark.parametrize(("walk", "offset"), [(0, 0), (0, 10), (0.05, 0)])
def test_float32_products_are_right_to_the_last_digits(backend, rng, taken, shape, walk, offset):
    Y = rng.normal(size=shape)
    Y = (Y + walk * Y.cumsum(axis=int(np.argmin(shape))) * 5 + offset).astype(np.float32)
    labels = np.arange(len(Y)) % 2
    fit = hdsdr.growth_curve(backend(Y), labels, 2, weight="pinv")
    assert taken == ["single_gram"]
    exact = hdsdr.growth_curve(Y.astype(float), labels, 2, weight="pinv")
    assert_allclose(backend.host(fit.stderr), exact.stderr, rtol=5e-7)
    error = np.abs(backend.host(fit.coef) - exact.coef)
    assert np.all(error < 1e-6 * (np.abs(exact.coef) + exact.stderr))


@pytest.mark.parametrize(("unit", "offset"), [(1e25, 0), (1e-25, 0), (1, 1e4)])
def test_float32_products_are_left_alone_where_they_would_lose_digits(rng, taken, unit, offset):
    Y = (rng.normal(size=WIDE) * unit + offset).astype(np.float32)
    fit = hdsdr.growth_curve(Y, None, 2, weight="pinv")
    assert taken == ["gram"]
    assert_allclose(
        fit.coef, hdsdr.growth_curve(Y.astype(float), None, 2, weight="pinv").coef, 2e-7
    )


@pytest.mark.parametrize("shape", [SQUARE, SQUARE[::-1], TALL, WIDE])
@pytest.mark.parametrize("equal_cov", [True, False])
@pytest.mark.parametrize("make", [smooth, interpolated])
def test_fits_agree_with_householder_and_an_svd(rng, monkeypatch, shape, equal_cov, make):
    (n, p), Y = shape, make(rng, *shape) + 3
    labels = np.arange(n) % 2
    D, A = np.eye(2)[labels], np.vander(np.arange(1.0, p + 1), 3, True)
    fit = hdsdr.growth_curve(Y, labels, 2, weight="pinv", equal_cov=equal_cov)
    (means, R), rank = oracles.split(Y, D), min(n - 2, p) if make is smooth else 9
    assert relative_error(fit.coef, oracles.pinv_map(R, A, rank) @ means.T) < 1e-8
    monkeypatch.setattr(choice, "LEAST_SAMPLED", np.inf)
    monkeypatch.setattr(choice, "LEAST_PROBED", np.inf)
    monkeypatch.setattr(householder, "LEAST_PROBED", np.inf)
    slow = hdsdr.growth_curve(Y, labels, 2, weight="pinv", equal_cov=equal_cov)
    assert_allclose(fit.stderr, slow.stderr, rtol=1e-8)
    assert_allclose(fit.df, slow.df, rtol=1e-8)


@pytest.mark.parametrize("shape", [SQUARE, (140, 139), SQUARE[::-1], TALL, WIDE])
def test_means_as_small_as_the_residuals_in_every_direction(backend, rng, shape):
    (n, p), Y = shape, conditioned(rng, shape, 1e9)
    labels, A = np.arange(n) % 2, np.vander(np.linspace(-1, 1, p), 3)
    means, R = oracles.split(Y, np.eye(2)[labels])
    fit = hdsdr.growth_curve(backend(Y), labels, A, weight="pinv")
    expected = oracles.pinv_map(R, A, min(n - 2, p)) @ means.T
    assert relative_error(backend.host(fit.coef), expected) < 1e-5


def test_columns_keep_their_own_units_at_a_low_rank(rng):
    Y = interpolated(rng, *TALL)
    Y[:, 1] = 1e-14 * rng.normal(size=len(Y))
    assert hdsdr.growth_curve(Y, None, 2, weight="pinv").df[0, 0] == pytest.approx(899 - 10 + 3)
