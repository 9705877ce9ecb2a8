"""The terms of an extended model, checked and cut into strata on the host."""

from functools import partial
from itertools import pairwise, takewhile
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from hdsdr.backend.arrays import Array, to_host
from hdsdr.design.between import Design, build_design
from hdsdr.design.columns import orthonormalize
from hdsdr.design.functions import Basis
from hdsdr.design.within import build_basis


class Term(NamedTuple):
    """Bᵢ = to_raw @ (the curves of the first design, in the orthonormal basis) @ columns′."""

    to_raw: Array
    columns: Array
    names: list[str]
    groups: list[str]


class Stratum(NamedTuple):
    size: int
    """How many leading functions of the joint basis its mean may use."""
    contrasts: Array
    """Turn the first design's means into orthonormal coordinates of this stratum."""
    projector: Array
    """Keeps this stratum's part of those means."""


def nest(
    first: Design, later: list[Any], bases: list[Any], times: Any, n: int, p: int
) -> tuple[Design, Basis, list[Term], list[Stratum]]:
    designs = [first, *(build_design(_marked(x), None, n, p, equal_cov=True) for x in later)]
    basis, sizes = _joint_basis(bases, times, n, p)

    strata = []
    for i, (outer, inner) in enumerate(pairwise([*designs, None])):
        assert outer is not None
        space = outer.orthonormal
        if inner is not None:
            overlap = space.T @ inner.orthonormal
            if not np.allclose(space @ overlap, inner.orthonormal, rtol=0, atol=1e-9):
                raise ValueError(
                    f"the designs are not nested: design {i + 2} is not within the span of design "
                    f"{i + 1}. List the terms from the fullest design to the smallest"
                )
            space = space @ np.linalg.qr(overlap, mode="complete")[0][:, overlap.shape[1] :]
        if space.size:
            contrasts = space.T @ first.matrix
            strata.append(Stratum(sizes[i], contrasts, first.solver @ space @ contrasts))
    parts = [
        Term(
            basis.to_raw[low:high],
            design.solver @ first.matrix,
            list(basis.names[low:high]),
            design.names,
        )
        for design, (low, high) in zip(designs, pairwise([0, *sizes]), strict=True)
    ]
    return first, basis, parts, strata


def _marked(design: Any) -> Any:
    """A vector that marks some subjects is one column, not the labels of two groups."""
    values = to_host(design)
    column = values.shape[1:] == (1,) and values.dtype.kind in "iub"
    marks = values.ndim == 1 and values.dtype.kind in "bf" and np.isin(values, (0, 1)).all()
    if not (column or marks):
        return design
    if hasattr(design, "columns"):
        return design.astype(float)
    import pandas as pd

    return pd.DataFrame({"marked subjects": values.ravel() * 1.0})


def _joint_basis(bases: list[Any], times: Any, n: int, p: int) -> tuple[Basis, list[int]]:
    """All terms' functions in order, and how many there are up to each term."""
    degrees = list(takewhile(lambda basis: isinstance(basis, Integral), bases))
    matrices = bases[len(degrees) :]
    if any(np.ndim(basis) == 0 for basis in matrices) or sorted(set(degrees)) != degrees:
        raise ValueError("bases given as degrees must come first, and must increase")
    blocks = [build_basis(basis, times, n, p) for basis in degrees[-1:] + matrices]
    counts = np.cumsum([len(block.names) for block in blocks]).tolist()
    sizes = [degree + 1 for degree in degrees[:-1]] + counts
    names = [name for block in blocks for name in block.names]
    names = [f"basis{j + 1}" if name.startswith("basis") else name for j, name in enumerate(names)]
    columns = np.hstack([block.orthonormal for block in blocks])
    orthonormal, inverse = orthonormalize(columns, "the joint basis of the terms", names)
    by_block = np.split(inverse, counts[:-1])
    to_raw = np.vstack([block.to_raw @ rows for block, rows in zip(blocks, by_block, strict=True)])
    functions = [block.evaluate for block in blocks]
    evaluate = partial(_joined, functions, inverse) if all(functions) else None
    return Basis(orthonormal, to_raw, names, blocks[0].times, evaluate), sizes


def _joined(functions: list[Any], inverse: np.ndarray, times: np.ndarray) -> np.ndarray:
    return np.hstack([function(times) for function in functions]) @ inverse
