"""The Wishart distribution, singular case included."""

from hdsdr.wishart.distribution import Wishart

__all__ = ["Wishart"]
