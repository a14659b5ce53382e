"""Set the fitted attributes that all the estimators share, in scikit-learn's shapes and types."""

from typing import Any

from betahat.array_types import Floats
from betahat.model.responses.estimates import Estimates
from betahat.model.responses.problem import Problem


def store(estimator: Any, estimates: Estimates, problem: Problem, flat: bool) -> None:
    store_coefficients(estimator, estimates.intercept, estimates.coef, problem, flat)
    estimator.result_ = estimates.fits[0] if problem.count == 1 else estimates.fits


def store_coefficients(
    estimator: Any, intercept: Floats, coef: Floats, problem: Problem, flat: bool
) -> None:
    """The work is done in float64, and rounded here if X is float32."""
    estimator.coef_ = per_response(coef, problem)
    intercept = intercept.astype(problem.X.dtype, copy=False)
    estimator.intercept_ = (intercept[0] if flat else intercept) if problem.intercept else 0.0


def per_response(values: Floats, problem: Problem) -> Any:
    """Return values in the type of X, without their leading axis if there is one response."""
    values = values.astype(problem.X.dtype, copy=False)
    return values[0] if problem.count == 1 else values
