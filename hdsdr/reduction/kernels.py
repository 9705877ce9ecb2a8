"""The kernel of each method: a matrix whose leading eigenvectors span the directions sought.

All are built from two moments of the centred predictors x with each score g of the response:
the *means* E[g x] and the *spreads* E[g x x′]. For slice j, with share f, mean a and second
moment E of x, these are √f a and √f (E − Σ). A kernel is held as its factors, which whitening
transforms one by one, so that it never needs the whitened data.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hdsdr.backend.arrays import Array, diagonal, filled, namespace, to_host
from hdsdr.backend.kernels import eigh, gram, matmul, squared_norm, subtract_product, sum_squares

POWER_STEPS = 6  # enough to rank ridges; the final fit is solved exactly


class MeanKernel(NamedTuple):
    """M = B′B, for the (c, p) means B."""

    means: Array

    def transformed(self, by: Array) -> "MeanKernel":
        """The kernel of the predictors `by @ x`. A vector stands for a diagonal matrix."""
        return MeanKernel(self.means * by if by.ndim == 1 else matmul(self.means, by.mT))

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


class SpreadKernel(NamedTuple):
    """M = Σ A², over the (c, p, p) symmetric `spreads` A; with `means` B, plus S² + tr(S) S.

    Here S = B′B. One spread is its own kernel, so that its eigenvalues keep their signs.
    """

    spreads: Array
    means: Array | None = None

    def transformed(self, by: Array) -> "SpreadKernel":
        """The kernel of the predictors `by @ x`. A vector stands for a diagonal matrix."""
        xp, spreads = namespace(by), self.spreads
        if by.ndim == 1:
            means = None if self.means is None else self.means * by
            return SpreadKernel(spreads * (by[:, None] * by), means)
        for _ in range(2):
            product = matmul(by, _stacked(spreads).mT).mT
            spreads = xp.reshape(product, (*spreads.shape[:2], by.shape[0])).mT
        return SpreadKernel(spreads.mT, None if self.means is None else matmul(self.means, by.mT))

    def spectrum(self, df: int) -> tuple[Array, Array]:
        """All eigenvalues, largest in magnitude first, and their vectors."""
        xp = namespace(self.spreads)
        matrix = (
            self.spreads[0, ...] if self.spreads.shape[0] == 1 else gram(_stacked(self.spreads))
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
        xp, stack = namespace(weights), _stacked(self.spreads)
        repeated = xp.tile(weights, (self.spreads.shape[0], 1))
        directions = weights * start
        for _ in range(POWER_STEPS):
            image = matmul(stack.mT, repeated * matmul(stack, directions))
            if self.means is not None:
                once = matmul(self.means.mT, matmul(self.means, directions))
                trace = xp.sum(matmul(self.means**2, weights), axis=0)
                image += trace * once + matmul(self.means.mT, matmul(self.means, weights * once))
            directions = weights * image
            directions = directions / xp.sqrt(sum_squares(directions, -2))
        return directions

    def tails(self, basis: Array) -> tuple[np.ndarray, np.ndarray]:
        """The sizes within the k orthonormal columns of `basis`, less the first m = 0, 1, ....

        These are, on the host, the (k,) sums of squares of the spreads and of S, and the (c, k)
        traces of the spreads.
        """
        spreads, means = self.transformed(basis.mT)
        squares = namespace(spreads).sum(spreads**2, axis=0)
        squares = to_host(squares if means is None else squares + gram(means) ** 2)
        shells = np.triu(squares).sum(axis=1) * 2 - squares.diagonal()
        sums = np.vstack([shells, to_host(diagonal(spreads))])[:, ::-1].cumsum(axis=1)[:, ::-1]
        return sums[0], sums[1:]


Kernel = MeanKernel | SpreadKernel


def first_moments(means: Array, spreads: Array, shares: Array) -> Kernel:
    """SIR is Σ f a a′. OLS is the same, with the response as its own score."""
    return MeanKernel(means)


def hessian(means: Array, spreads: Array, shares: Array) -> Kernel:
    """pHd is E[e x x′]."""
    return SpreadKernel(spreads)


def average_variance(means: Array, spreads: Array, shares: Array) -> Kernel:
    """SAVE is Σ f (C − Σ)², where C = E − a a′ is the covariance within a slice."""
    scaled = means / shares[:, None] ** 0.5
    return SpreadKernel(
        subtract_product(spreads, means[..., None], scaled[:, None, :], overwrite=True)
    )


def directional(means: Array, spreads: Array, shares: Array) -> Kernel:
    """Directional regression is twice Σ f (E − Σ)² + S² + tr(S) S, where S is SIR's kernel."""
    return SpreadKernel(spreads, means)


class Method(NamedTuple):
    """All that the shared pipeline needs to know about a method."""

    name: str
    kernel: Callable[[Array, Array, Array], Kernel]
    most_slices: int = 0
    """The largest default number of slices; 0 for a method that does not slice."""
    residual: bool = False
    """Whether the linear trend is taken out of the scores first."""

    @property
    def second_order(self) -> bool:
        return self.kernel is not first_moments

    @property
    def hessian(self) -> bool:
        return self.kernel is hessian


METHODS = {
    "ols": Method("OLS", first_moments),
    "sir": Method("SIR", first_moments, most_slices=10),
    "save": Method("SAVE", average_variance, most_slices=5),
    "dr": Method("Directional regression", directional, most_slices=5),
    "residual": Method("pHd of the residuals", hessian, residual=True),
    "response": Method("pHd of the response", hessian),
}


def _stacked(spreads: Array) -> Array:
    """The matrices one above the other, so that one product serves them all."""
    return namespace(spreads).reshape(spreads, (-1, spreads.shape[-1]))
