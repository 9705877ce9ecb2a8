"""One p-value from several dependent ones.

References
----------
Hartung, J. (1999). A note on combining dependent tests of significance. Biometrical Journal 41,
849–855.

Liu, Y. and Xie, J. (2020). Cauchy combination test: a powerful test with analytic p-value
calculation under arbitrary dependency structures. JASA 115, 393–402.
"""

import math

from hdsdr.backend.arrays import Array, namespace
from hdsdr.backend.tails import normal_tail

LEAST_VARIANCE = 0.7  # that a mean of scores is taken to have, however much they disagree


def joint_pvalue(scores: Array) -> Array:
    """For exchangeable standard normal scores on the last axis, leaving out any that are NaN.

    Each has variance 1, so their mean has 1 less their variance about it (Hartung's rule). A few
    scores tell that variance too poorly for the far tail, where Cauchy's rule is the safe one; near
    5% it is the other way round. So the larger p-value stands.
    """
    xp = namespace(scores)
    known = ~xp.isnan(scores)
    count = xp.sum(xp.astype(known, scores.dtype), axis=-1)
    present = xp.where(known, scores, 0.0)
    mean = xp.sum(present, axis=-1) / count
    variance = 1 + mean**2 - xp.sum(present * present, axis=-1) / count
    hartung = normal_tail(mean / xp.clip(variance, LEAST_VARIANCE, 1.0) ** 0.5)
    return xp.maximum(hartung, cauchy_rule(normal_tail(scores)))


def cauchy_rule(pvalues: Array, weights: Array | float = 1.0) -> Array:
    """The p with cot πp the weighted mean of cot πpⱼ over the last axis, leaving out NaN."""
    xp = namespace(pvalues)
    known = ~xp.isnan(pvalues)
    weights = weights * xp.astype(known, pvalues.dtype)
    cotangents = xp.where(known, 1 / xp.tan(math.pi * pvalues), 0.0)
    mean = xp.sum(weights * cotangents, axis=-1) / xp.sum(weights, axis=-1)
    return xp.atan2(xp.ones_like(mean), mean) / math.pi
