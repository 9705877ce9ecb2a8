"""The extended Growth Curve model E[Y] = Σ Dᵢ Bᵢ′Aᵢ′, with each design inside the one before.

The nested designs cut the subjects' space into orthogonal strata: stratum j is what Dⱼ spans
beyond Dⱼ₊₁. Its mean lies in the span of A₁ … Aⱼ, so each stratum is a plain growth curve.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from hdsdr.backend.arrays import Array, computing_on, identity, namespace, side_by_side
from hdsdr.backend.checks import check_same_device
from hdsdr.backend.kernels import inverse_root, invert_upper, qr, qr_triangle
from hdsdr.blocks import open_source
from hdsdr.growth.auto import auto_fit
from hdsdr.growth.curve import NAMES, REASONS, estimator_for, shares_cov
from hdsdr.growth.design import Design
from hdsdr.growth.estimate import Estimate, Weight
from hdsdr.growth.fitted import Data, Fitted
from hdsdr.growth.nesting import Stratum, Term, nest
from hdsdr.growth.problem import Problem, on_device, report_faults, solve_each
from hdsdr.growth.results import coefficient_table, interval
from hdsdr.growth.within import Basis


@dataclass(frozen=True, eq=False, repr=False)
class ExtendedFit(Fitted):
    """The result of `extended_growth_curve`.

    Attributes
    ----------
    coef, stderr, df : lists with a (qᵢ, kᵢ) array for each term
    weight, reason : str
        The weight used, and why.

    `predict`, `means` and `groups` refer to the columns of the first design.
    """

    coef: list[Array]
    stderr: list[Array]
    df: list[Array]
    weight: str
    reason: str
    _data: Data
    _basis: Basis
    _terms: list[Term]
    _orthonormal_coef: Array

    @property
    def _coordinates(self) -> Array:
        return self._orthonormal_coef

    def conf_int(self, level: float = 0.95) -> tuple[list[Array], list[Array]]:
        """The lower and the upper confidence limits of `coef`, as lists like it."""
        limits = [
            interval(*term, level) for term in zip(self.coef, self.stderr, self.df, strict=True)
        ]
        return [lower for lower, _ in limits], [upper for _, upper in limits]

    def heading(self) -> str:
        return (
            f"Extended growth curve with {len(self.coef)} terms: {self._data.size()}\n"
            f"Weight: {self.weight}, {self.reason}"
        )

    def to_frame(self, level: float = 0.95) -> Any:
        """One row per coefficient."""
        import pandas as pd

        parts = zip(self.coef, self.stderr, self.df, self._terms, strict=True)
        tables = [coefficient_table(*part, term.groups, term.names, level) for *part, term in parts]
        return pd.concat(tables, ignore_index=True)


def extended_growth_curve(
    Y: Any,
    terms: Sequence[tuple[Any, Any]],
    times: Any = None,
    weight: Any = "auto",
    *,
    covariates: Any = None,
    penalty: float | None = None,
    equal_cov: bool | None = None,
) -> ExtendedFit:
    """Fit curves of which some groups need more terms than others.

    Parameters
    ----------
    Y : (n, p) array
    terms : list of (design, basis)
        As in `growth_curve`, with each design spanning a part of the one before it. After the
        first term, a vector of booleans, or of 0.0 and 1.0, marks the subjects that have the
        term, and a degree stands for the powers that earlier degrees left out.
    times, weight, penalty, equal_cov
        As in `growth_curve`. `weight="pinv"` is von Rosen's maximum likelihood fit when p ≤ n′.
    covariates : optional
        Added to the first design.

    Examples
    --------
    Straight lines for all, and a square for the boys alone:

    >>> Y, sex, age = hdsdr.datasets.dental()
    >>> fit = hdsdr.extended_growth_curve(Y, [(sex, 1), (sex == "Male", 2)], age, "pinv")
    >>> fit.coef[1].round(4).tolist()
    [[0.0501]]
    """
    source = open_source(Y, "Y")
    if len(source.shape) > 2:
        raise ValueError(f"the extended model takes one (n, p) problem, not shape {source.shape}")
    check_same_device(source.like, times=times, weight=weight, covariates=covariates)
    with computing_on(source.like):
        model = nest(
            terms, times, covariates, *source.shape, equal_cov=shares_cov(weight, equal_cov)
        )
        design, basis, parts, strata = on_device(model, source.like)
        means, fault, estimates, coordinates = solve_each(
            source, design, _solve, basis.orthonormal, strata, weight, penalty
        )
        report_faults(fault)
        data = Data(source, design, means, fault)
        errors = [_errors(design, term, strata, estimates) for term in parts]
        return ExtendedFit(
            coef=[data.result(term.to_raw @ coordinates @ term.columns.mT) for term in parts],
            stderr=[data.result(stderr) for stderr, _ in errors],
            df=[data.result(df) for _, df in errors],
            weight=NAMES[int(estimates[0].weight)],
            reason=REASONS[int(estimates[0].weight)],
            _data=data,
            _basis=basis,
            _terms=parts,
            _orthonormal_coef=coordinates,
        )


def _solve(
    problem: Problem, basis: Array, strata: list[Stratum], weight: Any, penalty: float | None
) -> tuple[Array, Array, list[Estimate], Array]:
    def fit_all(weight: Any) -> list[Estimate]:
        setups = [estimator_for(weight, penalty, basis[:, : stratum.size]) for stratum in strata]
        return [estimator(problem, *argument) for estimator, argument in setups]

    if estimator_for(weight, penalty, basis)[0] is auto_fit:
        estimates = [auto_fit(problem, basis[:, : s.size], s.contrasts) for s in strata]
        # One weight serves all strata: the most cautious that any of them asks for.
        asked = {Weight(int(estimate.weight)) for estimate in estimates}
        reason = max(asked - {Weight.NOTHING_TO_GAIN}, default=Weight.NOTHING_TO_GAIN)
        estimates = fit_all(NAMES[reason]) if len(asked) > 1 else estimates
        estimates = [each._replace(weight=problem.constant(float(reason))) for each in estimates]
    else:
        estimates = fit_all(weight)

    pairs, eye = zip(strata, estimates, strict=True), identity(basis.shape[1], basis)
    blocks = [eye[:, : s.size] @ estimate.coef @ s.contrasts.mT for s, estimate in pairs]
    scores, rows = side_by_side(*blocks), side_by_side(*(s.contrasts.mT for s in strata))
    if NAMES[int(estimates[0].weight)] == "pinv" and not problem.source.wide and strata[1:]:
        scores = scores + _likelihood_step(
            problem, basis, problem.means.mT @ rows - basis @ scores, strata
        )
    xp = namespace(basis)
    fault = xp.max(xp.stack([estimate.fault for estimate in estimates]))
    return problem.means, fault, estimates, scores @ xp.linalg.inv(rows)


def _likelihood_step(problem: Problem, basis: Array, misfit: Array, strata: list[Stratum]) -> Array:
    """What von Rosen's estimator adds to the strata's fits, which all weight by the first S.

    It also counts the misfit of earlier strata as information on Σ. Whitened by S, all of this
    happens in q + k dimensions.
    """
    xp, q = namespace(basis), basis.shape[1]
    scatter = problem.scatter(problem.residuals.gram()[0])
    triangle = qr_triangle(scatter.whiten(side_by_side(basis, misfit)))
    curves, means = triangle[:, :q], triangle[:, q:]
    weighting = projector = identity(triangle.shape[0], basis)
    stages, row, column = [], 0, 0
    for stratum in strata:
        whitener, new = inverse_root(weighting), projector @ curves[:, row : stratum.size]
        orthonormal, factor = qr(whitener @ new)
        solver = invert_upper(factor) @ orthonormal.mT @ whitener
        stages.append((slice(row, stratum.size), slice(column, None), solver))
        projector = projector - new @ solver @ projector
        row, first, column = stratum.size, column, column + stratum.contrasts.shape[0]
        left = projector @ means[:, first:column]
        weighting = weighting + left @ left.mT
    step = xp.zeros_like(means[:q, :])
    for rows, columns, solver in reversed(stages):
        step[rows, columns] = solver @ (means - curves @ step)[:, columns]
    return step


def _errors(
    design: Design, term: Term, strata: list[Stratum], estimates: list[Estimate]
) -> tuple[Array, Array]:
    """Standard errors and degrees of freedom of one term: a sum over the strata."""
    xp = namespace(design.matrix)
    shares = [
        (estimate, term.to_raw[:, : stratum.size], term.columns @ stratum.projector)
        for stratum, estimate in zip(strata, estimates, strict=True)
    ]
    parts = sum(estimate.covariance.parts(design, *share) for estimate, *share in shares)
    if not design.pooled:  # then the strata are correlated
        for (first, *one), (second, *other) in combinations(shares, 2):
            cross = design.average(first.influence, second.influence)
            parts = parts + 2 * first.covariance._replace(noise=cross).parts(design, *one, other)
    df = xp.min(xp.stack([estimate.covariance.df for estimate in estimates]), axis=0)
    return estimates[0].covariance._replace(df=df).errors(parts)
