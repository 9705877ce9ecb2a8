import numpy as np
import pytest
from numpy.testing import assert_allclose

import hdsdr
from tests.growth.oracles import curves


def test_select_basis_finds_the_size(backend, rng):
    times = np.arange(50)
    noise = rng.normal(size=(40, 1)) + rng.normal(size=(40, 50))
    cubic, waves = ((times - 25) / 15) ** 3, np.cos(2 * times * 2 * np.pi / 50)
    assert hdsdr.select_basis(backend(cubic + noise)).size == 3
    assert hdsdr.select_basis(backend(waves + noise), kind="fourier").size == 5


@pytest.mark.parametrize("kind", ["polynomial", "fourier", "spline"])
def test_select_basis_scores_each_size_by_its_own_fit(rng, kind):
    Y, labels, D, _ = curves(rng, (7, 12), 20)
    choice, expected = hdsdr.select_basis(Y, labels, kind, sizes=[5, 1, 3]), []
    for size in choice.sizes:
        basis = hdsdr.basis.of_kind(kind, np.arange(1, 21), size)
        fit = hdsdr.growth_curve(Y, labels, basis, weight="identity", equal_cov=False)
        each = Y @ (Q := fit.basis.orthonormal)
        variance = each[:7].var(axis=0, ddof=1).sum() + each[7:].var(axis=0, ddof=1).sum()
        expected.append(
            np.sum((D @ (fit.observed_means - fit.observed_means @ Q @ Q.T)) ** 2)
            + np.log(19) * variance
        )
    assert_allclose(choice.criterion, expected)
