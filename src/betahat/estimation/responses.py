"""Fit several responses from one sample. If it keeps its digits, one decomposition serves all."""

from dataclasses import fields, replace
from functools import partial

import numpy as np

from betahat.array_types import Floats
from betahat.estimation.fit import FitRecord
from betahat.estimation.fits import Estimates
from betahat.estimation.objective import Objective
from betahat.estimation.ols import fit_sample, record_of
from betahat.estimation.ols_record import OlsRecord
from betahat.estimation.penalised import fit_at, fit_tuned, warn_if_uncertified
from betahat.estimation.penalised_record import PenalisedRecord
from betahat.estimation.route import least_squares_route
from betahat.estimation.rows import TrainingRows
from betahat.estimation.sample import Sample, take_moments
from betahat.estimation.standard_errors import CLASSICAL, CovarianceOptions
from betahat.numerics import least_squares
from betahat.numerics.penalty import Solutions
from betahat.numerics.response_moments import solve_each
from betahat.numerics.ridge.stack import Stack
from betahat.sources.block import Source

# Up to this many responses, a Cholesky factor for each costs less than a shared decomposition.
_FEW_RESPONSES = 8


def ols_each(sample: Sample, errors: CovarianceOptions = CLASSICAL) -> Estimates:
    """Fit least squares to each response of a sample of moments."""
    count = sample.response_count

    def alone(own: Sample, j: int) -> OlsRecord:
        return fit_sample(own, errors)

    if count <= _FEW_RESPONSES or errors.kind != "classical":
        return Estimates.of(list(sample.for_each(range(count), alone).values()))
    first = fit_sample(sample.response(0))
    found = solve_each(first.solution, sample.data)
    made = sample.for_each(np.flatnonzero(found.doubtful).tolist(), alone)
    for j, fit in made.items():
        found.coef[j] = fit.beta
    with np.errstate(all="ignore"):  # the doubtful may hold anything
        sigma, r2 = np.sqrt(found.rss / first.df_resid), 1 - found.rss / found.tss
        unit_errors = np.where(first.estimated, first.solution.std_errors(1.0), np.nan)
        std_errors = np.outer(sigma, unit_errors)
    n, df = np.full(count, first.n), np.full(count, first.df_resid)
    statistics = {"n": n, "df_resid": df, "sigma": sigma, "r2": r2}
    make, aliased = partial(_sound_ols, sample), np.tile(first.aliased, (count, 1))
    return Estimates(found.coef, made, make, statistics, std_errors, aliased)


def ols_together(
    source: Source, errors: CovarianceOptions
) -> tuple[TrainingRows, Estimates] | None:
    """Fit least squares to all the responses from one pass, unless the data is wide."""
    if least_squares_route(source) == "wide":
        return None
    sample = take_moments(source).for_fit("contrasts")
    return sample.rows, ols_each(sample, errors)


def tuned_each(
    sample: Sample, objective: Objective, lams: Floats | None, rule: str, seed: int
) -> Estimates:
    """Choose a λ for each response, and fit it there."""

    def alone(own: Sample, j: int) -> PenalisedRecord:
        fit = fit_tuned(own, objective, lams, rule, seed)
        warn_if_uncertified(fit.solution, objective)
        return fit

    return Estimates.of(list(sample.for_each(range(sample.response_count), alone).values()))


def penalised_each(sample: Sample, objective: Objective, lams: Floats, seed: int = 0) -> Estimates:
    """Fit ridge or the lasso to each response, at its own λ."""

    def alone(own: Sample, j: int) -> PenalisedRecord:
        fit = fit_at(own, objective, float(lams[j]))
        warn_if_uncertified(fit.solution, objective)
        return replace(fit, seed=seed)

    tall = sample.rows.route == "tall"
    worth_sharing = len(lams) > _FEW_RESPONSES and lams.all() if tall else len(lams) > 1
    if worth_sharing and objective.solver.in_closed_form(sample.response(0).data):
        found = ridge_each(
            sample, objective, ridge_stack(sample, objective, lams.min()), lams, seed
        )
        if not tall or _agree(found.beta[0], alone(sample.response(0), 0), sample.column_sds):
            return found
    return Estimates.of(list(sample.for_each(range(len(lams)), alone).values()))


def ridge_stack(sample: Sample, objective: Objective, least_lam: float) -> Stack:
    """Decompose X once, for every response and any λ down to `least_lam`."""
    smallest = least_lam * objective.lam_scale
    return sample.with_enough_digits(lambda own: Stack.of(own.data, objective.penalty, smallest))


def ridge_each(
    sample: Sample, objective: Objective, stack: Stack, lams: Floats, seed: int = 0
) -> Estimates:
    """Solve each response of the sample's stack at its own λ."""
    found = stack.solutions(lams * objective.lam_scale)
    beta = np.column_stack((found.intercept, found.coef))
    make = partial(_solved_ridge, sample, objective, lams, found, seed)
    if sample.rows.route == "tall":
        statistics = {"n": np.full(len(lams), sample.rows.n), "lam": lams, "r2": found.r2}
        return Estimates(beta, {}, make, statistics)
    # These copy no moments, and a pickle of `make` would hold the rows.
    return Estimates(beta, {j: make(j) for j in range(len(lams))})


def _sound_ols(sample: Sample, j: int) -> FitRecord:
    own = sample.response(j)
    return record_of(own.rows, least_squares.solve(own.moments, own.rows.coding.intercept))


def _solved_ridge(
    sample: Sample, objective: Objective, lams: Floats, found: Solutions, seed: int, j: int
) -> FitRecord:
    own = sample.response(j)
    solution = Solutions(*(getattr(found, field.name)[j : j + 1] for field in fields(Solutions)))
    return PenalisedRecord(own.rows, float(lams[j]), objective, solution, own, seed=seed)


def _agree(beta: Floats, direct: PenalisedRecord, column_sds: Floats) -> bool:
    """Whether a spectrum gave the slopes of a direct solve, to 11 digits.

    An SVD loses as many digits as X's condition number has, and a direct solve none.
    """
    error = np.abs((beta[1:] - direct.coef) * column_sds).max(initial=0)
    return bool(error < 1e-11 * np.abs(direct.coef * column_sds).max(initial=0))
