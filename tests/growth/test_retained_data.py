"""A fit keeps a reference to Y: it notices a change, and a pickle leaves Y out."""

import copy
import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hdsdr
from tests.growth.oracles import curves


def test_changing_y_afterwards_never_gives_a_wrong_answer(rng):
    small, large = rng.normal(size=(20, 5)), rng.normal(size=(9000, 5))
    expected = hdsdr.growth_curve(small.copy()).sigma
    fits = hdsdr.growth_curve(small), hdsdr.growth_curve(large)
    small *= 2
    large *= 2
    assert_allclose(fits[0].sigma, expected)
    with pytest.raises(ValueError, match="changed since the fit"):
        _ = fits[1].sigma


def test_a_shuffle_after_the_fit_is_noticed(rng):
    Y = rng.normal(size=(9000, 5))
    fit = hdsdr.growth_curve(Y, None, 1)
    Y[[17, 18]] = Y[[18, 17]]
    with pytest.raises(ValueError, match="changed since the fit"):
        _ = fit.residuals


def test_a_fit_pickles(rng):
    Y, labels, _, _ = curves(rng, (7, 12), 10)
    fit = hdsdr.growth_curve(Y, labels, hdsdr.basis.spline(range(10), 5))
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict([1.5]), fit.predict([1.5]))


@pytest.mark.parametrize("call", [partial(hdsdr.growth_curve, basis=2), hdsdr.manova])
def test_a_pickle_holds_no_data_and_says_so(rng, call):
    Y = rng.normal(size=(200, 150))
    fit = call(Y, np.arange(200) % 2)
    stored = pickle.dumps(fit)
    assert len(stored) < Y.nbytes / 5 and Y[3, 4].tobytes() not in stored
    assert pickle.loads(stored).summary() == fit.summary()
    assert_allclose(copy.deepcopy(fit).sigma, fit.sigma)
    with pytest.raises(ValueError, match="a pickle leaves out"):
        _ = pickle.loads(stored).sigma
