import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from hdsdr.linalg import eigen, lanczos, scatter_pinv, top_eigh

SPECTRA = {
    "separated": lambda p: np.r_[90, 70, 50, 30, np.linspace(-1, 1, p - 4)],
    "repeated": lambda p: np.r_[40, 40, 40, 40, 40, np.linspace(0, 1, p - 5)],
    "repeated inside": lambda p: np.r_[60, 40, 40, 40, 30, 20, np.linspace(0, 1, p - 6)],
    "nearly repeated": lambda p: np.r_[40 + 1e-9 * np.arange(3), 30, 20, np.linspace(0, 1, p - 5)],
    "opposite": lambda p: np.r_[50, -50, -30, 20, np.linspace(-1, 1, p - 4)],
    "no gap": lambda p: np.linspace(-1, 0.999, p),
    "graded": lambda p: 0.01 ** np.arange(p, dtype=float),
    "rank two": lambda p: np.r_[3, -2, np.zeros(p - 2)],
    "rank six": lambda p: np.r_[6, 5, 4, 3, 2, 1, np.zeros(p - 6)],
    "identity": np.ones,
    "zero": np.zeros,
    "negative": lambda p: -np.r_[90, 70, 50, 30, np.linspace(1, 2, p - 4)],
    # The positive end converges long before the negative one shows that it is larger.
    "slow far end": lambda p: np.r_[1, 1, 1, 1, np.linspace(-1.001, 0, p - 4)],
}


def with_spectrum(spectrum, rng):
    """Two reflections of a diagonal matrix."""
    M = np.diag(np.asarray(spectrum, dtype=float))
    for v in rng.standard_normal((2, len(M), 1)):
        for _ in range(2):
            M = (M - 2 * v @ (v.T @ M) / (v.T @ v)).T
    return (M + M.T) / 2


def leading(spectrum, k, by):
    return sorted(spectrum, key=lambda x: (-x if by == "value" else -abs(x), -x))[:k]


def assert_pairs(M, values, vectors, expected, tolerance=1e-9):
    scale = np.abs(M).sum(axis=-1).max()
    assert_allclose(values, expected, rtol=0, atol=tolerance * scale)
    assert_allclose(M @ vectors, vectors * values[..., None, :], rtol=0, atol=tolerance * scale)
    assert np.abs(vectors.mT @ vectors - np.eye(values.shape[-1])).max() < tolerance


@pytest.fixture(params=["wide", "narrow"])
def blocks(request, monkeypatch):
    """Narrow blocks are meant for matrices too large for a quick test."""
    if request.param == "narrow":
        monkeypatch.setattr(lanczos, "LEAST_NARROW_SIZE", 0)


@pytest.mark.parametrize("by", ["magnitude", "value"])
@pytest.mark.parametrize("p", [7, 60, 500])
@pytest.mark.parametrize("name", SPECTRA)
def test_known_spectra(name, p, by, rng, blocks):
    spectrum = SPECTRA[name](p)
    for M in (with_spectrum(spectrum, rng), np.diag(spectrum)):
        assert_pairs(M, *top_eigh(M, 4, by=by), leading(spectrum, 4, by))


@pytest.mark.parametrize("by", ["magnitude", "value"])
@pytest.mark.parametrize("name", SPECTRA)
def test_operators_are_not_formed(name, by, monkeypatch, blocks):
    monkeypatch.setattr(eigen, "LARGEST_FORMED", 0)
    spectrum = SPECTRA[name](300)
    pairs = top_eigh(scipy.sparse.diags_array(spectrum), 4, by=by)
    assert_pairs(np.diag(spectrum), *pairs, leading(spectrum, 4, by))


@pytest.mark.parametrize("p", [6, 500])
def test_backends_agree_on_batches_and_signs(backend, p, rng, blocks):
    spectra = [SPECTRA[name](p) for name in ("separated", "opposite")]
    M = np.stack([with_spectrum(spectrum, rng) for spectrum in spectra])
    values, vectors = map(backend.host, top_eigh(backend(M), 4))
    assert_pairs(M, values, vectors, [leading(s, 4, "magnitude") for s in spectra])
    for one, found in zip(M, vectors, strict=True):
        assert_allclose(backend.host(top_eigh(backend(one), 4).vectors), found, atol=1e-8)
        assert_allclose(top_eigh(one, 4).vectors, found, atol=1e-8)
        assert_array_equal(found.max(axis=0), np.abs(found).max(axis=0))


