"""Directional regression."""

from hdsdr.backend.arrays import Array, namespace
from hdsdr.backend.kernels import matmul, squared_norm
from hdsdr.reduction.method import Method
from hdsdr.reduction.moments.kernels import Kernel, SecondOrderKernel
from hdsdr.reduction.moments.scores import Scores
from hdsdr.reduction.reducer import SlicedReducer


class SliceDifferences(Method):
    """M / 2 = Σ f (E − Σ)² + S² + tr(S) S, where S is SIR's kernel."""

    name = "Directional regression"
    most_slices = 5
    second_order = chi2_law = takes_rows = True

    def kernel(self, means: Array, second_moments: Array, shares: Array) -> Kernel:
        return SecondOrderKernel(second_moments, means)

    def eigenvalues(self, values: Array, scores: Scores) -> Array:
        return 2 * values

    def null_statistic(self, size: Array, rows: Array, scores: Array, shares: Array) -> Array:
        """Adds n² ‖S‖²."""
        means = namespace(rows).reshape(matmul(scores.mT, rows), (size.shape[0], -1, rows.shape[1]))
        return size + squared_norm(means @ means.mT) / rows.shape[0] ** 2


class DirectionalRegression(SlicedReducer):
    """Directional regression: the means and the variances of the slices together.

    It is a good first choice when the shape of the link is unknown. The parameters and attributes
    are those of `SIR`.

    Notes
    -----
    The kernel is the mean of (2I − E[(z − z̃)(z − z̃)′ | slices of z and z̃])² for two independent
    whitened rows. That is 2 Σ f (E − I)² + 2S² + 2 tr(S) S, where a slice holds a share f of the
    rows, E is their second moment, and S is the kernel of `SIR`.

    References
    ----------
    Li, B. and Wang, S. (2007). On directional regression for dimension reduction. Journal of the
    American Statistical Association 102, 997–1008.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(2000, 4))
    >>> hdsdr.DirectionalRegression().fit(X, 2 * X[:, 0] + X[:, 1] ** 2).dimension_
    2
    """

    def _method(self) -> Method:
        return SliceDifferences()
