"""What the columns of a design mean: its factors, its terms and its groups."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise, product

import numpy as np

from hdsdr.design.coding import Coding, Term
from hdsdr.design.labels import Factor, cross


class Layout:
    """Recorded when a design is built, and kept on the host."""

    def __init__(
        self, kind: str, n: int, variables: Mapping[str, object], terms: list[Term], main: list[str]
    ) -> None:
        self.kind = kind
        """How the design was given: "labels", "formula" or "matrix"."""
        self.n, self.terms = n, terms
        self.factors = {name: x for name, x in variables.items() if isinstance(x, Factor)}
        self.numbers = [name for name in variables if name not in self.factors]
        self.main = main
        """The factors whose combinations are the groups."""
        self.names = [name for term in terms for name in term.names]

    @cached_property
    def cells(self) -> Factor:
        """Each subject's combination of the levels of all factors."""
        return cross(list(self.factors.values()), self.n)

    @cached_property
    def groups(self) -> Factor:
        """Each subject's combination of the levels of the `main` factors."""
        return cross([self.factors[name] for name in self.main], self.n)

    @property
    def is_one_way(self) -> bool:
        """Whether the columns are the indicators of the groups, and no more."""
        return self.kind == "labels" and len(self.terms) == 1

    @property
    def columns(self) -> list[range]:
        """Those of each term."""
        edges = accumulate((len(term.names) for term in self.terms), initial=0)
        return [range(*ends) for ends in pairwise(edges)]

    def factors_named(self, wanted: str | Sequence[str] | None) -> list[str]:
        """The factors that a user means, with or without their C(); by default the `main` ones."""
        names = self.main if wanted is None else [wanted] if isinstance(wanted, str) else wanted
        found = [name if name in self.factors else f"C({name})" for name in names]
        for name, factor in zip(names, found, strict=True):
            if factor not in self.factors or found.count(factor) > 1:
                hint = f"; write C({name}) if its numbers are labels" * (name in self.numbers)
                raise ValueError(
                    f"{name!r} is not a factor, or is named twice; the factors are "
                    f"{', '.join(self.factors) or 'none'}{hint}"
                )
        return found

    def among(self, kept: np.ndarray) -> "Layout":
        """With the same columns, for a mask of subjects that leaves some at every level."""

        def cut(coding: Coding) -> Coding:
            by_level = coding.variable in self.factors
            return coding if by_level else coding._replace(rows=coding.rows[kept])

        terms = [x._replace(blocks=[[*map(cut, block)] for block in x.blocks]) for x in self.terms]
        factors = {name: x._replace(codes=x.codes[kept]) for name, x in self.factors.items()}
        variables = factors | dict.fromkeys(self.numbers)  # the terms hold the numbers' values
        return Layout(self.kind, int(kept.sum()), variables, terms, self.main)

    def matrix(self) -> np.ndarray:
        codes = {name: factor.codes for name, factor in self.factors.items()}
        return self._rows(codes | dict.fromkeys(self.numbers, np.arange(self.n)), self.n)

    def margins(self, by: Sequence[str]) -> tuple[list[tuple[str, ...]], np.ndarray]:
        """Every combination of the levels of some factors, and the design's row for its mean.

        Other factors have equal weights on their levels, and numbers are at their means: these
        are the population marginal means of Searle, Speed and Milliken (1980).
        """
        levels = [self.factors[name].names for name in by]
        count = math.prod(map(len, levels))
        codes = np.indices([len(each) for each in levels]).reshape(len(by), count)
        return list(product(*levels)), self._rows(dict(zip(by, codes, strict=True)), count)

    @cached_property
    def group_rows(self) -> np.ndarray:
        """`margins` of the groups."""
        return self.groups_by(self.main)[1]

    def groups_by(self, by: Sequence[str]) -> tuple[Factor, np.ndarray]:
        """`margins`, for just the combinations that some subject has."""
        groups = self.groups if by == self.main else cross([self.factors[x] for x in by], self.n)
        member = np.empty(len(groups.levels), np.intp)
        member[groups.codes] = np.arange(self.n)
        return groups, self._rows({x: self.factors[x].codes[member] for x in by}, len(member))

    def _rows(self, codes: Mapping[str, np.ndarray], count: int) -> np.ndarray:
        blocks = [block.T for term in self.terms for block in term.columns(codes, count)]
        return (np.concatenate(blocks) if blocks[1:] else blocks[0]).T
