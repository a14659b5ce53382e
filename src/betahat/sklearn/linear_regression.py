"""LinearRegression."""

from typing import Any, Self

import numpy as np
from sklearn import linear_model

from betahat.estimation.responses.least_squares import least_squares
from betahat.sklearn import inputs, outputs
from betahat.sklearn.adapter import Adapter


class LinearRegression(Adapter, linear_model.LinearRegression):
    """Minimise Σwᵢ(yᵢ − b₀ − xᵢ·b)², choosing the b of least norm if columns are collinear.

    The parameters and attributes are those of `sklearn.linear_model.LinearRegression`. `copy_X`,
    `tol` and `n_jobs` have no effect. `result_` is the betahat fit, with standard errors.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse X, and one or several responses."""
        problem, flat = inputs.read(self, X, y, sample_weight)
        estimates, design = least_squares(problem, bool(self.positive))
        outputs.store(self, estimates, problem, flat)
        if not flat:  # unlike the penalised estimators, this one keeps the axis of a column y
            self.coef_: Any = np.atleast_2d(self.coef_)
        if design is None:
            for stale in ("rank_", "singular_"):
                self.__dict__.pop(stale, None)
        else:
            self.rank_, self.singular_ = design.rank, design.singular_values.astype(problem.X.dtype)
        return self
