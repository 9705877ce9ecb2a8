"""What stands for the noise of a hypothesis: its cells' covariances, or so many replicates."""

from typing import NamedTuple

import numpy as np

from hdsdr.backend.arrays import TINY, Array, to_host
from hdsdr.design.between import Design
from hdsdr.design.divisions import Division
from hdsdr.inference.rotation.effort import ABSENT, LIGHTEST, Cells
from hdsdr.inference.rotation.patterns import Draw
from hdsdr.inference.rotation.replicates import ByCell, ByClass, BySubject, Replicates
from hdsdr.inference.rotation.welch import satterthwaite


class Plan(NamedTuple):
    """For some tests of one shape, such as many pairs of groups."""

    contrasts: Array
    """(tests, h, k): orthonormal rows, for the coordinates of `Design.standardized`."""
    copies: int = 0
    """Replicates of each contrast. With none, all residuals stand in, as if there were one Σ."""
    cells: np.ndarray | None = None
    """(tests, c): those that have a part in each test, if the replicates come cell by cell."""
    loadings: Array = None
    """(tests, h, c)."""
    parts: Cells | None = None
    most_variables: int = 0
    """Up to so many, the cells' covariances take the place of the replicates."""
    division: Division | None = None
    """Whose classes the `cells` are, if not the design's own."""

    @property
    def by_cell(self) -> bool:
        """Whether the `cells` are the design's, and so the `parts` too."""
        return self.cells is not None and self.division is None

    def replicates(self, design: Design, draw: Draw) -> Replicates:
        if self.cells is None:
            return BySubject(design, self.contrasts[0, ...], draw)
        if self.division:
            return ByClass(design, self.division, self.cells, self.loadings, draw)
        assert design.saturated is not None
        return ByCell(design.saturated, self.cells, self.loadings, draw)

    def in_scale(self, design: Design, shares: np.ndarray, *, paired: bool) -> np.ndarray:
        """How much of each subject's variance is in W, given its share ‖cᵢ‖² of one test."""
        room = to_host(design.one_minus_leverage)[:, 0]
        if not paired:
            weights = shares * satterthwaite(shares, room + TINY) / shares.sum()
            return np.maximum(weights, LIGHTEST * weights.max()) * (shares > ABSENT)
        if self.cells is None or (self.division and not self.division.shares_effects):
            return self.copies * shares
        codes = self.division.codes if self.division else design.saturated
        assert codes is not None
        used = self.copies / np.bincount(codes)[codes] * np.isin(codes, self.cells)
        return self.copies * shares + np.maximum(room - used, 0)
