"""Covariance classes: the sets of subjects that are taken to share one Σ."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hdsdr.backend.arrays import Array, namespace, pick
from hdsdr.backend.grouping import Grouping
from hdsdr.backend.kernels import gram, matmul, qr_triangle
from hdsdr.design.layout import Layout

LEAST_DF = 2 - 1e-9  # a cell with less borrows the covariance of all subjects


@dataclass(frozen=True, eq=False)
class Classes:
    codes: np.ndarray
    """Each subject's class. Always on the host."""
    borrows: bool
    """Whether the last class is too small for its own covariance, and uses all subjects'."""
    df: Array
    sizes: Array
    """How many subjects with a residual stand behind each class's covariance."""
    loadings: Array
    """F with F F′ = (D′D)⁻¹, whose columns each carry the noise of one class."""
    owners: Array
    """Indicators of the class of each column of `loadings`."""

    @classmethod
    def one(cls, one_minus_leverage: np.ndarray, root: np.ndarray) -> "Classes":
        """All subjects together, given 1 − leverage and a root of (D′D)⁻¹."""
        n, k = len(one_minus_leverage), len(root)
        df, sizes = np.array([[n - k], [np.count_nonzero(one_minus_leverage > 0)]], float)
        return cls(np.zeros(n, np.intp), False, df, sizes, root, np.ones((k, 1)))

    @classmethod
    def by_cell(
        cls,
        cells: np.ndarray,
        one_minus_leverage: np.ndarray,
        root: np.ndarray,
        orthonormal: np.ndarray | None,
    ) -> "Classes":
        """One class per cell, but a last one for all the cells too small for their own.

        `orthonormal` is D @ root, or None if D holds just the indicators of the cells.
        """
        df, sizes = np.bincount(cells, one_minus_leverage), np.bincount(cells)
        sizes -= np.bincount(cells[one_minus_leverage == 0], minlength=len(sizes))
        own = df >= LEAST_DF
        of_cell = np.where(own, np.cumsum(own) - 1, own.sum())
        codes = cells if own.all() else of_cell[cells]
        df, sizes = np.bincount(of_cell, df), np.bincount(of_cell, sizes)
        df[own.sum() :], sizes[own.sum() :] = df.sum(), sizes.sum()
        loadings, owner = (
            (root, of_cell) if orthonormal is None else _loadings(orthonormal, root, codes)
        )
        return cls(
            codes,
            not own.all(),
            df,
            sizes,
            loadings,
            1.0 * (owner[:, None] == np.arange(len(df))),
        )

    @property
    def count(self) -> int:
        return self.df.shape[0]

    def members(self) -> np.ndarray:
        """(n, classes): whose residuals estimate each class's covariance."""
        members = self.codes[:, None] == np.arange(self.count)
        members[:, -1] |= self.borrows
        return members

    def lend(self, sums: Array) -> Array:
        """Give a borrowing class the total of an (..., classes, r, c) stack, in place."""
        if self.borrows:
            sums[..., -1, :, :] = namespace(sums).sum(sums, axis=-3)
        return sums

    def pooled(self, each: Array) -> Array:
        """The mean of an (..., classes, r, c) stack, weighted by degrees of freedom."""
        xp = namespace(each)
        return xp.sum((self.df / xp.sum(self.df))[:, None, None] * each, axis=-3)

    def average(self, first: Array, second: Array) -> Array:
        """The mean of firstᵢ secondᵢ′ in each class, over the subjects that have a residual."""
        split = self.grouping.split if self.count > 1 else lambda x: [x]
        if second is first:
            sums = [gram(rows) for rows in split(first)]
        else:
            sums = [matmul(a.mT, b) for a, b in zip(split(first), split(second), strict=True)]
        return self.lend(namespace(first).stack(sums, axis=-3)) / self.sizes[:, None, None]

    def evened(self, weights: Array) -> Array:
        """(n, h) weights that give, in a sum over subjects, what `weights` give with `average`."""
        xp = namespace(weights)
        totals = xp.stack([xp.sum(each, axis=0) for each in self.grouping.split(weights)])
        means = totals / self.sizes[:, None]
        if self.borrows:
            means = xp.concat([means[:-1, :] + means[-1:, :], means[-1:, :]])
        return pick(means, self.codes)

    @cached_property
    def grouping(self) -> Grouping:
        return Grouping.of(self.codes, self.count)


def saturated_cells(layout: Layout, matrix: np.ndarray) -> np.ndarray | None:
    """Which of the design's distinct rows each subject has, if they are as many as its columns."""
    k = matrix.shape[1]
    if not layout.numbers:
        return layout.cells.codes if len(layout.cells.levels) == k else None
    if len(np.unique(matrix[: 4 * k], axis=0)) > k:  # spares most covariates the sort
        return None
    rows, codes = np.unique(matrix, axis=0, return_inverse=True)
    return codes if len(rows) == k else None


def _loadings(
    orthonormal: np.ndarray, root: np.ndarray, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compress each class's columns of (D′D)⁻¹D′ to their rank, so that no result is n × n."""
    parts = []
    for g in range(codes.max() + 1):
        rows = orthonormal.T.compress(codes == g, axis=1).T  # along its memory
        used = rows.any(axis=0)
        _, values, vectors = np.linalg.svd(qr_triangle(rows[:, used]), full_matrices=False)
        parts.append(root[:, used] @ (vectors.T * values)[:, values > 1e-10])
    return np.hstack(parts), np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
