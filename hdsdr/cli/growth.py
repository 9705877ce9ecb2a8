"""`hdsdr growth`: from the options to a fit."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import hdsdr
from hdsdr.cli.findings import batch_report, study_report
from hdsdr.cli.inputs import (
    basis_request,
    picked,
    read_curves,
    requested_basis,
    stored_matrix,
    whole_number,
)
from hdsdr.cli.output import Report, attributes


def run(options: Namespace) -> Report:
    kind, size = basis_request(options, default="auto")
    model = picked(options, "weight penalty equal_cov")
    if options.known_sigma:
        if options.weight:
            raise ValueError("--known-sigma is the weight, so leave out --weight")
        model["weight"] = stored_matrix(options.known_sigma)
    curves, read = read_curves(options, "problem")
    if options.moderate and not curves.problems:
        raise ValueError(
            "--moderate needs many genes or outcomes: a matrix with a sample sheet in --labels, "
            "or a long table with --problem"
        )
    paragraphs = [curves.describe()]
    if curves.times is None:
        curves = replace(curves, times=np.arange(1, read["p"] + 1))
        paragraphs[0] += f"\nTaken in that order, at times 1 to {read['p']}"

    fit: Any
    if kind == "polynomial" and "=" in size:
        terms, shared = _nested_terms(size, curves), attributes(curves, "times covariates")
        fit = hdsdr.extended_growth_curve(curves.Y, terms, **shared, **model)
    else:
        if size == "auto":
            if curves.times.ndim > 1 or (curves.Y.resident and np.isnan(curves.Y.array).any()):
                raise ValueError("a size is chosen only for complete data; use --basis auto")
            choice = hdsdr.select_basis(curves, kind=kind, period=options.period)
            model["basis"] = choice.basis
            paragraphs.append(choice.heading())
        else:
            model["basis"] = requested_basis(kind, size, curves.times, options.period)
        fit = hdsdr.growth_curve(curves, moderate=options.moderate, **model)

    if curves.problems:
        report = batch_report(fit, curves, options)
    else:
        report = study_report(fit, curves, kind, options)
    return report._replace(
        paragraphs=[*paragraphs, fit.heading(), *report.paragraphs],
        fields=report.fields | {"data": read},
    )


def _nested_terms(text: str, curves: Any) -> list[tuple[Any, int]]:
    """From "A=1,B=2" to the terms of an extended model."""
    if curves.classes is None or curves.design or curves.problems or curves.repeated is not None:
        raise ValueError("a degree for each group needs one --group, and one curve per subject")
    labels = curves.groups.astype(str)
    given = {
        name.strip(): degree for name, _, degree in (x.rpartition("=") for x in text.split(","))
    }
    if set(given) != set(labels):
        raise ValueError(f"--degree needs one degree for each of {', '.join(sorted(set(labels)))}")
    degrees = {name: whole_number(given[name], f"the degree of {name}") for name in sorted(given)}
    lowest, *higher = sorted(set(degrees.values()))
    later = [
        (
            pd.DataFrame({name: labels == name for name in degrees if degrees[name] >= degree}),
            degree,
        )
        for degree in higher
    ]
    return [(curves.classes, lowest), *later]
