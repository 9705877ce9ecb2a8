"""Whole commands, from the start of the interpreter."""

import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest

# A child starts with its parent's peak, so a small process has to stand between.
WATCH = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def python(*arguments):
    return partial(
        subprocess.run, [sys.executable, *map(str, arguments)], check=True, capture_output=True
    )


def resident_bytes(command):
    peak = int(python("-c", WATCH, *command.args[0])().stdout)
    return peak if sys.platform == "darwin" else 1024 * peak


@pytest.fixture
def race(race):
    return partial(race, peak=resident_bytes)


def read_csv(path):
    return {"pandas.read_csv": python("-c", f"import pandas; pandas.read_csv({str(path)!r})")}


def table(n, p):
    frame = pd.DataFrame(
        np.random.default_rng(0).normal(size=(n, p)).round(6), columns=range(1, p + 1)
    )
    frame.insert(0, "group", np.array(["control", "treated"])[np.arange(n) % 2])
    return frame.rename_axis("id")


@pytest.mark.parametrize(
    ("case", "arguments", "limit"),
    [("import hdsdr", ["-c", "import hdsdr"], 2), ("hdsdr --help", ["-m", "hdsdr", "--help"], 4)],
)
def test_start(race, case, arguments, limit):
    race(case, python(*arguments), {"import numpy": python("-c", "import numpy")}, 1 / limit)


@pytest.mark.parametrize(("n", "p"), [(2000, 10_500), (70_000, 300), (1_000_000, 20)])
def test_large_csv(race, tmp_path, n, p):
    table(n, p).to_csv(path := tmp_path / "wide.csv")
    ours = python("-m", "hdsdr", "growth", path, "--group", "group")
    race(f"hdsdr growth, 200 MB CSV, {n:,} × {p:,}", ours, read_csv(path), 1 / 1.5)
    path.unlink()


@pytest.mark.parametrize(
    "command", ["growth --group group", "manova --group group", "reduce --response 1"]
)
def test_small_csv(race, tmp_path, command):
    table(80, 300).to_csv(path := tmp_path / "small.csv")
    name, *options = command.split()
    ours = python("-m", "hdsdr", name, path, *options)
    race(f"hdsdr {name}, 80 × 300 CSV", ours, read_csv(path), 0.1)
