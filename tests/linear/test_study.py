"""Arguments are paired by their indexes, and a frame's headers are its times."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hdsdr

VALUES, SEX, AGE = hdsdr.datasets.dental()
INDEX = [f"child{i}" for i in range(27)]
Y = pd.DataFrame(VALUES, INDEX, AGE.astype(int))
DATA = pd.DataFrame({"sex": SEX, "size": np.sin(np.arange(27))}, INDEX)
SHUFFLED = DATA.sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    "call",
    [
        lambda d: hdsdr.growth_curve(Y, d["sex"], 1, covariates=d[["size"]]).coef,
        lambda d: hdsdr.growth_curve(Y, d["sex"], 1, covariates={"size": d["size"]}).coef,
        lambda d: hdsdr.growth_curve(VALUES, DATA["sex"], 1, covariates=d["size"]).coef,
        lambda d: hdsdr.growth_curve(Y, "sex + size", 1, data=d).coef,
        lambda d: hdsdr.manova(Y, d["sex"]).pvalue,
        lambda d: hdsdr.select_basis(Y, d["sex"]).criterion,
        lambda d: hdsdr.extended_growth_curve(Y, [(d["sex"], 1), (d["sex"] == "Male", 2)]).coef[1],
        lambda d: hdsdr.theory.precision(Y, d["sex"]),
        lambda d: hdsdr.theory.t1(Y, d["sex"], np.eye(4)).statistic,
    ],
)
def test_rows_are_paired_by_index(call):
    assert_array_equal(call(SHUFFLED), call(DATA))


@pytest.mark.parametrize(
    ("index", "message"), [(range(27), "design has no row 'child0'"), (["a"] * 27, "repeat")]
)
def test_indexes_that_do_not_match_are_refused(index, message):
    with pytest.raises(ValueError, match=message):
        hdsdr.manova(Y, pd.Series(SEX, index))


def test_times_and_a_known_covariance_are_paired_with_the_columns():
    sigma = pd.DataFrame(np.cov(VALUES.T), Y.columns, Y.columns)
    times = pd.Series([0, 1, 5, 6], Y.columns)
    expected = hdsdr.growth_curve(VALUES, SEX, 1, times=[0, 1, 5, 6], weight=sigma.to_numpy())
    found = hdsdr.growth_curve(Y, SEX, 1, times=times.iloc[::-1], weight=sigma.iloc[::-1, ::-1])
    assert_allclose(found.coef, expected.coef)


@pytest.mark.parametrize(
    ("headers", "times"),
    [
        ([8, 10, 12, 14], AGE),
        (range(8, 15, 2), AGE),
        (["8", "10.0", "12", "14"], AGE),
        (["age 8 y", "age 10 y", "age 12 y", "age 14 y"], AGE),
        (["day-1", "day-2", "day-4", "day-8"], [1, 2, 4, 8]),
        (["-7", "0", "7", "14"], [-7, 0, 7, 14]),
        (pd.to_datetime(["2020-01-30", "2020-02-01", "2020-02-03", "2020-03-01"]), [0, 2, 4, 31]),
        (["2020-01-30", "2020-02-01", "2020-02-03", "2020-03-01"], [0, 2, 4, 31]),
        (["08:00", "08:30", "09:00", "12:00"], [8, 8.5, 9, 12]),
        (["day_-7", "day_0", "day_7", "day_21"], [-7, 0, 7, 21]),
        (pd.to_timedelta([1, 2, 4, 8], "D"), [1, 2, 4, 8]),
        (None, [1, 2, 3, 4]),
        (["a1", "b5", "c7", "d9"], [1, 2, 3, 4]),
    ],
)
def test_headers_are_times(headers, times):
    assert_allclose(hdsdr.growth_curve(pd.DataFrame(VALUES, columns=headers), SEX, 1).times, times)


def test_ambiguous_headers_are_refused_only_where_their_times_are_needed():
    Y = pd.DataFrame(VALUES, columns=[f"0{day}/07/2024" for day in (1, 2, 4, 8)])
    with pytest.raises(ValueError, match="day or the month first"):
        hdsdr.growth_curve(Y, SEX, 1)
    assert_allclose(hdsdr.growth_curve(Y, SEX, 1, times=AGE).times, AGE)
    assert_allclose(hdsdr.manova(Y, SEX).pvalue, hdsdr.manova(VALUES, SEX).pvalue)


def test_ordered_categories_keep_their_order():
    doses = pd.Categorical(["low", "high", "placebo"] * 9, ["placebo", "low", "high"], ordered=True)
    assert hdsdr.growth_curve(VALUES, doses, 1).groups == ["placebo", "low", "high"]
    adjusted = hdsdr.growth_curve(VALUES, None, 1, covariates={"dose": doses})
    assert adjusted.groups == ["all", "dose=low", "dose=high"]


def test_a_measurement_is_not_taken_for_groups(rng):
    with pytest.raises(ValueError, match=r"58 distinct numbers in 71 rows.*`covariates`"):
        hdsdr.manova(rng.normal(size=(71, 5)), np.arange(71) % 58 / 7)


def test_a_masked_covariate_is_missing():
    masked = np.ma.masked_equal(np.arange(27.0), 3)
    for covariates in (masked, masked[:, None], {"x": masked}):
        with pytest.raises(ValueError, match=r"missing value.* position 3"):
            hdsdr.manova(VALUES, SEX, covariates=covariates)


@pytest.mark.parametrize(("library", "table"), [("pyarrow", "table"), ("polars", "DataFrame")])
def test_covariates_of_other_libraries(library, table):
    columns = {name: DATA[name].tolist() for name in DATA}
    foreign = getattr(pytest.importorskip(library), table)(columns)
    for options in (lambda d: {"covariates": d}, lambda d: {"design": "sex * size", "data": d}):
        found, expected = (
            hdsdr.growth_curve(VALUES, basis=1, **options(d)) for d in (foreign, DATA)
        )
        assert found.groups == expected.groups
        assert_array_equal(found.coef, expected.coef)
