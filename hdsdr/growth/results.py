"""The result of a test, intervals, and tables of results."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hdsdr.backend.arrays import Array, cast, computing_on, to_host
from hdsdr.backend.checks import check_probability
from hdsdr.backend.display import Tabular
from hdsdr.backend.tails import f_tail, t_quantile
from hdsdr.growth.problem import masked
from hdsdr.growth.statistics import METHODS, Outcome


@dataclass(frozen=True, eq=False, repr=False)
class HypothesisTest(Tabular):
    """One test, or one for each problem of a batch.

    Attributes
    ----------
    hypothesis : str
        The null hypothesis in words.
    method : str, or an array of them in a batch
    statistic, pvalue : arrays with the batch axes
    f, df1, df2 : arrays with the batch axes
        `pvalue` is the tail of F(df1, df2) at `f`; NaN for normal and permutation tests.
    """

    hypothesis: str
    method: Any
    statistic: Array
    f: Array
    df1: Array
    df2: Array
    pvalue: Array

    def heading(self) -> str:
        return f"Null hypothesis: {self.hypothesis}"

    def to_frame(self) -> Any:
        """One row per problem; a batch adds p-values adjusted for the false discovery rate."""
        columns = {name: to_host(getattr(self, name)) for name in Outcome._fields}
        if self.pvalue.ndim:
            columns["pvalue_fdr"] = adjust(columns["pvalue"].reshape(-1, 1), "fdr")
        return table(columns, self.pvalue.shape, {})


def pair_table(pairs: np.ndarray, fields: dict[str, Any], correction: str) -> Any:
    """One row for each pair of names and each problem, from fields with the pairs last."""
    import pandas as pd

    tests = {name: np.moveaxis(to_host(x), -1, 0) for name, x in fields.items()}
    batch = tests["pvalue"].shape[1:]
    columns = dict(zip(("first", "second"), pairs.repeat(math.prod(batch), 0).T, strict=True))
    columns |= {name: np.tile(keys, len(pairs)) for name, keys in _keys(batch, {}).items()}
    columns |= {name: x.ravel() for name, x in tests.items()}
    adjusted = adjust(columns["pvalue"].reshape(len(pairs), -1), correction)
    return pd.DataFrame(columns | {"pvalue_adjusted": adjusted.ravel()})


def outcome_fields(outcome: Outcome, fault: Array, dtype: Any) -> dict[str, Any]:
    """The fields of a `HypothesisTest` that come from an outcome."""
    fields = {name: cast(masked(x, fault), dtype) for name, x in outcome._asdict().items()}
    return fields | {"method": named(outcome.method, METHODS, fault)}


def named(codes: Array, names: Sequence[str], fault: Array) -> Any:
    """The name for a code; in a batch, a host array of names, empty where there is a fault."""
    if codes.ndim == 0:
        return names[int(codes)]
    return np.where(to_host(fault) == 0, np.array(names)[to_host(codes).astype(int)], "")


def interval(coef: Array, stderr: Array, df: Array, level: float) -> tuple[Array, Array]:
    check_probability(level, "level")
    with computing_on(coef):
        half = stderr * cast(t_quantile(df, (1 + level) / 2), coef.dtype)
        return coef - half, coef + half


def coefficient_table(
    coef: Array, stderr: Array, df: Array, groups: list[str], terms: list[str], level: float
) -> Any:
    coef, stderr, df = (to_host(x).mT for x in (coef, stderr, df))
    lower, upper = interval(coef, stderr, df, level)
    with computing_on(coef):
        pvalue = f_tail((coef / stderr) ** 2, 1, df)
    columns = {"coef": coef, "stderr": stderr, "lower": lower, "upper": upper, "pvalue": pvalue}
    if coef.ndim > 2:
        columns["pvalue_fdr"] = adjust(pvalue.reshape(-1, len(groups) * len(terms)), "fdr")
    return table(columns, coef.shape[:-2], {"group": groups, "term": terms})


def table(columns: dict[str, Any], batch: Sequence[int], axes: dict[str, Sequence[Any]]) -> Any:
    """A long data frame of arrays that have the batch axes, then the named `axes`."""
    import pandas as pd

    values = {name: to_host(x).ravel() for name, x in columns.items()}
    return pd.DataFrame(_keys(batch, axes) | values)


def _keys(batch: Sequence[int], axes: dict[str, Sequence[Any]]) -> dict[str, np.ndarray]:
    names = ["problem"] if len(batch) == 1 else [f"problem{i}" for i in range(len(batch))]
    axes = dict(zip(names, map(range, batch), strict=True)) | axes
    positions = np.indices([len(to_host(labels)) for labels in axes.values()])
    return {
        name: to_host(labels)[position.ravel()]
        for (name, labels), position in zip(axes.items(), positions, strict=True)
    }


def adjust(pvalues: np.ndarray, correction: str) -> np.ndarray:
    """Adjust each column for multiplicity, leaving out NaN: "holm", "bonferroni" or "fdr"."""
    order = np.argsort(pvalues, axis=0)  # NaN sorts last
    ranked = np.take_along_axis(pvalues, order, axis=0)
    count, rank = np.isfinite(pvalues).sum(axis=0), np.arange(1, len(pvalues) + 1)[:, None]
    if correction == "fdr":
        ranked = np.fmin.accumulate((ranked * count / rank)[::-1], axis=0)[::-1]
    elif correction == "holm":
        ranked = np.maximum.accumulate(ranked * (count - rank + 1), axis=0)
    else:
        ranked = ranked * count
    return np.take_along_axis(np.minimum(ranked, 1), np.argsort(order, axis=0), axis=0)
