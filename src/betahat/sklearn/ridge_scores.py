"""Score each of RidgeCV's alphas, on rows left out one at a time or on a splitter's test rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import _safe_indexing

from betahat.array_types import Floats
from betahat.estimation.responses.lasso_tuning import Split
from betahat.estimation.responses.problem import Problem
from betahat.estimation.responses.ridge_tuning import RidgeGrid
from betahat.sklearn import outputs
from betahat.sklearn.ridge import Ridge


@dataclass(frozen=True)
class Scoring:
    scorer: Any  # None for minus the mean of weight × squared error
    params: Mapping[str, Any]
    problem: Problem
    flat: bool

    def of_left_out(self, residuals: Floats, per_target: bool) -> tuple[Any, Floats]:
        """Return the score, or one for each response, and the (n, k) values that it is of."""
        Y, weights = self.problem.Y, self.problem.weights
        if self.scorer is None:
            errors = residuals * residuals
            if weights is not None:
                errors *= weights[:, None]
            return -errors.mean(axis=0 if per_target else None), errors
        predicted = Y - residuals

        def score(at: int | slice) -> Any:
            return self.scorer(_Echo(), predicted[:, at], Y[:, at], **self.params)

        if per_target:
            return [score(j) for j in range(self.problem.count)], predicted
        return score(0 if self.flat else slice(None)), predicted

    def of_splits(self, X: Any, y: Any, splits: Sequence[Split], alphas: Floats) -> Floats:
        """Return each alpha's mean score. The scorer sees X and y as the user gave them."""
        scores: Floats = np.mean([self._of_split(X, y, each, alphas) for each in splits], axis=0)
        return scores

    def _of_split(self, X: Any, y: Any, split: Split, alphas: Floats) -> list[float]:
        problem, (train, test) = self.problem, split
        weights = None if problem.weights is None else problem.weights[train]
        training = replace(problem, X=problem.X[train], Y=problem.Y[train], weights=weights)
        held_out = _safe_indexing(X, test), _safe_indexing(y, test)
        params = {name: self._rows_of(value, test) for name, value in self.params.items()}
        fits = zip(alphas, RidgeGrid(training, alphas).coefficients(), strict=True)
        return [self.scorer(self._ridge(a, *fit), *held_out, **params) for a, fit in fits]

    def _rows_of(self, value: Any, rows: Any) -> Any:
        per_row = not isinstance(value, str) and np.shape(value)[:1] == (len(self.problem.Y),)
        return _safe_indexing(value, rows) if per_row else value

    def _ridge(self, alpha: float, intercept: Floats, coef: Floats) -> Ridge:
        problem = self.problem
        ridge = Ridge(alpha, fit_intercept=problem.intercept)
        outputs.store_coefficients(ridge, intercept, coef, problem, self.flat)
        ridge.n_features_in_ = problem.X.shape[1]
        if problem.names is not None:
            ridge.feature_names_in_ = np.array(problem.names, object)
        return ridge


class _Echo(RegressorMixin, BaseEstimator):
    """Lets a scorer, which wants an estimator and its input, score predictions already made."""

    def predict(self, predictions: Floats) -> Floats:
        return predictions
