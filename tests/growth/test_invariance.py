"""Properties that every weight must have, on shapes around p = n′."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import hdsdr
from tests.growth.oracles import WEIGHTS, curves


@st.composite
def problems(draw):
    sizes = draw(st.sampled_from([(9, 12), (1, 8, 10), (30,), (6, 6, 7), (40, 35)]))
    p = draw(st.sampled_from([5, 60]) | st.integers(-2, 4).map(lambda gap: sum(sizes) - 3 + gap))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    Y, labels, _, A = curves(rng, sizes, p)
    if draw(st.booleans()):
        Y[:, 0] = 0  # all subjects start at 0
    return Y, labels, A, draw(st.sampled_from(WEIGHTS)), rng


def answers(fit, unit=1.0):
    band = fit.band()
    parts = band.estimate / unit, band.upper / unit, fit.test().pvalue, fit.lack_of_fit.pvalue
    return np.concatenate(parts, axis=None)


def assert_same(found, expected):
    assert np.isfinite(expected).all()
    assert_allclose(found, expected, rtol=1e-6, atol=1e-6)


@given(problems())
def test_order_of_subjects_and_change_of_basis(problem):
    Y, labels, A, weight, rng = problem
    order, mixed = rng.permutation(len(Y)), A / A[-1] @ rng.normal(size=(3, 3))
    other = hdsdr.growth_curve(Y[order], labels[order], mixed, weight=weight)
    assert_same(answers(other), answers(hdsdr.growth_curve(Y, labels, 2, weight=weight)))


@given(problems(), st.sampled_from([1e-100, 1e-20, 1e20, 1e100]))
def test_units(problem, unit):
    Y, labels, _, weight, _ = problem
    plain, scaled = (hdsdr.growth_curve(x, labels, 2, weight=weight) for x in (Y, Y * unit))
    assert_same(answers(scaled, unit), answers(plain))
    assert_same(scaled.outlier_scores[1:], plain.outlier_scores[1:])
    assert_same(hdsdr.manova(Y * unit, labels).pvalue, hdsdr.manova(Y, labels).pvalue)


@given(problems(), st.sampled_from([1, 700, 3000]))
def test_block_size_and_memory_order(problem, block_bytes):
    Y, labels, _, weight, _ = problem
    frozen = np.asfortranarray(Y)
    frozen.flags.writeable = False
    blocks = hdsdr.stream(frozen, block_bytes=block_bytes)
    whole, cut = (hdsdr.growth_curve(x, labels, 2, weight=weight) for x in (Y, blocks))
    assert_same(answers(cut), answers(whole))
    assert_same(hdsdr.manova(blocks, labels).pvalue, hdsdr.manova(Y, labels).pvalue)


@pytest.mark.parametrize("weight", ["auto", "ridge", "identity"])
def test_curves_without_noise_around_their_own_lines(rng, weight):
    own = rng.normal(size=(12, 2))
    fit = hdsdr.growth_curve(own @ np.vander(np.arange(1, 9), 2, True).T, None, 1, weight=weight)
    assert_allclose(fit.coef[:, 0], own.mean(axis=0))
    assert_allclose(fit.stderr[:, 0], own.std(axis=0, ddof=1) / 12**0.5)
    assert fit.lack_of_fit.pvalue == 1


def test_calls_from_several_threads(rng):
    data = [curves(rng, (60, 70), p)[:2] for p in (40, 128, 300)] * 4
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda args: hdsdr.growth_curve(*args, 2).stderr, data))
    assert_allclose(together, [hdsdr.growth_curve(*args, 2).stderr for args in data], rtol=1e-10)
