"""The scatter pseudo-inverse S⁺ and the symmetric eigensolver."""

from hdsdr.linalg.eigen import Eigenpairs, top_eigh
from hdsdr.linalg.scatter import ScatterPinv, scatter_pinv
from hdsdr.linalg.symmetric import pinvh

__all__ = ["Eigenpairs", "ScatterPinv", "pinvh", "scatter_pinv", "top_eigh"]
