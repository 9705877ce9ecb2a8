"""The two forms of a kernel: a matrix whose leading eigenvectors span the directions sought.

A kernel is held as its factors, which whitening transforms one by one, so that it never needs the
whitened data.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from hdsdr.backend.arrays import Array, diagonal, filled, namespace, to_host
from hdsdr.backend.kernels import eigh, gram, matmul, squared_norm, subtract_product, sum_squares

POWER_STEPS = 6  # enough to rank ridges; the final fit is solved exactly


class FirstOrderKernel(NamedTuple):
    """M = B′B, for the (c, p) means B."""

    means: Array

    def transformed(self, by: Array) -> "FirstOrderKernel":
        """The kernel of the predictors `by @ x`. A vector stands for a diagonal matrix."""
        return FirstOrderKernel(self.means * by if by.ndim == 1 else matmul(self.means, by.mT))

    def spectrum(self, df: int) -> tuple[Array, Array]:
        """All eigenvalues, largest first, and the vectors of those that can differ from zero."""
        xp, size = namespace(self.means), self.means.shape[1]
        _, roots, vectors = xp.linalg.svd(self.means, full_matrices=False)
        rank = min(df, size)
        zeros = filled((size - rank,), 0.0, roots)
        return xp.concat([roots[:rank] ** 2, zeros]), vectors[:rank, :].mT

    def leading(self, weights: Array, start: Array) -> Array:
        """The first direction for each column of `weights`, a diagonal inverse covariance."""
        xp, means = namespace(weights), self.means
        mixes = eigh((means * weights.mT[:, None, :]) @ means.mT)[1]
        return weights * matmul(means.mT, xp.reshape(mixes[..., -1], (weights.shape[1], -1)).mT)


class RowScatters(NamedTuple):
    """The c matrices Aⱼ = Σₕ Tₕⱼ Zₕ′Zₕ − aⱼ bⱼ′, held as the rows Zₕ of each slice.

    A few products with them cost less than forming them, unless the rows are many.
    """

    slices: list[Array]
    table: Array
    """(slices, c): T."""
    outer: tuple[Array, Array] | None = None
    """(c, p) each: a and b."""

    def squared(self, weights: Array, x: Array) -> Array:
        """Σ A diag(w) A x, for each column x and its column w of `weights`."""
        xp = namespace(x)

        def mixed(table: Array, stack: Array) -> Array:
            flat = xp.reshape(stack, (stack.shape[0], -1))
            return xp.reshape(matmul(table, flat), (-1, *stack.shape[1:]))

        # Directions are rows here, so that each product lies in memory as the stack needs it.
        each = xp.stack([matmul(matmul(x.mT, z.mT), z) for z in self.slices])
        images = mixed(self.table.mT, each)
        if self.outer is not None:
            a, b = self.outer
            images -= matmul(b, x)[:, :, None] * a[:, None, :]
        images *= weights.mT
        pairs = zip(xp.unstack(mixed(self.table, images)), self.slices, strict=True)
        total = sum(matmul(z.mT, matmul(z, y.mT)) for y, z in pairs)
        if self.outer is not None:
            total -= matmul(a.mT, (images @ b[:, :, None])[..., 0])
        return total


def less_outer(matrices: Array, a: Array, b: Array) -> Array:
    """Each Aⱼ − aⱼ bⱼ′, for `RowScatters` or a (c, p, p) array, which it may overwrite."""
    if isinstance(matrices, RowScatters):
        return matrices._replace(outer=(a, b))
    return subtract_product(matrices, a[..., None], b[:, None, :], overwrite=True)


class SecondOrderKernel(NamedTuple):
    """M = Σ A², over the (c, p, p) symmetric `matrices` A; with `means` B, plus S² + tr(S) S.

    Here S = B′B. One matrix is its own kernel, so that its eigenvalues keep their signs.
    For `leading`, the matrices may be `RowScatters`.
    """

    matrices: Array
    means: Array | None = None

    def transformed(self, by: Array) -> "SecondOrderKernel":
        """The kernel of the predictors `by @ x`. A vector stands for a diagonal matrix."""
        xp, matrices = namespace(by), self.matrices
        if by.ndim == 1:
            means = None if self.means is None else self.means * by
            return SecondOrderKernel(matrices * (by[:, None] * by), means)
        for _ in range(2):
            product = matmul(by, _stacked(matrices).mT).mT
            matrices = xp.reshape(product, (*matrices.shape[:2], by.shape[0])).mT
        return SecondOrderKernel(
            matrices.mT, None if self.means is None else matmul(self.means, by.mT)
        )

    def spectrum(self, df: int) -> tuple[Array, Array]:
        """All eigenvalues, largest in magnitude first, and their vectors."""
        xp = namespace(self.matrices)
        matrix = (
            self.matrices[0, ...] if self.matrices.shape[0] == 1 else gram(_stacked(self.matrices))
        )
        if self.means is not None:
            between = matmul(self.means, self.means.mT)
            inner = matmul(between, self.means) + squared_norm(self.means) * self.means
            matrix = matrix + matmul(self.means.mT, inner)
        values, vectors = eigh(matrix)
        order = xp.argsort(-xp.abs(values))
        return xp.take(values, order), xp.take(vectors, order, axis=1)

    def leading(self, weights: Array, start: Array) -> Array:
        """The first direction for each column of `weights`, a diagonal inverse covariance.

        Power iteration treats all the columns in one product, where exact solutions would need
        a decomposition each.
        """
        xp, directions = namespace(weights), weights * start
        squared: Callable[[Array, Array], Array]
        if isinstance(self.matrices, RowScatters):
            squared = self.matrices.squared
        else:
            squared = partial(_squared, _stacked(self.matrices))
        for _ in range(POWER_STEPS):
            image = squared(weights, directions)
            if self.means is not None:
                once = matmul(self.means.mT, matmul(self.means, directions))
                trace = xp.sum(matmul(self.means**2, weights), axis=0)
                image += trace * once + matmul(self.means.mT, matmul(self.means, weights * once))
            directions = weights * image
            directions = directions / xp.sqrt(sum_squares(directions, -2))
        return directions

    def trailing_sizes(self, basis: Array) -> tuple[np.ndarray, np.ndarray]:
        """The sizes within the k orthonormal columns of `basis`, less the first m = 0, 1, ....

        These are, on the host, the (k,) sums of squares of the matrices A and of S, and the (c, k)
        traces of the A.
        """
        matrices, means = self.transformed(basis.mT)
        squares = namespace(matrices).sum(matrices**2, axis=0)
        squares = to_host(squares if means is None else squares + gram(means) ** 2)
        shells = np.triu(squares).sum(axis=1) * 2 - squares.diagonal()
        sums = np.vstack([shells, to_host(diagonal(matrices))])[:, ::-1].cumsum(axis=1)[:, ::-1]
        return sums[0], sums[1:]


Kernel = FirstOrderKernel | SecondOrderKernel


def _squared(stack: Array, weights: Array, x: Array) -> Array:
    """`RowScatters.squared`, for `_stacked` matrices."""
    repeated = namespace(x).tile(weights, (stack.shape[0] // stack.shape[1], 1))
    return matmul(stack.mT, repeated * matmul(stack, x))


def _stacked(matrices: Array) -> Array:
    """The matrices one above the other, so that one product serves them all."""
    return namespace(matrices).reshape(matrices, (-1, matrices.shape[-1]))
