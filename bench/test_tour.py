"""The estimators and the core on a small, a medium and a large input, of shapes not tuned to."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.linalg

import hdsdr
from bench import peers
from bench.timing import SMALL
from hdsdr import theory


def dressed(Y, form):
    if form == "data frame":
        return pd.DataFrame(Y)
    return {"float32": Y.astype(np.float32), "Fortran order": np.asfortranarray(Y)}.get(form, Y)


def case(name, n, p, form=""):
    return f"{name}, {n:,} × {p:,}" + f", {form}" * bool(form)


@pytest.mark.parametrize("weight", ["pinv", "auto"])
@pytest.mark.parametrize(
    ("n", "p", "form", "groups", "q"),
    [
        (40, 90, "data frame", 2, 3),
        (700, 650, "float32", 3, 4),
        (400, 9000, "Fortran order", 4, 6),
        (4000, 100, "", 2, 3),
        (60_000, 120, "data frame", 3, 3),
        (9000, 350, "float32", 3, 4),
        (400_000, 25, "Fortran order", 2, 4),
        (3000, 400, "150 groups", 150, 3),
        (20_000, 30, "400 groups", 400, 3),
        (200, 4000, "60 splines", 2, 60),
    ],
)
def test_growth_curve(race, weight, n, p, form, groups, q):
    Y, labels, D, _ = peers.problem(n, p, groups=groups)
    A, given = hdsdr.basis.spline(range(p), q), dressed(Y, form)
    rivals = peers.plain(np.asarray(given), D.astype(np.asarray(given).dtype), np.asarray(A))
    fit = partial(hdsdr.growth_curve, given, labels, A, weight=weight)
    race(case(f"growth_curve {weight}", n, p, form), fit, rivals, SMALL if n * p < 10**4 else 1)


@pytest.mark.parametrize(("n", "p"), [(45, 7), (900, 500), (250, 20_000)])
def test_extended(race, n, p):
    Y, labels, D, A = peers.problem(n, p, groups=3)
    fit = partial(hdsdr.extended_growth_curve, Y, [(labels, 1), (labels > 0, 2)], weight="pinv")
    rivals = (
        {"von Rosen's formulas": partial(peers.two_terms, Y, D, A)}
        if p < n
        else peers.plain(Y, D, A)
    )
    race(case("extended_growth_curve", n, p), fit, rivals, SMALL if p < 10 else 1)


@pytest.mark.parametrize(("n", "p"), [(60, 5), (900, 500), (40_000, 80)])
def test_manova(race, n, p):
    Y, labels, D, _ = peers.problem(n, p, groups=4)
    rivals = {"statsmodels": partial(peers.statsmodels_manova, Y, D)}
    race(case("manova", n, p), partial(hdsdr.manova, Y, labels), rivals)


@pytest.mark.parametrize(("n", "p"), [(30, 200), (400, 30_000)])
def test_permutations(race, n, p):
    Y, labels, D, _ = peers.problem(n, p)

    def loop():
        centred, rng = Y - Y.mean(axis=0), np.random.default_rng(0)
        inner = centred @ centred.T
        return [np.sum(inner @ (x := rng.permutation(D)) * x) for _ in range(999)]

    ours = partial(hdsdr.manova, Y, labels, "permutation")
    race(case("manova permutation", n, p), ours, {"loop on the Gram matrix": loop})


@pytest.mark.parametrize(("n", "p"), [(50, 12), (300, 8000)])
def test_select_basis(race, n, p):
    Y, labels, D, _ = peers.problem(n, p)

    def loop():
        means, R = peers.split(Y, D)
        for degree in range(9):
            Q = np.linalg.qr(np.vander(np.linspace(-1, 1, p), degree + 1))[0]
            np.sum((means - means @ Q @ Q.T) ** 2) + np.sum((R @ Q) ** 2)

    ours = partial(hdsdr.select_basis, Y, labels)
    race(case("select_basis", n, p), ours, {"loop over degrees": loop}, SMALL if p < 20 else 1)


@pytest.mark.parametrize(
    ("m", "p", "form"),
    [(20, 35, ""), (800, 820, "centred"), (150, 40_000, "float32"), (30_000, 200, "")],
)
def test_scatter_pinv(race, m, p, form):
    R, _, _, A = peers.problem(m, p)
    R = R - R.mean(axis=0) if form == "centred" else dressed(R, form)
    rivals = (
        {"numpy.linalg.pinv": lambda: np.linalg.pinv(R.T @ R, hermitian=True) @ A}
        if p < 1000
        else {"thin SVD": lambda: np.linalg.svd(R, full_matrices=False)}
    )
    race(
        case("scatter_pinv", m, p, form),
        lambda: hdsdr.linalg.scatter_pinv(R) @ A,
        rivals,
        SMALL if m < 50 else 1,
    )


@pytest.mark.parametrize(
    ("count", "p", "rank"), [(1, 8, 20), (5000, 12, 20), (1, 900, 1200), (1, 900, 500)]
)
def test_pinvh(race, count, p, rank):
    R = peers.problem(rank, p, (count,) * (count > 1))[0]
    S = R.mT @ R
    rivals = {"numpy.linalg.pinv": partial(np.linalg.pinv, S, hermitian=True)}
    rivals |= {"scipy.linalg.pinvh": partial(scipy.linalg.pinvh, S)} if count == 1 else {}
    form = f"batch of {count:,}" if count > 1 else "singular" * (rank < p)
    race(case("pinvh", p, p, form), partial(hdsdr.linalg.pinvh, S), rivals, SMALL if p < 10 else 1)


@pytest.mark.parametrize(("n", "p"), [(30, 10), (2000, 700)])
def test_theory(race, n, p):
    (Y, labels, D, _), sigma = peers.problem(n, p), hdsdr.datasets.covariance("ar1", p)

    def plain():
        R = peers.split(Y, D)[1]
        return np.trace(np.linalg.solve(sigma, R.T @ R)) / p

    ours = partial(theory.t1, Y, labels, sigma)
    race(case("theory.t1", n, p), ours, {"numpy.linalg.solve": plain}, SMALL if p < 20 else 1)


@pytest.mark.parametrize(("n", "p"), [(24, 9), (3000, 60)])
def test_simulate(race, n, p):
    _, labels, D, A = peers.problem(n, p)

    def loop():
        rng = np.random.default_rng(0)
        return [peers.numpy_pinv(rng.standard_normal((n, p)), D, A) for _ in range(300)]

    ours = partial(hdsdr.simulate, labels, A, weight="pinv", replicates=300, progress=False)
    race(case("simulate, 300 replicates", n, p), ours, {"loop over pinv": loop})
