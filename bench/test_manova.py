"""The default MANOVA: batches, many groups, sets and drivers."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import hdsdr
from bench import peers
from bench.timing import best_time, peak_bytes

SAMPLE = 50  # a loop is timed on so many problems, and scaled up


@pytest.mark.parametrize(("count", "n", "p", "groups"), [(10_000, 40, 30, 2), (10_000, 30, 6, 3)])
def test_batch(record, count, n, p, groups):
    Y, labels, D, _ = peers.problem(n, p, (count,), groups=groups)
    ours = best_time(partial(hdsdr.manova, Y, labels))
    loop = (
        best_time(lambda: [peers.statsmodels_manova(each, D) for each in Y[:SAMPLE]])
        * count
        / SAMPLE
    )
    record(row(f"Batch of {count:,} × {n} × {p}", ours, "loop of statsmodels", loop))


@pytest.mark.parametrize(("n", "p"), [(60, 5), (2000, 200), (40_000, 80)])
def test_one_problem(record, n, p):
    Y, labels, D, _ = peers.problem(n, p, groups=3)
    ours, peer = (
        best_time(partial(hdsdr.manova, Y, labels)),
        best_time(partial(peers.statsmodels_manova, Y, D)),
    )
    record(row(f"{n:,} × {p}", ours, "statsmodels", peer))


@pytest.mark.parametrize(("groups", "p"), [(500, 100), (3000, 10)])
def test_many_groups(record, groups, p):
    Y = np.random.default_rng(0).normal(size=(5 * groups, p))
    ours = partial(hdsdr.manova, Y, np.arange(len(Y)) % groups)
    case = f"{groups:,} groups of 5, p = {p}"
    record({"Case": case, "hdsdr, ms": 1e3 * best_time(ours), "Peak MB": peak_bytes(ours) / 1e6})


def test_sets_and_drivers(record):
    rng, labels = np.random.default_rng(0), np.arange(60) % 2
    Y = rng.normal(size=(60, 20_000))
    sets = {j: rng.choice(20_000, rng.integers(10, 200), replace=False) for j in range(1000)}
    ours = best_time(partial(hdsdr.manova, Y, labels, sets=sets))
    loop = best_time(lambda: [hdsdr.manova(Y[:, sets[j]], labels) for j in range(SAMPLE)])
    case = "1,000 sets of 10 to 199 in 60 × 20,000"
    record(row(case, ours, "loop of `manova`", loop * len(sets) / SAMPLE))
    drivers = hdsdr.manova(Y, labels).drivers
    record({"Case": "`drivers()`, 60 × 20,000", "hdsdr, ms": 1e3 * best_time(drivers)})


def test_terms(record):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": [*"xy"] * 100, "b": [*"uuvv"] * 50, "x": rng.normal(size=200)})
    ours = partial(hdsdr.manova, rng.normal(size=(200, 50)), "a * b + x", data=frame)
    case = "`anova()` of `a * b + x`, 200 × 50"
    record(row(case, best_time(ours().anova), "its `manova`", best_time(ours)))


def row(case, ours, name, peer):
    times = {"Case": case, "hdsdr, ms": 1e3 * ours}
    return times | {"Beside": name, "Its ms": 1e3 * peer, "Speed-up": peer / ours}
