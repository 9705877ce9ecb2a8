"""MANOVA for any number of variables."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, Self

import numpy as np

from hdsdr.backend import random
from hdsdr.backend.arrays import Array, computing_on, working
from hdsdr.backend.checks import check_choice, check_count, check_same_device
from hdsdr.backend.devices import check_fits
from hdsdr.backend.kernels import gram
from hdsdr.blocks.source import Source
from hdsdr.design.anova import type_two
from hdsdr.design.between import Design
from hdsdr.design.contrasts import group_rows
from hdsdr.inference.anova import anova_table
from hdsdr.inference.outcome import Outcome
from hdsdr.inference.results import HypothesisTest, outcome_fields
from hdsdr.linear.batches import solve_each
from hdsdr.linear.choice import on_device
from hdsdr.linear.data import Data
from hdsdr.linear.faults import describe_faults, first_fault, report_faults
from hdsdr.linear.indexing import read_index, selected
from hdsdr.linear.problem import Problem
from hdsdr.linear.study import read_study
from hdsdr.linear.transforms import has_one_error
from hdsdr.missing.completion import complete_variables
from hdsdr.missing.data import unless_missing
from hdsdr.moderation.batch import Batch, check_moderate
from hdsdr.multivariate.drivers import find_drivers
from hdsdr.multivariate.effect_size import explained_shares
from hdsdr.multivariate.methods import POOLED, UNPOOLED, check_exists
from hdsdr.multivariate.moderated import read_batch
from hdsdr.multivariate.repeated import compare_in_strata
from hdsdr.multivariate.sets import compare_sets
from hdsdr.results.frames import table


@dataclass(frozen=True, eq=False, repr=False)
class ManovaResult(HypothesisTest):
    """A `HypothesisTest` with the estimates behind it.

    Attributes
    ----------
    means : (..., k, p) array
        The group means, then the slopes of the covariates.
    groups : list of str
    ok : (...) boolean array
        Which problems of a batch could be tested.
    """

    means: Array
    groups: list[str]
    ok: Array
    _data: Data
    _rows: Any
    _options: tuple[Any, ...]
    _attendance: str
    _batch: Batch | None = None
    """With which it is moderated."""
    _index: tuple[int, ...] = ()
    """Its place in that batch."""

    def __getitem__(self, index: int | tuple[int, ...]) -> Self:
        """One problem of a batch, with the numbers that it has in the batch."""
        at = read_index(index, self._data.fault)
        own = {
            name: selected(getattr(self, name), at) for name in (*Outcome._fields, "means", "ok")
        }
        return replace(self, **own, _data=self._data.select(at), _index=self._index + at)

    @cached_property
    def sigma(self) -> Array:
        """(..., p, p): S / n, the maximum likelihood Σ. It is singular when p > n′."""
        if self._attendance:
            raise ValueError(
                "with missing values, Σ needs growth_curve(basis='visits', weight='unstructured')"
            )
        *_, n, p = self._data.source.shape
        check_fits(24 * p**2, f"a {p:,} × {p:,} covariance", self._data.means)
        return self._data.result(self._data.revisit(_scatter) / n)

    def anova(self) -> Any:
        """A data frame of type II tests of every term of the design, by the same method.

        `r2` is the term's share of the sum of squares around the overall mean, over all variables.
        """
        data, terms = self._data, type_two(self._data.design)
        if len(terms) > 1:
            terms.pop("Intercept", None)
        with computing_on(data.means):
            hypotheses = [working(rows, data.means) for rows in terms.values()]
            if self._batch:
                outcomes = self._batch.tests(None, hypotheses, self._index)
                shares = data.revisit(explained_shares, hypotheses)
            else:
                outcomes, shares = data.revisit(_each_term, hypotheses, *self._options)
            return anova_table(outcomes, data, {"term": list(terms)}, r2=shares)

    def drivers(self) -> Any:
        """A data frame of the variables, the most significant first, for the same hypothesis.

        `effect` is the estimate of a single contrast, such as the second group less the first; for
        several, it is the root mean square of what they add to the fitted values. `statistic` is
        the variable's own F, with the result's assumption on Σ. `pvalue_adjusted` bounds the chance
        of any false find under any correlation, and comes from `permutations` rotations.
        """
        data, p = self._data, self._data.source.shape[-1]
        with computing_on(data.means):
            found = data.revisit(find_drivers, working(self._rows, data.means), self._options[1])
            columns = {name: data.result(x) for name, x in found._asdict().items()}
        frame = table(columns, data.fault.shape, {"variable": data.source.columns or np.arange(p)})
        problems = list(frame.columns[: data.fault.ndim])
        ascending = [True] * len(problems) + [False]
        return frame.sort_values([*problems, "statistic"], ascending=ascending, ignore_index=True)

    def heading(self) -> str:
        faults = describe_faults(self._data.fault).splitlines() if self.ok.ndim else []
        faults += self._attendance.splitlines()
        return "\n".join(
            [f"MANOVA: {self._data.size()}; {self._data.sharing()}", super().heading(), *faults]
        )


def manova(
    Y: Any,
    design: Any = None,
    method: str = "auto",
    *,
    data: Any = None,
    subjects: Any = None,
    covariates: Any = None,
    groups: Any = None,
    sets: Any = None,
    equal_cov: bool | None = None,
    moderate: bool = False,
    permutations: int = 999,
    rng: Any = None,
) -> Any:
    """Test whether groups have the same mean vector, and return a `ManovaResult`.

    Parameters
    ----------
    Y, design, data, subjects, covariates
        As in `growth_curve`, with NaN for a missing value. With one group, the test is that its
        mean is zero.
    method : str
        "auto" is a rotation test: free of units, and true to its level far into the tail for any
        p and, by default, any Σ in each group. The others are "wilks", "pillai",
        "hotelling_lawley" and "roy" (as in R; they need p ≤ n′), "f_unequal", "dempster", "l2",
        "l2_unequal", "schott", "fhw", "srivastava_du" and "permutation".
    groups : (h, k) matrix M or names, optional
        Test M @ means = 0 instead; see `GrowthCurveFit.test`.
    sets : dict, optional
        From a name to some columns, by their names or positions. Each set is then tested on its
        own, and the result is a `SetsResult`. Names that Y lacks are left out.
    equal_cov : bool, optional
        For "auto": whether the groups share one Σ. By default they need not.
    moderate : bool
        In a batch, let the problems share what they say about Σ, as in `growth_curve`.
    permutations : int
        For "permutation", which permutes the residuals of the null model, and for `drivers`.
    rng : seed or generator, optional

    Examples
    --------
    >>> Y, sex, age = hdsdr.datasets.dental()
    >>> round(float(hdsdr.manova(Y, sex, "wilks").pvalue), 4)
    0.0203
    """
    check_choice(method, "method", ("auto", *POOLED, *UNPOOLED))
    check_count(permutations, "permutations")
    pooled = bool(equal_cov) if method == "auto" else method in POOLED
    if equal_cov is not None and equal_cov != pooled:
        raise ValueError(f"method {method!r} is for equal_cov={pooled}; use method='auto'")
    study = read_study(Y, design, covariates=covariates, data=data, subjects=subjects)
    source = study.source
    check_same_device(source.like, groups=groups)
    if moderate and sets is not None:
        raise ValueError("moderate=True is for a batch of alike problems, and cannot take sets")
    check_moderate(moderate, source.shape, study.subjects)
    between = study.between(equal_cov=pooled)
    # All groups at once may span several strata, though each term of `anova` lies in one.
    mixed = groups is None and pooled and not has_one_error(between, group_rows(between, None)[0])
    overall = "auto" if mixed else method
    options = method, permutations, random.seed_sequence(rng)
    compare = partial(_compare, between, groups, overall, options, moderate)
    if sets is not None:
        ignores_zeros = method == "auto" and study.subjects is None
        return compare_sets(source, sets, compare, between.df if ignores_zeros else None)
    result = compare(source)
    report_faults(result._data.fault)
    return result


def _compare(
    between: Design,
    groups: Any,
    overall: str,
    options: tuple[Any, ...],
    moderate: bool,
    source: Source,
) -> ManovaResult:
    method, attendance, (rows, words) = options[0], "", group_rows(between, groups)
    check_exists(method, source.shape[-1], between.df, len(rows))

    def solve(source: Source, between: Design, rows: np.ndarray) -> Any:
        return solve_each(source, between, compare_in_strata, [rows], overall, *options[1:])

    with computing_on(source.like):
        if batch := read_batch(source, between, method) if moderate else None:
            means, fault = batch.data.means, batch.data.fault
            (outcome,) = batch.tests(None, [working(rows, means)])
        elif found := unless_missing(source, partial(solve, source, between, rows), itemgetter(2)):
            means, (outcome,), fault = found
        else:
            (completed, between, _, fault), attendance = complete_variables(source, between)
            source = replace(completed, columns=source.columns)
            rows = group_rows(between, groups)[0]  # at the means of the subjects who are left
            means, (outcome,), later = solve(source, between, rows)
            fault = first_fault(fault, later)
        response = Data(source, on_device(between, source.like), means, fault)
        return ManovaResult(
            hypothesis=words,
            **outcome_fields(outcome, fault, source.dtype),
            means=response.result(means),
            groups=between.names,
            ok=fault == 0,
            _data=response,
            _rows=rows,
            _options=options,
            _attendance=attendance,
            _batch=batch,
        )


def _scatter(problem: Problem) -> Array:
    residuals = problem.residuals
    return gram(residuals.dense()) if problem.source.wide else residuals.gram()[0]


def _each_term(
    problem: Problem, hypotheses: list[Array], *options: Any
) -> tuple[list[Outcome], Array]:
    outcomes = compare_in_strata(problem, hypotheses, *options)[1]
    return outcomes, explained_shares(problem, hypotheses)
