"""Least squares, ridge and the lasso, scored on the same held-out folds."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from betahat.array_types import Floats
from betahat.errors import BetahatError
from betahat.estimation import ols
from betahat.estimation.fit import FitRecord
from betahat.estimation.objective import Objective, PenaltyOptions
from betahat.estimation.penalised import fit_tuned
from betahat.estimation.penalised_record import PenalisedRecord
from betahat.estimation.route import penalised_route
from betahat.estimation.rows import TrainingRows
from betahat.estimation.sample import Sample, take_columns, take_moments
from betahat.inference.wald import Table
from betahat.numerics import least_squares
from betahat.numerics.moments import Moments
from betahat.numerics.penalty import ImpreciseError
from betahat.runtime.parallel import map_in_order
from betahat.sources.block import Source
from betahat.sources.zeros import sparse_if_mostly_zeros
from betahat.tuning.cross_validation import cross_validate, nested_errors
from betahat.tuning.curve import mean_and_se
from betahat.tuning.folds import Folds
from betahat.tuning.splits import MomentSplits


@dataclass(frozen=True, eq=False, repr=False)
class ComparisonRecord:
    rows: TrainingRows
    fits: Mapping[str, FitRecord]  # by method, each to all the rows
    errors: Floats  # (K, methods): each fold's mean squared error
    fold_weights: Floats

    @property
    def best(self) -> str:
        return list(self.fits)[np.argmin(self.table()["mse"])]

    def table(self) -> Table:
        mse, se = mean_and_se(self.errors, self.fold_weights)
        best = self.errors[:, [np.argmin(mse)]]
        difference, difference_se = mean_and_se(self.errors - best, self.fold_weights)
        lam, df = np.array([_lam_and_df(fit) for fit in self.fits.values()]).T
        return {
            "method": list(self.fits),
            "lam": lam,
            "df": df,
            "mse": mse,
            "mse_se": se,
            "difference": difference,
            "difference_se": difference_se,
        }

    def coefficients(self) -> Table:
        """Set the estimates side by side, with a contrast such as g[T.b] just after g[b]."""
        estimates = {
            name: dict(zip(fit.terms, fit.estimates, strict=True))
            for name, fit in self.fits.items()
        }
        place = {term: float(i) for i, term in enumerate(estimates["lasso"])}
        for term in estimates.get("ols", {}):
            place.setdefault(term, place.get(term.replace("[T.", "["), len(place)) + 0.5)
        terms = sorted(place, key=lambda term: place[term])
        columns = {
            name: np.array([own.get(term, np.nan) for term in terms])
            for name, own in estimates.items()
        }
        return {"term": terms, **columns}


def compare_methods(source: Source, folds: Folds) -> ComparisonRecord:
    """Score each method by nested cross-validation. For tall data all of it takes one pass."""
    fits: dict[str, FitRecord] = {}
    errors = []
    source = sparse_if_mostly_zeros(source)
    route = penalised_route(source, closed_form=True)
    if route == "tall":
        every_level = take_moments(source, folds)
        sample, contrasts = every_level.for_fit("levels"), every_level.for_fit("contrasts")
        fits["ols"], ols_errors = contrasts.with_enough_digits(_ols_and_errors)
        errors.append(ols_errors)
    else:
        sample = take_columns(source, route, folds)
    assert sample.splits is not None
    if len(sample.splits.keys) < 3:
        raise BetahatError("compare needs at least 3 folds: one to score, and two to choose λ.")
    for options in (PenaltyOptions("ridge", l1_ratio=0.0), PenaltyOptions("lasso", l1_ratio=1.0)):
        objective = options.objective(sample)
        fits[options.method] = fit_tuned(sample, objective, None, "min", folds.seed)
        errors.append(sample.with_enough_digits(partial(_tuned_errors, objective)))
    return ComparisonRecord(sample.rows, fits, np.array(errors).T, sample.splits.weights)


def _ols_and_errors(sample: Sample) -> tuple[FitRecord, Floats]:
    fit, splits = ols.record_of(sample.rows, ols.solve_accurately(sample)), sample.splits
    assert isinstance(splits, MomentSplits)

    def error(fold: tuple[int, Moments]) -> Floats:
        k, training = fold
        solution = least_squares.solve(training, sample.rows.coding.intercept)
        if not solution.is_accurate():
            raise ImpreciseError
        return splits.score(k, solution.coef[:1], solution.coef[None, 1:])

    return fit, np.concatenate(list(map_in_order(error, enumerate(splits.training_sets()))))


def _tuned_errors(objective: Objective, sample: Sample) -> Floats:
    assert sample.splits is not None
    if sample.rows.absorption is None:
        return nested_errors(sample.splits, objective.solver)
    from betahat.estimation.absorbed_folds import each_fold, splits_of

    # A training set's effects change its test sets too, so two folds cannot share their work.
    assert sample.folds is not None
    errors, solver, exact = [], objective.solver, sample.moments.exact
    for k, fold in enumerate(each_fold(sample.rows.needed_for("compare"), sample.folds, exact)):
        inner = each_fold(fold.training_rows, sample.folds, exact, inner=True)
        lam = cross_validate(splits_of(inner, fold.training), solver, None).lam_min
        fit = solver.at(fold.training, lam)
        errors.append(sample.splits.score(k, fit.intercept, fit.coef))
    return np.concatenate(errors)


def _lam_and_df(fit: FitRecord) -> tuple[float, float]:
    if isinstance(fit, PenalisedRecord):
        return fit.lam, fit.df
    return np.nan, float(np.count_nonzero(~fit.aliased))
