"""Decompose X once, for ridge on every response."""

from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from betahat.array_types import Floats
from betahat.estimation.objective import Objective
from betahat.estimation.penalised_record import PenalisedRecord
from betahat.estimation.responses.estimates import Estimates, Records
from betahat.estimation.responses.problem import Samples
from betahat.estimation.sample import Sample
from betahat.numerics import ridge
from betahat.numerics.penalty import Solutions
from betahat.numerics.ridge.stack import Stack
from betahat.numerics.ridge.tall import by_eigenvalues
from betahat.numerics.ridge.wide import RowSpectrum

# Up to this many responses, a Cholesky factor for each costs less than one spectrum.
FEW_RESPONSES = 8


class Part(NamedTuple):
    responses: slice
    stack: Stack


def decomposed(samples: Samples, least_alpha: float, standardize: bool = False) -> list[Part]:
    """Decompose in float64 if that keeps its digits at this λ, and else from exact moments."""
    penalty = replace(samples.objective.penalty, standardize=standardize)
    smallest = least_alpha * samples.objective.lam_scale
    if samples.wide:
        rows = cast(RowSpectrum, ridge.spectrum_of(samples.first.data, penalty, smallest))
        return [Part(samples.spans[0], Stack.of_rows(rows, samples.present_Y, penalty.intercept))]
    rough = by_eigenvalues(samples.first.moments, penalty)
    if rough is not None and rough.floor() <= smallest:
        found = [Stack.of_moments(rough, g.moments, penalty.intercept) for g in samples.groups]
    else:
        found = [Stack.of_exact_moments(g.moments, penalty) for g in samples.exactly.groups]
    return [Part(*each) for each in zip(samples.spans, found, strict=True)]


def agree(found: Floats, exact: Floats, samples: Samples) -> bool:
    """Whether a spectrum gave the first response the slopes of a direct solve, to 11 digits.

    An SVD loses as many digits as X's condition number has, and a direct solve none.
    """
    sd = samples.first.data.sd[: len(exact)]
    error, size = (np.abs(each * sd).max() for each in (found - exact, exact))
    return bool(error < 1e-11 * size)


def solved(parts: Sequence[Part], lams: Floats) -> Solutions:
    """Solve each response at its own λ, on the solvers' scale."""
    found = [stack.solutions(lams[responses]) for responses, stack in parts]
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(each, name) for each in found]) for name in _ARRAYS
    }
    return replace(found[0], **joined)


def ridge_estimates(samples: Samples, parts: Sequence[Part], alphas: Floats) -> Estimates:
    objective = samples.objective
    found = solved(parts, alphas * objective.lam_scale)
    fits = [
        samples.postponed(j, partial(_fit, float(alpha), objective, _one(found, j)))
        for j, alpha in enumerate(alphas)
    ]
    return Estimates(found.intercept.copy(), found.coef.copy(), Records(fits))


_ARRAYS = [each.name for each in fields(Solutions)]


def _one(solutions: Solutions, j: int) -> Solutions:
    return replace(solutions, **{name: getattr(solutions, name)[j : j + 1] for name in _ARRAYS})


def _fit(
    alpha: float, objective: Objective, solution: Solutions, sample: Sample
) -> PenalisedRecord:
    return PenalisedRecord(sample.rows, alpha, objective, solution, sample)
