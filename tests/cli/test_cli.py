import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hdsdr
from hdsdr.cli import main
from tests.growth.oracles import REFERENCE

Y, SEX, AGE = hdsdr.datasets.dental()
WIDE = pd.DataFrame(Y, columns=AGE.astype(int)).assign(sex=SEX, id=range(101, 128))


@pytest.fixture
def run(run):
    WIDE.to_csv("wide.csv", index=False)
    return run


def test_wide_long_and_piped_tables_give_rs_fit(run, monkeypatch):
    WIDE.melt(["id", "sex"], var_name="age").sample(frac=1, random_state=0).to_csv("long.csv")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(WIDE.to_csv().encode())))
    expected = REFERENCE["orthodont_growth"]
    for source in ("wide.csv", "long.csv --subject id --time age --value value", "-"):
        found = run(f"growth {source} --group sex --degree 1 --weight pinv --json")
        assert (found["weight"], found["groups"]) == ("pinv", ["Female", "Male"])
        assert_allclose(found["coef"], expected["coef"], rtol=1e-8)
        assert_allclose(found["stderr"], expected["se_conditional"], rtol=1e-8)
        assert_allclose(found["test"]["pvalue"], expected["tests"]["equal_curves"]["wilks"]["p"])


def test_the_output_says_what_was_read(run):
    text = run("growth wide.csv --group sex --degree auto --pairs")
    for part in ("27 subjects", "Female (11)", "left out: id", "degree 1", "Weight: pinv", "Holm"):
        assert part in text


def test_a_degree_per_group_is_the_extended_model(run):
    found = run("growth wide.csv --group sex --degree Female=1,Male=2 --weight pinv --json")
    assert_allclose(found["coef"][1], [REFERENCE["orthodont_extended"]["coef"][2][1:]], rtol=1e-8)


def test_covariates_and_a_known_sigma(run):
    np.savetxt("sigma.csv", np.eye(4) + 1, delimiter=",")
    found = run(
        "growth wide.csv --group sex --covariates id --degree 1 --known-sigma sigma.csv --json"
    )
    fit = hdsdr.growth_curve(Y, SEX, 1, times=AGE, covariates=WIDE["id"], weight=np.eye(4) + 1)
    assert_allclose(found["stderr"], fit.stderr)


def test_manova(run):
    expected = REFERENCE["orthodont_manova"]["tests"]["equal_means"]["pillai"]
    found = run("manova wide.csv --group sex --method pillai --contrast=1,-1 --json")
    assert_allclose([found["statistic"], found["pvalue"]], [expected["value"], expected["p"]])
    assert run("manova wide.csv --group sex --method permutation --json")["df1"] is None


def test_reduce(run, tmp_path):
    X, y = hdsdr.datasets.lecture_example(300, rng=0)
    pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=y).to_csv("lecture.csv")
    found = run("reduce lecture.csv --response y --method phd --out d.csv --plot d.svg --json")
    assert_allclose(found["components"], hdsdr.PHD().fit(X, y).components_)
    assert pd.read_csv("d.csv")["predictor"].tolist() == ["a", "b", "c"]
    assert (tmp_path / "d.svg").stat().st_size > 1000


def test_simulate(run):
    found = run("simulate --sizes 8 9 --times 20 --sigma ar1 --basis spline:4 --json")
    assert 0.92 < np.mean(found["coverage"]) < 0.97
    assert run("simulate --times 1 --degree 0 --coef 0,1 --power 0.8 --json")["n"] in range(32, 40)
    found = run("simulate --sizes 8 9 --times 3 --basis visits --coef 0,0;0,0;0,9 --json")
    assert found["power"] > 0.99
    assert "Table 2" in run("simulate --replicates 3")


