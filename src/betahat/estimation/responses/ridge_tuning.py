"""What choosing ridge's λ needs, with λ held fixed on the scale of the sum of squares."""

from collections.abc import Iterator

import numpy as np

from betahat.array_types import Floats
from betahat.estimation.penalised import fit_tuned
from betahat.estimation.penalised_record import PenalisedRecord
from betahat.estimation.responses import stacks
from betahat.estimation.responses.estimates import Estimates
from betahat.estimation.responses.problem import Problem, Samples
from betahat.tuning.leave_one_out import residuals_of_rows

_MOST_RESIDUALS = 2**24  # held at once


class RidgeGrid:
    """One decomposition of X, for a grid of λ."""

    def __init__(self, problem: Problem, lams: Floats) -> None:
        self._samples, self._lams = _samples(problem), lams
        self._parts = stacks.decomposed(self._samples, float(lams.min()))
        self._scaled_lams = lams * self._samples.objective.lam_scale

    def estimates(self, lams: Floats) -> Estimates:
        """Fit response j at `lams[j]`."""
        return stacks.ridge_estimates(self._samples, self._parts, lams)

    def coefficients(self) -> Iterator[tuple[Floats, Floats]]:
        """Yield at each λ the (k,) intercepts and the (k, p) slopes."""
        for lam in self._scaled_lams:
            found = stacks.solved(self._parts, np.full(self._samples.problem.count, lam))
            yield found.intercept, found.coef

    def left_out_residuals(self) -> Iterator[Floats]:
        """Yield at each λ the (n, k) residuals from the fits that leave out one row each."""
        problem, weight = self._samples.problem, self._samples.first.weight
        step = max(_MOST_RESIDUALS // problem.Y.size, 1)
        for start in range(0, len(self._lams), step):
            lams = self._scaled_lams[start : start + step]
            found = [
                residuals_of_rows(stack, lams, problem.source(responses), weight)
                for responses, stack in self._parts
            ]
            yield from (found[0] if len(found) == 1 else np.concatenate(found, axis=1)).mT


def tuned_alone(problem: Problem, lams: Floats) -> PenalisedRecord | None:
    """Choose by least leave-one-out error, keeping no residuals; None unless k = 1 and X dense."""
    if problem.count > 1 or not isinstance(problem.X, np.ndarray):
        return None
    samples = _samples(problem)
    return fit_tuned(samples.first, samples.objective, lams, "min", 0)


def _samples(problem: Problem) -> Samples:
    """Decompose the smaller side, however large and sparse X is."""
    n, p = problem.X.shape
    return Samples(problem, problem.request("ridge", 0.0, False), wide=p >= n)
