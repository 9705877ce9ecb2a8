"""The growth of time and memory when the long side grows tenfold, with default options."""

from functools import partial

import pytest

import hdsdr
from bench import peers
from bench.timing import in_turns, peak_bytes

CALLS = {
    "growth_curve": lambda Y, labels: hdsdr.growth_curve(Y, labels),
    "extended_growth_curve": lambda Y, g: hdsdr.extended_growth_curve(Y, [(g, 1), (g > 0, 2)]),
    "manova": lambda Y, labels: hdsdr.manova(Y, labels),
}
for name in ("OLS", "PHD", "SIR", "SAVE", "DirectionalRegression", "SingleIndexRegressor"):
    CALLS[name] = lambda X, _, name=name: getattr(hdsdr, name)().fit(X, X[:, 0] + X[:, 1] ** 2)


@pytest.mark.parametrize("name", CALLS)
def test_tenfold(record, name):
    CALLS[name](*peers.problem(100, 5)[:2])  # imports
    row = {"Estimator": name}
    for shape, sizes in {
        "Tall": [(20_000, 50), (200_000, 50)],
        "Wide": [(100, 10_000), (100, 100_000)],
    }.items():
        runs = [partial(CALLS[name], *peers.problem(*size)[:2]) for size in sizes]
        found = {"time": in_turns(*runs), "memory": map(peak_bytes, runs)}
        for measure, (small, large) in found.items():
            row[f"{shape}, {measure}"] = f"{large / small:.1f}" + " (missed)" * (large > 12 * small)
    record(row)
