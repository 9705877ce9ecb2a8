"""The default test, whose level holds far into the tail for any p and any Σ. See `rotations`."""

from hdsdr.inference.rotation.rotations import Rotations

__all__ = ["Rotations"]
