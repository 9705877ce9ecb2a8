"""What a method declares about itself. The fit, the tests and the bootstrap follow from it."""

from abc import ABC, abstractmethod

from hdsdr.backend.arrays import Array
from hdsdr.reduction.moments.kernels import Kernel
from hdsdr.reduction.moments.scores import Scores


class Method(ABC):
    """A name and a kernel are enough; such a method is tested by permutations."""

    name: str
    most_slices = 0
    """The largest default number of slices; 0 for a method that takes y as numbers."""
    most_directions: int | None = None
    second_order = False
    """Whether the kernel needs the second moments E[g x x′]."""
    sees_trend = True
    """Whether it finds a direction along which y only rises or falls."""
    residual = False
    """Whether the linear trend is taken out of the scores first."""
    chi2_law = False
    """Whether the kernel's factors are the moments themselves, which gives the textbook tests."""
    takes_rows = False
    """Whether `kernel` also takes the moments of slices as `RowScatters`, for faster tuning."""
    blind_spot = ""
    """Advice for a fit that finds no signal."""

    @abstractmethod
    def kernel(self, means: Array, second_moments: Array, shares: Array) -> Kernel:
        """From the (c, p) E[g x] and the (c, p, p) E[g x x′] of the c scores g of y.

        For a slice with share f, mean a and second moment E, these are √f a and √f (E − Σ).
        """

    def eigenvalues(self, values: Array, scores: Scores) -> Array:
        """The kernel's eigenvalues on the scale that is customary for the method."""
        return values

    def null_statistic(self, size: Array, rows: Array, scores: Array, shares: Array) -> Array:
        """The statistic of a permutation test, for each of k permutations of the scores.

        The (n, r) `rows` are whitened, and the (n, k c) `scores` hold c columns for each
        permutation. The (k,) `size` is Σ |Σᵢ g zᵢ|², or Σ ‖Σᵢ g zᵢ zᵢ′‖² for a second-order kernel.
        """
        return size
