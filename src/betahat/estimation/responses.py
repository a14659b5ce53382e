"""Fit several responses from one sample. If it keeps its digits, one decomposition serves all."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np

from betahat.array_types import Floats
from betahat.estimation.fit import FitRecord
from betahat.estimation.objective import Objective
from betahat.estimation.ols import fit_sample, record_of
from betahat.estimation.ols_record import OlsRecord
from betahat.estimation.penalised import fit_at, warn_if_uncertified
from betahat.estimation.penalised_record import PenalisedRecord
from betahat.estimation.sample import Sample
from betahat.numerics import least_squares
from betahat.numerics.penalty import Solutions
from betahat.numerics.response_moments import solve_each
from betahat.numerics.ridge.stack import Stack

# Up to this many responses, a Cholesky factor for each costs less than a shared decomposition.
_FEW_RESPONSES = 8


@dataclass(frozen=True, eq=False)
class Estimates:
    """The coefficients of many fits. A fit that is not yet `made` is made when it is asked for."""

    beta: Floats  # (k, p + 1): each fit's `beta`
    made: Mapping[int, FitRecord]
    make: Callable[[int], FitRecord] | None = None

    @classmethod
    def of(cls, fits: Sequence[FitRecord]) -> "Estimates":
        return cls(np.array([fit.beta for fit in fits]), dict(enumerate(fits)))

    def fit(self, j: int) -> Any:
        if j in self.made:
            return self.made[j]
        assert self.make is not None
        return self.make(j)


def ols_each(sample: Sample) -> Estimates:
    """Fit least squares to each response of a sample of moments."""

    def alone(own: Sample, j: int) -> OlsRecord:
        return fit_sample(own)

    if sample.response_count <= _FEW_RESPONSES:
        return Estimates.of(list(sample.for_each(range(sample.response_count), alone).values()))
    found = solve_each(fit_sample(sample.response(0)).solution, sample.data)
    made = sample.for_each(np.flatnonzero(found.doubtful).tolist(), alone)
    for j, fit in made.items():
        found.coef[j] = fit.beta
    return Estimates(found.coef, made, partial(_sound_ols, sample))


def penalised_each(sample: Sample, objective: Objective, lams: Floats) -> Estimates:
    """Fit ridge or the lasso to each response, at its own λ."""

    def alone(own: Sample, j: int) -> PenalisedRecord:
        fit = fit_at(own, objective, float(lams[j]))
        warn_if_uncertified(fit.solution, objective)
        return fit

    tall = sample.rows.route == "tall"
    worth_sharing = len(lams) > _FEW_RESPONSES and lams.all() if tall else len(lams) > 1
    if worth_sharing and objective.solver.in_closed_form(sample.response(0).data):
        found = ridge_each(sample, objective, ridge_stack(sample, objective, lams.min()), lams)
        if not tall or _agree(found.beta[0], alone(sample.response(0), 0), sample.column_sds):
            return found
    return Estimates.of(list(sample.for_each(range(len(lams)), alone).values()))


def ridge_stack(sample: Sample, objective: Objective, least_lam: float) -> Stack:
    """Decompose X once, for every response and any λ down to `least_lam`."""
    smallest = least_lam * objective.lam_scale
    return sample.with_enough_digits(lambda own: Stack.of(own.data, objective.penalty, smallest))


def ridge_each(sample: Sample, objective: Objective, stack: Stack, lams: Floats) -> Estimates:
    """Solve each response of the sample's stack at its own λ."""
    found = stack.solutions(lams * objective.lam_scale)
    beta = np.column_stack((found.intercept, found.coef))
    make = partial(_solved_ridge, sample, objective, lams, found)
    if sample.rows.route == "tall":
        return Estimates(beta, {}, make)
    # These copy no moments, and a pickle of `make` would hold the rows.
    return Estimates(beta, {j: make(j) for j in range(len(lams))})


def _sound_ols(sample: Sample, j: int) -> FitRecord:
    own = sample.response(j)
    return record_of(own.rows, least_squares.solve(own.moments, own.rows.coding.intercept))


def _solved_ridge(
    sample: Sample, objective: Objective, lams: Floats, found: Solutions, j: int
) -> FitRecord:
    own = sample.response(j)
    solution = Solutions(*(getattr(found, field.name)[j : j + 1] for field in fields(Solutions)))
    return PenalisedRecord(own.rows, float(lams[j]), objective, solution, own)


def _agree(beta: Floats, direct: PenalisedRecord, column_sds: Floats) -> bool:
    """Whether a spectrum gave the slopes of a direct solve, to 11 digits.

    An SVD loses as many digits as X's condition number has, and a direct solve none.
    """
    error = np.abs((beta[1:] - direct.coef) * column_sds).max(initial=0)
    return bool(error < 1e-11 * np.abs(direct.coef * column_sds).max(initial=0))
