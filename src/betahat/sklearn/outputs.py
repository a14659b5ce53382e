"""Set the fitted attributes that all the estimators share, in scikit-learn's shapes and types."""

from collections.abc import Sequence
from typing import Any

from betahat.api.models import result_of
from betahat.array_types import Floats
from betahat.estimation.responses.estimates import Estimates
from betahat.estimation.responses.problem import Problem

_MOST_SHOWN = 10


class Fits(Sequence[Any]):
    """A fit for each response."""

    def __init__(self, records: Sequence[Any]) -> None:
        self._records = records

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, at: Any) -> Any:
        return Fits(self._records[at]) if isinstance(at, slice) else result_of(self._records[at])

    def __repr__(self) -> str:
        shown = [str(fit) for fit in self[:_MOST_SHOWN]]
        if len(self) > _MOST_SHOWN:
            shown.append(f"This shows the first {_MOST_SHOWN} of {len(self):,} responses.")
        return "\n\n".join(shown)


def store(estimator: Any, estimates: Estimates, problem: Problem, flat: bool) -> None:
    store_coefficients(estimator, estimates.intercept, estimates.coef, problem, flat)
    estimator.result_ = Fits(estimates.fits)
    if problem.count == 1:
        estimator.result_ = estimator.result_[0]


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
