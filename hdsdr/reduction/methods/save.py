"""Sliced average variance estimation."""

from hdsdr.backend.arrays import Array, namespace
from hdsdr.backend.kernels import matmul
from hdsdr.reduction.method import Method
from hdsdr.reduction.moments.kernels import Kernel, SecondOrderKernel, less_outer
from hdsdr.reduction.reducer import SlicedReducer


class SliceCovariances(Method):
    """M = Σ f (C − Σ)², where C = E − a a′ is the covariance within a slice."""

    name = "SAVE"
    most_slices = 5
    second_order = chi2_law = takes_rows = True

    def kernel(self, means: Array, second_moments: Array, shares: Array) -> Kernel:
        slice_means = means / shares[:, None] ** 0.5
        return SecondOrderKernel(less_outer(second_moments, means, slice_means))

    def null_statistic(self, size: Array, rows: Array, scores: Array, shares: Array) -> Array:
        """Σ ‖A − b b′ / (n √f)‖², with A = Σᵢ g zᵢ zᵢ′ and b = Σᵢ g zᵢ, multiplied out."""
        xp, count = namespace(rows), size.shape[0]
        along = matmul(rows, matmul(rows.mT, scores))  # zᵢ′b
        divisor = rows.shape[0] * xp.tile(shares**0.5, (count,))
        b_b, b_A_b = xp.sum(scores * along, axis=0), xp.sum(scores * along**2, axis=0)
        terms = (b_b / divisor) ** 2 - 2 * b_A_b / divisor
        return size + xp.sum(xp.reshape(terms, (count, -1)), axis=1)


class SAVE(SlicedReducer):
    """Sliced average variance estimation: the directions in which the variance of X moves with y.

    It sees links of any shape, but needs more rows than SIR for a monotone one. The parameters
    and attributes are those of `SIR`.

    Notes
    -----
    The kernel is Σ f (C − I)², where a slice holds a share f of the rows and C is their whitened
    covariance. With normal X and m directions, n/2 Σ f ‖C − I‖² within the other p − m is
    chi-square on (H − 1)(p − m)(p − m + 1)/2 degrees of freedom, for H slices.

    References
    ----------
    Cook, R. D. and Weisberg, S. (1991). Sliced inverse regression for dimension reduction:
    comment. Journal of the American Statistical Association 86, 328–332.
    Shao, Y., Cook, R. D. and Weisberg, S. (2007). Marginal tests with sliced average variance
    estimation. Biometrika 94, 285–296.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(2000, 4))
    >>> save = hdsdr.SAVE().fit(X, np.abs(3 * X[:, 0] + 4 * X[:, 1]))
    >>> np.abs(save.components_).round(1).tolist()
    [[0.6, 0.8, 0.0, 0.0]]
    """

    def _method(self) -> Method:
        return SliceCovariances()
