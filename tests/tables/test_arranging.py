"""Tables whose columns are the subjects."""

import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from hdsdr.tables import read_curves, read_regression

VALUES = np.random.default_rng(0).normal(5, 1, (4, 6)).round(3)
WELLS, HOURS = ["A1", "A2", "A3", "B1", "B2", "B3"], [0, 0.5, 1, 25]
LIBRARIES = [f"LIB500{i}" for i in range(1, 7)]
SHEET = pd.DataFrame({"arm": [*"ababab"], "sample": LIBRARIES})[::-1]


def down(first, cells, names=WELLS):
    frame = pd.DataFrame(VALUES, columns=names)
    frame.insert(0, first, cells)
    return frame


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Time", ["0:00:00", "0:30:00", "1:00:00", "25:00:00"]),
        ("Time (h)", HOURS),
        ("", ["hour 0", "hour 0.5", "hour 1", "hour 25"]),
    ],
)
def test_times_down_the_first_column(header, cells, saved):
    frame = down(header, cells)
    frame.insert(1, "T° 600", 30.0)
    for options in ({}, {"transpose": True}, {"transpose": True, "time": header}):
        curves = read_curves(saved(frame.to_csv(index=False)), **options)
        assert_array_equal(curves.Y, VALUES.T)
        assert (curves.times.tolist(), curves.subjects.tolist()) == (HOURS, WELLS)
        assert (curves.groups, curves.left_out) == (None, ["T° 600"])


def test_a_plate_readers_workbook(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Time", *WELLS])
    for hours, row in zip(HOURS, VALUES.tolist(), strict=True):
        book.active.append([datetime.timedelta(hours=hours), *row])
    book.save(tmp_path / "plate.xlsx")
    assert read_curves(tmp_path / "plate.xlsx").times.tolist() == HOURS


@pytest.mark.parametrize(
    "frame",
    [
        down("x", HOURS, [f"mouse{i}" for i in range(6)]),
        down("", HOURS, [f"mouse{i}" for i in range(6)]),
        down("day", HOURS, range(1, 7)),
        pd.concat([pd.DataFrame({"Cycle ID": range(4)}), down("Time [s]", HOURS)], axis=1),
    ],
)
def test_a_column_that_may_hold_the_times_needs_a_word(frame):
    with pytest.raises(ValueError, match=r"runs like times.* transpose"):
        read_curves(frame)
    assert_array_equal(read_curves(frame, transpose=True, time=frame.columns[-7]).Y, VALUES.T)


def test_times_in_the_last_column_are_named():
    with pytest.raises(ValueError, match="'Time' runs like times"):
        read_curves(down("Time", HOURS).assign(B3=[0.1, 0.2, 0.3, 0.4]).iloc[:, ::-1])


def test_other_first_columns_leave_the_table_as_it_is():
    for header, cells in (
        ("age", [31, 45, 28, 52]),
        ("id", [101, 105, 230, 231]),
        ("", [1, 2, 7, 9]),
    ):
        assert_array_equal(read_curves(down(header, cells, [f"y{i}" for i in range(6)])).Y, VALUES)


def test_sample_names_keep_their_zeros(saved):
    names = ["007", "008", "009", "010", "1.10", "1.1"]
    sheet = saved("tube,arm\n" + "".join(f"{name},{i % 2}\n" for i, name in enumerate(names)))
    curves = read_curves(down("gene", [*"abcd"], names), labels=sheet, group="arm")
    assert (curves.subjects.tolist(), curves.groups.tolist()) == (names, [0, 1] * 3)


@pytest.mark.parametrize(
    "header",
    [
        "Drug_1,Drug_2,Drug_3,No drug_1,No drug_2,No drug_3",
        "Drug,Drug,Drug,No drug,No drug,No drug",
        "Drug,,,No drug,,",
    ],
)
def test_replicate_headers_give_the_groups(header, saved):
    curves = read_curves(
        saved(f"day,{header}\n" + down("day", HOURS).to_csv(index=False, header=False))
    )
    assert_array_equal(curves.Y, VALUES.T)
    assert (curves.groups.tolist(), curves.time_name) == (["Drug"] * 3 + ["No drug"] * 3, "day")


def test_a_row_may_hold_the_groups(saved):
    lines = down("day", HOURS).to_csv(index=False).splitlines()
    curves = read_curves(
        saved("\n".join([lines[0], "arm,a,a,a,b,b,b", *lines[1:]])), transpose=True, group="arm"
    )
    assert_array_equal(curves.Y, VALUES.T)
    assert (curves.groups.tolist(), curves.times.tolist()) == ([*"aaabbb"], HOURS)


@pytest.fixture
def genes():
    return down("gene", ["TP53", "IL2", "IL6", "age"], LIBRARIES)


def test_a_sample_sheet_is_matched_by_name(genes):
    curves = read_curves(
        genes.assign(length=900, about="text"), labels=SHEET, group="arm", timed=False
    )
    assert_array_equal(curves.Y, VALUES.T)
    assert (curves.groups.tolist(), curves.left_out) == ([*"ababab"], ["length", "about"])
    assert_array_equal(read_curves(genes, timed=False).Y, VALUES.T)
    data = read_regression(genes, labels=SHEET, response="arm", where="sample!=LIB5001")
    assert_array_equal(data.X, VALUES.T[1:])
    assert (list(data.X), data.y.tolist()) == (genes.gene.tolist(), [*"babab"])
    rows = genes.set_index("gene").T
    assert read_curves(rows, labels=SHEET, group="arm", timed=False).groups.tolist() == [*"ababab"]


def test_a_time_course_of_genes_is_a_batch(genes):
    sheet = SHEET.assign(mouse=[2, 1] * 3, day=[7, 7, 3, 3, 0, 0])
    curves = read_curves(genes, labels=sheet, group="arm", subject="mouse", time="day")
    assert_array_equal(curves.Y, VALUES.reshape(4, 3, 2).mT)
    assert (curves.problems, curves.groups.tolist()) == (genes.gene.tolist(), ["a", "b"])


def test_genes_without_times_are_told_how_to_be_a_batch(genes):
    with pytest.raises(ValueError, match=r"rows of .* are not times.* subject and time options"):
        read_curves(genes, labels=SHEET, group="arm", timed=True)


def test_mistakes_are_placed_as_the_file_has_them(genes):
    with pytest.raises(ValueError, match=r"does not name LIB5002.* no column LIB502"):
        read_curves(genes, labels=SHEET.replace("LIB5002", "LIB502"), group="arm")
    with pytest.raises(ValueError, match="Mean may not be among the subjects"):
        read_curves(genes.assign(Mean=1.5))
    with pytest.raises(ValueError, match="row 3 is a summary"):
        read_curves(genes.replace("age", "Total"))
    assert len(read_curves(genes.assign(Mean=1.5), exclude="mean").Y) == 6
    with pytest.raises(ValueError, match="column 'LIB5001', row 'IL2' has 'OVER'"):
        read_curves(genes.assign(LIB5001=[1, "OVER", 2, 3]))


def test_no_header(saved):
    text = down("", ["0s", "1800s", "3600s", "5400s"]).to_csv(index=False, header=False, sep="\t")
    with pytest.raises(ValueError, match="has no header"):
        read_curves(saved(text))
