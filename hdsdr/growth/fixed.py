"""Weights that do not depend on the data: the identity, and a known Σ."""

import math
from typing import Any, NamedTuple

from hdsdr.backend.arrays import EPS, Array, diagonal, namespace, working
from hdsdr.backend.checks import as_finite, check_symmetric
from hdsdr.backend.kernels import (
    cholesky,
    gram,
    invert_lower,
    matmul,
    qr,
    solve_lower,
    squared_norm,
)
from hdsdr.blocks import Matrix
from hdsdr.growth.estimate import Estimate, Weight, from_influence, left_out
from hdsdr.growth.problem import Fault, Problem, with_fault


class Known(NamedTuple):
    """Generalised least squares for a known Σ."""

    solver: Array
    """(p, q): a curve times this gives its coefficients."""
    noise: Array
    """(A′Σ⁻¹A)⁻¹."""


def known_weight(sigma: Any, basis: Array, name: str = "weight") -> Known:
    factor = covariance_factor(sigma, basis.shape[0], basis, name)
    orthonormal, triangle = qr(solve_lower(factor, basis))
    root = invert_lower(triangle.mT)
    return Known(solve_lower(factor, orthonormal @ root, transposed=True), gram(root))


def covariance_factor(sigma: Any, p: int, like: Array, name: str) -> Array:
    """The Cholesky factor of a user's Σ, on the device of `like`."""
    sigma = as_finite(sigma, name)
    if tuple(sigma.shape) != (p, p):
        raise ValueError(f"{name} must be a ({p}, {p}) covariance, not {tuple(sigma.shape)}")
    check_symmetric(sigma, name)
    sigma = working(sigma, like)
    factor = cholesky(sigma)
    if not namespace(factor).all(diagonal(factor) ** 2 > 4 * p * EPS * diagonal(sigma)):
        raise ValueError(f"the covariance given as {name} is not positive definite")
    return factor


def residual_scores(problem: Problem, solver: Array) -> Array:
    """R @ solver, taken from Y as it lies."""
    scores = Matrix.of(problem.source).times(solver)
    return scores - matmul(problem.design.matrix, matmul(problem.means, solver))


def identity_fit(problem: Problem, basis: Array, scores: Array | None = None) -> Estimate:
    """Least squares. `scores` are the `residual_scores` of `basis`, if known already."""
    design = problem.design
    scores = residual_scores(problem, basis) if scores is None else scores
    influence = left_out(design, scores, design.slack)
    covariance = from_influence(problem, influence)
    if design.pooled:  # the Wishart estimate, for which the tests are exact
        covariance = covariance._replace(noise=gram(scores)[..., None, :, :] / design.df)
    fault = with_fault(problem.fault, problem.is_rounding(squared_norm(scores)), Fault.NO_VARIATION)
    weight, penalty = problem.constant(float(Weight.IDENTITY)), problem.constant(math.nan)
    return Estimate(matmul(problem.means, basis).mT, covariance, influence, weight, penalty, fault)


def known_fit(problem: Problem, known: Known) -> Estimate:
    """With groups that share Σ its covariance is exact; otherwise Σ only sets the weight."""
    estimate = identity_fit(problem, known.solver)
    estimate = estimate._replace(weight=problem.constant(float(Weight.KNOWN)))
    if not problem.design.pooled:
        return estimate
    noise = problem.constant(0.0, 1, 1, 1) + known.noise
    covariance = estimate.covariance._replace(noise=noise, df=problem.constant(math.inf, 1))
    return estimate._replace(covariance=covariance, fault=problem.fault)
