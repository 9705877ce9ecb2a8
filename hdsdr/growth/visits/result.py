"""The result of `growth_curve` for missed visits, own times or a REML weight."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from hdsdr.backend.arrays import Array, computing_on, identity, namespace
from hdsdr.backend.kernels import matmul
from hdsdr.growth import diagnostics
from hdsdr.growth.result.fit import GrowthCurveFit
from hdsdr.linear.indexing import selected
from hdsdr.missing.data import IncompleteData
from hdsdr.missing.stacks import applied


class Parameters(NamedTuple):
    """What REML estimates beside the means."""

    loglik: Array
    covariance: Array
    """Σ or, with `rows`, that of the random coefficients."""
    noise_variance: Array
    rows: Array | None
    """(p, m): the functions that have random coefficients, at the fit's times."""


@dataclass(frozen=True, eq=False, repr=False)
class VisitsFit(GrowthCurveFit):
    """A `GrowthCurveFit` for missed visits, own times or a REML weight.

    With own times, `times` is a grid that covers them, while `fitted` and `residuals` keep the
    layout of Y. A subject with no value at all is left out of the fit, and has NaN in those.
    """

    data: IncompleteData
    parameters: Parameters | None = None

    def predict_subjects(self, times: Any = None) -> Array:
        """(..., n, times): each subject's own curve, as best predicted from its values.

        With an unstructured Σ, which the default has for up to 40 visits, it passes through those
        values and fills the gaps. Random coefficients leave out the noise.
        """
        with computing_on(self._coordinates):
            return self._for_all(self.data.subjects.predictions.at(times))

    @property
    def fitted(self) -> Array:
        """(..., n, p): each subject's mean curve; with own times, NaN where it has no time."""
        with computing_on(self._coordinates):
            return self._for_all(self._mean_values())

    @property
    def residuals(self) -> Array:
        """(..., n, p): Y minus `fitted`, with NaN where Y has."""
        with computing_on(self._coordinates):
            return self._for_all(self.data.subjects.schedule.source.array - self._mean_values())

    @cached_property
    def outlier_scores(self) -> Array:
        """As for complete data, on the pseudo-curves."""
        with computing_on(self._coordinates):
            return self._for_all(self.data.revisit(diagnostics.outlier_scores)[..., None])[..., 0]

    @property
    def observed_means(self) -> Array:
        """(..., k, p): the means at each time with no basis imposed, corrected for dropout."""
        return self.data.result(self.data.subjects.completed.means)

    @cached_property
    def misfit(self) -> str:
        """As for complete data; empty too if the basis bridges a gap, so that nothing can tell."""
        try:
            return super().misfit
        except ValueError:
            return ""

    @property
    def sigma(self) -> Array:
        """(..., p, p): the REML Σ at `times`."""
        _, covariance, noise, rows = self._reml("Σ")
        if rows is not None:
            with computing_on(covariance):
                covariance = matmul(matmul(rows, covariance), rows.mT)
                covariance += noise[..., None, None] * identity(rows.shape[0], rows)
        return self.data.result(covariance)

    @property
    def loglik(self) -> Array:
        """The restricted log-likelihood. It depends on how the basis and the design are written."""
        return self.data.result(self._reml("a likelihood").loglik)

    @property
    def random_covariance(self) -> Array:
        """(..., q, q): the covariance of the subjects' own coefficients, for `weight="random"`."""
        return self.data.result(self._random("their covariance").covariance)

    @property
    def noise_variance(self) -> Array:
        """The variance around each subject's own curve, for `weight="random"`."""
        return self.data.result(self._random("the noise").noise_variance)

    def heading(self) -> str:
        return f"{super().heading()}\n{self.data.attendance}"

    def _select(self, index: tuple[int, ...]) -> Self:
        fit = super()._select(index)
        if self.parameters is None:
            return fit
        own = selected(self.parameters._replace(rows=None), index)
        return replace(fit, parameters=own._replace(rows=self.parameters.rows))

    def _for_all(self, x: Array) -> Array:
        return self.data.result(self.data.subjects.schedule.for_all(x))

    def _mean_values(self) -> Array:
        schedule, matrix = self.data.subjects.schedule, self.data.design.matrix
        if not schedule.own:
            return matmul(matrix, self.column_curves())
        rows = self.basis.at(schedule.taken_at.ravel())[1]
        rows = namespace(rows).reshape(rows, (*schedule.times.shape, -1))
        gaps = self._placed(np.where(schedule.attendance > 0, 0, np.nan))
        return applied(rows, matmul(matrix, self._coordinates.mT)) + gaps

    def _random(self, what: str) -> Parameters:
        if self.parameters is None or self.parameters.rows is None:
            raise ValueError(
                f"this fit has no random coefficients; for {what}, use weight='random'"
            )
        return self.parameters

    def _reml(self, what: str) -> Parameters:
        if self.parameters is None:
            raise ValueError(f"with missing values, {what} needs weight='unstructured' or 'random'")
        return self.parameters
