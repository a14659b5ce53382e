"""Least squares for each response, with the rank and singular values of X."""

from typing import Any, NamedTuple

import numpy as np

from betahat.array_types import Floats
from betahat.estimation.ols import fit_sample, record_of
from betahat.estimation.ols_record import OlsRecord
from betahat.estimation.responses import stacks
from betahat.estimation.responses.estimates import Estimates, Records
from betahat.estimation.responses.least_norm import least_norm
from betahat.estimation.responses.penalised import fit_each
from betahat.estimation.responses.problem import Problem, Samples
from betahat.estimation.sample import Sample
from betahat.numerics.least_squares import solve

# With more than this left unexplained, float64 moments keep the digits of the residual SD.
_LEAST_UNEXPLAINED = 1e-4


class Design(NamedTuple):
    """Of X, centred if there is an intercept, with each row times √w."""

    rank: int
    singular_values: Floats  # (min(n, p),), falling


def least_squares(problem: Problem, positive: bool) -> tuple[Estimates, Design | None]:
    """Return the estimates of least norm, and the design if X is dense and b unbounded."""
    zeros = np.zeros(problem.count)
    if positive:
        return fit_each(problem.sampled(problem.request("lasso", 1.0, True)), zeros), None
    samples = problem.sampled(problem.request("ridge", 0.0, False))
    if not samples.wide:
        return _tall(samples)
    if not isinstance(problem.X, np.ndarray):
        return fit_each(samples, zeros), None
    parts = stacks.decomposed(samples, 0.0)
    values = np.sqrt(parts[0].stack.spectrum.d * samples.first.weight)
    design = Design(int(np.count_nonzero(values)), _padded(values, problem))
    return stacks.ridge_estimates(samples, parts, zeros), design


def _tall(samples: Samples) -> tuple[Estimates, Design | None]:
    problem, first = samples.problem, _fit(samples.first)
    beta, rank = least_norm(first)
    estimates = _together(samples, beta[1:], rank) if problem.count > stacks.FEW_RESPONSES else None
    if estimates is None:
        others = [_fit(samples[j]) for j in range(1, problem.count)]
        estimates = Estimates.of([beta, *(least_norm(fit)[0] for fit in others)], [first, *others])
    if not isinstance(problem.X, np.ndarray):
        return estimates, None
    values = np.linalg.svd(first.solution.coordinates, compute_uv=False)
    return estimates, Design(rank, _padded(values, problem))


def _together(samples: Samples, first_slopes: Floats, rank: int) -> Estimates | None:
    """Solve from one spectrum, unless that loses digits. At full rank the scales are free."""
    problem = samples.problem
    parts = stacks.decomposed(samples, 0.0, problem.intercept and rank == problem.X.shape[1])
    found = stacks.solved(parts, np.zeros(problem.count))
    if not stacks.agree(found.coef[0], first_slopes, samples):
        return None
    if not parts[0].stack.spectrum.rough or (found.r2 > 1 - _LEAST_UNEXPLAINED).any():
        samples = samples.exactly
    fits = [samples.postponed(j, _fit_from_moments) for j in range(problem.count)]
    return Estimates(found.intercept, found.coef, Records(fits))


def _fit(sample: Sample) -> OlsRecord:
    return fit_sample(sample)


def _fit_from_moments(sample: Sample) -> OlsRecord:
    return record_of(sample.rows, solve(sample.moments, sample.rows.coding.intercept))


def _padded(values: Any, problem: Problem) -> Floats:
    padded = np.zeros(min(problem.X.shape))
    padded[: len(values)] = np.sort(values)[::-1][: len(padded)]
    return padded
