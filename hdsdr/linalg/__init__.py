"""The scatter pseudo-inverse S⁺ and the symmetric eigensolver."""

from hdsdr.linalg.scatter import ScatterPinv, scatter_pinv
from hdsdr.linalg.symmetric import pinvh

__all__ = ["ScatterPinv", "pinvh", "scatter_pinv"]
