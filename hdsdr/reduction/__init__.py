"""Sufficient dimension reduction: the few combinations of predictors that carry a response."""

from hdsdr.reduction.distance import subspace_distance
from hdsdr.reduction.estimators import OLS, PHD, SAVE, SIR, DirectionalRegression
from hdsdr.reduction.regressor import SingleIndexRegressor

__all__ = [
    "OLS",
    "PHD",
    "SAVE",
    "SIR",
    "DirectionalRegression",
    "SingleIndexRegressor",
    "subspace_distance",
]
