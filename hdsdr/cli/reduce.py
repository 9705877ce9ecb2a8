"""`hdsdr reduce`."""

from argparse import Namespace
from typing import Any

import pandas as pd

import hdsdr
from hdsdr.backend.arrays import to_host
from hdsdr.cli.inputs import picked, read
from hdsdr.cli.output import Report, attributes

METHODS = {"sir": "SIR", "save": "SAVE", "dr": "DirectionalRegression", "phd": "PHD", "ols": "OLS"}
PARAMETERS = {"components": "n_components", "slices": "n_slices", "seed": "random_state"}


def run(options: Namespace) -> Report:
    estimator = getattr(hdsdr, METHODS[options.method])()
    for option, value in picked(
        options, "components slices kind regularization sparse cv seed"
    ).items():
        name = PARAMETERS.get(option, option)
        if name in estimator.get_params():
            estimator.set_params(**{name: value})
        elif (option, value) != ("components", 1):
            raise ValueError(f"--{option} does not apply to --method {options.method}")
    data = read("read_regression", options, "response predictors")
    X = data.X if options.device is None else hdsdr.stream(data.X, device=options.device)
    estimator.fit(X, data.y)

    n, p = data.X.shape
    names = list(getattr(data.X, "columns", range(1, p + 1)))
    fields = attributes(
        estimator, "components_ eigenvalues_ dimension_ n_components_ regularization_"
    )
    fields |= {"method": options.method, "predictors": names}
    fields["data"] = {"n": n, "p": p, "left_out": data.left_out, "dropped": data.dropped}

    def table() -> pd.DataFrame:
        rows = enumerate(to_host(estimator.components_), 1)
        return pd.DataFrame({"predictor": names} | {f"direction{j}": row for j, row in rows})

    def picture() -> Any:
        first = data.y if data.y.ndim == 1 else data.y[:, 0]
        return hdsdr.plot.sufficient(estimator, X, pd.Series(first, name=data.responses[0])).figure

    return Report([data.describe(), estimator.summary()], fields, table, picture)
