import numpy as np
import pytest
import scipy.linalg

from hdsdr.linalg import pinvh
from tests.helpers import relative_error


@pytest.mark.parametrize("size", [6, 70])
@pytest.mark.parametrize("kind", ["definite", "singular", "indefinite"])
def test_agrees_with_scipy(backend, rng, size, kind):
    factor = rng.normal(size=(3, size, size - 2 if kind == "singular" else 2 * size))
    signs = rng.choice([-1, 1], factor.shape[-1]) if kind == "indefinite" else 1
    S = factor * signs @ factor.mT
    expected = np.stack([scipy.linalg.pinvh(one) for one in S])
    assert relative_error(backend.host(pinvh(backend(S))), expected) < 1e-9
    assert relative_error(backend.host(pinvh(backend(S[0]))), expected[0]) < 1e-9


def test_dtypes():
    assert pinvh(np.eye(2, dtype=np.float32)).dtype == np.float32
    assert pinvh([[2, 0], [0, 4]]).round(12).tolist() == [[0.5, 0], [0, 0.25]]


@pytest.mark.parametrize(
    ("S", "message"),
    [([[1, 2], [0, 1]], "not symmetric"), ([[1, 2, 3]], "square"), ([[np.inf]], "infinite")],
)
def test_bad_input(S, message):
    with pytest.raises(ValueError, match=message):
        pinvh(S)


@pytest.mark.parametrize("unit", [1e-100, 1, 1e100])
@pytest.mark.parametrize("rank", [1, 40, 99])
@pytest.mark.parametrize(("smallest", "negative"), [(0.1, 0), (1e-7, 0), (0.1, 1e-6)])
def test_large_singular_matrices(rng, unit, rank, smallest, negative):
    vectors = np.linalg.qr(rng.normal(size=(100, rank + bool(negative))))[0]
    values = np.append(np.geomspace(1, smallest, rank), [-negative] * bool(negative)) * unit
    S, expected = vectors * values @ vectors.T, vectors / values @ vectors.T
    assert relative_error(pinvh((S + S.T) / 2), expected) < 1e-14 * unit / np.abs(values).min()
