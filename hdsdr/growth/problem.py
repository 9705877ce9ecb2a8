"""A response split into group means and residuals: the first pass of every fit."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from hdsdr.backend.arrays import EPS, Array, filled, namespace, to_host, working
from hdsdr.backend.kernels import matmul, squared_norm, sum_squares
from hdsdr.blocks import Matrix, Source
from hdsdr.blocks.matrix import check_short_side
from hdsdr.blocks.trees import tree_map
from hdsdr.growth.design import Design
from hdsdr.linalg import ScatterPinv
from hdsdr.linalg.root import Noise, gram_root, rounding_level
from hdsdr.linalg.scatter import check_magnitude, in_range

Tree = TypeVar("Tree")


class Fault(IntEnum):
    """Why a problem has no answer. Numerical code records one; only the door raises."""

    NONE = 0
    NOT_FINITE = 1
    NO_VARIATION = 2
    UNSEEN_CURVE = 3
    SINGULAR = 4
    PENALTY = 5

    @property
    def message(self) -> str:
        return _MESSAGES[self]


_MESSAGES = [
    "",
    "Y has NaN, infinite values, or values beyond about 1e±140",
    "Y has no variation left around the group means, so there is nothing to base errors on",
    "S⁺ cannot weight this basis: some curve in its span is orthogonal to every residual (as an "
    "intercept is to row-centred data), so A′S⁺A is singular; use weight='auto'",
    "the residual covariance is singular (a constant or collinear column, or repeated subjects), "
    "so the classical tests do not exist; use method='auto' or 'f_unequal'",
    "the penalty is too small for data whose covariance is singular; raise it or leave it out",
]


@dataclass(frozen=True, eq=False)
class Problem:
    source: Source
    design: Design
    means: Array
    """M = (D′D)⁻¹D′Y."""
    fault: Array

    @cached_property
    def residuals(self) -> Matrix:
        return self.design.residuals(self.source, self.means)

    @cached_property
    def rounding(self) -> Array:
        """The norm of the error that subtracting the means leaves in each column of R."""
        squares = sum_squares(self.design.norms * self.means, -2)
        return (16 * sum(self.source.shape[-2:]) * squares) ** 0.5 * EPS

    def is_rounding(self, squares: Array) -> Array:
        """Whether a residual sum of squares is no more than that error."""
        return squares <= squared_norm(self.rounding[..., None])

    def means_beside(self, basis: Array) -> Array:
        """(..., p, k): what an orthonormal basis leaves of the means."""
        return self.means.mT - matmul(basis, matmul(basis.mT, self.means.mT))

    def scatter(self, short_gram: Array) -> ScatterPinv:
        """S⁺ from the short-side Gram matrix of the residuals, which it overwrites."""
        residuals, error = self.residuals, self.rounding
        relative = rounding_level(residuals, 4)
        if not self.source.wide:
            noise = Noise(relative, error, own_units=True)
            return ScatterPinv(residuals, gram_root(residuals, short_gram, noise))
        by_subject = (squared_norm(error[..., None]) / self.source.short)[..., None] ** 0.5
        root = gram_root(
            residuals, short_gram, Noise(relative, by_subject), self.design.orthonormal
        )
        return ScatterPinv(residuals, root)

    def constant(self, value: float, *shape: int) -> Array:
        """An array of `value` with the batch axes, then `shape`."""
        return filled((*self.means.shape[:-2], *shape), value, self.means)


def solve_each(source: Source, design: Design, solve: Callable[..., Tree], *model: Any) -> Tree:
    """`solve(problem, *model)` for one problem, or for a batch in bounded memory."""
    source = source.oriented(wide=source.shape[-1] > design.df)
    check_short_side(source)
    design, *model = on_device((design, *model), source.like)  # type: ignore[assignment]
    if len(source.shape) > 2:
        return source.map_problems(partial(_solve_slab, design, solve, model))
    means = design.fit(source)
    check_magnitude(squared_norm(means), source, "Y")
    return solve(Problem(source, design, means, filled((), 0.0, means)), *model)


def _solve_slab(design: Design, solve: Callable[..., Tree], model: Any, source: Source) -> Tree:
    xp, data = namespace(source.like), working(source.array)
    sound = in_range(squared_norm(data))
    if not xp.all(sound):
        data = xp.where(sound[..., None, None], data, 0.0)
    source = source.holding(data)
    design, *model = on_device((design, *model), data)
    fault = working(~sound) * float(Fault.NOT_FINITE)
    return solve(Problem(source, design, design.fit(source), fault), *model)


def on_device(tree: Tree, like: Array) -> Tree:
    """Move the floating arrays of a host summary to the device of `like`."""
    if isinstance(like, np.ndarray):
        return tree
    return tree_map(lambda x: working(x, like) if _is_host_float(x) else x, tree)


def _is_host_float(x: Array) -> bool:
    return isinstance(x, np.ndarray) and x.dtype.kind == "f"


def with_fault(fault: Array, condition: Array, new: Fault) -> Array:
    """Record `new` where `condition` holds and nothing is recorded yet."""
    return namespace(fault).where(condition & (fault == 0), float(new), fault)


def choose(condition: Array, first: Tree, second: Tree) -> Tree:
    """Per problem, the arrays of `first` where `condition` holds and else those of `second`."""
    if condition.ndim == 0:
        return first if condition else second
    xp = namespace(condition)

    def pick(a: Array, b: Array) -> Array:
        extra = max(a.ndim, b.ndim) - condition.ndim
        return xp.where(xp.reshape(condition, (*condition.shape, *[1] * extra)), a, b)

    return tree_map(pick, first, second)


def masked(x: Array, fault: Array) -> Array:
    """`x` with NaN for the problems of a batch that have a fault."""
    return choose(fault == 0, x, filled((), np.nan, x)) if fault.ndim else x


def describe_faults(fault: Array) -> str:
    """Which problems of a batch failed, and why; empty if none did."""
    codes, lines = to_host(fault).astype(int), []
    for code in np.unique(codes[codes > 0]):
        places = [",".join(map(str, index)) for index in np.argwhere(codes == code)]
        listed = " ".join(places[:5]) + (" ..." if places[5:] else "")
        lines.append(f"{len(places)} of {codes.size} problems ({listed}): {Fault(code).message}")
    return "\n".join(lines)


def report_faults(fault: Array) -> None:
    """Raise for a single problem; in a batch, warn, since the other answers stand."""
    if fault.ndim == 0:
        if fault != 0:
            raise ValueError(Fault(int(fault)).message)
    elif text := describe_faults(fault):
        warnings.warn(f"NaN results, marked in `ok`, for {text}", RuntimeWarning, stacklevel=3)
