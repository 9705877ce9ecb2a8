from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hdsdr
from hdsdr.backend.arrays import to_host
from hdsdr.inference import complete
from hdsdr.inference.rotation import rotations

LABELS = np.repeat(list("abcdef"), [25, 1, 30, 2, 5, 20])


def check_against_single_tests(fit, terms=None):
    table = fit.test_pairs(terms)
    tests = [fit.test(terms, pair) for pair in combinations("abcdef", 2)]
    assert_array_equal(table["method"], np.ravel([test.method for test in tests]))
    for name in ("statistic", "f", "df1", "df2", "pvalue"):
        expected = np.ravel([to_host(getattr(test, name)) for test in tests])
        assert_allclose(table[name], expected, rtol=1e-8)
    return table


def noisy_groups(rng, *shape):
    return rng.normal(size=shape) * np.unique(LABELS, return_inverse=True)[1][:, None].clip(1)


@pytest.mark.parametrize("weight", ["auto", "pinv"])
@pytest.mark.parametrize("p", [6, 120])
@pytest.mark.parametrize("equal_cov", [False, True])
@pytest.mark.parametrize("adjusted", [False, True])
def test_each_pair_gets_its_own_test(backend, rng, weight, p, equal_cov, adjusted):
    options = {"covariates": rng.normal(size=(83, 2)) if adjusted else None, "weight": weight}
    Y = backend(noisy_groups(rng, 83, p))
    check_against_single_tests(hdsdr.growth_curve(Y, LABELS, 2, equal_cov=equal_cov, **options))


def test_some_terms_many_terms_and_a_known_covariance(rng):
    Y = noisy_groups(rng, 83, 120)
    check_against_single_tests(hdsdr.growth_curve(Y, LABELS, 2), [[0, 1, 0]])
    check_against_single_tests(hdsdr.growth_curve(Y, LABELS, 2, weight=np.eye(120)))
    for equal_cov in (False, True):
        basis = hdsdr.basis.spline(range(120), 60)
        check_against_single_tests(hdsdr.growth_curve(Y, LABELS, basis, equal_cov=equal_cov))


@pytest.mark.parametrize("equal_cov", [False, True])
def test_a_batch_with_a_bad_problem_in_slabs(backend, rng, monkeypatch, equal_cov):
    monkeypatch.setattr(complete, "SLAB_VALUES", 200)
    monkeypatch.setattr(rotations, "SLAB_VALUES", 20_000)
    Y = noisy_groups(rng, 2, 3, 83, 8)
    Y[0, 0, 0, 0] = np.inf
    with pytest.warns(RuntimeWarning, match="1 of 6"):
        fit = hdsdr.growth_curve(backend(Y), LABELS, 2, equal_cov=equal_cov)
    table = check_against_single_tests(fit)
    assert_array_equal(table["pvalue"].isna(), table["problem0"] + table["problem1"] == 0)
