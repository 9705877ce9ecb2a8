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
