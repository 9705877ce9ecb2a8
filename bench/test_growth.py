"""Whole fits with standard errors, beside plain NumPy's coefficients alone."""

from functools import partial

import numpy as np
import pytest

import hdsdr
from bench import peers
from hdsdr.simulation.talk import DESIGNS


@pytest.mark.parametrize(
    ("weight", "n", "p", "target"),
    [("pinv", 27, 4, 0.1), ("pinv", 2250, 22_500, 5)],
)
def test_fit(race, weight, n, p, target):
    Y, labels, D, A = peers.problem(n, p)
    fit = partial(hdsdr.growth_curve, Y, labels, 2, weight=weight)
    race(f"{weight}, {n:,} × {p:,}", fit, peers.plain(Y, D, A), target)


@pytest.mark.parametrize(("n", "p"), [(4000, 100), (20_000, 300), (400_000, 25)])
def test_tall_default(race, n, p):
    Y, labels, D, A = peers.problem(n, p)
    rivals = {"NumPy, with errors and a test": partial(peers.checked_fit, Y, D, A)}
    race(f"auto, {n:,} × {p:,}", partial(hdsdr.growth_curve, Y, labels, 2), rivals)


@pytest.mark.parametrize(("count", "n", "p", "target"), [(10_000, 30, 20, 3), (2000, 25, 70, 10)])
def test_batch(race, count, n, p, target):
    Y, labels, D, A = peers.problem(n, p, (count,))
    race(
        f"pinv, batch of {count:,} × {n} × {p}",
        partial(hdsdr.growth_curve, Y, labels, 2, weight="pinv"),
        {"stacked numpy.linalg.pinv": partial(peers.numpy_pinv, Y, D, A)},
        target,
    )


def test_manova(race):
    Y, labels, D, _ = peers.problem(2000, 200, groups=3)
    rivals = {"statsmodels": partial(peers.statsmodels_manova, Y, D)}
    race("MANOVA wilks, 2,000 × 200", partial(hdsdr.manova, Y, labels, "wilks"), rivals, 5)


def test_talk_study(race):
    def loop():
        rng = np.random.default_rng(0)
        for n, p in DESIGNS:
            _, groups, A, coef, sigma = hdsdr.datasets.talk_design((n // 3, n - n // 3), p)
            D, root = np.eye(2)[groups - 1], np.linalg.cholesky(sigma).T
            for _ in range(100):
                peers.numpy_pinv(D @ (A @ coef).T + rng.standard_normal((n, p)) @ root, D, A)

    ours = partial(hdsdr.simulate, rng=0, progress=False)
    race("The talk's study", ours, {"loop over pinv(S, hermitian=True)": loop}, 10)
