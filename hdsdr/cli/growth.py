"""`hdsdr growth`."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

import hdsdr
from hdsdr.basis import of_kind
from hdsdr.cli.inputs import basis_request, picked, read_curves, stored_matrix, whole_number
from hdsdr.cli.output import Report, attributes

NUMBER = "{:.5g}".format
TEST_FIELDS = "hypothesis method statistic f df1 df2 pvalue"


def run(options: Namespace) -> Report:
    kind, size = basis_request(options)
    model = picked(options, "weight penalty equal_cov")
    if options.known_sigma:
        if options.weight:
            raise ValueError("--known-sigma is the weight, so leave out --weight")
        model["weight"] = stored_matrix(options.known_sigma)
    curves, Y, read = read_curves(options)
    paragraphs = [curves.describe()]
    times = curves.times
    if times is None:
        times = np.arange(1, read["p"] + 1)
        paragraphs[0] += f"\nTaken in that order, at times 1 to {read['p']}"
    shared = {"times": times, "covariates": curves.covariates}

    fit: Any
    if kind == "polynomial" and "=" in size:
        fit = hdsdr.extended_growth_curve(Y, _nested_terms(size, curves.groups), **shared, **model)
        tests, names = {}, ""
    else:
        if size == "auto":
            choice = hdsdr.select_basis(Y, curves.classes, kind, period=options.period, **shared)
            basis = choice.basis
            paragraphs.append(choice.heading())
        else:
            basis = of_kind(kind, times, whole_number(size, "the degree or size"), options.period)
        fit = hdsdr.growth_curve(Y, curves.classes, basis, **shared, **model)
        tests, names = _tests(fit, curves, kind), "terms penalty equal_cov"

    table = fit.to_frame(options.level)
    lower, upper = fit.conf_int(options.level)
    fields = attributes(fit, f"coef stderr df weight reason groups times {names}")
    fields |= {"level": options.level, "lower": lower, "upper": upper, "data": read}
    fields |= {key: attributes(test, TEST_FIELDS) for key, test in tests.items()}
    paragraphs += [
        fit.heading(),
        f"Coefficients, with {100 * options.level:g}% intervals\n{_text(table)}",
    ]
    if tests:
        rows = [test.to_frame().assign(null=test.hypothesis) for test in tests.values()]
        paragraphs.append(
            f"Tests\n{_text(pd.concat(rows)[['null', 'method', 'statistic', 'pvalue']])}"
        )
    if options.pairs:
        if not hasattr(fit, "test_pairs"):
            raise ValueError("--pairs needs one degree or basis for all groups")
        fields["pairs"] = fit.test_pairs()
        paragraphs.append(f"Pairs of groups, adjusted by Holm's method\n{_text(fields['pairs'])}")
    return Report(paragraphs, fields, lambda: table, lambda: _picture(fit, curves, options))


def _text(frame: pd.DataFrame) -> str:
    return frame.to_string(index=False, float_format=NUMBER)


def _tests(fit: Any, curves: Any, kind: str) -> dict[str, Any]:
    """The usual questions that these data can answer."""
    (n, p), q, tests = curves.Y.shape, len(fit.terms), {}
    if n - len(fit.groups) < 2:
        return {}
    if curves.classes is not None and np.ptp(curves.classes.codes):
        tests["test"] = fit.test()
        if q > 1:
            tests["test_parallel"] = fit.test_parallel()
    if kind == "polynomial" and q > 1:
        tests["test_top_term"] = fit.test_top_term()
    if q < p:
        tests["lack_of_fit"] = fit.lack_of_fit
    return tests


def _nested_terms(text: str, groups: np.ndarray | None) -> list[tuple[Any, int]]:
    """From "A=1,B=2" to the terms of an extended model."""
    if groups is None:
        raise ValueError("a degree for each group needs --group")
    labels = groups.astype(str)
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
    return [(groups, lowest), *later]


def _picture(fit: Any, curves: Any, options: Namespace) -> Any:
    from hdsdr.plot.style import plain

    bands = {} if options.picture == "residuals" else picked(options, "level simultaneous")
    ax = getattr(hdsdr.plot, options.picture)(fit, **bands)
    ax.figure.set_size_inches(8, 4.8)  # with room for the legend
    ax.set_xlabel(plain(curves.time_name))
    if options.picture == "curves":
        ax.set_ylabel(plain(curves.value_name))
    return ax.figure
