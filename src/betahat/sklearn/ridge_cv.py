"""RidgeCV."""

import inspect
import warnings
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import indexable

from betahat.array_types import Floats
from betahat.errors import BetahatError, BetahatWarning
from betahat.estimation.responses.estimates import Estimates
from betahat.estimation.responses.penalised import estimates_of, fit_each
from betahat.estimation.responses.problem import Problem
from betahat.estimation.responses.ridge_tuning import RidgeGrid, tuned_alone
from betahat.sklearn import inputs, outputs
from betahat.sklearn.adapter import Adapter
from betahat.sklearn.ridge_scores import Scoring


class RidgeCV(Adapter, linear_model.RidgeCV):
    """Ridge at the best of `alphas`, by leave-one-out or by `cv`, from one decomposition a fold.

    The parameters and attributes are those of `sklearn.linear_model.RidgeCV`. `gcv_mode` has no
    effect. `result_` is the betahat fit.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit to dense or sparse X. With metadata routing, `params` reach `cv` and the scorer."""
        problem, flat = inputs.read(self, X, y, sample_weight)
        alphas = inputs.read_alphas(self.alphas, "alphas", allow_zero=self.cv is not None)
        routed = inputs.routed(self, sample_weight, params)
        scoring = self._scoring(problem, flat, routed)
        if self.cv is None:
            estimates = self._leave_one_out(problem, alphas, scoring)
        else:
            estimates = self._cross_validate(X, y, alphas, scoring, routed)
        outputs.store(self, estimates, problem, flat)
        return self

    def _scoring(self, problem: Problem, flat: bool, routed: Any) -> Scoring:
        if self.scoring is None and self.cv is None:
            return Scoring(None, {}, problem, flat)
        scorer = check_scoring(self, "r2" if self.scoring is None else self.scoring)
        params = {} if routed is None else routed["scorer"]["score"]
        if routed is None and problem.weights is not None:
            if self.cv is None or _takes_weights(scorer):
                params = {"sample_weight": problem.weights}
            else:
                _warn(f"The scorer {scorer} takes no sample_weight, so its scores are unweighted.")
        return Scoring(scorer, params, problem, flat)

    def _leave_one_out(self, problem: Problem, alphas: Floats, scoring: Scoring) -> Estimates:
        if len(problem.Y) == 1:
            raise BetahatError("Leave-one-out cannot choose alpha from 1 sample. Use Ridge.")
        plain = scoring.scorer is None and not self.store_cv_results
        if plain and (fit := tuned_alone(problem, alphas)) and fit.curve:
            mean_weight = 1.0 if problem.weights is None else problem.weights.mean()
            self.alpha_: Any = fit.lam
            self.best_score_: Any = -fit.curve.mean.min() * mean_weight
            return estimates_of([fit])
        grid, scores, stored = RidgeGrid(problem, alphas), [], []
        for residuals in grid.left_out_residuals():
            score, values = scoring.of_left_out(
                residuals, self.alpha_per_target and problem.count > 1
            )
            scores.append(score)
            if self.store_cv_results:
                stored.append(values[:, 0] if scoring.flat else values)
        if self.store_cv_results:
            self.cv_results_ = np.stack(stored, axis=-1, dtype=problem.X.dtype)
        return grid.estimates(self._choose(alphas, np.array(scores), problem))

    def _cross_validate(
        self, X: Any, y: Any, alphas: Floats, scoring: Scoring, routed: Any
    ) -> Estimates:
        for option in ("store_cv_results", "alpha_per_target"):
            if getattr(self, option):
                raise BetahatError(f"cv!=None and {option}=True are incompatible. Drop either.")
        problem, (X, y) = scoring.problem, indexable(X, y)
        params = {} if routed is None else routed["splitter"]["split"]
        splits = inputs.read_splits(check_cv(self.cv).split(X, y, **params), problem)
        chosen = self._choose(alphas, scoring.of_splits(X, y, splits, alphas), problem)
        return fit_each(problem.sampled(problem.request("ridge", 0.0, False)), chosen)

    def _choose(self, alphas: Floats, scores: Floats, problem: Problem) -> Floats:
        """Take the first of the best scores, which are (L,) or (L, k). Return k alphas."""
        if np.isnan(scores).any():
            _warn("Some alphas have an undefined score, and count as the worst.")
        best = np.where(np.isnan(scores), -np.inf, scores).argmax(axis=0)
        self.alpha_ = alphas[best] if best.ndim else float(alphas[best])
        self.best_score_ = np.fmax.reduce(scores)
        return np.resize(self.alpha_, problem.count)


def _takes_weights(scorer: Any) -> bool:
    metric = getattr(scorer, "_score_func", scorer)  # a scorer object accepts them for any metric
    return "sample_weight" in inspect.signature(metric).parameters


def _warn(message: str) -> None:
    warnings.warn(message, BetahatWarning, stacklevel=4)
