"""MANOVA with several rows from one subject."""

from typing import Any

from hdsdr.backend.arrays import TINY, Array, namespace
from hdsdr.backend.kernels import sum_squares
from hdsdr.design.repeated import RepeatedDesign
from hdsdr.inference.outcome import Outcome
from hdsdr.inference.rotation import Rotations
from hdsdr.linear.faults import first_fault
from hdsdr.linear.problem import Problem
from hdsdr.linear.transforms import in_memory, stratum_for_test
from hdsdr.multivariate.methods import check_exists, compare_means


def compare_in_strata(
    problem: Problem, hypotheses: list[Array], method: str, *options: Any
) -> tuple[Array, list[Outcome], Array]:
    """`compare_means`, with each hypothesis reduced to one row for each subject if need be."""
    if not isinstance(problem.design, RepeatedDesign):
        return compare_means(problem, hypotheses, method, *options)
    outcomes, fault = [], problem.fault
    for hypothesis in hypotheses:
        reduced, rows = stratum_for_test(problem, hypothesis, method)
        width, p = reduced.means.shape[-1], problem.means.shape[-1]
        if method == "auto" and width > p:
            outcomes.append(_side_by_side(reduced, rows, p))
            continue
        check_exists(method, p, reduced.design.df, rows.shape[0], width // p)
        _, found, later = compare_means(reduced, [rows], method, *options)
        outcomes, fault = outcomes + found, first_fault(fault, later)
    return problem.means, outcomes, fault


def _side_by_side(problem: Problem, rows: Array, p: int) -> Outcome:
    """The contrasts of each of p variables share its unit, so that their coding cannot matter."""
    xp, values = namespace(rows), problem.source.array
    each = xp.reshape(values, (*values.shape[:-2], -1, p))
    scaled = xp.reshape(each / (sum_squares(each, -2)[..., None, :] + TINY) ** 0.5, values.shape)
    return Rotations.of(in_memory(problem, problem.design, scaled), own_units=False).test(rows)
