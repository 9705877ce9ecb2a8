"""A layer imports only from those above it, and only the backend names vendor libraries."""

import pkgutil
import re
from pathlib import Path

import hdsdr

LAYERS = [
    "backend",
    "blocks",
    "linalg",
    "wishart",
    "results",
    "basis",
    "design",
    "linear",
    "inference",
    "missing",
    "moderation",
    "multivariate",
    "growth",
    "theory",
    "reduction",
    "covariance",
    "datasets",
    "simulation",
    "tables",
    "saving",
    "plot",
    "cli",
]
PACKAGE = Path(hdsdr.__file__).parent


def imports():
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        text = path.read_text(encoding="utf-8")
        for module in re.findall(r"^\s*(?:from|import) ([\w.]+)", text, re.MULTILINE):
            if layer in LAYERS:
                yield layer, module


def test_every_part_has_a_layer():
    parts = {each.name for each in pkgutil.iter_modules(hdsdr.__path__)}
    assert parts - {"__main__"} == set(LAYERS)


def test_imports_follow_the_layers():
    inner = {(layer, module.split(".")[1]) for layer, module in imports() if "hdsdr." in module}
    assert {pair for pair in inner if LAYERS.index(pair[1]) > LAYERS.index(pair[0])} == set()


def test_only_the_backend_names_vendors():
    vendors = ("cupy", "torch", "scipy.linalg")
    assert {layer for layer, module in imports() if module.startswith(vendors)} == {"backend"}
