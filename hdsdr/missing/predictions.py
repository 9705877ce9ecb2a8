"""Each subject's own predicted curve."""

from typing import Any, NamedTuple

import numpy as np

from hdsdr.backend.arrays import Array, working
from hdsdr.backend.kernels import matmul
from hdsdr.basis import as_time_or_times
from hdsdr.design.functions import Basis
from hdsdr.design.visits import interpolation


class Predictions(NamedTuple):
    coefficients: Array
    """(..., n, s): of the `bases` side by side or, if there are none, the values at `times`."""
    bases: tuple[Basis, ...]
    times: np.ndarray

    def at(self, times: Any) -> Array:
        if self.bases:
            rows = np.hstack([basis.at(times)[1] for basis in self.bases])
        elif times is None:
            return self.coefficients
        else:
            visits, first = np.unique(self.times, return_index=True)
            weights = interpolation(visits, as_time_or_times(times))
            rows = np.zeros((len(weights), len(self.times)))
            rows[:, first] = weights
        return matmul(self.coefficients, working(rows.T, self.coefficients))
