"""The between-subject design D, checked and factored on the host."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hdsdr.backend.arrays import Array, namespace, pick, to_host, working
from hdsdr.backend.grouping import Grouping
from hdsdr.backend.kernels import cholesky, gram, matmul, solve_lower, sum_squares
from hdsdr.blocks import Matrix, Source
from hdsdr.design.cells import Classes, saturated_cells
from hdsdr.design.columns import orthonormalize
from hdsdr.design.divisions import Division, divisions
from hdsdr.design.labels import Factor
from hdsdr.design.layout import Layout
from hdsdr.design.reading import check_subjects, read_layout

MANY_GROUPS = 32
HELD_VALUES = 2**23  # with many groups, this many residuals are formed once for all passes


@dataclass(frozen=True, eq=False)
class Design:
    given: Array | None
    """D; None for the indicators of many groups, which are formed only if needed."""
    factor: Array | None
    """Orthonormal columns that span D; None if those of D are orthogonal, as indicators are."""
    root: Array
    """D @ root has orthonormal columns."""
    norms: Array
    """Of the columns, one per row."""
    df: int
    """n′."""
    one_minus_leverage: Array
    """1 − leverage, one row per subject; exactly 0 for a subject with no residual."""
    layout: Layout
    classes: Classes
    pooled: bool
    """Whether all subjects share one Σ."""
    saturated: np.ndarray | None
    """Each subject's cell, if every cell has a mean of its own. Always on the host."""
    missing_share: float
    """Of the values, where the response is pseudo-curves that stand for data with gaps."""

    @cached_property
    def matrix(self) -> Array:
        return working(self.layout.matrix(), self.root) if self.given is None else self.given

    @property
    def names(self) -> list[str]:
        """Of the columns."""
        return self.layout.names

    @property
    def cells(self) -> Factor:
        return self.layout.cells

    @property
    def groups(self) -> Factor:
        return self.layout.groups

    @property
    def by_subject(self) -> bool:
        """Whether each subject may have a Σ of its own, as when spread changes with a covariate."""
        return not self.pooled and self.saturated is None

    @cached_property
    def orthonormal(self) -> Array:
        return self.matrix / self.norms.mT if self.factor is None else self.factor

    @cached_property
    def divisions(self) -> list[Division]:
        """On the host. They keep what many hypotheses need."""
        return divisions(self.layout, to_host(self.orthonormal))

    @property
    def leverage_odds(self) -> Array:
        """(n, 1): h / (1 − h), the weight of a squared residual in the variance of the fit."""
        rest = self.one_minus_leverage
        return namespace(rest).where(rest > 0, (1 - rest) / rest, 0.0)

    @property
    def solver(self) -> Array:
        """(D′D)⁻¹D′."""
        return matmul(self.root, self.orthonormal.mT)

    def among(self, kept: np.ndarray) -> "Design":
        """`Layout.among`, for a design on the host."""
        return _design_of(self.layout.among(kept), self.pooled)

    def fit(self, source: Source) -> Array:
        """`solver` times the source, in one pass."""
        if self._looks_up(source):
            sums = source.reduce(
                group_sums, along=[self.groups.codes[:, None]], shared=[len(self.names)]
            )
            return sums / self.norms**2
        if self.factor is None:
            return Matrix.of(source).transposed_times(self.matrix).mT / self.norms**2
        return matmul(self.root, Matrix.of(source).transposed_times(self.factor).mT)

    def residuals(self, source: Source, means: Array) -> Matrix:
        """The source less D @ means."""
        if self.holds_residuals(source):
            centred = pick(-means, self.groups.codes, axis=-2)
            centred += working(source.array)
            return Matrix.of(source.holding(centred))
        return Matrix(source, self.matrix, means)

    def holds_residuals(self, source: Source) -> bool:
        """Whether the groups are so many, and the data so small, that these are formed once."""
        return self._looks_up(source) and source.resident and math.prod(source.shape) <= HELD_VALUES

    def _looks_up(self, source: Source) -> bool:
        """Whether finding each subject's group is much cheaper than a product with D."""
        return self.factor is None and len(self.names) >= MANY_GROUPS and not source.wide

    def standardized(self, means: Array) -> Array:
        """(..., k, p) means as coordinates in `orthonormal`: each row has one subject's noise."""
        if self.factor is None:
            return self.norms * means
        return matmul(matmul(self.factor.mT, self.matrix), means)

    def orthonormal_rows(self, rows: Array) -> Array:
        """Orthonormal rows that ask of `standardized` means what (h, k) `rows` ask of the means."""
        rows = rows / self.norms.mT if self.factor is None else matmul(rows, self.root)
        return solve_lower(cholesky(gram(rows.mT), overwrite=True), rows)

    def weights(self, rows: Array) -> Array:
        """(n, h): the weight of each subject in (h, k) rows for `standardized` means."""
        if self.factor is None:
            return pick(rows.mT / self.norms, self.groups.codes)
        return matmul(self.factor, rows.mT)

    def on_columns(self, rows: Array) -> Array:
        """Rows for `standardized` means, as rows for the means."""
        if self.factor is None:
            return rows * self.norms.mT
        return matmul(rows, matmul(self.factor.mT, self.matrix))

    def on_cells(self, rows: Array) -> Array:
        """Rows for `standardized` means, as rows for the cells' means times the roots of sizes."""
        if self.factor is None or self.saturated is None:
            return rows
        _, first, sizes = np.unique(self.saturated, return_index=True, return_counts=True)
        return matmul(rows, pick(self.factor, first).mT) * working(sizes**0.5, rows)


def build_design(
    design: Any, covariates: Any, n: int, p: int, *, equal_cov: bool, data: Any = None
) -> Design:
    """The design for an n × p response."""
    return _design_of(read_layout(design, covariates, data, n, p), equal_cov)


def _design_of(layout: Layout, equal_cov: bool) -> Design:
    check_subjects(n := layout.n, k := len(layout.names))
    if layout.is_one_way:
        matrix, groups = layout.matrix() if k < MANY_GROUPS else None, layout.groups.codes
        sizes = np.bincount(groups)
        factor, norms, rest = None, sizes[:, None] ** 0.5, (1 - 1 / sizes).take(groups)
        root = np.diag(1 / norms[:, 0])
    else:
        factor, root = orthonormalize(matrix := layout.matrix(), "the design", layout.names)
        norms, rest = sum_squares(matrix, -2)[:, None] ** 0.5, 1 - sum_squares(factor, -1)
        rest[rest < 1e-9] = 0
    saturated = layout.cells.codes if matrix is None else saturated_cells(layout, matrix)
    pooled = equal_cov or (k == 1 and saturated is not None)
    cells = layout.cells.codes if saturated is None else saturated
    classes = Classes.one(rest, root) if pooled else Classes.by_cell(cells, rest, root, factor)
    return Design(
        matrix, factor, root, norms, n - k, rest[:, None], layout, classes, pooled, saturated, 0.0
    )


def group_sums(block: Array, codes: np.ndarray, count: int) -> Array:
    xp, groups = namespace(block), Grouping.of(codes[:, 0], count).split(working(block))
    return xp.stack([xp.sum(rows, axis=-2) for rows in groups], axis=-2)