def test_demo_and_info(run):
    assert_allclose(
        run("demo --json --plot demo.pdf")["pHd"]["components"], [[0.71, 0.71, 0]], atol=0.1
    )
    assert run("info --json")["backends"]["numpy"] == np.__version__


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("growth absent.csv", "absent.csv"),
        ("growth wide.csv --group sexx", "sex"),
        ("growth wide.csv --group sex --degree 9", "short rank"),
        ("growth wide.csv --basis wavelet:3", "spline:8"),
        ("growth wide.csv --group sex --degree Male=2", "one degree for each of Female, Male"),
        ("growth wide.csv --device cuda:9", "not available"),
        ("growth wide.csv --plot fit.gif", ".png"),
        ("growth wide.csv --out wide.csv", "already uses"),
        ("growth wide.csv --out no/fit.csv", "no such folder"),
        ("manova wide.csv --group sex --method best", "wilks"),
        ("reduce wide.csv --response sex --method ols --slices 3", "does not apply"),
        ("simulate --sizes 5 5", "--times"),
    ],
)
def test_mistakes_get_a_message(run, command, message):
    assert message in run(command, status=1)


def test_a_failed_run_leaves_existing_files_intact(run, tmp_path):
    for name in ("fit.csv", "fit.png"):
        (tmp_path / name).write_text("old")
    run("growth wide.csv --out fit.csv --plot fit.png --picture differences", status=1)
    files = {path.name: path.read_text() for path in tmp_path.iterdir() if path.name != "wide.csv"}
    assert files == {"fit.csv": "old", "fit.png": "old"}


def test_labels_stay_text(run):
    WIDE.replace({"Female": "=1+1", "Male": "$\\x$\x1b[2J"}).to_csv("odd.csv", index=False)
    text = run("growth odd.csv --group sex --out fit.csv --plot fit.svg")
    assert "\x1b" not in text
    assert "'=1+1" in set(pd.read_csv("fit.csv")["group"])


def test_help_and_import_load_nothing_heavy():
    code = "import hdsdr.cli, sys; hdsdr.cli.build_parser(); assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
    version = subprocess.check_output([sys.executable, "-m", "hdsdr", "--version"], text=True)
    assert version.split() == ["hdsdr", hdsdr.__version__]


def test_an_input_is_not_overwritten_under_another_name(run, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "twin.csv").hardlink_to("wide.csv")
    for files in (
        "~/wide.csv --out wide.csv",
        "wide.csv --out ~/wide.csv",
        "twin.csv --out wide.csv",
        "a.zarr --out a.zarr/c",
    ):
        assert "already uses" in run(f"growth {files}", status=1)


def test_redirected_files_are_not_lost(run, tmp_path):
    program, before = [sys.executable, "-m", "hdsdr", "growth"], WIDE.to_csv(index=False)
    (log := tmp_path / "log").write_text("earlier\n")
    with (tmp_path / "wide.csv").open() as source, log.open("a") as end:
        assert subprocess.call([*program, "-", "--out", "wide.csv"], stdin=source) == 1
        subprocess.check_call([*program, "wide.csv", "--out", "/dev/stdout"], stdout=end)
    assert (tmp_path / "wide.csv").read_text() == before
    assert log.read_text().startswith("earlier\ngroup,term") and "27 subjects" in log.read_text()


@pytest.mark.parametrize(
    "options", ["--degree 1 --degree 2", "--time a --time b", "--equal-cov --no-equal-cov"]
)
def test_an_option_given_twice_is_refused(options, capsys):
    with pytest.raises(SystemExit):
        main(["growth", "wide.csv", *options.split()])
    assert "given twice" in capsys.readouterr().err


def test_the_options_of_a_file_reach_the_reader(run, tmp_path):
    lines = WIDE.replace({"Male": "Mâle"}).to_csv(index=False).splitlines()
    text = "\n".join([lines[0], "mm,mm,mm,mm,,", *lines[1:], "1,2,3,died,Mâle,1", "1,2,3,4,Mâle,2"])
    (tmp_path / "odd.csv").write_bytes(text.encode("cp1252"))
    options = "--encoding cp1252 --skip-rows 2:2 --missing died --drop-incomplete --where id!=2"
    found, clean = (
        run(f"growth {x} --group sex --json") for x in (f"odd.csv {options}", "wide.csv")
    )
    assert_allclose(found["coef"], clean["coef"])
    assert found["data"]["dropped"] == [1]


@pytest.mark.parametrize(("option", "cause"), [("baseline", "--power"), ("dropout", "--times")])
def test_planning_options_do_not_start_the_talks_study(run, option, cause):
    assert f"give {cause}" in run(f"simulate --{option} 0.3", status=1)
