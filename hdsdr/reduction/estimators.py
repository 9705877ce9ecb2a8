"""The public reducers. Each is the shared pipeline with its own kernel."""

from typing import Any

from hdsdr.backend.checks import check_choice
from hdsdr.reduction.base import Reducer
from hdsdr.reduction.kernels import METHODS, Method
from hdsdr.reduction.model import Model


class SlicedReducer(Reducer):
    """A method that compares the predictors across slices of the response."""

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        n_slices: int | None = None,
        regularization: float | str = "auto",
        sparse: bool = False,
        cv: Any = 5,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.n_slices = n_slices
        self.regularization = regularization
        self.sparse = sparse
        self.cv = cv
        self.random_state = random_state


class SIR(SlicedReducer):
    """Sliced inverse regression: the directions in which the mean of X moves with y.

    It is the most accurate method for monotone links, and cannot see symmetric ones.

    Parameters
    ----------
    n_components : int or "auto"
        How many directions to keep. "auto" keeps `dimension_`, or one if that is 0.
    n_slices : int, optional
        As in R's dr; ties can change the number. By default about 0.8 √n, up to 10 for SIR and 5
        for SAVE and directional regression. Each class is always a slice of its own.
    regularization : float or "auto"
        Added to the diagonal of the correlation matrix; 0 is the classical method. "auto" is 0
        when n ≥ 10p, and otherwise chosen by cross-validation.
    sparse : bool
        Select predictors first, and fit on those.
    cv : int, splitter, or list of (train, test) indices
        The folds that choose the ridge. A number of folds is stratified by y.
    random_state : int, generator or None
        For permutations and the bootstrap.

    Attributes
    ----------
    components_ : (d, p) array
        Unit rows in the units of X, each with its largest entry positive.
    eigenvalues_ : array
        Of the kernel, largest in magnitude first: one for each dimension that X spans.
    dimension_ : int
        The first number of directions that a test at the 1% level accepts; 0 means no signal.
    n_components_ : int
    mean_ : (p,) array
    regularization_ : float
    support_ : (p,) NumPy mask of the predictors used
    slices_, n_slices_ : each row's slice, and how many there are

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 4))
    >>> sir = hdsdr.SIR().fit(X, np.exp(3 * X[:, 0] + 4 * X[:, 1]))
    >>> sir.dimension_, np.abs(sir.components_).round(1).tolist()
    (1, [[0.6, 0.8, 0.0, 0.0]])
    """

    def _method(self) -> Method:
        return METHODS["sir"]


class SAVE(SlicedReducer):
    """Sliced average variance estimation: the directions in which the spread of X moves with y.

    It sees links of any shape, but needs more rows than SIR for a monotone one. The parameters
    and attributes are those of `SIR`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(2000, 4))
    >>> save = hdsdr.SAVE().fit(X, np.abs(3 * X[:, 0] + 4 * X[:, 1]))
    >>> np.abs(save.components_).round(1).tolist()
    [[0.6, 0.8, 0.0, 0.0]]
    """

    def _method(self) -> Method:
        return METHODS["save"]


class DirectionalRegression(SlicedReducer):
    """Directional regression: the means and the spreads of the slices together.

    It is a good first choice when the shape of the link is unknown. The parameters and attributes
    are those of `SIR`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(2000, 4))
    >>> hdsdr.DirectionalRegression().fit(X, 2 * X[:, 0] + X[:, 1] ** 2).dimension_
    2
    """

    def _method(self) -> Method:
        return METHODS["dr"]


class PHD(Reducer):
    """Principal Hessian directions: those in which the mean of y curves.

    It sees symmetric links, and cannot see linear ones. The eigenvalues keep their signs, positive
    where the mean is convex; with several responses or classes they are root sums of squares.

    Parameters
    ----------
    kind : "residual" or "response"
        Weight the Hessian by the residuals of a linear fit, or by the centred response.

    The other parameters, and the attributes but for slices, are those of `SIR`.

    Examples
    --------
    >>> X, y = hdsdr.datasets.lecture_example(n=5000, rng=0)
    >>> np.abs(hdsdr.PHD().fit(X, y).components_).round(1).tolist()
    [[0.7, 0.7, 0.0]]
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        kind: str = "residual",
        regularization: float | str = "auto",
        sparse: bool = False,
        cv: Any = 5,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.kind = kind
        self.regularization = regularization
        self.sparse = sparse
        self.cv = cv
        self.random_state = random_state

    def _method(self) -> Method:
        check_choice(self.kind, "kind", ("residual", "response"))
        return METHODS[self.kind]


class OLS(Reducer):
    """The least squares direction, which is the index of any single-index model with a trend.

    It is always one direction: with several responses or classes, the best predicted one. The
    parameters, and the attributes but for slices, are those of `SIR`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 4))
    >>> ols = hdsdr.OLS().fit(X, np.tanh(0.3 * X[:, 0] + 0.4 * X[:, 1]))
    >>> np.abs(ols.components_).round(1).tolist()
    [[0.6, 0.8, 0.0, 0.0]]
    """

    n_components = 1

    def __init__(
        self,
        regularization: float | str = "auto",
        *,
        sparse: bool = False,
        cv: Any = 5,
        random_state: Any = 0,
    ) -> None:
        self.regularization = regularization
        self.sparse = sparse
        self.cv = cv
        self.random_state = random_state

    def _method(self) -> Method:
        return METHODS["ols"]

    def _most_directions(self, model: Model) -> int:
        return 1
