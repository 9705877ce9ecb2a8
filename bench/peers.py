"""What a user would write without hdsdr."""

import numpy as np
import scipy.linalg
from scipy.linalg import blas, lapack
from statsmodels.multivariate.manova import MANOVA


def split(Y, D):
    means = np.linalg.solve(D.T @ D, D.T @ Y)
    return means, Y - D @ means


def weighted_fit(Y, D, A, apply_inverse):
    """The coefficients alone, given a way to apply S⁺ = (R′R)⁺ to A."""
    means, R = split(Y, D)
    weighted = apply_inverse(R, A).mT
    return np.linalg.solve(weighted @ A, weighted @ means.mT)


def numpy_pinv(Y, D, A):
    return weighted_fit(Y, D, A, lambda R, A: np.linalg.pinv(R.mT @ R, hermitian=True) @ A)


def thin_svd(Y, D, A):
    def apply_inverse(R, A):
        _, values, vectors = np.linalg.svd(R, full_matrices=False)
        rank = np.count_nonzero(values > values[0] * max(R.shape) * 2.0**-52)
        half = vectors[:rank] / values[:rank, None]
        return half.T @ (half @ A)

    return weighted_fit(Y, D, A, apply_inverse)


def plain(Y, D, A):
    """The two plain routes to S⁺, leaving out one that is far slower for this shape."""
    n, p = Y.shape
    routes = {"numpy.linalg.pinv": numpy_pinv} if p <= 3 * n else {}
    routes |= {"thin SVD": thin_svd} if p >= 0.9 * n else {}
    return {name: lambda route=route: route(Y, D, A) for name, route in routes.items()}


def checked_fit(Y, D, A):
    """What the default weight does for n ≫ p, with sandwich errors and a test of the basis."""
    solver = np.linalg.solve(D.T @ D, D.T)
    means = solver @ Y
    R = Y - D @ means
    inverse = np.linalg.pinv(R.T @ R, hermitian=True)
    estimator = np.linalg.solve(A.T @ inverse @ A, A.T @ inverse)
    rest = scipy.linalg.null_space(A.T)
    room = 1 - np.einsum("ij,ji->i", D, solver)
    if np.isin(D, (0, 1)).all() and (D.sum(axis=1) == 1).all():  # each group has its own block
        parts = [(x := R[d > 0]).T @ x / (len(x) * (len(x) - 1)) for d in D.T]
        errors = [np.diag(estimator @ part @ estimator.T) for part in parts]
        covariance = scipy.linalg.block_diag(*(rest.T @ part @ rest for part in parts))
    else:
        errors = solver**2 @ ((R @ estimator.T) ** 2 / room[:, None])
        rows = ((solver / room**0.5).T[:, :, None] * (R @ rest)[:, None, :]).reshape(len(Y), -1)
        covariance = rows.T @ rows
    misfit = (means @ rest).ravel()
    return estimator @ means.T, np.sqrt(errors), misfit @ np.linalg.solve(covariance, misfit)


def two_terms(Y, D, A):
    """Maximum likelihood for lines in all groups, and the last column of A in all but the first."""
    means, R = split(Y, D)
    lines, square, scatter = A[:, :-1], A[:, -1:], R.T @ R
    weighted = np.linalg.solve(scatter, lines).T
    first = np.linalg.solve(weighted @ lines, weighted)
    rest = np.eye(len(A)) - lines @ first
    left = rest @ means[0] * D[:, 0].sum() ** 0.5
    weighted = np.linalg.solve(scatter + np.outer(left, left), rest @ square).T
    second = np.linalg.solve(weighted @ rest @ square, weighted @ rest @ means[1:].T)
    return first @ (means.T - square @ np.insert(second, 0, 0, axis=1)), second


def statsmodels_manova(Y, D):
    """That the groups of the indicators D are equal."""
    return MANOVA(Y, D).mv_test([("groups", np.diff(np.eye(D.shape[1]), axis=0))])


def floor(Y):
    """One symmetric product and one Cholesky factorisation on the short side."""
    gram = blas.dsyrk(1.0, Y.T, trans=Y.shape[1] > Y.shape[0], lower=True)
    return lapack.dpotrf(gram, lower=True, overwrite_a=True, clean=False)


def peaks(rng, n, p):
    """Mixtures of 30 Gaussian peaks, with noise of 1e-4: like spectra."""
    shapes = np.exp(-(((np.linspace(0, 1, p) - rng.random((30, 1))) / 0.03) ** 2) / 2)
    return rng.standard_normal((n, 30)) @ shapes + 1e-4 * rng.standard_normal((n, p))


def interpolated(rng, n, p, knots=45):
    hats = 1 - np.abs(np.linspace(0, knots - 1, p) - np.arange(knots)[:, None])
    return rng.standard_normal((n, knots)) @ hats.clip(0)


def graded(rng, n, p):
    """Singular values that fall geometrically by 1e10."""
    left, right = (np.linalg.qr(rng.standard_normal((side, min(n, p))))[0] for side in (n, p))
    return left * np.geomspace(1, 1e-10, min(n, p)) @ right.T


CURVES = {
    "noise": lambda rng, *shape: rng.standard_normal(shape),
    "smooth": peaks,
    "low rank": interpolated,
    "twice summed": lambda rng, *shape: rng.standard_normal(shape).cumsum(-1).cumsum(-1),
    "condition 1e10": graded,
}


def problem(n, p, batch=(), groups=2, kind="noise"):
    """Curves of some `kind` as (Y, labels, D, A), with a quadratic basis."""
    labels = np.arange(n) * groups // n
    Y = CURVES[kind](np.random.default_rng(0), *batch, n, p)
    return Y, labels, np.eye(groups)[labels], np.vander(np.linspace(-1, 1, p), 3, True)
