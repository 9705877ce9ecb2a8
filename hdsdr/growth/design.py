"""The between-subject design: groups, covariates, and which subjects share a covariance."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hdsdr.backend.arrays import Array, is_device_array, move, namespace, take_rows, to_host
from hdsdr.backend.checks import as_finite, column_names, is_missing
from hdsdr.backend.kernels import matmul, sum_squares
from hdsdr.growth.columns import orthonormalize

LEAST_CLASS_DF = 2 - 1e-9  # a class with less borrows the covariance of all subjects


@dataclass(frozen=True, eq=False)
class Design:
    """D, its factors, and its covariance classes: sets of subjects that share one Σ."""

    matrix: Array
    orthonormal: Array
    solver: Array
    """(D′D)⁻¹D′."""
    norms: Array
    """Of the columns, one per row."""
    df: int
    """n′."""
    slack: Array
    """1 − leverage, one row per subject; exactly 0 for a subject with no residual."""
    names: list[str]
    groups: int
    """How many leading columns are group indicators; 0 for a design given as a matrix."""
    classes: np.ndarray
    """Each subject's class. Always on the host."""
    borrows: bool
    """Whether the last class is too small for its own covariance, and uses all subjects'."""
    class_df: Array
    class_sizes: Array
    """How many subjects with a residual stand behind each class's covariance."""
    loadings: Array
    """F with F F′ = (D′D)⁻¹, whose columns each carry the noise of one class."""
    owner: np.ndarray
    """The class of each column of `loadings`. Always on the host."""
    owners: Array
    """The same, as rows of indicators."""

    @property
    def pooled(self) -> bool:
        return self.class_df.shape[0] == 1

    @cached_property
    def _members(self) -> list[np.ndarray]:
        return [np.flatnonzero(self.classes == g) for g in range(self.class_df.shape[0])]

    def pool(self, sums: list[Array]) -> Array:
        """Stack one matrix per class on axis -3, with borrowing classes given the total."""
        parts = [*sums[:-1], sum(sums[1:], sums[0])] if self.borrows else sums
        return namespace(sums[0]).stack(parts, axis=-3)

    def by_subject(self, values: Array) -> Array:
        """From one value per class, on the last axis, to one per subject."""
        return namespace(values).take(values, move(self.classes, values), axis=values.ndim - 1)

    def average(self, first: Array, second: Array) -> Array:
        """The mean of firstᵢ secondᵢ′ in each class, over the subjects that have a residual."""
        if self.pooled:
            return matmul(first.mT, second)[..., None, :, :] / self.class_sizes[0]
        sums = [
            matmul(take_rows(first, rows).mT, take_rows(second, rows)) for rows in self._members
        ]
        return self.pool(sums) / self.class_sizes[:, None, None]


def build_design(design: Any, covariates: Any, n: int, p: int, *, equal_cov: bool) -> Design:
    """Check and factor a design for an n × p response, on the host."""
    codes, matrix, names = _main_columns(design, n, p)
    groups = 0 if codes is None else len(names)
    if covariates is not None:
        columns = _covariate_columns(covariates, n)
        matrix, names = np.column_stack([matrix, *columns.values()]), names + list(columns)
    _check_subjects(n, len(names))
    norms = sum_squares(matrix, -2)[:, None] ** 0.5
    if len(names) == groups:  # indicators are orthogonal already
        orthonormal, inverse = matrix / norms.T, np.eye(groups) / norms
        solver = orthonormal.T**2
    else:
        orthonormal, inverse = orthonormalize(matrix, "the design", names)
        solver = matmul(inverse, orthonormal.T)
    slack = 1 - sum_squares(orthonormal, -1)
    slack[slack < 1e-9] = 0
    df = n - len(names)
    if equal_cov:
        classes = (
            np.zeros(n, np.intp),
            False,
            np.array([df], float),
            np.array([np.count_nonzero(slack)], float),
        )
        parts = inverse, np.zeros(len(names), np.intp)
    else:
        classes = _classes(_patterns(matrix)[1] if codes is None else codes, slack)
        if len(names) == groups:
            parts = inverse, classes[0][matrix.argmax(axis=0)]
        else:
            parts = _loadings(orthonormal, inverse, classes[0])
    owners = np.eye(len(classes[2]))[parts[1]]
    factors = matrix, orthonormal, solver, norms
    return Design(*factors, df, slack[:, None], names, groups, *classes, *parts, owners)