def test_entries_of_equal_size_leave_no_doubt_about_the_sign(backend):
    vectors = top_eigh(backend([[0, -1], [-1, 0]]), 2).vectors
    assert_allclose(backend.host(vectors) * 2**0.5, [[1, 1], [-1, 1]])


@pytest.mark.parametrize("unit", [1e-200, 1e-100, 1e100, 1e200])
@pytest.mark.parametrize("p", [6, 60, 500])
def test_units(p, unit, rng):
    M = with_spectrum(SPECTRA["opposite"](p), rng)
    values, vectors = top_eigh(M * unit, 4)
    assert_allclose(values / unit, [50, -50, -30, 20])
    assert_allclose(vectors, top_eigh(M, 4).vectors, atol=1e-8)


def test_small_eigenvalues_keep_their_digits(rng):
    M = with_spectrum(np.r_[1e8, 3, 2, np.linspace(0, 1e-2, 597)], rng)
    assert_allclose(top_eigh(M, 3).values, [1e8, 3, 2], rtol=1e-7)


@pytest.mark.parametrize("p", [6, 500])
def test_float32_stays_float32_and_input_is_untouched(backend, p, rng, blocks):
    M = with_spectrum(SPECTRA["separated"](p), rng).astype("f4")
    given = backend(M.copy())
    values, vectors = map(backend.host, top_eigh(given, 3))
    assert values.dtype == vectors.dtype == np.float32
    assert_pairs(M, values, vectors, [90, 70, 50], 1e-6)
    assert_array_equal(backend.host(given), M)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(8, 20), (8, 900), (2, 8, 300)])
def test_scatter_pinv_as_an_operator(backend, shape, dtype, rng):
    R = rng.standard_normal(shape).astype(dtype)
    values = backend.host(top_eigh(scatter_pinv(backend(R)), 3).values)
    assert values.dtype == dtype
    expected = np.linalg.svdvals(R.astype("f8"))[..., :-4:-1] ** -2
    assert_allclose(values, expected, rtol=1e-5 if dtype == "f4" else 1e-10)


def test_an_operator_that_takes_only_its_own_arrays(backend, rng):
    factor = rng.standard_normal((400, 6))

    class LowRank:
        shape = (400, 400)

        def __matmul__(self, x):
            return backend(factor) @ (backend(factor.T) @ x)

    values = top_eigh(LowRank(), 2, like=backend(factor)).values
    assert_allclose(backend.host(values), np.linalg.svdvals(factor)[:2] ** 2)


def test_all_pairs(rng):
    spectrum = rng.standard_normal(9)
    M = with_spectrum(spectrum, rng)
    for given in (M, aslinearoperator(M)):
        assert_pairs(M, *top_eigh(given, 9), leading(spectrum, 9, "magnitude"))


@pytest.mark.parametrize("p", [5, 600])
@pytest.mark.parametrize(
    ("entry", "message"),
    [(np.nan, "NaN .* row 3, column 1"), (np.inf, "infinite"), (1e-3, "not symmetric")],
)
def test_one_bad_entry_is_found(p, entry, message):
    M = np.diag(SPECTRA["separated"](p))
    M[3, 1] = entry
    with pytest.raises(ValueError, match=message):
        top_eigh(M, 2)


@pytest.mark.parametrize(
    ("M", "k", "message"),
    [
        (np.ones((2, 3)), 1, "square"),
        (np.eye(2), 3, "only 2"),
        (np.eye(2), 0, "at least 1"),
        (np.eye(2) * 1j, 1, "complex"),
        (aslinearoperator(np.tri(300)), 1, "not symmetric"),
        (aslinearoperator(np.tri(3)), 1, "not symmetric"),
        (aslinearoperator(np.full((300, 300), np.nan)), 1, "NaN"),
        (LinearOperator((10**6, 10**6), lambda x: x, dtype=float), 10**5, "memory"),
    ],
)
def test_bad_requests(M, k, message):
    with pytest.raises(ValueError, match=message):
        top_eigh(M, k)


def test_an_operator_that_stalls_says_so(monkeypatch):
    monkeypatch.setattr(eigen, "MOST_PRODUCTS_PER_PAIR", 5)
    with pytest.raises(ValueError, match="do not separate"):
        top_eigh(scipy.sparse.diags_array(np.linspace(0, 1, 5000)), 2)
