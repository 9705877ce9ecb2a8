"""Wishart draws and densities beside SciPy's."""

import numpy as np
import pytest
from scipy import stats

from hdsdr import Wishart


def autoregressive(p):
    return 0.5 ** np.abs(np.subtract.outer(np.arange(p), np.arange(p)))


@pytest.mark.parametrize(
    ("p", "count", "target"),
    [(5, 100_000, 5), (20, 5000, 2), (50, 2000, 2), (90, 500, 2), (150, 200, 2), (500, 20, 2)],
)
def test_draws(race, p, count, target):
    ours, theirs = Wishart(p + 10, autoregressive(p)), stats.wishart(p + 10, autoregressive(p))
    peers = {"scipy.stats.wishart": lambda: theirs.rvs(count, np.random.default_rng(0))}
    race(f"{count:,} draws, p = {p}", lambda: ours.sample(count, rng=0), peers, target=target)


@pytest.mark.parametrize("p", [5, 500])
def test_one_draw_with_setup(race, p):
    scale = autoregressive(p)
    peers = {"scipy.stats.wishart": lambda: stats.wishart(p + 10, scale).rvs(random_state=0)}
    race(f"One draw with setup, p = {p}", lambda: Wishart(p + 10, scale).sample(rng=0), peers)


@pytest.mark.parametrize(("p", "count"), [(5, 20_000), (50, 1000), (300, 20)])
def test_inverse_draws(race, p, count):
    scale = autoregressive(p)
    ours, theirs = Wishart(p + 10, scale), stats.invwishart(p + 10, np.linalg.inv(scale))
    peers = {"scipy.stats.invwishart": lambda: theirs.rvs(count, np.random.default_rng(0))}
    race(f"{count:,} inverse draws, p = {p}", lambda: ours.sample_pinv(count, rng=0), peers)


@pytest.mark.parametrize(("df", "p", "count"), [(10, 50, 2000), (20, 500, 20)])
def test_singular_draws(race, df, p, count):
    ours, root = Wishart(df, autoregressive(p)), np.linalg.cholesky(autoregressive(p))

    def plain():
        factors = root @ np.random.default_rng(0).standard_normal((count, p, df))
        return factors @ factors.mT

    case = f"{count:,} singular draws, df = {df}, p = {p}"
    race(case, lambda: ours.sample(count, rng=0), {"batched NumPy": plain})


def test_density(race):
    ours, theirs = Wishart(30, autoregressive(20)), stats.wishart(30, autoregressive(20))
    S = ours.sample(2000, rng=0)
    peers = {"scipy.stats.wishart": lambda: theirs.logpdf(np.moveaxis(S, 0, -1))}
    race("2,000 log densities, p = 20", lambda: ours.logpdf(S), peers)
