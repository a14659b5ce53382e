"""Ridge."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import linear_model

from betahat.api.inputs import Predictors
from betahat.errors import BetahatError
from betahat.sklearn import inputs
from betahat.sklearn.estimator import Estimator, fit_penalised, store
from betahat.sklearn.parameters import RIDGE_RULES


class Ridge(Estimator, linear_model.Ridge):
    """Minimise Σwᵢ(yᵢ − b₀ − xᵢ·b)² + alpha·‖b‖².

    Args:
        alpha: The penalty, or one for each response.
        fit_intercept: Whether to fit b₀, which is not penalised.
        positive: Whether every slope must be at least 0.
        copy_X, max_iter, tol, solver, random_state: These steer scikit-learn's solvers, and have
            no effect.

    Attributes:
        coef_, intercept_, n_features_in_, feature_names_in_: As for `LinearRegression`.
        n_iter_, solver_: 1 for each response, and the `solver` that was passed.
        result_: The betahat fit; a sequence of them for several responses.

    Example:
        >>> from betahat.sklearn import Ridge
        >>> Ridge(alpha=2).fit([[1], [3], [4]], [3.1, 10.5, 17.6]).coef_.round(2)
        array([3.27])
    """

    def fit(self, X: Predictors, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model, and return it. The arguments are those of `LinearRegression.fit`."""
        training = inputs.read(self, X, y, sample_weight, RIDGE_RULES)
        alphas = inputs.read_alphas(self.alpha, "alpha")
        if len(alphas) not in (1, training.count):
            raise BetahatError(
                "Number of targets and number of penalties do not correspond: "
                f"{len(alphas)} != {training.count}. Give one alpha, or one for each column of y."
            )
        store(self, fit_penalised(training, inputs.ridge_options(self.positive), alphas), training)
        self.n_iter_, self.solver_ = np.ones(training.count, np.int32), self.solver
        return self
