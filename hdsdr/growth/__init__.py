"""The Growth Curve model, its extension, and MANOVA."""

from hdsdr.growth.curve import growth_curve
from hdsdr.growth.extended import ExtendedFit, extended_growth_curve
from hdsdr.growth.fit import GrowthCurveFit
from hdsdr.growth.selection import BasisChoice, select_basis
from hdsdr.growth.variance_analysis import ManovaResult, manova

__all__ = [
    "BasisChoice",
    "ExtendedFit",
    "GrowthCurveFit",
    "ManovaResult",
    "extended_growth_curve",
    "growth_curve",
    "manova",
    "select_basis",
]
