"""LinearRegression."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import linear_model

from betahat.api.inputs import Predictors
from betahat.array_types import Floats
from betahat.estimation.fits import MemberEstimates
from betahat.estimation.penalised import first_pass
from betahat.estimation.responses import ols_each, ridge_each, ridge_stack
from betahat.estimation.route import penalised_route
from betahat.sklearn import inputs
from betahat.sklearn.estimator import Estimator, fit_penalised, store
from betahat.sklearn.inputs import Training
from betahat.sklearn.least_norm import least_norm, rank_of_columns


class LinearRegression(Estimator, linear_model.LinearRegression):
    """Minimise Σwᵢ(yᵢ − b₀ − xᵢ·b)², choosing the b of least norm if columns are collinear.

    Args:
        fit_intercept: Whether to fit b₀.
        positive: Whether every slope must be at least 0.
        copy_X, tol, n_jobs: These steer scikit-learn's solvers, and have no effect.

    Attributes:
        coef_: The slopes, (p,), or (k, p) for a 2-D y.
        intercept_: b₀, for each response.
        rank_, singular_: The rank and singular values of X, centred and weighted. They are set
            only for dense X, without `positive`.
        n_features_in_, feature_names_in_: The number of columns, and a frame's names for them.
        result_: The betahat fit, with standard errors; a sequence of them for several responses.

    Example:
        >>> from betahat.sklearn import LinearRegression
        >>> model = LinearRegression().fit([[1], [3], [4]], [3.1, 10.5, 17.6])
        >>> model.coef_.round(2), model.result_.se.round(2)
        (array([4.67]), array([0.84]))
    """

    def fit(self, X: Predictors, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model, and return it.

        Args:
            X: The predictors, dense or sparse.
            y: The response, or a column for each of several.
            sample_weight: A weight for each row. A row of weight 0 is absent.

        Raises:
            ValueError: For a bad parameter, a NaN or an infinity, or a negative weight.
        """
        training = inputs.read(self, X, y, sample_weight)
        for stale in ("rank_", "singular_"):
            self.__dict__.pop(stale, None)
        if self.positive:
            estimates = fit_penalised(training, inputs.lasso_options(1.0, positive=True), 0.0)
        elif penalised_route(training.source, closed_form=True) == "tall":
            estimates = self._fit_tall(training)
        elif isinstance(training.source.X, np.ndarray):
            estimates = self._fit_wide(training)
        else:
            estimates = fit_penalised(training, inputs.ridge_options(), 0.0)
        store(self, estimates, training)
        if not training.flat:  # unlike the penalised estimators, this keeps the axis of a column y
            self.coef_: Any = np.atleast_2d(self.coef_)
        return self

    def _fit_tall(self, training: Training) -> MemberEstimates:
        X = training.source.X
        estimates = ols_each(first_pass(training.source, inputs.ridge_options()))
        first = estimates.fit(0)
        rank = rank_of_columns(first)
        if isinstance(X, np.ndarray):
            self._describe(X, rank, np.linalg.svd(first.solution.coordinates, compute_uv=False))
        if rank == X.shape[1]:
            return estimates
        beta = [least_norm(estimates.fit(j)) for j in range(training.count)]
        return replace(estimates, beta=np.array(beta))

    def _fit_wide(self, training: Training) -> MemberEstimates:
        """Ridge at λ = 0 gives the least norm."""
        options = inputs.ridge_options()
        sample = first_pass(training.source, options)
        objective = options.objective(sample)
        stack = ridge_stack(sample, objective, 0.0)
        singular = np.sqrt(stack.spectrum.d * sample.weight)
        self._describe(training.source.X, int(np.count_nonzero(singular)), singular)
        return ridge_each(sample, objective, stack, np.zeros(training.count))

    def _describe(self, X: Floats, rank: int, singular: Floats) -> None:
        self.rank_, self.singular_ = rank, np.zeros(min(X.shape), X.dtype)
        falling = np.sort(singular)[::-1][: min(X.shape)]
        self.singular_[: len(falling)] = falling
