"""The rest of the public names, each on three sizes beside a peer or a stated baseline.

A case takes (n, p) and gives hdsdr's call and the baseline's.
"""

import io
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from matplotlib.figure import Figure
from scipy.interpolate import BSpline
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LassoCV
from sklearn.model_selection import GridSearchCV
from statsmodels.regression import dimred
from statsmodels.stats import multivariate

import hdsdr
from bench import peers
from bench.report import cell
from bench.timing import SMALL, in_turns, peak_bytes
from hdsdr import plot, tables, theory
from hdsdr.datasets import covariance
from hdsdr.datasets.index_models import factor_indices

CURVES = [(36, 9), (350, 420), (130, 15_000)]
SQUARE = [(36, 9), (700, 160), (2000, 700)]
TALL = [(60, 9), (7000, 60), (300_000, 15)]
CROWDED = [(50, 9), (600, 30), (2000, 120)]
PREDICTORS = [(240, 7), (12_000, 70), (160, 2500)]
CASES = {}


def case(name, baseline, shapes):
    def register(make):
        CASES[name] = baseline, shapes, make
        return make

    return register


def fitted(n, p, groups=4):
    Y, labels, D, A = peers.problem(n, p, groups=groups)
    return hdsdr.growth_curve(Y, labels, 2), Y, labels, D, A


def plain_fit(Y, D, A):
    return next(iter(peers.plain(Y, D, A).values()))


def on_fit(call, n, p):
    fit, Y, _, D, A = fitted(n, p)
    return lambda: call(replace(fit)), plain_fit(Y, D, A)  # a copy has nothing cached


def with_weight(weight, n, p):
    Y, labels, D, A = peers.problem(n, p, groups=4)
    weight = covariance("ar1", p) if weight == "known" else weight
    return partial(hdsdr.growth_curve, Y, labels, 2, weight=weight), plain_fit(Y, D, A)


for weight, shapes in {"identity": CURVES, "ridge": CURVES, "known": SQUARE}.items():
    case(f"growth_curve, {weight} weight", "the plain S⁺ route", shapes)(
        partial(with_weight, weight)
    )
for name, call in {
    "conf_int, predict and summary": lambda fit: (fit.conf_int(), fit.predict(), fit.summary()),
    "test": lambda fit: fit.test(),
    "test_pairs": lambda fit: fit.test_pairs(),
    "lack_of_fit": lambda fit: fit.lack_of_fit,
    "band": lambda fit: fit.band(),
    "difference, simultaneous": lambda fit: fit.difference(0, 1, simultaneous=True),
    "outlier_scores": lambda fit: fit.outlier_scores,
    "residuals": lambda fit: fit.residuals,
}.items():
    case(f"fit.{name}", "the plain S⁺ route", CURVES)(partial(on_fit, call))
case("fit.sigma and loglik", "the plain S⁺ route", SQUARE)(partial(on_fit, lambda f: f.loglik))


@case("growth_curve, covariates in a frame", "dummies, S⁺, errors and a test", TALL)
def covariates(n, p):
    (Y, labels, D, A), rng = peers.problem(n, p), np.random.default_rng(1)
    frame = pd.DataFrame({"age": rng.normal(size=n), "site": rng.choice(list("xyz"), n)})

    def plain():
        return peers.checked_fit(
            Y, np.c_[D, pd.get_dummies(frame, drop_first=True, dtype=float)], A
        )

    return partial(hdsdr.growth_curve, Y, labels, 2, covariates=frame), plain


