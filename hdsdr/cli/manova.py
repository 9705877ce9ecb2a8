"""`hdsdr manova`."""

from argparse import Namespace

import hdsdr
from hdsdr.cli.growth import TEST_FIELDS
from hdsdr.cli.inputs import picked, read_curves, typed_matrix
from hdsdr.cli.output import Report, attributes


def run(options: Namespace) -> Report:
    curves, Y, read = read_curves(options)
    result = hdsdr.manova(
        Y,
        curves.classes,
        covariates=curves.covariates,
        groups=typed_matrix(options.contrast, "--contrast"),
        rng=options.seed,
        **picked(options, "method equal_cov permutations"),
    )
    fields = attributes(result, f"{TEST_FIELDS} groups means") | {"data": read}
    return Report([curves.describe(), result.summary()], fields, result.to_frame)
