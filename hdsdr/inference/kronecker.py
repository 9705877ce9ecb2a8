"""A covariance of coefficients that is a sum of Kronecker products.

References
----------
Bell, R. M. and McCaffrey, D. F. (2002). Bias reduction in standard errors for linear regression
with multi-stage samples. Survey Methodology 28, 169–181.
"""

import math
from typing import NamedTuple

from hdsdr.backend.arrays import TINY, Array, namespace
from hdsdr.backend.kernels import matmul
from hdsdr.design.between import Design

NO_VARIATION = 1e-14  # of the variance that the most varied class would give


class Degrees(NamedTuple):
    """Degrees of freedom: one or the other is None."""

    of_classes: Array
    of_groups: Array


class Shares(NamedTuple):
    """Shares of the variances in a table of terms by groups."""

    factors: list[tuple[Array, Array]]
    """Pairs of shapes (..., parts, terms) and (..., parts, groups). Outer products add up.

    The parts are the classes; in a pair that corrects for the spread within them, the subjects.
    """

    def total(self) -> Array:
        return sum(matmul(within.mT, between) for within, between in self.factors)

    def errors(self, degrees: Degrees) -> tuple[Array, Array]:
        """Standard errors and their degrees of freedom. Groups that do not vary get no error."""
        within, between = self.factors[0]
        xp = namespace(within)
        variance = xp.abs(self.total())
        if degrees.of_groups is not None:
            df = xp.broadcast_to(degrees.of_groups[..., None, :], variance.shape)
        elif within.shape[-2] == 1:
            df = xp.broadcast_to(degrees.of_classes[..., None], variance.shape)
        else:
            df = self._satterthwaite(degrees.of_classes[..., None])
        if within.shape[-2] > 1:
            most = xp.max(within, axis=-2)[..., None] * xp.sum(between, axis=-2, keepdims=True)
            variance = xp.where(variance < NO_VARIATION * most, math.nan, variance)
        return variance**0.5, df

    def _satterthwaite(self, df: Array) -> Array:
        """Each class's share is a sum of products, as is its square, so none need be formed."""
        xp = namespace(df)
        of_terms, of_groups = (
            sum(xp.max(xp.abs(x), axis=-2, keepdims=True) for x in side) + TINY
            for side in zip(*self.factors, strict=True)
        )
        pairs = [(a / of_terms, b / of_groups) for a, b in self.factors]  # squares stay in range
        squares = Shares([(a * c / df, b * d) for a, b in pairs for c, d in pairs]).total()
        found = Shares(pairs).total() ** 2 / (xp.abs(squares) + TINY)
        return xp.maximum(found, xp.min(df, axis=-2, keepdims=True))  # also for a variance of zero


class Covariance(NamedTuple):
    """Cov(vec B) = Σ over classes of (C_g + inflation) ⊗ noise_g, where C_g is the design's.

    That is the sandwich Σ cᵢcᵢ′ ⊗ uᵢuᵢ′ (HC2) if the subjects of a class have one cᵢ, the column
    of (D′D)⁻¹D′. If they do not, as with a covariate, the difference is added.
    """

    noise: Array
    """(..., classes, q, q): the covariance of the estimator applied to one new curve."""
    df: Array
    """(..., classes)."""
    inflation: Array
    """(..., k, k): the price of estimating Σ in the exact conditional form; else zero."""
    influence: Array | None = None
    """(..., n, q): the leave-one-out terms uᵢ, unless all subjects share one Σ."""
    partner: Array | None = None
    """Those of another estimator, if this is the covariance of the two."""

    def shares(
        self, design: Design, terms: Array, groups: Array, other: tuple[Array, Array] | None = None
    ) -> Shares:
        """Those of the variances of terms @ B @ groups′.

        With `other` = (terms, groups), those of the covariances with these entries instead.
        """
        xp, classes = namespace(self.noise), design.classes
        other_terms, other_groups = other or (terms, groups)

        def products(matrix: Array) -> Array:
            own = matmul(groups, matrix)
            return own * (matmul(other_groups, matrix) if other else own)

        within = xp.sum((terms @ self.noise) * other_terms, axis=-1)
        between = matmul(products(classes.loadings), classes.owners)
        between = (
            between + xp.sum(matmul(groups, self.inflation) * other_groups, axis=-1)[..., None]
        )
        if not design.by_subject:
            return Shares([(within, between.mT)])
        partner = self.influence if self.partner is None else self.partner
        own = matmul(self.influence, terms.mT) * matmul(partner, other_terms.mT)
        weights = products(design.solver).mT * xp.sign(design.one_minus_leverage)
        return Shares([(within, between.mT), (own, weights - classes.evened(weights))])

    def degrees(self, design: Design, groups: Array) -> Degrees:
        """For a sandwich, (Σ cᵢ²)² / Σ cᵢ⁴ / (1 − hᵢ): the leading term of Bell and McCaffrey's."""
        if not design.by_subject:
            return Degrees(self.df, None)
        xp, room = namespace(groups), design.one_minus_leverage
        squares = matmul(groups, design.solver).mT ** 2
        squares = squares / xp.sum(squares, axis=0)
        # A subject with no residual has the variance of the others, which is well known.
        reciprocal = xp.sum(squares**2 / xp.where(room > 0, room, float(design.df)), axis=0)
        lost = 1 / self.df[..., :1] - 1 / design.classes.df[:1]
        return Degrees(None, 1 / (xp.clip(reciprocal, 1 / design.df, 1.0) + lost))
