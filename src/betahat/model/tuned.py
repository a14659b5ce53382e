"""Choose λ, and fit there."""

from dataclasses import replace

import numpy as np

from betahat.array_types import Floats
from betahat.model.objective import Objective
from betahat.model.penalised_fit import PenalisedFit, Tuning, fit_at
from betahat.model.sample import Sample
from betahat.numerics import ridge
from betahat.numerics.penalty import Solutions
from betahat.numerics.ridge.spectrum import Spectrum
from betahat.numerics.ridge.tall import ColumnSpectrum
from betahat.numerics.ridge.wide import RowSpectrum
from betahat.numerics.solver import TUNING_CONDITION
from betahat.tuning import leave_one_out
from betahat.tuning.cross_validation import cross_validate
from betahat.tuning.curve import Curve
from betahat.tuning.folds import Folds


def fit_tuned(
    sample: Sample, objective: Objective, lams: Floats | None, rule: str, seed: int
) -> PenalisedFit:
    """Folds keep the mean-loss λ of the full fit, whichever scale the user states it on."""
    if sample.splits is None and not objective.solver.in_closed_form(sample.data):
        sample = sample.split(Folds(10, seed))  # too large and sparse for leave-one-out
    grid = None if lams is None else lams * objective.lam_scale

    def tune(sample: Sample) -> PenalisedFit:
        spectrum = None
        if sample.splits is None:
            curve, spectrum = _leave_one_out(sample, objective, grid)
        else:
            curve = cross_validate(sample.splits, objective.solver, grid)
        solved = _from_spectrum(spectrum, curve.choose(rule))
        curve = replace(curve, lams=curve.lams / objective.lam_scale if lams is None else lams)
        fit = fit_at(
            replace(sample, splits=None, folds=None), objective, curve.choose(rule), solved
        )
        return replace(fit, _tuning=Tuning(curve, rule))

    return sample.with_enough_digits(tune)


def _leave_one_out(
    sample: Sample, objective: Objective, lams: Floats | None
) -> tuple[Curve, Spectrum]:
    smallest = None if lams is None else float(lams.min())
    spectrum = ridge.spectrum_of(sample.data, objective.penalty, smallest, TUNING_CONDITION)
    lams = spectrum.grid(TUNING_CONDITION) if lams is None else lams
    if isinstance(spectrum, RowSpectrum):
        return leave_one_out.from_rows(spectrum, lams), spectrum
    assert isinstance(spectrum, ColumnSpectrum)
    source = sample.rows.needed_for("Leave-one-out")
    return leave_one_out.from_source(spectrum, lams, source, sample.rows.n, sample.weight), spectrum


def _from_spectrum(spectrum: Spectrum | None, lam: float) -> Solutions | None:
    """Spare a second decomposition, except where the one for a single λ is more accurate."""
    if spectrum is None or not lam > spectrum.floor():
        return None
    if isinstance(spectrum, ColumnSpectrum) and not spectrum.rough:
        return None
    return spectrum.solutions(np.array([lam]))
