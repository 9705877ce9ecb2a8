"""`growth_curve` for missed visits, own times or a REML weight."""

from typing import Any

import numpy as np

from hdsdr.basis import BasisMatrix
from hdsdr.blocks.source import Source
from hdsdr.design.between import Design
from hdsdr.design.within import build_basis
from hdsdr.growth.visits.default import fit_default
from hdsdr.growth.visits.reml import fit_reml
from hdsdr.growth.visits.result import VisitsFit
from hdsdr.growth.weights.base import Weight
from hdsdr.growth.weights.reml import RemlWeight, Unstructured
from hdsdr.missing.schedule import Schedule


def fit_visits(source: Source, design: Design, basis: Any, times: Any, weight: Weight) -> VisitsFit:
    """For a design on the host, and the user's `basis` and `times`."""
    if not weight.takes_missing:
        raise ValueError(
            f"weight={weight.name!r} needs complete data at shared times, but Y has NaN or own "
            "times; use weight='auto', 'unstructured' or 'random'"
        )
    n, p = source.shape[-2:]
    if len(np.shape(times)) != 2:
        times = build_basis(basis, times, n, p, formed=False).times
    given, design = Schedule.of(source, times).without_absent(design)
    by_visit = isinstance(weight, Unstructured) or (isinstance(basis, str) and basis == "visits")
    schedule = given.shared(design.groups, insist=by_visit)
    if given.own:
        basis = _on_grid(basis, schedule.grid)
        build_basis(basis, schedule.grid, n, len(schedule.grid))  # a bad one fails before the work
    fit = fit_reml if isinstance(weight, RemlWeight) else fit_default
    return fit(given, schedule, design, basis, weight)


def _on_grid(basis: Any, grid: np.ndarray) -> Any:
    if isinstance(basis, BasisMatrix) and basis.is_intact():
        return basis.at(grid)
    if not isinstance(basis, str) and np.shape(basis):
        raise ValueError(
            "a basis given as a plain matrix has no values at each subject's own times; use a "
            "degree, 'auto', hdsdr.basis.spline or hdsdr.basis.fourier"
        )
    return basis
