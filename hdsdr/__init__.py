"""Statistics with as many variables as subjects, or far more."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from hdsdr import basis, datasets, linalg, plot, tables, theory
    from hdsdr.blocks import stream
    from hdsdr.growth import extended_growth_curve, growth_curve, manova, select_basis
    from hdsdr.reduction import (
        OLS,
        PHD,
        SAVE,
        SIR,
        DirectionalRegression,
        SingleIndexRegressor,
        subspace_distance,
    )
    from hdsdr.simulation import sample_size, simulate
    from hdsdr.wishart import Wishart

__all__ = [
    "OLS",
    "PHD",
    "SAVE",
    "SIR",
    "DirectionalRegression",
    "SingleIndexRegressor",
    "Wishart",
    "basis",
    "datasets",
    "extended_growth_curve",
    "growth_curve",
    "linalg",
    "manova",
    "plot",
    "sample_size",
    "select_basis",
    "simulate",
    "stream",
    "subspace_distance",
    "tables",
    "theory",
]

# Everything loads on first use, so that `import hdsdr` and `hdsdr --help` are instant.
_HOMES = {
    "blocks": ["stream"],
    "growth": ["extended_growth_curve", "growth_curve", "manova", "select_basis"],
    "reduction": [
        "OLS",
        "PHD",
        "SAVE",
        "SIR",
        "DirectionalRegression",
        "SingleIndexRegressor",
        "subspace_distance",
    ],
    "simulation": ["sample_size", "simulate"],
    "wishart": ["Wishart"],
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'hdsdr' has no attribute {name!r}")
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"hdsdr.{home}"), name)
            return globals()[name]
    return import_module(f"hdsdr.{name}")


def __dir__() -> list[str]:
    return __all__
