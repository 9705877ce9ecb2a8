"""S⁺ for S = R′R, as an operator that works on the short side of R."""

from dataclasses import dataclass
from typing import Any

from hdsdr.backend.arrays import Array, cast, computing_on, identity, namespace, trace, working
from hdsdr.backend.checks import as_finite, check_probability, check_same_device
from hdsdr.backend.devices import check_fits
from hdsdr.backend.kernels import gram
from hdsdr.blocks import Matrix, Source, open_source
from hdsdr.linalg.root import Noise, Root, in_range, rounding_level
from hdsdr.linalg.routes import gram_root, sampled_root


@dataclass(frozen=True, eq=False, repr=False)
class ScatterPinv:
    """The Moore-Penrose inverse S⁺ = R⁺R⁺′ of a scatter matrix. See `scatter_pinv`."""

    matrix: Matrix
    root: Root
    product: Array = None
    """R x, for an x that was named while a wide R was factored."""

    @property
    def shape(self) -> tuple[int, ...]:
        """(..., p, p)."""
        shape = self.matrix.source.shape
        return (*shape[:-2], shape[-1], shape[-1])

    @property
    def rank(self) -> Any:
        """The rank of S: an int, or an integer array for a batch."""
        rank = self.root.rank
        return int(rank) if rank.ndim == 0 else cast(rank, namespace(rank).int64)

    def __repr__(self) -> str:
        return f"ScatterPinv(shape={self.shape}, rank={self.rank})"

    def __matmul__(self, other: Any) -> Array:
        """S⁺ times a vector of length p or an (..., p, c) matrix."""
        source = self.matrix.source
        check_same_device(source.like, operand=other)
        with computing_on(source.like):
            x = working(as_finite(other, "the operand"), source.like)
            if x.ndim == 0 or x.shape[-min(x.ndim, 2)] != self.shape[-1]:
                raise ValueError(f"S⁺ has shape {self.shape}, the operand {tuple(x.shape)}")
            product = self._apply(x[:, None])[..., 0] if x.ndim == 1 else self._apply(x)
            return cast(product, source.dtype)

    def dense(self) -> Array:
        """S⁺ as an (..., p, p) array."""
        source = self.matrix.source
        check_fits(16 * source.shape[-1] ** 2, "a dense S⁺", source.like)
        with computing_on(source.like):
            eye = identity(source.short, source.like)
            half = self._pinv(eye).mT if source.wide else self.whiten(eye)
            return cast(gram(half), source.dtype)

    def whiten(self, x: Array, product: Array | None = None) -> Array:
        """Some Z with Z′Z = x′S⁺x, linear in x. It is `coordinates` when R is wide."""
        z = self.roughly_whiten(x, product)
        for _ in range(self.root.steps):
            z = self.rewhiten(x, z)
        return z

    def roughly_whiten(self, x: Array, product: Array | None = None) -> Array:
        if not self.matrix.source.wide:
            return self.root.whiten(x)
        return self.root.solve(self.matrix.contract(x) if product is None else product)

    def rewhiten(self, x: Array, z: Array) -> Array:
        matrix, root = self.matrix, self.root
        if matrix.source.wide:
            return z + root.solve(matrix.normal_residual(z, x))
        z = root.whiten(x)
        if not root.refine:
            return z
        # W S W′ = I + E, and (I + E)^(−1/2) is I − E / 2 to first order.
        return z + root.whiten(x + matrix.normal_residual(root.unwhiten(z))) / 2

    def coordinates(self, x: Array, product: Array | None = None) -> Array:
        """R⁺′x, with one row per subject. A known `product` R x saves a pass when R is wide."""
        matrix, root = self.matrix, self.root
        if matrix.source.wide:
            return self.whiten(x, product)
        z = matrix.expand(root.solve(x))
        return z + matrix.expand(root.solve(x - matrix.contract(z))) if root.refine else z

    def _pinv(self, z: Array) -> Array:
        """R⁺z."""
        matrix, root = self.matrix, self.root

        def approximate(z: Array) -> Array:
            if matrix.source.wide:
                return matrix.transposed_times(root.solve(z))
            return root.solve(matrix.transposed_times(z))

        x = approximate(z)
        return x + approximate(z - matrix.times(x)) if root.refine else x

    def _apply(self, x: Array) -> Array:
        if self.matrix.source.wide or self.root.refine:
            return self._pinv(self.coordinates(x))
        return self.root.solve(x)


def scatter_pinv(R: Any, *, rtol: float | None = None) -> ScatterPinv:
    """The Moore-Penrose inverse of S = R′R, without forming a p × p matrix when p > m.

    The result is about as accurate as an SVD of R, and usually costs one symmetric product and
    one Cholesky factorisation on the short side. It keeps a reference to R: do not change R
    while using it.

    Parameters
    ----------
    R : (..., m, p) array
        Usually residuals. It is not centred here.
    rtol : float, optional
        Singular values of R below `rtol` times its Frobenius norm count as zero. The default is
        the larger of max(m, p) float64 epsilons and 32 epsilons of R's dtype.

    Notes
    -----
    S⁺ = R′[(RR′)⁺]²R, so only the Gram matrix of the short side is inverted. It is factored by a
    sketch, by Cholesky or by QR, as its rank and its condition require.

    References
    ----------
    Penrose (1955). A generalized inverse for matrices. Proceedings of the Cambridge Philosophical
    Society 51, 406–413.

    Examples
    --------
    >>> op = hdsdr.linalg.scatter_pinv([[1.0, 0.0, 0.0], [0.0, 2.0, 0.0]])
    >>> op.rank, (op @ [1.0, 1.0, 1.0]).tolist()
    (2, [1.0, 0.25, 0.0])
    """
    if rtol is not None:
        check_probability(rtol, "rtol")
    matrix = Matrix.of(open_source(R, "R"))
    with computing_on(matrix.source.like):
        return factor_scatter(matrix, Noise(rtol or rounding_level(matrix, 32)), name="R")


def factor_scatter(
    matrix: Matrix,
    noise: Noise,
    null: Array | None = None,
    x: Array | None = None,
    name: str | None = None,
) -> ScatterPinv:
    """`null` holds known orthonormal null vectors. With a `name`, bad values are refused."""
    root, product = sampled_root(matrix, noise, null, x)
    if root is None:
        (short_gram,), product = matrix.lower_grams(None, x)
        if name:
            check_magnitude(trace(short_gram), matrix.source, name)
        root = gram_root(matrix, short_gram, noise, null)
    if product is None and x is not None:
        product = matrix.contract(x)
    return ScatterPinv(matrix, root, product)


def check_magnitude(squares: Array, source: Source, name: str) -> None:
    """Explain a sum of squares of the source that is not `in_range`."""
    if not namespace(squares).all(in_range(squares)):
        source.check_finite(name)
        raise ValueError(f"{name} has values beyond about 1e±140, too extreme to square")
