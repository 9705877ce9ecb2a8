"""The headline: time and error of the S⁺ fit as p/n passes through 1."""

from functools import partial
from importlib.util import find_spec

import numpy as np
from matplotlib import pyplot

import hdsdr
from bench import peers
from bench.report import RESULTS
from bench.timing import best_time
from hdsdr.backend.arrays import move, to_host
from hdsdr.backend.devices import empty_on, gpu_names
from hdsdr.plot.style import COLORS

N = 600
RATIOS = [0.25, 0.5, 0.75, 0.9, 0.97, 1, 1.03, 1.1, 1.5, 2, 3]


def backends():
    yield "hdsdr", empty_on("cpu")
    if find_spec("torch"):
        import torch

        yield "hdsdr on PyTorch (CPU)", torch.empty(0)
    if gpu_names():
        yield f"hdsdr on {gpu_names()[0]}", empty_on("cuda")


def ours(Y, labels, A):
    return to_host(hdsdr.growth_curve(Y, labels, A, weight="pinv").coef)


def test_sweep(record):
    found = {}
    for ratio in RATIOS:
        p = round(ratio * (N - 2))
        Y, labels, D, A = peers.problem(N, p)
        Y = Y @ np.linalg.cholesky(hdsdr.datasets.covariance("ar1", p)).T
        routes = {name: partial(ours, move(Y, like), labels, A) for name, like in backends()}
        routes["numpy.linalg.pinv"] = partial(peers.numpy_pinv, Y, D, A)
        routes["scipy.linalg.pinvh"] = partial(peers.scipy_pinvh, Y, D, A)
        if ratio <= 1:
            routes["numpy.linalg.solve"] = partial(peers.numpy_solve, Y, D, A)
        exact, row = peers.thin_svd(Y, D, A), {"p/n′": ratio}
        for name, route in routes.items():
            error = np.abs(route() - exact).max() / np.abs(exact).max()
            found.setdefault(name, []).append((ratio, 1e3 * best_time(route), error))
            row[name] = f"{found[name][-1][1]:,.1f} ({error:.0e})"
        record(row)
    draw(found)


def draw(found):
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    for (name, points), color, marker in zip(found.items(), COLORS, "os^vD<", strict=False):
        ratios, times, errors = np.transpose(points)
        style = {"color": color, "marker": marker, "ms": 4, "lw": 2.5 if name == "hdsdr" else 1.2}
        left.loglog(ratios, times, label=name, **style)
        right.loglog(ratios, errors, **style)
    left.set(ylabel="Time, ms", title=f"S⁺ growth curve, n = {N}")
    right.set(ylabel="Relative error", title="Distance from an SVD of R")
    for ax in (left, right):
        ax.set_xticks([0.25, 0.5, 1, 2, 3], ["0.25", "0.5", "1", "2", "3"])
        ax.set_xticks([], minor=True)
        ax.set_xlabel("p / n′")
    figure.legend(loc="outside right center", frameon=False)
    RESULTS.mkdir(parents=True, exist_ok=True)
    figure.savefig(RESULTS / "sweep.png", dpi=110)
