"""Several curves from one subject: paired, crossover and repeated-trial designs.

What varies within subjects is estimated from differences within them, and the rest from their
means, each subject counting once. Repeats of one condition share that condition's weight. This is
generalised least squares in the limit of large subject effects, and gives ordinary least squares
in a balanced design. Each subject's part in a contrast is then one independent observation.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hdsdr.backend.arrays import Array, to_host
from hdsdr.blocks.matrix import Matrix
from hdsdr.blocks.source import Source
from hdsdr.design.between import Design, build_design
from hdsdr.design.labels import Factor, encode

ZERO = 1e-8  # of a singular value, in coordinates whose largest is about 1
SUBJECT_VARIANCE = 4  # over a condition's; it only weighs subjects of unlike attendance


class Stratum(NamedTuple):
    """A hypothesis as one about a design with one row for each subject."""

    members: np.ndarray
    """(subjects, most curves): rows of Y, padded with any."""
    weights: np.ndarray
    """(subjects, c, most curves): they turn a subject's curves into its c rows, side by side."""
    design: Design
    rows: np.ndarray


@dataclass(frozen=True, eq=False)
class RepeatedDesign(Design):
    estimator: Array
    """(k, n): it replaces (D′D)⁻¹D′."""
    subjects: Factor
    conditions: np.ndarray
    """The same code for a subject's curves that have the same row of D."""

    @classmethod
    def of(cls, design: Design, labels: Any) -> Design:
        """`design` itself if no subject has two curves."""
        span, n = design.orthonormal, len(design.matrix)
        if np.shape(labels) != (n,):
            raise ValueError(f"subjects has shape {np.shape(labels)} but Y has {n} rows")
        subjects = encode(labels, "subjects")
        if len(subjects.levels) == n:
            return design
        conditions = distinct_rows(np.column_stack([subjects.codes, design.matrix]))[1]
        weights = 1 / np.bincount(conditions)[conditions]
        averaging = _by_subject(
            subjects.codes, weights / np.bincount(subjects.codes, weights)[subjects.codes]
        )
        between, roots = averaging @ span, weights[:, None] ** 0.5
        left, values, right = np.linalg.svd(
            roots * (span - between[subjects.codes]), full_matrices=False
        )
        varies = values > ZERO
        within = right[varies].T / values[varies] @ (roots * left[:, varies]).T
        rest = right[~varies].T @ np.linalg.pinv(between @ right[~varies].T)
        estimator = design.root @ (within + rest @ averaging - rest @ between @ within)
        parts = (getattr(design, each.name) for each in fields(design))
        return cls(*parts, estimator, subjects, conditions)  # type: ignore[call-arg]

    def among(self, kept: np.ndarray) -> Design:
        return RepeatedDesign.of(super().among(kept), self.subjects.codes[kept])

    @property
    def solver(self) -> Array:
        return self.estimator

    def fit(self, source: Source) -> Array:
        return Matrix.of(source).transposed_times(self.estimator.mT).mT

    def stratum(self, rows: np.ndarray, *, stacked: bool = False) -> Stratum:
        """For the contrasts `rows` @ means. Its own contrasts give the same estimates.

        If each subject informs on one combination of them, it has one row. Otherwise, or if
        `stacked`, it has one for each contrast, and the hypothesis is that their sum is zero.
        """
        members, present = self._members
        parts = np.moveaxis((rows @ to_host(self.estimator))[:, members] * present, 0, 1)
        sizes = np.linalg.norm(parts, axis=(1, 2))
        members, present, parts = (x[sizes > ZERO * sizes.max()] for x in (members, present, parts))
        span, codes = to_host(self.orthonormal)[members], self.conditions[members]
        loadings = np.ones((len(parts), 1))
        left, values, right = np.linalg.svd(parts, full_matrices=False)
        if not stacked and np.all(values[:, 1:] < ZERO * values[:, :1]):
            # With the sign of the first column that they inform on, subjects are alike in shape.
            columns = (right[:, :1] @ to_host(self.matrix / self.norms.mT)[members])[:, 0]
            clear = np.abs(columns) > ZERO * np.abs(columns).max(axis=1, keepdims=True)
            signs = np.where(
                np.take_along_axis(columns, clear.argmax(axis=1)[:, None], 1) < 0, -1, 1
            )
            parts, loadings = signs[..., None] * right[:, :1], signs * left[..., 0] * values[:, :1]
        covariance = _working_covariance(parts, codes)
        scales = np.trace(covariance, axis1=1, axis2=2) ** 0.5
        weights, loadings = parts / scales[:, None, None], loadings * scales[:, None]
        shapes = covariance / scales[:, None, None] ** 2
        pooled = self.pooled and np.allclose(shapes, shapes[0], rtol=0, atol=ZERO)
        means = (weights @ span).reshape(len(parts), -1)
        matrix = _span(means / np.abs(means).max(), loadings / np.abs(loadings).max(axis=0))
        if len(matrix) <= matrix.shape[1]:
            raise ValueError(
                f"too few subjects: {len(matrix)} inform on this contrast, and the ways in which "
                "their conditions differ leave no residual variation"
            )
        design = build_design(matrix, None, len(matrix), 0, equal_cov=pooled)
        return Stratum(members, weights, design, loadings.T @ matrix)

    @cached_property
    def _members(self) -> tuple[np.ndarray, np.ndarray]:
        sizes = np.bincount(self.subjects.codes)
        present = np.arange(sizes.max()) < sizes[:, None]
        members = np.zeros(present.shape, np.intp)
        members[present] = np.argsort(self.subjects.codes, kind="stable")
        return members, present


def distinct_rows(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first position of each distinct row, and each row's number among them."""
    return np.unique(matrix, axis=0, return_index=True, return_inverse=True)[1:]


def _by_subject(codes: np.ndarray, weights: np.ndarray) -> Any:
    from scipy.sparse import csr_array

    return csr_array((weights, (codes, np.arange(len(codes)))))


def _working_covariance(parts: np.ndarray, conditions: np.ndarray) -> np.ndarray:
    """That of each subject's parts, given an effect of the subject and one of each condition."""
    alike = conditions[:, :, None] == conditions[:, None, :]
    return parts @ (alike + SUBJECT_VARIANCE) @ parts.mT


def _span(*columns: np.ndarray) -> np.ndarray:
    """Independent columns with the span of these, in which rows that were alike are equal."""
    matrix = np.hstack(columns)
    first, codes = distinct_rows(matrix.round(9) + 0.0)
    left, values, _ = np.linalg.svd(matrix[first], full_matrices=False)
    return left[:, values > ZERO][codes]
