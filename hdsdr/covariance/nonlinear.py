"""Nonlinear shrinkage of the sample covariance, from the Gram matrix of the short side."""

import math
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from hdsdr.backend.arrays import (
    EPS,
    Array,
    cast,
    computing_on,
    filled,
    namespace,
    pick,
    to_host,
    working,
)
from hdsdr.backend.checks import check_count, check_same_device
from hdsdr.backend.devices import check_fits
from hdsdr.backend.kernels import add_to_diagonal, eigh, gram, matmul, sum_squares
from hdsdr.blocks import Matrix, Source, open_source
from hdsdr.covariance.spectrum import row_terms, shrunk_spectrum
from hdsdr.reduction.inputs import read_predictors


class NonlinearShrinkage(BaseEstimator):
    """An estimate of Σ that can be inverted at any p/n, with scikit-learn's covariance interface.

    Parameters
    ----------
    assume_centered : bool
        Take the mean to be zero.

    Attributes
    ----------
    location_ : (p,)
    components_ : (r, p)
        The eigenvectors of the sample covariance, of rank r, in falling order.
    eigenvalues_ : (r,)
        The estimated variances along them.
    noise_variance_ : float
        The variance in every other direction.

    Notes
    -----
    With S = ∑ᵢ λᵢ uᵢuᵢ′, the estimate is ∑ᵢ dᵢ uᵢuᵢ′, where dᵢ estimates uᵢ′Σuᵢ. In the limit,
    dᵢ = λᵢ / |1 − h(λᵢ + i0) / n′|², with h(z) = tr S(S − z)⁻¹.

    References
    ----------
    Ledoit and Péché (2011), Eigenvectors of some large sample covariance matrix ensembles.
    Ledoit and Wolf (2020), Analytical nonlinear shrinkage of large-dimensional covariance matrices.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(scale=2, size=(51, 50))
    >>> hdsdr.NonlinearShrinkage().fit(X).precision_.diagonal()[:3].round(2).tolist()
    [0.25, 0.25, 0.25]
    """

    def __init__(self, *, assume_centered: bool = False) -> None:
        self.assume_centered = assume_centered

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Estimate Σ from an (n, p) array, data frame, memory map, Zarr or Dask array."""
        source = read_predictors(self, X, reset=True)
        n, p = source.shape
        if (df := n - (not self.assume_centered)) < 1:
            raise ValueError("X has 1 sample, but a covariance needs at least 2")
        with computing_on(source.like):
            share = filled((n, 1), 0.0 if self.assume_centered else 1 / n, source.like)
            mean = Matrix.of(source).transposed_times(share)[:, 0]
            residuals = _centered(source, mean)
            scatter = _finite(residuals.gram()[0], source)
            squares, vectors = eigh(scatter)
            # What rounding leaves of a zero: in the Gram matrix, and of the mean in the residuals.
            values = to_host(squares)[-min(df, p) :]
            rounding = (n * EPS) ** 2 * n * float(to_host(sum_squares(mean[None, :], -1))[0])
            values = values[values > max(source.short * EPS * values[-1], rounding)]
            if not (rank := len(values)):
                raise ValueError("X does not vary: all its rows are the same")
            vectors = vectors[:, source.short - rank :]
            whitener = vectors / working(np.sqrt(values), vectors)

            def over_rows(weights: np.ndarray) -> np.ndarray:
                if source.wide:
                    return to_host(row_terms(vectors**2, working(weights, mean)))
                shared = mean, whitener, working(weights, mean)
                return to_host(source.reduce(_block_terms, shared=shared))

            # A short rank means rows that repeat if p > df, and else columns that do.
            shape = (rank, p) if p > df else (df, rank)
            variances, self.noise_variance_ = shrunk_spectrum(values / df, n, *shape, over_rows)
            components = namespace(mean).flip(whitener if source.wide else vectors, axis=-1)
            components = residuals.expand(components) if source.wide else components
            self.location_ = cast(mean, source.dtype)
            self.components_ = cast(components.mT, source.dtype)
            self.eigenvalues_ = cast(working(variances[::-1], mean), source.dtype)
        return self

    @property
    def covariance_(self) -> Array:
        """(p, p), formed each time that it is asked for."""
        return self._power(1)

    @property
    def precision_(self) -> Array:
        """The inverse of `covariance_`, formed likewise."""
        return self._power(-1)

    def get_precision(self) -> Array:
        """`precision_`."""
        return self.precision_

    def mahalanobis(self, X: Any) -> Array:
        """The squared distances of new rows from `location_`."""
        check_is_fitted(self)
        source = read_predictors(self, X, reset=False)
        check_same_device(source.like, fit=self.components_)
        with computing_on(source.like):
            mean, components, variances = (
                working(x, source.like)
                for x in (self.location_, self.components_, self.eigenvalues_)
            )
            residuals = _centered(source, mean)
            scores = residuals.times(components.mT)
            distances = sum_squares(scores / variances**0.5, -1)
            if components.shape[0] < components.shape[1]:
                rest = _row_squares(residuals.minus(scores, components))
                distances = distances + rest / self.noise_variance_
            return cast(_finite(distances, source), source.dtype)

    def held_out_mahalanobis(self, X: Any, folds: int = 10) -> Array:
        """The squared distance of each row from a fit to the other folds of `X`.

        Use this to find outliers among the rows of a fit. At p > n, such a row gets an eigenvector
        of its own, which hides it from `mahalanobis`.
        """
        check_count(folds, "folds", least=2)
        source = open_source(X, "X")
        with computing_on(source.like):
            rows, fold = Matrix.of(source).dense(), np.arange(source.shape[0]) % folds
            parts = []
            for held in (fold == k for k in np.unique(fold)):
                fit = clone(self).fit(pick(rows, np.flatnonzero(~held)))
                parts.append(fit.mahalanobis(pick(rows, np.flatnonzero(held))))
            order = np.argsort(np.argsort(fold, kind="stable"))
            return cast(pick(namespace(rows).concat(parts), order), source.dtype)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean normal log-likelihood of new rows."""
        distance = to_host(self.mahalanobis(X)).mean(dtype=float)
        rank, p = self.components_.shape
        log_det = np.log(to_host(self.eigenvalues_), dtype=float).sum()
        log_det += (p - rank) * math.log(self.noise_variance_)
        return float(-(distance + log_det + p * math.log(2 * math.pi)) / 2)

    def _power(self, exponent: int) -> Array:
        check_is_fitted(self)
        rank, p = self.components_.shape
        with computing_on(self.components_):
            components, xp = working(self.components_), namespace(self.components_)
            check_fits(16 * p**2, f"a {p:,} × {p:,} matrix", components)
            # No variance is below that of the other directions, so the weights have one sign.
            base = self.noise_variance_**exponent if rank < p else 0.0
            weights = xp.abs(working(self.eigenvalues_) ** exponent - base)
            low_rank = gram(components * weights[:, None] ** 0.5)
            low_rank = -low_rank if exponent < 0 and base else low_rank
            matrix = add_to_diagonal(low_rank, filled((), base, components))
            return cast(matrix, self.components_.dtype)


def _centered(source: Source, mean: Array) -> Matrix:
    return Matrix.of(source).minus(filled((source.shape[0], 1), 1.0, mean), mean[None, :])


def _block_terms(rows: Array, mean: Array, whitener: Array, weights: Array) -> Array:
    return row_terms(matmul(working(rows) - mean, whitener) ** 2, weights)


def _row_squares(matrix: Matrix) -> Array:
    if matrix.source.wide:
        return matrix.reduce(lambda columns: sum_squares(columns, -2), [])
    return matrix.expand_with_norms(matrix.right.mT[:, :1])[1]


def _finite(summary: Array, source: Source) -> Array:
    if not namespace(summary).all(namespace(summary).isfinite(summary)):
        source.check_finite("X")
        raise ValueError("X has values too large to square; rescale it")
    return summary
