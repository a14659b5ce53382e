"""ElasticNetCV and LassoCV."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import linear_model
from sklearn.model_selection import check_cv
from sklearn.utils import column_or_1d

from betahat.api.inputs import Predictors
from betahat.array_types import Floats
from betahat.errors import BetahatError
from betahat.estimation.fits import MemberEstimates
from betahat.estimation.penalised import first_pass, fit_at, warn_if_uncertified
from betahat.estimation.sample import Sample
from betahat.sklearn import inputs
from betahat.sklearn.elastic_net import alpha_grid, enet_path, lasso_path, store_with_gaps
from betahat.sklearn.estimator import Estimator
from betahat.sklearn.least_norm import with_least_norm
from betahat.sklearn.parameters import TUNING_RULES
from betahat.tuning.cross_validation import fold_errors
from betahat.tuning.curve import Curve
from betahat.tuning.folds import GivenFolds


class ElasticNetCV(Estimator, linear_model.ElasticNetCV):
    """`ElasticNet` at the alpha and l1_ratio of least cross-validated squared error.

    Args:
        l1_ratio: The lasso's share of the penalty, or a list to choose from.
        alphas: The alphas to choose from, or their number.
        eps: For a number of alphas, the smallest over the largest, which selects nothing.
        cv: A number of folds, a splitter, or pairs of training and test rows. None means 5.
        fit_intercept, positive: As for `ElasticNet`.
        precompute, max_iter, tol, copy_X, verbose, n_jobs, random_state, selection: These steer
            scikit-learn's solver, and have no effect.

    Attributes:
        alpha_, l1_ratio_: What was chosen.
        alphas_: The alphas that were tried, with a row for each l1_ratio if their grids differ.
        mse_path_: The error of each l1_ratio, alpha and split, without axes of length 1.
        coef_, intercept_, dual_gap_, n_iter_, n_features_in_, feature_names_in_: As for
            `ElasticNet`.
        result_: The betahat fit, with its `cv` curve and `path`.

    Example:
        >>> import pandas as pd
        >>> from betahat.sklearn import ElasticNetCV
        >>> homes = pd.read_csv("homes.csv")
        >>> ElasticNetCV(l1_ratio=[0.5, 1]).fit(homes[["area", "age"]], homes["price"]).l1_ratio_
        1.0
    """

    path = staticmethod(enet_path)

    def fit(
        self, X: Predictors, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: Any
    ) -> Self:
        """Choose the penalty, fit all the rows with it, and return the model.

        The arguments are those of `LinearRegression.fit`, for one response. With metadata
        routing, `params` reach `cv`.
        """
        self.l1_ratio_ = _tune(self, X, y, sample_weight, params, self.l1_ratio)
        return self


class LassoCV(Estimator, linear_model.LassoCV):
    """`Lasso` at the alpha of least cross-validated squared error.

    This is `ElasticNetCV` at l1_ratio=1, and has its other parameters and attributes.

    Example:
        >>> import pandas as pd
        >>> from betahat.sklearn import LassoCV
        >>> homes = pd.read_csv("homes.csv")
        >>> LassoCV().fit(homes[["area", "age"]], homes["price"]).coef_.round(1)
        array([ 1.9, -0.8])
    """

    path = staticmethod(lasso_path)

    def fit(
        self, X: Predictors, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: Any
    ) -> Self:
        """Choose alpha, fit all the rows with it, and return the model, as `ElasticNetCV.fit`."""
        _tune(self, X, y, sample_weight, params, 1.0)
        return self


def _tune(
    model: Any, X: Any, y: Any, sample_weight: Any, params: Mapping[str, Any], l1_ratios: Any
) -> float:
    """Fit `model`, and return the l1_ratio that was chosen."""
    training = inputs.read(model, X, y, sample_weight, TUNING_RULES)
    if training.count > 1:
        raise BetahatError(f"For multi-task outputs, use MultiTask{type(model).__name__}.")
    source, positive = training.source, model.positive
    y = source.y if training.flat else column_or_1d(training.Y, warn=True)
    routed = inputs.routed(model, sample_weight, params)
    metadata = {} if routed is None else routed["splitter"]["split"]
    folds = GivenFolds.of(check_cv(model.cv).split(source.X, y, **metadata), len(y), "cv")
    sample = first_pass(source, inputs.lasso_options(1.0, positive), folds)

    ratios = inputs.read_alphas(l1_ratios, "l1_ratio").tolist()
    objectives = [inputs.lasso_options(ratio, positive).objective(sample) for ratio in ratios]
    grids = np.array([alpha_grid(sample, model.alphas, model.eps, x, positive) for x in ratios])

    def errors_of(sample: Sample) -> Floats:
        assert sample.splits is not None
        each = zip(objectives, grids, strict=True)
        return np.array([fold_errors(sample.splits, own.solver, grid) for own, grid in each])

    errors = sample.with_enough_digits(errors_of)  # by l1_ratio, split and alpha
    mix, step = np.unravel_index(errors.mean(axis=1).argmin(), grids.shape)
    model.alpha_, model.mse_path_ = grids[mix, step], errors.mT.squeeze()
    model.alphas_ = grids if len(grids) > 1 and isinstance(model.alphas, Integral) else grids[0]

    fit = fit_at(Sample(sample.rows, sample.data), objectives[mix], float(model.alpha_))
    warn_if_uncertified(fit.solution, fit.objective)
    with np.errstate(invalid="ignore"):  # one split has no standard error
        curve = Curve.of_folds(grids[mix].copy(), errors[mix], np.ones(len(folds.tests)))
    estimates = with_least_norm(MemberEstimates.of([replace(fit, curve=curve)]))
    store_with_gaps(model, estimates, replace(training, flat=True))
    return float(ratios[mix])
