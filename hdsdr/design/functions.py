"""The within-subject basis A, made orthonormal for the work and mapped back for the user."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hdsdr.backend.arrays import Array, working
from hdsdr.basis import as_time_or_times
from hdsdr.linalg.near_identity import NearIdentity


@dataclass(frozen=True, eq=False)
class Basis:
    orthonormal: Array
    """(p, q). Its first j columns span the first j of A. It and `to_raw` may be `NearIdentity`."""
    to_raw: Array
    """Turns coefficients of `orthonormal` into coefficients of A."""
    names: Sequence[str]
    times: Array
    evaluate: Callable[[np.ndarray], np.ndarray] | None
    """The rows of `orthonormal` at any times, where that is known."""
    is_visits: bool = False
    chosen: str = ""
    """What it is, in words, if it was chosen to follow the means."""

    @property
    def is_implicit(self) -> bool:
        return isinstance(self.orthonormal, NearIdentity)

    def at(self, times: Any) -> tuple[Array, Array]:
        """The times (by default the observed ones) and the rows of `orthonormal` there."""
        if times is None:
            return self.times, self.orthonormal
        if self.evaluate is None:
            raise ValueError(
                "a basis given as a plain matrix has no values at new times; use a degree, "
                "hdsdr.basis.spline or hdsdr.basis.fourier, or multiply your own rows by fit.coef"
            )
        times = as_time_or_times(times)
        return working(times, self.times), working(self.evaluate(times), self.times)
