"""The headline: whole fits on each kind of curve, as ms and the speed-up over plain NumPy."""

from functools import partial

import numpy as np
import pytest

import hdsdr
from bench import peers
from bench.timing import in_turns


def fit(Y, labels, weight):
    return hdsdr.growth_curve(Y, labels, 2, weight=weight)


@pytest.mark.parametrize(
    ("weight", "n", "p"),
    [
        ("pinv", 1400, 1370),
        ("pinv", 1400, 1430),
        ("pinv", 700, 7700),
        ("pinv", 300, 30_000),
        ("auto", 1400, 1400),
        ("auto", 700, 7700),
    ],
)
def test_kinds(record, weight, n, p):
    row = {"Weight": weight, "Shape": f"{n:,} × {p:,}"}
    for kind in peers.CURVES:
        Y, labels, D, A = peers.problem(n, p, kind=kind)
        # "auto" is timed on data for which it does weight, as that costs the most.
        for seed in range(10):
            if fit(Y, labels, weight).weight != "identity":
                break
            np.random.default_rng(seed).shuffle(Y)
        assert fit(Y, labels, weight).weight != "identity"
        ours, *plain = in_turns(partial(fit, Y, labels, weight), *peers.plain(Y, D, A).values())
        row[kind] = f"{1e3 * ours:.0f} ({min(plain) / ours:.1f}×)"
    record(row)
