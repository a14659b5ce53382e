"""Decompose X once, for ridge on every response."""

from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from betahat.model.objective import Objective
from betahat.model.penalised_fit import PenalisedFit
from betahat.model.responses.estimates import Estimates, Fits
from betahat.model.responses.problem import Samples
from betahat.model.sample import Sample
from betahat.numerics import ridge
from betahat.numerics.kernel import Floats
from betahat.numerics.penalty import Penalty, Solutions
from betahat.numerics.ridge.stack import Stack
from betahat.numerics.ridge.tall import ColumnSpectrum, by_eigenvalues
from betahat.numerics.ridge.wide import RowSpectrum

# Up to this many responses, a Cholesky factor for each costs less than one spectrum.
FEW_RESPONSES = 8


class Part(NamedTuple):
    responses: slice
    stack: Stack


def shared(samples: Samples, penalty: Penalty, smallest: float) -> list[Part] | None:
    """Return one spectrum for all the responses, or None if that loses digits at this λ."""
    if samples.wide:
        rows = cast(RowSpectrum, ridge.spectrum_of(samples.first.data, penalty, smallest))
        return [Part(samples.spans[0], Stack.of_rows(rows, samples.present_Y, penalty.intercept))]
    spectrum = by_eigenvalues(samples.first.moments, penalty)
    if spectrum is None or spectrum.floor() > smallest:
        return None
    return [
        Part(span, Stack.of_moments(spectrum, group.moments, penalty.intercept))
        for span, group in zip(samples.spans, samples.groups, strict=True)
    ]


def decomposed(samples: Samples, least_alpha: float) -> list[Part]:
    """Return a shared spectrum where that will do, and else an exact one for each response."""
    penalty, smallest = samples.objective.penalty, least_alpha * samples.objective.lam_scale

    def alone(sample: Sample) -> Stack:
        return Stack.alone(cast(ColumnSpectrum, ridge.spectrum_of(sample.data, penalty, smallest)))

    return shared(samples, penalty, smallest) or [
        Part(slice(j, j + 1), samples[j].with_enough_digits(alone))
        for j in range(samples.problem.count)
    ]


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
    return Estimates(found.intercept.copy(), found.coef.copy(), Fits(fits))


_ARRAYS = [each.name for each in fields(Solutions) if each.name != "needs_exact"]


def _one(solutions: Solutions, j: int) -> Solutions:
    return replace(solutions, **{name: getattr(solutions, name)[j : j + 1] for name in _ARRAYS})


def _fit(alpha: float, objective: Objective, solution: Solutions, sample: Sample) -> PenalisedFit:
    return PenalisedFit(sample.rows, alpha, objective, solution, sample)