def subject_labels(design: Design) -> np.ndarray:
    matrix, names = to_host(design.matrix), np.array(design.names)
    if design.groups:
        return names[matrix[:, : design.groups].argmax(axis=1)]
    patterns, codes = _patterns(matrix)
    signs = [np.char.add(np.where(row < 0, "−", ""), names)[row != 0] for row in patterns]
    return np.array([" & ".join(row) or "others" for row in signs])[codes]


def encode(labels: Any, name: str) -> tuple[np.ndarray, list[str]]:
    """Each label's position among the sorted distinct labels, and their names."""
    values = to_host(labels) if is_device_array(labels) else np.asarray(labels)
    if values.dtype.kind in "OfmM" or not hasattr(labels, "dtype"):
        given = values if hasattr(labels, "dtype") else labels  # NumPy would turn NaN into "nan"
        if any(map(is_missing, set(given))):
            position = next(i for i, label in enumerate(given) if is_missing(label))
            raise ValueError(f"{name} has a missing label at position {position}")
    try:
        levels = np.array(sorted(set(values))) if values.dtype == object else np.unique(values)
    except TypeError as error:
        raise ValueError(f"{name} mixes labels that cannot be sorted: {error}") from error
    names = levels.astype(str).tolist()
    if "" in names:
        raise ValueError(f"{name} has a missing label at position {(values == '').argmax()}")
    return np.searchsorted(levels.astype(values.dtype), values), names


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
    if len(shape) == 1:
        codes, names = encode(design, "design")
        _check_subjects(n, len(names))
        return codes, (codes[:, None] == np.arange(len(names))).astype(np.float64), names
    matrix = to_host(as_finite(design, "design")).astype(np.float64)
    return None, matrix, column_names(design) or [f"design{j + 1}" for j in range(shape[1])]


def _check_subjects(n: int, k: int) -> None:
    if n <= k:
        raise ValueError(
            f"too few subjects: {n}, for {k} groups or design columns, leave no residual variation"
        )


def _covariate_columns(covariates: Any, n: int) -> dict[str, np.ndarray]:
    """Numbers stay as they are; a category gives an indicator for each level but the first."""
    if isinstance(covariates, Mapping) or hasattr(covariates, "columns"):
        named = {str(name): covariates[name] for name in covariates}
    elif np.ndim(covariates) == 2:
        table = (
            to_host(covariates) if hasattr(covariates, "dtype") else np.array(covariates, object)
        )
        named = {f"covariate{j + 1}": column.tolist() for j, column in enumerate(table.T)}
    else:
        named = {str(getattr(covariates, "name", None) or "covariate"): covariates}
    columns: dict[str, np.ndarray] = {}
    for name, values in named.items():
        what = f"covariate {name!r}"
        if np.shape(values) != (n,):
            raise ValueError(f"{what} has shape {np.shape(values)} but Y has {n} rows")
        categorical = str(getattr(values, "dtype", "")) == "category"
        if categorical or (to_host(values).dtype.kind in "USO" and _is_text(values, what)):
            codes, levels = encode(values, what)
            columns |= {f"{name}={level}": codes == j for j, level in enumerate(levels) if j}
        else:
            columns[name] = to_host(as_finite(values, what))
    return columns


def _is_text(values: Any, what: str) -> bool:
    kinds = {isinstance(value, str | bytes) for value in values if not is_missing(value)}
    if len(kinds) > 1:
        raise ValueError(f"{what} mixes numbers and text")
    return True in kinds


def _patterns(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The groups that a design matrix implies: its coded columns' distinct rows, and whose."""
    coded = np.isin(matrix, (-1, 0, 1)).all(axis=0)
    return np.unique(matrix * coded, axis=0, return_inverse=True)


def _classes(
    codes: np.ndarray, slack: np.ndarray
) -> tuple[np.ndarray, bool, np.ndarray, np.ndarray]:
    """One class per group, but a last one for all the groups that are too small for their own."""
    own = np.bincount(codes, slack) >= LEAST_CLASS_DF
    classes = np.where(own, np.cumsum(own) - 1, own.sum())[codes]
    df, sizes = np.bincount(classes, slack), np.bincount(classes, slack > 0)
    df[own.sum() :], sizes[own.sum() :] = df.sum(), sizes.sum()
    return classes, not own.all(), df, sizes


def _loadings(
    orthonormal: np.ndarray, inverse: np.ndarray, classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compress each class's columns of (D′D)⁻¹D′ to their rank, so that no result is n × n."""
    parts = []
    for g in range(classes.max() + 1):
        rows = orthonormal[classes == g]
        used = rows.any(axis=0)
        _, values, vectors = np.linalg.svd(rows[:, used], full_matrices=False)
        parts.append(inverse[:, used] @ (vectors.T * values)[:, values > 1e-10])
    return np.hstack(parts), np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
