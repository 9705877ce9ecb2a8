"""`hdsdr demo`."""

from argparse import Namespace
from typing import Any

import pandas as pd

import hdsdr
from hdsdr.cli.output import Report, attributes


def run(options: Namespace) -> Report:
    Y, sex, age = hdsdr.datasets.dental()
    dental = hdsdr.growth_curve(Y, sex, 1, times=age, weight="pinv")
    sample = hdsdr.datasets.talk_design(rng=0)
    basis = pd.DataFrame(sample.basis, columns=["1", "0.7 t", "0.01 t^2"])
    pinv, auto = (
        hdsdr.growth_curve(sample.Y, sample.groups, basis, weight=w) for w in ("pinv", "auto")
    )
    X, y = hdsdr.datasets.lecture_example(rng=0)
    reducers = {"OLS": hdsdr.OLS().fit(X, y), "pHd": hdsdr.PHD(1).fit(X, y)}

    paragraphs = [
        "1. Potthoff and Roy's dental data: do girls and boys grow alike?",
        dental.summary(),
        dental.test().summary(),
        "2. Von Rosen's design, with p far above n. The true curves are (1, 2, 7) and (3, 2, 2).",
        pinv.summary(),
        "The default weight narrows those intervals:",
        auto.summary(),
        "3. Y = |X1 + X2| + noise. The direction to find is (0.71, 0.71, 0).",
        "\n".join(f"{name}: {_direction(each)}" for name, each in reducers.items()),
    ]
    fits = {"dental": dental, "talk_pinv": pinv, "talk_auto": auto}
    fields = {name: attributes(fit, "coef stderr weight") for name, fit in fits.items()}
    fields |= {name: attributes(each, "components_ dimension_") for name, each in reducers.items()}

    def picture() -> Any:
        from matplotlib import pyplot

        figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
        hdsdr.plot.curves(dental, ax=left).set(xlabel="Age", ylabel="Distance, mm")
        hdsdr.plot.sufficient(reducers["pHd"], X, y, ax=right).set_title("pHd's direction")
        return figure

    return Report(paragraphs, fields, picture=picture)


def _direction(reducer: Any) -> str:
    weights = ", ".join(f"{weight:.2f}" for weight in reducer.components_[0])
    return f"({weights})" + ("" if reducer.dimension_ else ", which it reports as no signal")
