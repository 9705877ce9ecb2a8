"""Pictures of results. Each draws into a given `ax`, or a new figure, and returns it."""

from typing import Any

from hdsdr.plot import growth, reduction
from hdsdr.plot.growth import curves, differences
from hdsdr.plot.reduction import eigenvalues, scatter_matrix, sufficient

__all__ = ["curves", "differences", "eigenvalues", "residuals", "scatter_matrix", "sufficient"]


def residuals(model: Any, X: Any = None, y: Any = None, *, ax: Any = None) -> Any:
    """Residuals that should show no pattern.

    `residuals(fit)` draws a growth curve's against time, with their mean in each group.
    `residuals(model, X, y)` draws a regression's or a reducer's against its fitted values.
    """
    if X is None and y is None and not hasattr(model, "fit"):
        return growth.residuals(model, ax=ax)
    if X is None or y is None:
        raise ValueError("the residuals of a scikit-learn model need both X and y")
    return reduction.residuals(model, X, y, ax=ax)
