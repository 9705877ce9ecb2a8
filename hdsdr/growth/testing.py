"""Tests of L B M′ = 0 on a fit: the sharpest one that holds its level."""

import math

from hdsdr.backend.arrays import Array, filled, namespace
from hdsdr.backend.kernels import squared_norm
from hdsdr.growth.design import Design
from hdsdr.growth.estimate import Covariance
from hdsdr.growth.problem import choose
from hdsdr.growth.spread import Spread
from hdsdr.growth.statistics import (
    Hypothesis,
    Outcome,
    classical,
    f_outcome,
    trace_test,
    whitener_of,
)
from hdsdr.growth.unequal import unequal_test


def linear_test(
    coef: Array,
    covariance: Covariance,
    design: Design,
    terms: Array,
    groups: Array,
    method: str,
    *,
    invertible: bool,
) -> Outcome:
    """`terms` has orthonormal rows. `invertible` says that p ≤ n′, where exact tests exist."""
    xp, r = namespace(coef), terms.shape[0]
    hypothesis = Hypothesis.of(design, groups, covariance.inflation)
    contrasts = terms @ coef @ hypothesis.rows.mT
    noise, df = terms @ covariance.noise @ terms.mT, covariance.df
    if not design.pooled and method != "auto":
        raise ValueError(
            f"the {method} test assumes that the groups share one Σ: fit with equal_cov=True, "
            "or use method='auto'"
        )
    if not design.pooled:
        return unequal_test(contrasts, Spread.of(noise, df), hypothesis)

    whitener, regular = whitener_of(noise[..., 0, :, :])
    whitened, df = whitener @ contrasts, df[..., 0]
    if xp.all(xp.isinf(df)):
        statistic, count = squared_norm(whitened), r * groups.shape[0]
        return f_outcome("chi_square", statistic, statistic / count, count, math.inf)
    exact = classical(
        "wilks" if method == "auto" else method, whitened / df[..., None, None] ** 0.5, r, df
    )
    most = df if invertible or method != "auto" else df / 2
    usable = regular & (r <= xp.clip(most, 1.0, None))
    if xp.all(usable):
        return exact
    if method == "auto":
        spread = Spread.of(noise, covariance.df)
        return choose(usable, exact, trace_test(contrasts, spread, hypothesis))
    if usable.ndim == 0:
        raise ValueError(
            f"the {method} test does not exist here: the error matrix of {r} terms on "
            f"{float(df):.3g} degrees of freedom is singular; use method='auto'"
        )
    return exact._replace(pvalue=choose(usable, exact.pvalue, filled((), math.nan, coef)))
