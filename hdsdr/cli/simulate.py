"""`hdsdr simulate`."""

from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

import numpy as np

import hdsdr
from hdsdr.cli.inputs import basis_request, picked, requested_basis, stored_matrix, typed_matrix
from hdsdr.cli.output import Report, attributes


def run(options: Namespace) -> Report:
    if options.baseline is not None and options.power is None:
        raise ValueError("--baseline is for planning a size: give --power too")
    settings = picked(
        options, "weight penalty equal_cov scales tail_df dropout replicates level device"
    )
    settings["rng"] = options.seed
    if not picked(options, "sizes times coef sigma degree basis period power dropout"):
        study = hdsdr.simulate(**settings)
        fields = {"designs": study.designs, "results": [asdict(each) for each in study.results]}
        return Report([study.summary()], fields, study.to_frame)

    if options.times is None:
        raise ValueError("give --times, such as --times 50 for the times 1 to 50")
    times = options.times if options.times[1:] else np.arange(1, options.times[0] + 1)
    kind, size = basis_request(options, default="polynomial:1")
    basis = requested_basis(kind, size, np.asarray(times), options.period)
    coef, sigma = typed_matrix(options.coef, "--coef"), options.sigma
    sigma = stored_matrix(sigma) if sigma and Path(sigma).suffix else sigma
    if options.power is not None:
        if coef is None:
            raise ValueError("--power needs the effect to detect: give --coef")
        settings |= {"power": options.power, "ratios": options.sizes, "baseline": options.baseline}
        plan = hdsdr.sample_size(basis, coef, sigma, times=times, **settings)
        return Report(
            [plan.summary()],
            attributes(plan, "n sizes power power_error assumptions"),
            plan.to_frame,
        )
    if not options.sizes or min(options.sizes) < 1:
        raise ValueError("give --sizes, such as --sizes 20 40 for two groups")
    labels = np.repeat(np.arange(1, len(options.sizes) + 1), options.sizes)
    result = hdsdr.simulate(labels, basis, coef, sigma, times=times, **settings)
    return Report([result.summary()], asdict(result), result.to_frame)
