"""Who attended which visits, in counts and in words."""

import numpy as np

from hdsdr.backend.arrays import Array, to_host
from hdsdr.design.between import Design
from hdsdr.design.labels import Factor
from hdsdr.linear.faults import Fault
from hdsdr.missing.schedule import Schedule

ASSUMPTION = "Whether a value is missing may depend on what was observed, but not on what was not."
MOST_GROUPS = 12


def counts(schedule: Schedule, groups: Factor, *, ordered: bool = True) -> dict[str, np.ndarray]:
    """For each group; in a batch, on average. A dropout has no value at the last time.

    With own times, a dropout has none in the last quarter of the span of time.
    """
    attendance, times = schedule.attendance, schedule.distinct
    each = {"subjects": np.ones(len(attendance)), "values": attendance.sum(axis=1)}
    if ordered:
        end = times[-1] - schedule.own * np.ptp(times) / 4
        each["dropouts"] = 1 - (attendance * (schedule.times >= end)).max(axis=1)
    each["with no value"] = np.zeros(len(attendance))
    return {
        name: np.bincount(groups.codes, x) + schedule.absent * (name != "values")
        for name, x in each.items()
    }


def describe(schedule: Schedule, groups: Factor, *, ordered: bool = True) -> str:
    table, names = counts(schedule, groups, ordered=ordered), groups.names
    if len(names) > MOST_GROUPS:
        table = {what: x.sum(keepdims=True) for what, x in table.items()}
        names = [f"{len(names)} groups"]
    if not table["with no value"].any():
        del table["with no value"]
    lines = [
        f"  {name}: " + ", ".join(_counted(round(x[g], 1), what) for what, x in table.items())
        for g, name in enumerate(names)
    ]
    average = " (on average over the problems)" * (len(schedule.source.shape) > 2)
    return "\n".join([f"Every observed value is used{average}:", *lines, ASSUMPTION])


def _counted(count: float, what: str) -> str:
    return f"{count:,.12g} {what.removesuffix('s') if count == 1 else what}"


def raise_fault(fault: Array, schedule: Schedule, design: Design, *, ordered: bool = True) -> None:
    """For a single problem, naming the visit and the group where they show."""
    if fault.ndim == 0 and fault != 0:
        raise ValueError(_explain(Fault(int(fault)), schedule, design, ordered))


def _explain(fault: Fault, schedule: Schedule, design: Design, ordered: bool) -> str:
    if fault not in (Fault.UNATTENDED, Fault.NO_MAXIMUM) or schedule.own:
        return fault.message

    def visit(j: int) -> str:
        columns = schedule.source.columns
        column = f"in column {j if columns is None else repr(columns[j])}"
        return f"at time {schedule.times[j]:g}" if ordered else column

    remedy = "leave that column out" + ordered * ", or bridge it with a degree and weight='random'"
    sizes = schedule.attendance.sum(axis=0)
    least = int(sizes.argmin())
    if fault == Fault.UNATTENDED:
        for factor in design.groups, *design.layout.factors.values(), design.cells:
            for j, g in np.argwhere(((schedule.attendees(factor) == 0) & (sizes > 0)).T)[:1]:
                return (
                    f"group {factor.names[g]!r} has no value {visit(j)}, so its mean there is "
                    f"unknown; {remedy}"
                )
    if sizes[least] == 0:
        return f"no subject has a value {visit(least)}, so the means there are unknown; {remedy}"
    Y = to_host(schedule.source.array)
    for j in np.flatnonzero(np.nanmax(Y, axis=0) == np.nanmin(Y, axis=0))[:1]:
        if sizes[j] > 1:
            return (
                f"every value {visit(j)} is {np.nanmax(Y[:, j]):g}, so the likelihood has no "
                "maximum; leave that column out, or use weight='auto'"
            )
    return f"{fault.message} (only {sizes[least]:g} subjects have a value {visit(least)})"
