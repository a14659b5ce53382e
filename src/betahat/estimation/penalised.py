"""Fit ridge and the lasso at one λ, which is given or tuned."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from betahat.array_types import Floats
from betahat.errors import warn
from betahat.estimation.objective import Objective, PenaltyOptions
from betahat.estimation.ols import solve_accurately
from betahat.estimation.ols_record import OlsRecord
from betahat.estimation.penalised_record import PenalisedRecord
from betahat.estimation.route import Route, penalised_route
from betahat.estimation.sample import Sample, take_columns, take_moments
from betahat.estimation.standard_errors import CLASSICAL
from betahat.inference.regression import Regression
from betahat.numerics import ridge
from betahat.numerics.moments import ColumnMoments
from betahat.numerics.penalty import Solutions
from betahat.numerics.ridge import krylov
from betahat.numerics.ridge.spectrum import TUNING_CONDITION, Spectrum
from betahat.numerics.ridge.tall import ColumnSpectrum
from betahat.numerics.ridge.wide import RowSpectrum
from betahat.sources.block import Source
from betahat.sources.zeros import sparse_if_mostly_zeros
from betahat.tuning import leave_one_out
from betahat.tuning.cross_validation import cross_validate
from betahat.tuning.curve import Curve
from betahat.tuning.folds import DEFAULT_FOLDS, Folds


def first_pass(
    source: Source, options: PenaltyOptions, folds: Folds | None = None, may_iterate: bool = False
) -> Sample:
    """Take what the solver needs of the rows, cut into folds if λ is to be tuned on them."""
    may_iterate &= len(source.coding.response_names) == 1  # several share a decomposition
    # Ridge on few rows is quick as it is, and keeps more digits from dense columns.
    n, p = source.traits.rows_in_memory or 0, source.coding.width
    if not options.has_closed_form or (may_iterate and n > min(p, krylov.LEAST_SIDE)):
        source = sparse_if_mostly_zeros(source)
    route = penalised_route(source, options.has_closed_form, may_iterate)
    return take_sample(source, route, folds)


def take_sample(source: Source, route: Route, folds: Folds | None = None) -> Sample:
    if route == "tall":
        return take_moments(source, folds, penalised=True).for_fit("levels")
    return take_columns(source, route, folds)


def fit_at(
    sample: Sample, objective: Objective, lam: float, solved: Solutions | None = None
) -> PenalisedRecord:
    """Return the fit at the user's λ, solving for it unless that has been done."""

    def fitted(sample: Sample) -> PenalisedRecord:
        if lam == 0 and objective.penalty.lower is None and isinstance(sample.data, ColumnMoments):
            return _unpenalised(sample, objective)
        solution = solved or objective.solver.at(sample.data, lam * objective.lam_scale)
        return PenalisedRecord(sample.rows, lam, objective, solution, sample)

    return sample.with_enough_digits(fitted)


def fit_tuned(
    sample: Sample, objective: Objective, lams: Floats | None, rule: str, seed: int
) -> PenalisedRecord:
    """Choose λ by the sample's folds, or without any by leave-one-out, and fit there.

    Folds keep the mean-loss λ of the full fit, whichever scale the user states it on.
    """
    solver = objective.solver
    is_large = not solver.in_closed_form(sample.data) or (
        lams is None and solver.iterates(sample.data)
    )
    # Leave-one-out would then cost a hundred times as much, or need each row's part in the effects.
    if sample.splits is None and (is_large or sample.rows.absorption):
        sample = sample.split(Folds(DEFAULT_FOLDS, seed))
    grid = None if lams is None else lams * objective.lam_scale

    def tune(sample: Sample) -> PenalisedRecord:
        spectrum = None
        if sample.splits is None:
            curve, spectrum = _leave_one_out(sample, objective, grid)
        else:
            curve = cross_validate(sample.splits, objective.solver, grid)
            curve = replace(curve, in_time_order=bool(sample.folds and sample.folds.in_time_order))
        solved = _from_spectrum(spectrum, curve.choose(rule))
        curve = replace(curve, lams=curve.lams / objective.lam_scale if lams is None else lams)
        whole = replace(sample, splits=None, folds=None)
        fit = fit_at(whole, objective, curve.choose(rule), solved)
        return replace(fit, curve=curve, rule=rule, seed=seed)

    return sample.with_enough_digits(tune)


def fit_best(
    sample: Sample, objectives: Sequence[Objective], lams: Floats | None, rule: str, seed: int
) -> PenalisedRecord:
    """Tune λ at each l1_ratio on the same folds, and keep the first whose least error is least."""
    fits = [fit_tuned(sample, objective, lams, rule, seed) for objective in objectives]
    if len(fits) == 1:
        return fits[0]
    errors = {fit.objective.l1_ratio: float(fit.curve.mean.min()) for fit in fits if fit.curve}
    least = min(errors.values()) * (1 + 1e-9)  # relaxed fits are often the same, but for rounding
    best = next(fit for fit in fits if errors[fit.objective.l1_ratio] <= least)
    return replace(best, ratio_errors=errors)


def warn_if_uncertified(solutions: Solutions, objective: Objective) -> None:
    if not solutions.certified.all():
        worst = int(np.argmax(np.where(solutions.certified, -1.0, solutions.gap)))
        warn(
            f"The solution at λ = {solutions.lams[worst] / objective.lam_scale:.4g} could not be "
            f"certified as optimal: its duality gap is {solutions.gap[worst]:.1e}. The columns are "
            "too nearly collinear for so small a penalty."
        )


def _unpenalised(sample: Sample, objective: Objective) -> PenalisedRecord:
    solved = solve_accurately(sample)
    regression = Regression(solved, sample.rows.absorbed_for_inference)
    plain = OlsRecord(sample.rows, regression, CLASSICAL.estimate(sample.rows, regression))
    solution = Solutions(
        lams=np.zeros(1),
        intercept=solved.coef[:1],
        coef=solved.coef[None, 1:],
        r2=np.array([solved.r2]),
        df=np.array([float(solved.rank - solved.intercept)]),
        gap=np.zeros(1),
        certified=np.ones(1, np.bool_),
        unique=np.array([solved.kept[:-1].all()]),
    )
    return PenalisedRecord(sample.rows, 0.0, objective, solution, sample, unpenalised=plain)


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
