"""Every example in the README, the manual and the docstrings runs, and the manual is whole."""

import doctest
import pkgutil
import re
import shlex
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

import hdsdr
from docs.build_api import reference
from hdsdr.backend.devices import gpu_names
from hdsdr.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w+)([^\n]*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
MODULES = [each.name for each in pkgutil.walk_packages(hdsdr.__path__, "hdsdr.")]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    yield
    pyplot.close("all")


@pytest.mark.parametrize(
    "page",
    [*PAGES, pytest.param(ROOT / "docs/scale.md", marks=pytest.mark.gpu, id="on a GPU")],
    ids=lambda page: page.name,
)
def test_examples_run(page):
    """A Python block may name packages that it needs, and runs if they and a GPU are there."""
    names = {"__name__": "example"}
    for language, needs, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if needs and not (gpu_names() and all(map(find_spec, needs.split()))):
            continue
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "sh":
            for line in re.findall(r"^hdsdr (.*)", code, re.MULTILINE):
                assert main(shlex.split(line, comments=True)) == 0


def anchors(page):
    """Those that GitHub makes of the headings."""
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text(encoding="utf-8")
    ):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_docstring_examples_hold():
    modules = [name for name in MODULES if not name.endswith(("__main__", ".cuda"))]
    results = [
        doctest.testmod(import_module(name), extraglobs={"hdsdr": hdsdr, "np": np})
        for name in modules
    ]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 30


def test_the_api_reference_is_current():
    stored = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert stored == reference(), "run `make docs`"
