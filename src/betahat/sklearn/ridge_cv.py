"""RidgeCV."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import linear_model
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import indexable

from betahat.api.inputs import Predictors
from betahat.array_types import Floats, Ints
from betahat.errors import BetahatError, warn
from betahat.estimation.fits import MemberEstimates
from betahat.estimation.penalised import fit_tuned, take_sample
from betahat.estimation.responses import leave_one_out_each, ridge_each, ridge_stack
from betahat.estimation.route import smaller_side
from betahat.estimation.sample import Sample
from betahat.numerics.penalty import Solutions
from betahat.numerics.ridge.stack import Stack
from betahat.numerics.solver import Data
from betahat.sklearn import inputs
from betahat.sklearn.estimator import Estimator, fit_penalised, store, store_coefficients
from betahat.sklearn.inputs import Training
from betahat.sklearn.parameters import RIDGE_RULES
from betahat.sklearn.ridge import Ridge
from betahat.tuning.folds import Folds, GivenFolds
from betahat.tuning.leave_one_out import residuals_of_rows

_MOST_RESIDUALS = 2**24  # held at once


class RidgeCV(Estimator, linear_model.RidgeCV):
    """`Ridge` at the best of `alphas`, from one decomposition for each training set.

    Args:
        alphas: The penalties to choose from.
        fit_intercept: Whether to fit an intercept, which is not penalised.
        scoring: A scorer or its name. None means the squared error, or R² with `cv`.
        cv: A number of folds, a splitter, or pairs of training and test rows. None leaves out
            one row at a time, which costs no more than one fit.
        store_cv_results: Whether to keep `cv_results_`. It needs cv=None.
        alpha_per_target: Whether each response gets its own alpha. It needs cv=None.
        gcv_mode: This steers scikit-learn's solver, and has no effect.

    Attributes:
        alpha_, best_score_: The alpha that was chosen, and its score.
        cv_results_: For each row, response and alpha, the squared error when the row is left out;
            with `scoring`, the prediction.
        coef_, intercept_, n_features_in_, feature_names_in_: As for `LinearRegression`.
        result_: The betahat fit; a sequence of them for several responses.

    Example:
        >>> import pandas as pd
        >>> from betahat.sklearn import RidgeCV
        >>> homes = pd.read_csv("homes.csv")
        >>> RidgeCV(alphas=[1, 100, 1e4]).fit(homes[["area", "age"]], homes["price"]).alpha_
        100.0
    """

    def fit(
        self, X: Predictors, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: Any
    ) -> Self:
        """Choose alpha, fit all the rows with it, and return the model.

        The arguments are those of `LinearRegression.fit`. With metadata routing, `params` reach
        `cv` and the scorer.
        """
        training = inputs.read(self, X, y, sample_weight, RIDGE_RULES)
        alphas = inputs.read_alphas(self.alphas, "alphas", allow_zero=self.cv is not None)
        routed = inputs.routed(self, sample_weight, params)
        scoring = self._scoring(training, routed)
        if self.cv is None:
            estimates = self._leave_one_out(training, alphas, scoring)
        else:
            estimates = self._cross_validate(X, y, alphas, scoring, routed)
        store(self, estimates, training)
        return self

    def _scoring(self, training: Training, routed: Any) -> "_Scoring":
        if self.scoring is None and self.cv is None:
            return _Scoring(None, {}, training)
        scorer = check_scoring(self, "r2" if self.scoring is None else self.scoring)
        params = {} if routed is None else routed["scorer"]["score"]
        if routed is None and training.source.w is not None:
            if self.cv is None or _takes_weights(scorer):
                params = {"sample_weight": training.source.w}
            else:
                warn(f"The scorer {scorer} takes no sample_weight, so its scores are unweighted.")
        return _Scoring(scorer, params, training)

    def _leave_one_out(
        self, training: Training, alphas: Floats, scoring: "_Scoring"
    ) -> MemberEstimates:
        source, n = training.source, len(training.Y)
        if n == 1:
            raise BetahatError("Leave-one-out cannot choose alpha from 1 sample. Use Ridge.")
        sample = _sample_to_decompose(training)
        objective = inputs.ridge_options().objective(sample)
        needs_residuals = scoring.scorer is not None or self.store_cv_results
        if training.count == 1 and isinstance(source.X, np.ndarray) and not needs_residuals:
            fit = fit_tuned(sample, objective, alphas, "min", 0)
            assert fit.curve is not None
            self.alpha_: Any = fit.lam
            self.best_score_: Any = -fit.curve.mean.min() * sample.weight / n
            return MemberEstimates.of([fit])
        if training.count > 1 and not needs_residuals:
            found = sample.with_enough_digits(
                lambda own: leave_one_out_each(own, objective, alphas)
            )
            if found is not None:
                errors = np.array([curve.mean for curve in found[1]]).T * sample.weight / n
                self._choose(alphas, -errors if self.alpha_per_target else -errors.mean(axis=1))
                chosen, stack = np.full(training.count, self.alpha_), found[0]
                if stack.spectrum.floor() > chosen.min() * objective.lam_scale:
                    stack = ridge_stack(sample, objective, chosen.min())
                return ridge_each(sample, objective, stack, chosen)
        stack, scores, stored = ridge_stack(sample, objective, alphas.min()), [], []
        at_once = max(_MOST_RESIDUALS // training.Y.size, 1)
        for start in range(0, len(alphas), at_once):
            lams = alphas[start : start + at_once] * objective.lam_scale
            for residuals in residuals_of_rows(stack, lams, source, sample.weight).mT:
                score, values = scoring.of_left_out(residuals, self.alpha_per_target)
                scores.append(score)
                if self.store_cv_results:
                    stored.append(values[:, 0] if training.flat else values)
        if self.store_cv_results:
            self.cv_results_ = np.stack(stored, axis=-1, dtype=source.X.dtype)
        self._choose(alphas, np.array(scores))
        return ridge_each(sample, objective, stack, np.full(training.count, self.alpha_))

    def _cross_validate(
        self, X: Any, y: Any, alphas: Floats, scoring: "_Scoring", routed: Any
    ) -> MemberEstimates:
        for option in ("store_cv_results", "alpha_per_target"):
            if getattr(self, option):
                raise BetahatError(f"cv!=None and {option}=True are incompatible. Drop either.")
        training = scoring.training
        X, y = indexable(X, y)
        params = {} if routed is None else routed["splitter"]["split"]
        folds = GivenFolds.of(check_cv(self.cv).split(X, y, **params), len(training.Y), "cv")

        def mean_scores(sample: Sample) -> Floats:
            assert sample.splits is not None
            penalty, scores = inputs.ridge_options().objective(sample).penalty, []
            training_sets: Iterator[Data] = sample.splits.training_sets()
            for data, test in zip(training_sets, folds.tests, strict=True):
                lams = alphas / data.weight  # alpha stays as it is, whatever the number of rows
                stack = Stack.of(data, penalty, lams.min())
                fits = [stack.solutions(np.full(training.count, lam)) for lam in lams]
                scores.append(scoring.of_test_rows(X, y, np.asarray(test), alphas, fits))
            return np.asarray(np.mean(scores, axis=0))

        self._choose(alphas, _sample_to_decompose(training, folds).with_enough_digits(mean_scores))
        return fit_penalised(training, inputs.ridge_options(), self.alpha_)

    def _choose(self, alphas: Floats, scores: Floats) -> None:
        """Take the first of the best scores, which are by alpha, and perhaps then by response."""
        if np.isnan(scores).any():
            warn("Some alphas have an undefined score, and count as the worst.")
        best = np.where(np.isnan(scores), -np.inf, scores).argmax(axis=0)
        self.alpha_ = alphas[best] if best.ndim else float(alphas[best])
        self.best_score_ = np.fmax.reduce(scores)


@dataclass(frozen=True)
class _Scoring:
    scorer: Any  # None for minus the mean of weight × squared error
    params: Mapping[str, Any]
    training: Training

    def of_left_out(self, residuals: Floats, per_target: bool) -> tuple[Any, Floats]:
        """Return the score, or one for each response, and the (n, k) values that it is of."""
        Y, weights = self.training.Y, self.training.source.w
        per_target = per_target and self.training.count > 1
        if self.scorer is None:
            errors = residuals * residuals
            if weights is not None:
                errors *= weights[:, None]
            return -errors.mean(axis=0 if per_target else None), errors
        predicted = Y - residuals

        def score(at: int | slice) -> Any:
            return self.scorer(_Echo(), predicted[:, at], Y[:, at], **self.params)

        if per_target:
            return [score(j) for j in range(self.training.count)], predicted
        return score(0 if self.training.flat else slice(None)), predicted

    def of_test_rows(
        self, X: Any, y: Any, rows: Ints, alphas: Floats, fits: list[Solutions]
    ) -> list[float]:
        """Return the score of each alpha's fit. The scorer sees X and y as the user gave them."""
        X, y = self._rows_of(X, rows), self._rows_of(y, rows)
        params = {name: self._rows_of(value, rows) for name, value in self.params.items()}
        return [self.scorer(model, X, y, **params) for model in map(self._ridge, alphas, fits)]

    def _rows_of(self, values: Any, rows: Ints) -> Any:
        if isinstance(values, str) or np.shape(values)[:1] != (len(self.training.Y),):
            return values
        if isinstance(values, list | tuple):
            return [values[row] for row in rows]
        if hasattr(values, "take") and not isinstance(values, np.ndarray):  # pandas and Arrow
            return values.take(rows)
        return values[rows]

    def _ridge(self, alpha: float, fit: Solutions) -> Ridge:
        coding = self.training.source.coding
        ridge = Ridge(alpha, fit_intercept=coding.intercept)
        store_coefficients(ridge, fit.intercept, fit.coef, self.training)
        ridge.n_features_in_ = coding.width
        if coding.given_names is not None:
            ridge.feature_names_in_ = np.array(coding.given_names, object)
        return ridge


class _Echo(RegressorMixin, BaseEstimator):
    """Lets a scorer, which wants an estimator and its input, score predictions already made."""

    def predict(self, predictions: Floats) -> Floats:
        return predictions


def _sample_to_decompose(training: Training, folds: Folds | None = None) -> Sample:
    return take_sample(training.source, smaller_side(*training.source.X.shape), folds)


def _takes_weights(scorer: Any) -> bool:
    if hasattr(scorer, "set_score_request"):  # its own signature accepts them for any metric
        return "sample_weight" in scorer.get_metadata_routing().score.requests
    return "sample_weight" in inspect.signature(scorer).parameters