@case("fit.test_pairs, groups of 10", "a loop of statsmodels' T²", CROWDED)
def many_pairs(n, p):
    fit, Y, _, _, A = fitted(n, p, n // 10)
    groups = np.split(Y @ A, n // 10)
    return fit.test_pairs, lambda: [
        multivariate.test_mvmean_2indep(*two) for two in combinations(groups, 2)
    ]


@case("fit.band, groups of 10", "the plain S⁺ route", CROWDED)
def many_bands(n, p):
    fit, Y, _, D, A = fitted(n, p, n // 10)
    return fit.band, plain_fit(Y, D, A)


@case("manova permutation, groups of 10", "a loop of group sums", CROWDED)
def many_permuted(n, p):
    (Y, labels, _, _), rng = peers.problem(n, p, groups=n // 10), np.random.default_rng(0)

    def loop():
        shuffled = (Y[rng.permutation(n)] for _ in range(999))
        return [np.sum(np.add.reduceat(rows, np.arange(0, n, 10)) ** 2) for rows in shuffled]

    return partial(hdsdr.manova, Y, labels, "permutation"), loop


@case("simulate, 20 replicates", "the plain S⁺ route in a loop", [(36, 9), (90, 700), (40, 30_000)])
def simulation(n, p):
    (Y, labels, D, A), rng = peers.problem(n, p), np.random.default_rng(0)
    return (
        partial(hdsdr.simulate, labels, 2, times=np.arange(p), replicates=20, progress=False),
        lambda: [plain_fit(rng.normal(size=Y.shape), D, A)() for _ in range(20)],
    )


@case("theory.precision", "numpy.linalg.pinv", SQUARE)
def precision(n, p):
    Y, labels, D, _ = peers.problem(n, p)

    def plain():
        R = peers.split(Y, D)[1]
        return np.linalg.pinv(R.T @ R, hermitian=True)

    return partial(theory.precision, Y, labels), plain


@case("theory.dispersion_estimate", "the plain S⁺ route", CURVES)
def dispersion_estimate(n, p):
    Y, labels, D, A = peers.problem(n, p)
    return partial(theory.dispersion_estimate, Y, labels, 2), plain_fit(Y, D, A)


@case("theory.dispersion", "numpy.linalg.solve", SQUARE)
def dispersion(n, p):
    (_, labels, _, A), sigma = peers.problem(n, p), covariance("ar1", p)
    return partial(theory.dispersion, labels, 2, sigma), partial(np.linalg.solve, sigma, A)


@case("basis.spline", "scipy BSpline", CURVES)
def spline(n, p):
    times, knots = np.linspace(0, 1, p), np.r_[0, 0, 0, np.linspace(0, 1, 6), 1, 1, 1]
    return (
        partial(hdsdr.basis.spline, times, 8),
        lambda: BSpline.design_matrix(times, knots, 3).toarray(),
    )


@case("sample_size, 100 replicates", "the plain S⁺ route in a loop", [(20, 5), (40, 50), (60, 200)])
def sample_size(n, p):
    options = {"times": range(p), "weight": "pinv", "replicates": 100, "rng": 0, "progress": False}
    ours = partial(hdsdr.sample_size, 1, [[0, 12 / (n * p) ** 0.5], [0, 0]], **options)
    problems, rng = [peers.problem(size, p) for size in ours().tried], np.random.default_rng(0)

    def loop():
        for Y, _, D, A in problems * 100:
            peers.numpy_pinv(rng.normal(size=Y.shape), D, A)

    return ours, loop


def regression(n, p):
    X, indices = factor_indices(n, p, 2, rng=0)
    return X, indices[:, 0] + indices[:, 1] ** 2 + 0.3 * np.random.default_rng(1).normal(size=n)


def rival_fit(X, y):
    if X.shape[0] > X.shape[1]:
        return lambda: dimred.SAVE(np.asarray(y), np.asarray(X)).fit()
    return partial(GridSearchCV(PLSRegression(), {"n_components": range(1, 11)}).fit, X, y)


def reducer_fit(name, n, p):
    X, y = regression(n, p)
    X = pd.DataFrame(X.astype(np.float32))
    return partial(getattr(hdsdr, name)().fit, X, y), rival_fit(X, y)


def on_reducer(call, n, p):
    X, y = regression(n, p)
    return partial(call, hdsdr.SAVE(2).fit(X, y)), rival_fit(X, y)


RIVAL = "statsmodels' SAVE; wide, a PLS grid"
for name in ("OLS", "PHD", "SIR", "SAVE", "DirectionalRegression", "SingleIndexRegressor"):
    case(f"{name}().fit, float32 frame", RIVAL, PREDICTORS)(partial(reducer_fit, name))
for name, call in {
    "dimension_test": lambda est: est.dimension_test(),
    "coordinate_test": lambda est: est.coordinate_test([0, 1]),
}.items():
    case(f"SAVE.{name}", RIVAL, PREDICTORS)(partial(on_reducer, call))


def resampling(name, n, p):
    X, y = regression(n, p)
    est, rng = hdsdr.SIR(2).fit(X, y), np.random.default_rng(0)
    refit = clone(est).set_params(regularization=est.regularization_).fit

    def loop():
        return [refit(X[rows], y[rows]) for rows in rng.integers(n, size=(50, n))]

    return partial(getattr(est, name), n_resamples=50), loop


# Intervals need three samples for each predictor.
for name, shapes in {"bootstrap": [*PREDICTORS[:2], (1500, 400)], "ladle": PREDICTORS}.items():
    case(f"SIR.{name}", "a loop of refits", shapes)(partial(resampling, name))


@case("SIR(sparse=True).fit", "LassoCV", PREDICTORS)
def sparse(n, p):
    X = np.random.default_rng(0).normal(size=(n, p))
    y = X[:, :3].sum(axis=1) + np.random.default_rng(1).normal(size=n)
    return partial(hdsdr.SIR(sparse=True).fit, X, y), partial(LassoCV().fit, X, y)


def applying(estimator, name, n, p):
    X, y = regression(n, p)
    ours, theirs = clone(estimator).fit(X, y), PLSRegression().fit(X, y)
    return partial(getattr(ours, name), X), partial(getattr(theirs, name), X)


case("SIR.transform", "PLS's", PREDICTORS)(partial(applying, hdsdr.SIR(2), "transform"))
case("SingleIndexRegressor.predict", "PLS's", PREDICTORS)(
    partial(applying, hdsdr.SingleIndexRegressor(), "predict")
)


@case("subspace_distance", "scipy subspace_angles", [(2, 9), (10, 2000), (40, 50_000)])
def distance(n, p):
    a, b = np.random.default_rng(0).normal(size=(2, n, p))
    return partial(hdsdr.subspace_distance, a, b), partial(scipy.linalg.subspace_angles, a.T, b.T)


def frame_of(n, p):
    Y, labels, _, _ = peers.problem(n, p)
    return pd.DataFrame(Y.round(4)).add_prefix("day_").assign(arm=np.array(["a", "b"])[labels])


@case("tables.read_curves, long frame", "pandas pivot", CURVES)
def long_frame(n, p):
    long = frame_of(n, p).rename_axis("id").reset_index().melt(["id", "arm"], var_name="day")
    options = {"subject": "id", "time": "day", "value": "value", "group": "arm"}
    pivot = partial(long.pivot, index=["id", "arm"], columns="day", values="value")
    return partial(tables.read_curves, long, **options), pivot


def drawn(draw):
    figure = Figure()
    draw(ax=figure.subplots())
    figure.savefig(io.BytesIO(), format="rgba")


def curve_picture(name, n, p):
    fit, Y, *_ = fitted(n, p)
    return partial(drawn, partial(getattr(plot, name), fit)), partial(
        drawn, lambda ax: ax.plot(Y.T)
    )


for name in ("curves", "differences", "residuals"):
    case(f"plot.{name}", "matplotlib, all curves", [(36, 9), (350, 420), (40, 5000)])(
        partial(curve_picture, name)
    )


@case("plot.sufficient", "matplotlib scatter", PREDICTORS)
def sufficient(n, p):
    X, y = regression(n, p)
    ours = partial(plot.sufficient, hdsdr.SIR(1).fit(X, y), X, y)
    return partial(drawn, ours), partial(drawn, lambda ax: ax.scatter(X[:, 0], y))


@pytest.fixture
def compare(record):
    def run(name, baseline, shapes, make):
        row = {"Call": name, "Baseline": baseline}
        for column, (n, p) in zip(("Small", "Medium", "Large"), shapes, strict=True):
            calls = make(n, p)
            ours, theirs = in_turns(*calls)
            missed = theirs / ours < (SMALL if column == "Small" else 1)
            row[column] = f"{cell(1e3 * ours)} ({cell(theirs / ours)}×{', missed' * missed})"
        sizes = ", ".join(f"{n:,} × {p:,}" for n, p in shapes)
        record(row | {"Peak MB": peak_bytes(calls[0]) / 1e6, "Shapes": sizes})

    return run


@pytest.mark.parametrize("name", CASES)
def test_call(compare, name):
    compare(name, *CASES[name])


def test_files(compare, tmp_path):
    path = tmp_path / "table.csv"

    def reading(read, n, p):
        frame_of(n, p).to_csv(path, index=False)
        return partial(read, path), partial(pd.read_csv, path)

    def writing(n, p):
        frame = frame_of(n, p)
        return partial(tables.write_csv, frame, path), partial(frame.to_csv, path, index=False)

    for name, option in {
        "read_curves": {"group": "arm"},
        "read_regression": {"response": "arm"},
    }.items():
        read = partial(getattr(tables, name), **option)
        compare(f"tables.{name}", "pandas.read_csv", CURVES, partial(reading, read))
    compare("tables.write_csv", "pandas to_csv", SQUARE, writing)
