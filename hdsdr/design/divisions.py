"""Ways to divide the subjects into sets, each of which has a regression of its own."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hdsdr.backend.grouping import Grouping
from hdsdr.design.layout import Layout

RANK_LIMIT = 1e-10


@dataclass(frozen=True, eq=False)
class Division:
    codes: np.ndarray
    span: np.ndarray
    """The design's orthonormal columns."""
    interacts: bool
    """Whether the sets have effects of their own, by a term of the design."""

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes)

    @cached_property
    def bases(self) -> tuple[np.ndarray, np.ndarray]:
        """(n, k) orthonormal columns for each set's rows of the span, then zeros; and the ranks."""
        bases, ranks, subjects = np.zeros(self.span.shape), [], np.arange(len(self.codes))[:, None]
        for members in Grouping.of(self.codes, len(self.sizes)).split(subjects):
            left, values, _ = np.linalg.svd(self.span[members[:, 0]], full_matrices=False)
            ranks.append(rank := np.count_nonzero(values**2 > RANK_LIMIT * values[0] ** 2))
            bases[members[:, 0], :rank] = left[:, :rank]
        return bases, np.array(ranks)

    @property
    def shares_effects(self) -> bool:
        """Whether the sets have terms in common, and none of their own but a mean."""
        return not self.interacts and bool(self.bases[1].sum() > self.span.shape[1])


def divisions(layout: Layout, span: np.ndarray) -> list[Division]:
    """Into the cells, and then by each factor."""
    terms = [set(term.variables) for term in layout.terms]
    single = [({name}, x) for name, x in layout.factors.items() if len(layout.factors) > 1]
    return [
        Division(factor.codes, span, any(term & names and term - names for term in terms))
        for names, factor in [(set(layout.factors), layout.cells), *single]
    ]
