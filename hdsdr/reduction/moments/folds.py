"""Folds that keep each sample's rows together, and the indices that their training rows find."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from hdsdr.backend.arrays import TINY, Array, identity, pick, to_host
from hdsdr.backend.kernels import gram, inverse_root, matmul
from hdsdr.reduction.method import Method
from hdsdr.reduction.moments.kernels import Kernel, RowScatters
from hdsdr.reduction.moments.scores import Scores, centred
from hdsdr.reduction.moments.sums import weighted_scatters
from hdsdr.reduction.response import Response

FLOOR = 1e-8  # a ridge for subsets of the rows that lose a direction, such as a rare indicator

Split = tuple[np.ndarray, np.ndarray]


class CrossFit(NamedTuple):
    splits: Sequence[Split]
    indices: Sequence[np.ndarray]
    """For each split, the (n, d) indices of all the rows as its training rows find them."""

    @property
    def rows(self) -> np.ndarray:
        """The held-out rows, fold after fold."""
        return np.concatenate([test for _, test in self.splits])

    def held_out(self, final: np.ndarray) -> np.ndarray:
        """The indices of those rows, each fold's rotated and scaled to match the `final` ones."""
        parts = []
        for (train, test), index in zip(self.splits, self.indices, strict=True):
            index = (index - index[train].mean(axis=0)) / (index[train].std(axis=0) + TINY)
            left, _, right = np.linalg.svd(index[train].T @ final[train], full_matrices=False)
            rotated = index[test] @ left @ right
            parts.append(final[train].mean(axis=0) + final[train].std(axis=0) * rotated)
        return np.concatenate(parts)


def canonical_order(response: Response, lengths: Array) -> np.ndarray:
    """The rows by response, and ties by their `lengths`, however the table was ordered.

    Folds and random draws refer to this order, so shuffling the rows changes no result. The rows
    of a group follow the first of them.
    """
    order = np.lexsort([to_host(lengths).astype(np.float32), *response.values.T[::-1]])
    return order if response.groups is None else gathered(order, response.groups)


def gathered(order: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`order` with the rows of each label moved up to the first of them."""
    firsts = np.unique(labels[order], return_index=True)[1]
    return order[np.argsort(firsts[labels[order]], kind="stable")]


def run_lengths(labels: np.ndarray) -> np.ndarray:
    return np.diff(np.flatnonzero(np.diff(labels, prepend=-1, append=-1)))


def make_splits(cv: Any, response: Response, order: np.ndarray) -> list[Split]:
    """A number of folds deals out the ordered groups in turn, so that each fold spans the range."""
    rows = np.arange(len(order))
    groups = rows if response.groups is None else response.groups
    if isinstance(cv, Integral):
        count, sizes = min(int(cv), response.n_groups), run_lengths(groups[order])
        folds = np.repeat(np.arange(len(sizes)) % count, sizes)[np.argsort(order)]
        return [(rows[folds != k], rows[folds == k]) for k in range(count)]
    y = response.values[:, 0] if response.values.shape[1] == 1 else response.values
    splitter = check_cv(cv)
    routing = getattr(splitter, "get_metadata_routing", None)
    given = groups if routing is None or routing().consumes("split", ["groups"]) else None
    splits = [(rows[train], rows[test]) for train, test in splitter.split(rows[:, None], y, given)]
    # A splitter that knows nothing of the groups must not train on the samples that it tests.
    splits = [(train[~np.isin(groups[train], groups[test])], test) for train, test in splits]
    if min(len(train) for train, _ in splits) < 2:
        raise ValueError("cv leaves a fold with no samples of its own to train on; use GroupKFold")
    return splits


def fold_kernel(
    known: Array, targets: Array, method: Method, shares: Array, second: RowScatters | None = None
) -> Kernel:
    """From the centred rows and scores of a training set, and its `second` moments if known."""
    n = known.shape[0]
    if second is None and method.second_order:
        second = weighted_scatters(known, targets) / n
    return method.kernel(matmul(targets.mT, known) / n, second, shares)


def refit(rows: Array, scores: Scores, method: Method, train: np.ndarray, count: int) -> np.ndarray:
    """The first indices of all the whitened `rows`, fitted to some of them at the same ridge."""
    n, rank = rows.shape
    known, targets = centred(pick(rows, train)), centred(pick(scores.dense(), train))
    # Whitening made the covariance plus the ridge the identity.
    root = inverse_root((1 + FLOOR) * identity(rank, rows) - (gram(rows) - gram(known)) / n)
    if method.residual:
        whitened = matmul(known, root.mT)
        targets = targets - matmul(whitened, matmul(whitened.mT, targets)) / n
    kernel = fold_kernel(known, targets, method, scores.shares).transformed(root)
    vectors = kernel.spectrum(scores.df)[1]
    return to_host(matmul(rows, matmul(root.mT, vectors[:, : min(count, vectors.shape[1])])))
