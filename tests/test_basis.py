import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hdsdr
from hdsdr import basis

TIMES = np.r_[1, 1.25, 1.5, 2:8, 8:18.5:0.5]
VALUES, SEX, AGE = hdsdr.datasets.dental()


@pytest.mark.parametrize("q", [1, 2, 4, 9, len(TIMES)])
def test_splines_hold_the_polynomials_and_stay_well_conditioned(q):
    splines, polynomial = basis.spline(TIMES, q), TIMES ** min(q - 1, 3)
    assert splines.shape == (len(TIMES), q)
    assert_allclose(splines.sum(axis=1), 1)
    assert_allclose(splines @ np.linalg.lstsq(splines, polynomial)[0], polynomial)
    assert np.linalg.cond(splines) < 100


def test_fourier_terms_span_one_cycle_by_default():
    angle = np.arange(1, 13) * 2 * np.pi / 12
    expected = np.column_stack([angle**0, np.sin(angle), np.cos(angle), np.sin(2 * angle)])
    assert_allclose(basis.fourier(range(1, 13), 4), expected, atol=1e-14)


def test_derived_arrays_forget_the_function():
    splines = basis.spline(TIMES, 5)
    assert type(2 * splines) is np.ndarray
    assert splines[:, :2].evaluate is None


def test_bad_input():
    with pytest.raises(ValueError, match="5 distinct times, not 3"):
        basis.spline([1, 2, 3], 5)
    with pytest.raises(ValueError, match="defined only from time 1 to 18"):
        basis.spline(TIMES, 5).evaluate(np.array([19.0]))
    with pytest.raises(ValueError, match="period"):
        basis.fourier(TIMES, 3, period=0)


@pytest.mark.parametrize(
    "duplicate",
    [copy.copy, copy.deepcopy, lambda x: x.copy(), lambda x: pickle.loads(pickle.dumps(x))],
)
def test_a_copied_basis_keeps_its_times(duplicate):
    splines = basis.spline(AGE, 3)
    fit, copied = (hdsdr.growth_curve(VALUES, SEX, x) for x in (splines, duplicate(splines)))
    assert_array_equal(copied.times, AGE)
    assert_array_equal(copied.predict([9]), fit.predict([9]))


def test_a_changed_basis_is_a_plain_matrix():
    changed = (splines := basis.spline(AGE, 3)).copy()
    changed[0, 0] = 5
    for matrix in (changed, splines[::-1], splines[:, ::-1]):
        with pytest.raises(ValueError, match="plain matrix"):
            hdsdr.growth_curve(VALUES, SEX, matrix).predict([9])
