"""The S⁺ fit's time over the BLAS floor: one symmetric product and one Cholesky factorisation."""

from functools import partial

import pytest

import hdsdr
from bench import peers
from bench.timing import in_turns


@pytest.mark.parametrize("short", [300, 600, 1500])
def test_floor(record, short):
    row = {"Short side": f"{short:,}"}
    for ratio in (0.1, 0.5, 0.99, 1.1, 2, 3, 10, 100):
        n, p = round(short / min(ratio, 1)), round(short * max(ratio, 1))
        Y, labels, _, _ = peers.problem(n, p)
        fit = partial(hdsdr.growth_curve, Y, labels, 2, weight="pinv")
        ours, floor = in_turns(fit, partial(peers.floor, Y))
        missed = ours / floor > (2.5 if 1 <= ratio <= 2 else 2)
        row[f"p/n = {ratio}"] = f"{ours / floor:.2f}" + " (missed)" * missed
    record(row)
