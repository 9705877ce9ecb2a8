"""The same answers from every array library, store, block size, row order and unit."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hdsdr
from hdsdr.blocks import Source
from tests.helpers import with_peak
from tests.reduction.problems import correlation, each_reducer, each_shape, problem, stored

VARIANTS = [(hdsdr.PHD, False), (hdsdr.SIR, False), (hdsdr.SAVE, False), (hdsdr.PHD, True)]
each_variant = pytest.mark.parametrize(("kind", "sparse"), VARIANTS)


def assert_same(found, expected, host=np.asarray):
    assert found.dimension_ == expected.dimension_
    assert_allclose(host(found.components_), expected.components_, atol=1e-7)
    assert_allclose(host(found.eigenvalues_), expected.eigenvalues_, rtol=1e-6, atol=1e-7)
    assert_allclose(host(found.mean_), expected.mean_, atol=1e-10)


def inference(fit, host=np.asarray):
    tests = fit.dimension_test(max_dimension=1, n_permutations=19), fit.coordinate_test([1])
    tall = fit.n_rows_ > 3 * fit.n_features_in_
    spread = host(fit.bootstrap(n_resamples=3).stderr)[0] if tall else []
    return np.hstack([*(test.pvalue for test in tests), fit.ladle(2).values, spread])


@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize(
    ("kind", "sparse"), [*VARIANTS, (hdsdr.DirectionalRegression, False), (hdsdr.OLS, True)]
)
def test_backends(backend, shape, kind, sparse):
    X, y = problem(shape)
    expected = kind(sparse=sparse, cv=2).fit(X, y)
    fit = kind(sparse=sparse, cv=2).fit(backend(X), backend(y))
    assert_same(fit, expected, backend.host)
    assert_allclose(backend.host(fit.transform(backend(X))), expected.transform(X), atol=1e-6)
    assert_allclose(inference(fit, backend.host), inference(expected), atol=1e-6)
    if shape == "tall":
        general = [one.dimension_test("general").pvalue for one in (fit, expected)]
        assert_allclose(*general, atol=1e-8)


@pytest.mark.parametrize("shape", ["tall", "wide"])
def test_regressor_backends_and_float32(backend, shape):
    X, y = problem(shape)
    narrow = backend(X.astype(np.float32))
    model = hdsdr.SingleIndexRegressor(cv=2).fit(narrow, backend(y))
    expected = hdsdr.SingleIndexRegressor(cv=2).fit(X, y)
    found = [model.predict(narrow), *model.predict_interval(narrow), model.direction_]
    wanted = [expected.predict(X), *expected.predict_interval(X), expected.direction_]
    for one, other in zip(found, wanted, strict=True):
        assert one.dtype == narrow.dtype
        assert_allclose(backend.host(one), other, atol=1e-3)
    assert model.score(narrow, backend(y)) > 0.8
    assert hdsdr.subspace_distance(model.reducer_, expected.reducer_) < 1e-4


@each_variant
@each_shape
@pytest.mark.parametrize("store", ["blocks", "memmap", "zarr", "dask"])
def test_stores(tmp_path, store, shape, kind, sparse):
    X, y = problem(shape)
    data, expected = stored(X, store, tmp_path), kind(sparse=sparse).fit(X, y)
    fit = kind(sparse=sparse).fit(data, y)
    assert_same(fit, expected)
    assert_allclose(fit.transform(data), expected.transform(X), atol=1e-6)


@pytest.mark.parametrize(
    ("estimator", "shape", "passes"),
    [
        (hdsdr.SIR(), "tall", 1),
        (hdsdr.SAVE(1), "tall", 1),
        (hdsdr.SAVE(), "tall", 2),
        (hdsdr.PHD(1), "tall", 2),
        (hdsdr.PHD(), "tall", 3),
        (hdsdr.PHD(), "square", 2),
        (hdsdr.PHD(), "wide", 2),
        (hdsdr.SIR(1, sparse=True), "wide", 2),
        (hdsdr.SingleIndexRegressor("ols"), "wide", 2),
        (hdsdr.SingleIndexRegressor(), "wide", 4),
    ],
    ids=str,
)
def test_passes(monkeypatch, estimator, shape, passes):
    (X, y), seen, blocks = problem(shape), [], Source._blocks
    source = hdsdr.stream(X)

    def counted(self, along):
        seen.append(self.array is source.array)
        return blocks(self, along)

    monkeypatch.setattr(Source, "_blocks", counted)
    estimator.fit(source, y)
    assert sum(seen) == passes


@pytest.mark.parametrize("shape", [(40, 100_000), (20_000, 200)])
@pytest.mark.parametrize("kind", [hdsdr.SIR, hdsdr.PHD])
def test_memory_stays_well_below_the_data(rng, kind, shape):
    X = rng.standard_normal(shape)
    source, estimator = hdsdr.stream(X, block_bytes=2**19), kind()
    _, peak = with_peak(estimator.fit, source, X[:, 0] + X[:, 1] ** 2)
    assert peak < X.nbytes / 4


def test_a_short_side_that_cannot_fit_is_refused(rng):
    X = np.broadcast_to(np.float32(1), (2_000_000, 3_000_000))
    with pytest.raises(ValueError, match="GB of memory"):
        hdsdr.OLS().fit(X, rng.normal(size=len(X)))


@each_variant
@each_shape
def test_row_order_changes_nothing_even_with_ties(rng, shape, kind, sparse):
    X, y = problem(shape)
    y, order = y.round(1), rng.permutation(len(y))
    fit, expected = kind(sparse=sparse).fit(X[order], y[order]), kind(sparse=sparse).fit(X, y)
    assert_same(fit, expected)
    assert_allclose(inference(fit), inference(expected), atol=1e-6)


@each_shape
@pytest.mark.parametrize(("kind", "sparse"), [*VARIANTS, (hdsdr.OLS, False)])
def test_units_change_nothing(rng, shape, kind, sparse):
    X, y = problem(shape)
    expected = kind(sparse=sparse).fit(X, y)
    for units, scale in (10 ** rng.uniform(-100, 100, X.shape[1]), 1e100), (1e-100, 1e-100):
        moved = (X + 1e4) * units
        fit = kind(sparse=sparse).fit(moved, y * scale)
        assert fit.dimension_ == expected.dimension_
        assert fit.regularization_ == pytest.approx(expected.regularization_)
        assert hdsdr.subspace_distance(fit.components_[0] * units, expected.components_[0]) < 1e-7
        assert fit.coordinate_test(1).pvalue == pytest.approx(
            expected.coordinate_test(1).pvalue, abs=1e-6
        )


@each_shape
def test_the_regressor_follows_units(shape):
    X, y = problem(shape)
    expected = hdsdr.SingleIndexRegressor().fit(X, y).predict_interval(X)
    for units in 1e-100, 1e100:
        model = hdsdr.SingleIndexRegressor().fit(X * units, y / units)
        assert_allclose(np.array(model.predict_interval(X * units)) * units, expected, atol=1e-6)


@each_reducer
def test_a_change_of_basis_changes_no_classical_index(rng, kind):
    X, y = problem("tall")
    mixed = X @ rng.normal(size=(6, 6))
    indices = [kind().fit_transform(data, y)[:, 0] for data in (X, mixed)]
    assert correlation(*indices) == pytest.approx(1, abs=1e-10)


@each_shape
def test_threads_share_read_only_data(shape):
    X, y = problem(shape)
    X.flags.writeable = y.flags.writeable = False
    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(lambda pair: pair[0](sparse=pair[1]).fit(X, y), VARIANTS * 2))
    for fit, (kind, sparse) in zip(fits, VARIANTS * 2, strict=True):
        assert_same(fit, kind(sparse=sparse).fit(X, y))
