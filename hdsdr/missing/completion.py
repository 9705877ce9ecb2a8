"""The choice of a working model for pseudo-curves."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hdsdr.backend.arrays import Array, namespace, working
from hdsdr.blocks.source import Source
from hdsdr.design.between import Design
from hdsdr.design.functions import Basis
from hdsdr.linear.faults import masked
from hdsdr.missing import pseudo, splines
from hdsdr.missing.attendance import describe, raise_fault
from hdsdr.missing.batches import solve_with_gaps
from hdsdr.missing.predictions import Predictions
from hdsdr.missing.schedule import Schedule
from hdsdr.missing.unstructured import few_coefficients

FEW_VISITS = 40  # the cost of an unstructured Σ grows as p⁶


class Completed(NamedTuple):
    source: Source
    """The pseudo-curves, at the schedule's grid. A problem that has a fault is NaN."""
    design: Design
    """Which knows the share of values that the pseudo-curves make up for."""
    predictions: Predictions
    fault: Array


def complete_curves(schedule: Schedule, design: Design, *, every_visit: bool = False) -> Completed:
    """For a design on the host. With `every_visit`, no mean is bridged from other times."""
    p = schedule.source.shape[-1]
    if is_scattered(schedule, design) and not every_visit:
        bases = (
            splines.random_splines(schedule, design),
            splines.as_basis(splines.mean_splines(schedule, design)),
        )
        rows, m = splines.rows_at(schedule, *bases), len(bases[0].names)
        engine = rows.shape[-1], pseudo.of_own_times, rows, m, bases[1].orthonormal
        return _completed(schedule, design, engine, bases)
    if p <= FEW_VISITS:
        shapes = splines.splines(schedule, few_coefficients(p)).orthonormal
        return _completed(schedule, design, (p, pseudo.of_visits, shapes))
    functions = splines.splines(schedule, splines.random_count(design, p)).orthonormal
    solve = partial(pseudo.of_readings, bridge=not every_visit)
    return _completed(schedule, design, (functions.shape[1], solve, functions[None]))


def complete_variables(source: Source, design: Design) -> tuple[Completed, str]:
    """For columns that have no order or common unit: pseudo-data, and the counts in words."""
    p = source.shape[-1]
    schedule, design = Schedule.of(source, np.arange(p)).without_absent(design)
    engine = (p, pseudo.of_visits, None) if p <= FEW_VISITS else (1, pseudo.of_variables)
    completed = _completed(schedule, design, engine)
    raise_fault(completed.fault, schedule, design, ordered=False)
    return completed, describe(schedule, design.groups, ordered=False)


def is_scattered(schedule: Schedule, design: Design) -> bool:
    """Whether times are own, or as good as: columns are mostly empty, and for a group wholly."""
    return schedule.own or (
        schedule.attendance.mean() < 0.5 and not schedule.attendees(design.groups).all()
    )


def _completed(
    schedule: Schedule, design: Design, engine: tuple[Any, ...], bases: tuple[Basis, ...] = ()
) -> Completed:
    source, xp = schedule.source, namespace(schedule.source.like)
    curves, predicted, fault = solve_with_gaps(source, design.orthonormal, *engine)
    if not bases:  # a complete column keeps every digit, so a constant one gains no noise
        curves = xp.where(
            xp.any(xp.isnan(source.array), axis=-2, keepdims=True), curves, source.array
        )
    predictions = Predictions(predicted, bases, schedule.grid)
    # A batch shares its design, so its tests are as cautious as its emptiest problem needs.
    shares = xp.mean(working(xp.isnan(source.array)), axis=(-2, -1))
    design = replace(design, missing_share=float(xp.max(xp.where(fault == 0, shares, 0.0))))
    return Completed(source.holding(masked(curves, fault)), design, predictions, fault)
