"""Inference for a fit to complete data, whose covariance has Kronecker form."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hdsdr.backend.arrays import Array, cuts, diagonal, filled, finite_or_zero, namespace, pick
from hdsdr.backend.kernels import inverse_root, matmul, squared_norm
from hdsdr.blocks import open_source
from hdsdr.blocks.trees import tree_concat
from hdsdr.design.between import Design
from hdsdr.inference.classical import classical
from hdsdr.inference.estimates import Estimates
from hdsdr.inference.hypothesis import Hypothesis
from hdsdr.inference.kronecker import Covariance
from hdsdr.inference.outcome import Outcome, f_outcome
from hdsdr.inference.rotation import Rotations
from hdsdr.inference.rotation.ridges import pooled_test, trust
from hdsdr.linear.batches import solve_each
from hdsdr.linear.choice import choose
from hdsdr.linear.indexing import selected
from hdsdr.linear.problem import Problem

SINGULAR = 1e9  # an error matrix with a larger condition number is not inverted
SLAB_VALUES = 2**19


@dataclass(frozen=True, eq=False)
class KroneckerEstimates(Estimates):
    """Those of a weight on complete data."""

    coordinates: Array
    kronecker: Covariance
    design: Design
    by_likelihood: bool = False

    def select(self, index: tuple[int, ...]) -> Estimates:
        coordinates, kronecker = selected((self.coordinates, self.kronecker), index)
        return replace(self, coordinates=coordinates, kronecker=kronecker)

    def errors(self, terms: Array, groups: Array) -> tuple[Array, Array]:
        shares = self.kronecker.shares(self.design, terms, groups)
        return shares.errors(self.kronecker.degrees(self.design, groups))

    def cross(self, terms: Array, groups: Array, other_terms: Array, other_groups: Array) -> Array:
        other = other_terms, other_groups
        return self.kronecker.shares(self.design, terms, groups, other).total()

    def test(self, terms: Array, groups: Array, method: str = "auto") -> Outcome:
        if self.design.pooled:
            rows = Hypothesis.of(self.design, groups, self.kronecker.inflation).rows
            contrasts = matmul(rows, matmul(terms, self.coordinates).mT)
            noise = terms @ self.kronecker.noise[..., 0, :, :] @ terms.mT
            return self._one_covariance(contrasts, noise, self.kronecker.df[..., 0], method)
        if method != "auto":
            raise ValueError(
                f"the {method} test assumes that the groups share one Σ: fit with equal_cov=True, "
                "or use method='auto'"
            )
        return self._rotated(terms, Rotations.test, groups)

    def tests(self, terms: Array, hypotheses: list[Array], method: str = "auto") -> list[Outcome]:
        if self.design.pooled or method != "auto":
            return super().tests(terms, hypotheses, method)
        return self._rotated(terms, Rotations.tests, hypotheses)

    def pair_tests(self, terms: Array, groups: Array, pairs: np.ndarray) -> Outcome:
        if self.design.pooled:
            return self._pooled_pairs(terms, groups, pairs)
        if self.design.layout.is_one_way and groups.shape[0] == len(self.design.names):
            return self._rotated(terms, Rotations.pair_tests, pairs)
        return super().pair_tests(terms, groups, pairs)

    @cached_property
    def _subjects(self) -> Array:
        """(..., n, q) curves whose means are B, and whose residuals carry its errors.

        For least squares they are the subjects' own coefficients.
        """
        design = self.design
        residuals = finite_or_zero(self.kronecker.influence * design.one_minus_leverage**0.5)
        means = self.coordinates.mT - design.fit(open_source(residuals, "Y").oriented(wide=False))
        return residuals + matmul(design.matrix, means)

    def _rotated(self, terms: Array, test: Callable[..., Any], *hypothesis: Any) -> Any:
        source = open_source(matmul(self._subjects, terms.mT), "Y")
        return solve_each(source, self.design, _on_rotations, test, *hypothesis)

    def _pooled_pairs(self, terms: Array, groups: Array, pairs: np.ndarray) -> Outcome:
        xp, (noise, df, inflation, *_) = namespace(groups), self.kronecker
        means, noise = matmul(terms, self.coordinates).mT, terms @ noise @ terms.mT
        loadings = matmul(groups, self.design.root)
        covariance = matmul(loadings, loadings.mT) + matmul(matmul(groups, inflation), groups.mT)
        means, own, k = matmul(groups, means), diagonal(covariance), groups.shape[0]
        covariance = xp.reshape(covariance, (*covariance.shape[:-2], k * k))

        def test(first: np.ndarray, second: np.ndarray) -> Outcome:
            variance = pick(own, first, -1) + pick(own, second, -1)
            variance = variance - 2 * pick(covariance, first * k + second, -1)
            difference = pick(means, first, -2) - pick(means, second, -2)
            contrasts = difference / variance[..., None] ** 0.5
            return self._one_covariance(contrasts[..., None, :], noise, df, "auto")

        slabs = cuts(len(pairs), SLAB_VALUES // math.prod(noise.shape))
        return tree_concat([test(*pairs[slab].T) for slab in slabs], axis=-1)

    def _one_covariance(self, contrasts: Array, noise: Array, df: Array, method: str) -> Outcome:
        """For (..., h, r) contrasts, each with the covariance that `noise` estimates on `df`."""
        xp, (h, r) = namespace(contrasts), contrasts.shape[-2:]
        known = bool(xp.all(xp.isinf(df)))
        if method == "auto" and not (known or self.by_likelihood):
            trusted = trust(self.design.missing_share, r)
            return pooled_test(contrasts, noise * df[..., None, None], df, trusted=trusted)
        whitener = inverse_root(noise)
        whitened = matmul(whitener, contrasts.mT)
        if known:
            statistic = squared_norm(whitened)
            return f_outcome("chi_square", statistic, statistic / (r * h), r * h, math.inf)
        regular = xp.max(diagonal(noise), axis=-1) * squared_norm(whitener) < SINGULAR
        usable = regular & (r <= xp.clip(df, 1.0, None))
        whitened = whitened / df[..., None, None] ** 0.5
        exact = classical(method.replace("auto", "wilks"), whitened, r, df)
        if xp.all(usable):
            return exact
        if method == "auto":
            return choose(usable, exact, pooled_test(contrasts, noise * df[..., None, None], df))
        if usable.ndim == 0:
            raise ValueError(
                f"the {method} test does not exist here: the error matrix of {r} terms on "
                f"{float(df):.3g} degrees of freedom is singular; use method='auto'"
            )
        return exact._replace(pvalue=choose(usable, exact.pvalue, filled((), math.nan, noise)))


def _on_rotations(problem: Problem, test: Callable[..., Any], *hypothesis: Any) -> Any:
    return test(Rotations.of(problem, own_units=False), *hypothesis)
