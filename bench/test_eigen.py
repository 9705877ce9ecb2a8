"""`top_eigh` beside NumPy's full solver and SciPy's partial ones."""

import numpy as np
import pytest
import scipy.linalg
from scipy.sparse.linalg import LinearOperator, eigsh

from hdsdr.linalg import top_eigh


def noise(p, batch=()):
    """Eigenvalues fill [−1, 1] with no gap."""
    A = np.random.default_rng(1).standard_normal((*batch, p, p))
    return (A + A.mT) / np.sqrt(8 * p)


def spiked(p, spikes):
    U = np.linalg.qr(np.random.default_rng(2).standard_normal((p, len(spikes))))[0]
    M = noise(p) + (U * spikes) @ U.T
    return (M + M.T) / 2


def test_separated_beside_the_full_solver(race):
    M = spiked(3000, np.linspace(20, 10, 5))
    peers = {"numpy.linalg.eigh": lambda: np.linalg.eigh(M)}
    race("k = 5, p = 3,000, gap 10×", lambda: top_eigh(M, 5), peers, target=20)


@pytest.mark.parametrize(
    ("p", "k", "gap", "dtype"),
    [
        (3000, 5, 2, "float64"),
        (3000, 5, 10, "float64"),
        (3000, 5, 100, "float64"),
        (3000, 5, 10, "float32"),
        (3000, 1, 10, "float64"),
        (3000, 40, 10, "float64"),
        (1200, 10, 10, "float64"),
        (500, 3, 10, "float64"),
    ],
)
def test_separated_beside_arpack(race, p, k, gap, dtype):
    M = spiked(p, np.linspace(2 * gap, gap, k)).astype(dtype)
    case = f"k = {k}, p = {p:,}, gap {gap}×, {dtype}"
    race(case, lambda: top_eigh(M, k), {"scipy eigsh": lambda: eigsh(M, k)})


@pytest.mark.parametrize("p", [100, 300, 1000, 3000])
def test_no_gap(race, p):
    M = noise(p)
    peers = {"numpy.linalg.eigh": lambda: np.linalg.eigh(M)}
    race(f"k = 5, p = {p:,}, no gap", lambda: top_eigh(M, 5), peers, target=1 / 1.5)


def test_by_value(race):
    M = noise(1000)
    peers = {"scipy.linalg.eigh": lambda: scipy.linalg.eigh(M, subset_by_index=(995, 999))}
    race("5 largest, p = 1,000, no gap", lambda: top_eigh(M, 5, by="value"), peers, target=1 / 1.5)


@pytest.mark.parametrize(("count", "p"), [(10_000, 8), (100, 120)])
def test_batch(race, count, p):
    M = noise(p, (count,))
    peers = {"numpy.linalg.eigh": lambda: np.linalg.eigh(M)}
    race(f"2 pairs of {count:,} matrices, p = {p}", lambda: top_eigh(M, 2), peers, target=1 / 1.5)


def test_operator(race):
    X = np.random.default_rng(3).standard_normal((200, 50_000))
    X[:5] *= np.linspace(6, 3, 5)[:, None]

    def times(x):
        return X.T @ (X @ x)

    M = LinearOperator((50_000, 50_000), times, matmat=times, dtype=float)
    peers = {"scipy eigsh": lambda: eigsh(M, 5)}
    race("5 pairs of the operator X′X, X 200 × 50,000", lambda: top_eigh(M, 5), peers)
