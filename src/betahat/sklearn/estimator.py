"""What the estimators share: their tags, the fit at given alphas, and the fitted attributes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from betahat.api.models import result_of
from betahat.array_types import Floats
from betahat.estimation.fits import MemberEstimates
from betahat.estimation.objective import PenaltyOptions
from betahat.estimation.penalised import first_pass
from betahat.estimation.responses import penalised_each
from betahat.sklearn.inputs import Training
from betahat.sklearn.least_norm import with_least_norm

_MOST_SHOWN = 10


class Estimator(BaseEstimator):
    """The base of betahat's estimators, beside their namesakes in scikit-learn."""

    def __sklearn_tags__(self) -> Any:
        """Every option takes sparse input, and fitted attributes are always NumPy's."""
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.array_api_support = True, False
        return tags


class FitSequence(Sequence[Any]):
    """The `result_` of several responses: a betahat fit for each."""

    def __init__(self, estimates: MemberEstimates, responses: range) -> None:
        self._estimates, self._responses = estimates, responses

    def __len__(self) -> int:
        return len(self._responses)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return FitSequence(self._estimates, self._responses[at])
        return result_of(self._estimates.fit(self._responses[at]))

    def __repr__(self) -> str:
        shown = [str(fit) for fit in self[:_MOST_SHOWN]]
        if len(self) > _MOST_SHOWN:
            shown.append(f"This shows the first {_MOST_SHOWN} of {len(self):,} responses.")
        return "\n\n".join(shown)


def fit_penalised(
    training: Training, options: PenaltyOptions, alphas: float | Floats
) -> MemberEstimates:
    """Fit every response at one alpha, or each at its own."""
    sample = first_pass(training.source, options)
    lams = np.full(training.count, alphas, np.float64)
    return with_least_norm(penalised_each(sample, options.objective(sample), lams))


def store(estimator: Any, estimates: MemberEstimates, training: Training) -> None:
    """Set `coef_`, `intercept_` and `result_`."""
    store_coefficients(estimator, estimates.beta[:, 0], estimates.beta[:, 1:], training)
    fits = FitSequence(estimates, range(training.count))
    estimator.result_ = fits[0] if training.count == 1 else fits


def store_coefficients(estimator: Any, intercept: Floats, coef: Floats, training: Training) -> None:
    estimator.coef_ = per_response(coef, training)
    estimator.intercept_ = 0.0
    if training.source.coding.intercept:
        intercept = intercept.astype(training.source.X.dtype)
        estimator.intercept_ = intercept[0] if training.flat else intercept


def per_response(values: Floats, training: Training) -> Any:
    """Return a copy in the type of X, without the leading axis if there is one response."""
    values = values.astype(training.source.X.dtype, order="C")
    return values[0] if training.count == 1 else values
