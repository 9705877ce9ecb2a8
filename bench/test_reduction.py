"""The reducers against statsmodels where n ≫ p, and against tuned PLS where p > n."""

import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import GridSearchCV
from statsmodels.regression import dimred

import hdsdr
from hdsdr.datasets.index_models import factor_indices

SLICES = 10
ESTIMATORS = ["OLS", "PHD", "SIR", "SAVE", "DirectionalRegression", "SingleIndexRegressor"]
# Ours with the dimension given, statsmodels' with its options, and the target at large n.
PAIRS = {
    "pHd of residuals": (hdsdr.PHD(2), dimred.PHD, lambda n: {"resid": True}, 10),
    "pHd of response": (hdsdr.PHD(2, kind="response"), dimred.PHD, lambda n: {}, 10),
    "SIR, default slices": (hdsdr.SIR(2), dimred.SIR, lambda n: {}, 8),
    "SAVE, default slices": (hdsdr.SAVE(2), dimred.SAVE, lambda n: {}, 4),
    "SIR, 10 slices": (
        hdsdr.SIR(2, n_slices=SLICES),
        dimred.SIR,
        lambda n: {"slice_n": n // SLICES},
        8,
    ),
    "SAVE, 10 slices": (
        hdsdr.SAVE(2, n_slices=SLICES),
        dimred.SAVE,
        lambda n: {"slice_n": n // SLICES},
        4,
    ),
}


def problem(n, p):
    rng = np.random.default_rng(0)
    X, indices = factor_indices(n, p, 2, rng=rng)
    return X, indices[:, 0] + indices[:, 1] ** 2 + 0.3 * rng.normal(size=n)


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.parametrize(("n", "p"), [(1000, 10), (20_000, 100), (20_000, 500)])
def test_against_statsmodels(race, n, p, name):
    X, y = problem(n, p)
    ours, peer, options, target = PAIRS[name]
    race(
        f"{name}, {n:,} × {p}",
        lambda: ours.fit(X, y),
        {"statsmodels": lambda: peer(y, X).fit(**options(n))},
        target=target if n > 1000 else 2,
    )


@pytest.mark.parametrize("name", ESTIMATORS[1:5])
@pytest.mark.parametrize(("n", "p"), [(1000, 10), (20_000, 100), (20_000, 500)])
def test_defaults_against_a_given_dimension(race, n, p, name):
    X, y = problem(n, p)
    kind = getattr(hdsdr, name)
    peers = {"dimension given": lambda: kind(2).fit(X, y)}
    race(f"{name}(), {n:,} × {p}", lambda: kind().fit(X, y), peers, target=1 / 3)


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize(("n", "p"), [(60, 400), (200, 1000), (500, 600), (500, 5000)])
def test_defaults_against_pls(race, n, p, name):
    X, y = problem(n, p)
    search = GridSearchCV(PLSRegression(), {"n_components": range(1, 11)}, cv=5)
    peers = {"PLS, 10 sizes × 5 folds": lambda: search.fit(X, y)}
    race(f"{name}(), {n} × {p:,}", lambda: getattr(hdsdr, name)().fit(X, y), peers)
