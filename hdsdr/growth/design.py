"""The between-subject design D, checked and factored on the host."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hdsdr.backend.arrays import Array, to_host
from hdsdr.backend.checks import as_finite, column_names
from hdsdr.backend.kernels import matmul, sum_squares
from hdsdr.blocks import Matrix, Source
from hdsdr.growth.classes import Classes
from hdsdr.growth.columns import orthonormalize
from hdsdr.growth.labels import covariate_columns, encode


@dataclass(frozen=True, eq=False)
class Design:
    matrix: Array
    factor: Array | None
    """Orthonormal columns that span D; None if those of D are orthogonal, as indicators are."""
    root: Array
    """D @ root has orthonormal columns."""
    norms: Array
    """Of the columns, one per row."""
    df: int
    """n′."""
    slack: Array
    """1 − leverage, one row per subject; exactly 0 for a subject with no residual."""
    names: list[str]
    groups: int
    """How many leading columns are group indicators; 0 for a design given as a matrix."""
    classes: Classes

    @property
    def pooled(self) -> bool:
        """Whether all subjects share one Σ."""
        return self.classes.count == 1

    @cached_property
    def orthonormal(self) -> Array:
        return self.matrix / self.norms.mT if self.factor is None else self.factor

    @property
    def solver(self) -> Array:
        """(D′D)⁻¹D′."""
        return matmul(self.root, self.orthonormal.mT)

    def fit(self, source: Source) -> Array:
        """`solver` times the source, in one pass."""
        if self.factor is None:
            return Matrix.of(source).transposed_times(self.matrix).mT / self.norms**2
        return matmul(self.root, Matrix.of(source).transposed_times(self.factor).mT)

    def standardized(self, means: Array) -> Array:
        """(..., k, p) means as coordinates in `orthonormal`: each row has one subject's noise."""
        if self.factor is None:
            return self.norms * means
        return matmul(matmul(self.factor.mT, self.matrix), means)


def build_design(design: Any, covariates: Any, n: int, p: int, *, equal_cov: bool) -> Design:
    """The design for an n × p response."""
    codes, matrix, names = _main_columns(design, n, p)
    groups = 0 if codes is None else len(names)
    if covariates is not None:
        columns = covariate_columns(covariates, n)
        matrix, names = np.column_stack([matrix, *columns.values()]), names + list(columns)
    _check_subjects(n, k := len(names))
    if codes is not None and k == groups:
        sizes = np.bincount(codes)
        factor, norms, slack = None, sizes[:, None] ** 0.5, (1 - 1 / sizes).take(codes)
        root = np.eye(k) / norms
    else:
        factor, root = orthonormalize(matrix, "the design", names)
        norms, slack = sum_squares(matrix, -2)[:, None] ** 0.5, 1 - sum_squares(factor, -1)
        slack[slack < 1e-9] = 0
    if equal_cov:
        classes = Classes.one(slack, root)
    else:
        codes = _patterns(matrix)[1] if codes is None else codes
        classes = Classes.by_group(codes, slack, root, factor)
    return Design(matrix, factor, root, norms, n - k, slack[:, None], names, groups, classes)


def subject_labels(design: Design) -> np.ndarray:
    matrix, names = to_host(design.matrix), np.array(design.names)
    if design.groups:
        return names[matrix[:, : design.groups].argmax(axis=1)]
    patterns, codes = _patterns(matrix)
    signs = [np.char.add(np.where(row < 0, "−", ""), names)[row != 0] for row in patterns]
    return np.array([" & ".join(row) or "others" for row in signs])[codes]


def _main_columns(design: Any, n: int, p: int) -> tuple[np.ndarray | None, np.ndarray, list[str]]:
    if design is None:
        return np.zeros(n, np.intp), np.ones((n, 1)), ["all"]
    shape = tuple(design.shape) if hasattr(design, "shape") else np.array(design, object).shape
    if len(shape) not in (1, 2) or shape[-1] == 0:
        raise ValueError(f"design must be {n} labels or an ({n}, k) matrix, not of shape {shape}")
    if shape[0] != n:
        hint = "; Y looks transposed, as its rows must be the subjects" if shape[0] == p else ""
        hint = "; the design looks transposed" if shape[1:] == (n,) else hint
        raise ValueError(f"design has {shape[0]} rows but Y has {n}{hint}")
    if shape[1:] == (1,) and (column := to_host(design)[:, 0]).dtype.kind != "f":
        if column.dtype.kind not in "iub":
            return _main_columns(column, n, p)
        if column.min() != column.max():
            raise ValueError(
                "design is one column of whole numbers; pass it as a vector if they are labels "
                "(frame['g'], not frame[['g']]), or as floats for a regression through the origin"
            )
    if len(shape) == 1:
        codes, names = encode(design, "design")
        _check_subjects(n, len(names))
        return codes, (np.arange(len(names))[:, None] == codes).astype(np.float64).T, names
    matrix = to_host(as_finite(design, "design")).astype(np.float64)
    return None, matrix, column_names(design) or [f"design{j + 1}" for j in range(shape[1])]


def _check_subjects(n: int, k: int) -> None:
    if n <= k:
        raise ValueError(
            f"too few subjects: {n}, for {k} groups or design columns, leave no residual variation"
        )


def _patterns(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The groups that a design matrix implies: its coded columns' distinct rows, and whose."""
    coded = np.isin(matrix, (-1, 0, 1)).all(axis=0)
    return np.unique(matrix * coded, axis=0, return_inverse=True)
