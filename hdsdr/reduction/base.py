"""The scikit-learn transformer that every method is."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from hdsdr.backend.arrays import Array, cast, computing_on
from hdsdr.backend.checks import check_choice, check_count, check_probability
from hdsdr.backend.random import seed_sequence
from hdsdr.blocks import Source
from hdsdr.reduction.bootstrap import intervals, ladle, resampled_directions
from hdsdr.reduction.dimension import PERMUTATIONS
from hdsdr.reduction.fit import Predictors
from hdsdr.reduction.inputs import (
    predictor_names,
    read_columns,
    read_data,
    read_predictors,
    read_settings,
)
from hdsdr.reduction.kernels import Method
from hdsdr.reduction.model import Model, project, signed_lengths
from hdsdr.reduction.response import Response
from hdsdr.reduction.results import CoordinateTest, DimensionTest, DirectionIntervals, Ladle
from hdsdr.reduction.summary import describe

LARGE_SAMPLE_FORMS = ("auto", "chi2", "corrected", "general", "independence")


class Reducer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A subclass gives its parameters and `_method`; the rest is the same for all."""

    n_components: int | str
    sparse: bool
    random_state: Any

    def _method(self) -> Method:
        raise NotImplementedError

    def _most_directions(self, model: Model) -> int:
        return model.fit.solution.most

    def fit(self, X: Any, y: Any) -> Self:
        """Find the directions.

        Parameters
        ----------
        X : (n, p) array, data frame, memory map, Zarr or Dask array, or `hdsdr.stream` of one
            Tests and resampling look at it again, so do not change it while you use them.
        y : (n,) or (n, q) numbers or class labels
        """
        predictors, response = read_data(self, X, y)
        with computing_on(predictors.source.like):
            return self._adopt(self._solve(predictors, response), predictors.source)

    def _solve(self, X: Predictors, y: Response) -> Model:
        wanted, settings = self.n_components, read_settings(self, self._method())
        if not (isinstance(wanted, str) and wanted == "auto"):
            check_count(wanted, "n_components, if not 'auto',")
        least = 1 if isinstance(wanted, str) else int(wanted)
        return Model.of(X, y, settings, seed_sequence(self.random_state), self.sparse * least)

    def _adopt(self, model: Model, source: Source) -> Self:
        """Set the fitted attributes, which takes a pass if X is wide."""
        wanted = self.n_components
        most = self._most_directions(model)
        count = max(model.dimension(), 1) if isinstance(wanted, str) else int(wanted)
        if count > most:
            raise ValueError(
                f"n_components={count}, but {self._method().name} can find at most {most} "
                "here: no more than the rank of X nor, for SIR, than one less than the slices"
            )
        self._mean, directions = model.directions(count)
        self._lengths = signed_lengths(directions)
        self._directions = directions / self._lengths
        self.components_ = cast(self._directions.mT, source.dtype)
        self.mean_ = cast(self._mean[0, :], source.dtype)
        self.eigenvalues_ = cast(model.eigenvalues(), source.dtype)
        scores = model.fit.solution.scores
        if scores.table is not None:
            self.slices_, self.n_slices_ = scores.rows[:, 0], scores.df + 1
        self.support_ = np.full(source.shape[1], model.sparse is None)
        if model.sparse is not None:
            self.support_[model.sparse.selection.columns] = True
        self._model, self.regularization_ = model, model.fit.ridge
        self.n_components_ = self._n_features_out = count
        return self

    @property
    def dimension_(self) -> int:
        """The estimated number of directions; 0 means no signal."""
        model = self._fitted()
        with computing_on(self._mean):
            return min(model.dimension(), self._most_directions(model))

    def transform(self, X: Any) -> Array:
        """The (n, d) indices `(X − mean_) @ components_.T`, on the device of X."""
        self._fitted()
        source = read_predictors(self, X, reset=False)
        with computing_on(source.like):
            return cast(project(source, self._mean, self._directions), source.dtype)

    def dimension_test(
        self,
        method: str = "auto",
        *,
        max_dimension: int | None = None,
        n_permutations: int = PERMUTATIONS,
    ) -> DimensionTest:
        """Test that there are m = 0, 1, ... directions, each against more.

        Parameters
        ----------
        method : "auto", "chi2", "corrected", "general", "independence" or "permutation"
            With n < 10p, "auto" permutes. Otherwise it is "chi2" for OLS and SIR, and for the
            others "corrected", which needs no normal predictors. `regularization=0` asks for the
            textbook method, so it gets "chi2" if n ≥ 5p. "general" and "independence" are the
            weighted forms of R's dr.
        max_dimension : int, optional
            The largest m: by default 4 for "corrected", "permutation" and sparse fits, else all.
        n_permutations : int
        """
        model = self._fitted()
        check_choice(method, "method", (*LARGE_SAMPLE_FORMS, "permutation"))
        check_count(n_permutations, "n_permutations")
        if max_dimension is not None:
            check_count(max_dimension, "max_dimension", least=0)
        count = None if max_dimension is None else max_dimension + 1
        with computing_on(self._mean):
            return model.dimension_test(method, count, n_permutations)

    def coordinate_test(self, columns: Any, method: str = "auto") -> CoordinateTest:
        """Test that some predictors add nothing to the others.

        Parameters
        ----------
        columns : a name or position, a list of them, or a mask
        method : "auto", "chi2", "corrected", "general", "independence" or "conditional"
            "auto" chooses as in `dimension_test`, with "conditional" in place of permutations.
        """
        model = self._fitted()
        check_choice(method, "method", (*LARGE_SAMPLE_FORMS, "conditional"))
        places, names = read_columns(self, columns), predictor_names(self)
        with computing_on(self._mean):
            return replace(
                model.coordinate_test(places, method), columns=[names[j] for j in places]
            )

    def ladle(self, n_resamples: int = 200) -> Ladle:
        """The ladle, an estimate of the dimension that needs no test. See its `.dimension`."""
        model = self._fitted()
        check_count(n_resamples, "n_resamples")
        with computing_on(self._mean):
            return ladle(model.fit, n_resamples, model.seed)

    def bootstrap(self, level: float = 0.95, *, n_resamples: int = 200) -> DirectionIntervals:
        """Standard errors and intervals for the entries of `components_`.

        They hold the ridge and the selected predictors fixed. So they show how much the estimate
        varies, but not how far a ridge has shrunk it.
        """
        model, directions = self._fitted(), self._directions
        check_probability(level, "level")
        check_count(n_resamples, "n_resamples", least=2)
        with computing_on(directions):
            draws = resampled_directions(model.fit, self.n_components_, n_resamples, model.seed)
            draws = draws if model.sparse is None else model.sparse.spread(draws)
            found = intervals(directions, draws / self._lengths, level)
            stderr, lower, upper = (cast(x.mT, self.components_.dtype) for x in found)
        names = predictor_names(self)
        return DirectionIntervals(self.components_, stderr, lower, upper, level, names)

    def summary(self) -> str:
        """The fit as printable text: what was fitted, how many directions there are, and which."""
        return describe(self, self._fitted().fit.solution)

    def _fitted(self) -> Model:
        if "_model" not in self.__dict__:
            check_is_fitted(self, "_model")
        return self._model

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
