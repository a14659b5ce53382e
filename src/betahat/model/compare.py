"""Least squares, ridge and the lasso, scored on the same held-out folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from betahat import arguments
from betahat.array_types import Floats
from betahat.errors import BetahatError
from betahat.inference.wald import Table, critical_value
from betahat.model.fit import Fit
from betahat.model.objective import Objective, Request
from betahat.model.ols import finish, solve_sample
from betahat.model.penalised import is_wide, objective_for
from betahat.model.penalised_fit import PenalisedFit
from betahat.model.result import Reported, as_frame
from betahat.model.sample import Rows, Sample, take_columns, take_moments
from betahat.model.summaries import row_notes, shortened, titled, tuning_notes
from betahat.model.tuned import fit_tuned
from betahat.numerics import least_squares
from betahat.numerics.penalty import ImpreciseError
from betahat.report.document import Document, Lines, Notes
from betahat.report.numbers import grid, number
from betahat.runtime.progress import tracked
from betahat.sources.opening import open_source
from betahat.tuning.cross_validation import cross_validate
from betahat.tuning.curve import mean_and_se
from betahat.tuning.folds import Folds
from betahat.tuning.splits import MomentSplits

if TYPE_CHECKING:
    import polars as pl

    from betahat.report.charts import Panel
    from betahat.report.page import Page


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Reported):
    """The kinds of `plot` are "errors" and "coefficients"."""

    _fits: dict[str, Fit]
    _errors: Floats  # (K, methods): each fold's mean squared error
    _weights: Floats
    _rows: Rows

    @property
    def fits(self) -> Mapping[str, Fit]:
        """The "ols", "ridge" and "lasso" fits to all rows; wide data has no "ols"."""
        return MappingProxyType(self._fits)

    def table(self) -> "pl.DataFrame":
        """Return each method's held-out `mse`, and its `difference` from the best one's.

        The folds are the same for all, so `difference_se` is that of the paired differences.
        """
        return as_frame(self._table())

    def coefficients(self) -> "pl.DataFrame":
        """Return the estimates side by side; null where a method has no such term."""
        return as_frame(self._coefficients())

    def _table(self) -> Table:
        mse, se = mean_and_se(self._errors, self._weights)
        best = self._errors[:, [np.argmin(mse)]]
        difference, difference_se = mean_and_se(self._errors - best, self._weights)
        fits = self._fits.values()
        return {
            "method": list(self._fits),
            "lam": np.array([getattr(fit, "lam", np.nan) for fit in fits]),
            "df": np.array([_slopes_in_effect(fit) for fit in fits]),
            "mse": mse,
            "mse_se": se,
            "difference": difference,
            "difference_se": difference_se,
        }

    def _coefficients(self) -> Table:
        """A contrast such as g[T.b] stands just after g[b], since it means something else."""
        estimates = {
            name: dict(zip(fit._terms, fit._estimates, strict=True))
            for name, fit in self._fits.items()
        }
        place = {term: float(i) for i, term in enumerate(estimates["lasso"])}
        for term in estimates.get("ols", {}):
            place.setdefault(term, place.get(term.replace("[T.", "["), len(place)) + 0.5)
        terms = sorted(place, key=place.__getitem__)
        columns = {
            name: np.array([own.get(x, np.nan) for x in terms]) for name, own in estimates.items()
        }
        return {"term": terms, **columns}

    def _panels(self, kind: str | None) -> "list[Panel]":
        from betahat.views.plots.comparison import panels

        return panels(self, kind)

    def _page(self) -> "Page":
        from betahat.views.plots.comparison import page

        return page(self)

    @property
    def _inputs(self) -> Sequence[Path]:
        return self._rows.paths

    @property
    def _best(self) -> str:
        return list(self._fits)[np.argmin(self._table()["mse"])]

    def _verdict(self) -> str:
        table, best = self._table(), self._best
        margin = critical_value(len(self._errors) - 1, 0.95) * table["difference_se"]
        rivals = zip(table["method"], table["difference"] > margin, strict=True)
        close = [method for method, worse in rivals if not worse and method != best]
        typical = number(float(np.sqrt(table["mse"].min())), 3)
        tie = (
            f"its lead over {' and '.join(close)} is within chance"
            if close
            else "its lead is clear"
        )
        return f"The least error is that of {best}, typically {typical} a row; {tie}."

    def _document(self) -> Document:
        opening = (
            f"Mean squared error on {len(self._errors)} held-out folds of {self._rows.n:,} rows, "
            "with λ tuned inside each training set."
        )
        coefficients = self._coefficients()
        coefficients, more = shortened(coefficients, np.arange(len(coefficients["term"])))
        notes = [*row_notes(self._rows), *more]
        for method, fit in self._fits.items():
            if isinstance(fit, PenalisedFit):
                notes += [f"For {method}, {x[0].lower()}{x[1:]}" for x in tuning_notes(fit)]
        if "ols" not in self._fits:
            notes.append("Least squares is left out: there are too few rows for so many columns.")
        names = {
            "lam": "λ",
            "mse": "error",
            "mse_se": "±",
            "difference": "above best",
            "difference_se": "±",
        }
        parts = Lines([opening]), grid(self._table(), names), Lines([self._verdict()])
        return Document(
            titled("Comparison", self._rows), (*parts, grid(coefficients), Notes(notes))
        )


def compare(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    weights: Any = None,
    intercept: bool = True,
    folds: Any = 10,
    seed: int = 0,
) -> Comparison:
    """Score least squares, ridge and the lasso by nested cross-validation.

    While a fold is held out, the other folds choose λ. For tall data all of it takes one pass.
    """
    rule, labels = Folds.read(folds, seed)
    intercept, weighted = arguments.flag("intercept", intercept), weights is not None
    source = open_source(X, arguments.second_argument(y, data), weights, intercept, labels)
    fits: dict[str, Fit] = {}
    errors = []
    if is_wide(source, closed_form=True):
        sample = take_columns(source, weighted, "levels", rule)
    else:
        everything = take_moments(source, weighted, rule)
        sample = everything.restyled("levels", True)
        plain, solution = solve_sample(everything.restyled("contrasts", True))
        fits["ols"] = finish(plain.rows, solution)
        errors.append(plain.with_enough_digits(_ols_errors))
    assert sample.splits is not None
    if len(sample.splits.keys) < 3:
        raise BetahatError("compare needs at least 3 folds: one to score, and two to choose λ.")
    for method, l1_ratio in (("ridge", 0.0), ("lasso", 1.0)):
        objective = objective_for(Request(method, l1_ratio, intercept, True, "mean", None), sample)
        fits[method] = replace(fit_tuned(sample, objective, None, "min", seed), _seed=rule.seed)
        errors.append(sample.with_enough_digits(partial(_tuned_errors, objective)))
    return Comparison(fits, np.array(errors).T, sample.splits.weights, sample.rows)


def _ols_errors(sample: Sample) -> Floats:
    splits, errors = sample.splits, []
    assert isinstance(splits, MomentSplits)
    for k, training in enumerate(splits.training_sets()):
        solution = least_squares.solve(training, sample.rows.coding.intercept)
        if not solution.is_accurate():
            raise ImpreciseError
        errors.append(splits.score(k, solution.coef[:1], solution.coef[None, 1:]))
    return np.concatenate(errors)


def _tuned_errors(objective: Objective, sample: Sample) -> Floats:
    splits, solver, errors = sample.splits, objective.solver, []
    assert splits is not None
    count = len(splits.keys)
    for k in tracked(range(count), "folds", count, lambda _: 1):
        training = splits.without(k)
        solution = solver.at(training.data, cross_validate(training, solver, None).lam_min)
        errors.append(splits.score(k, solution.intercept, solution.coef))
    return np.concatenate(errors)


def _slopes_in_effect(fit: Fit) -> float:
    return fit.df if isinstance(fit, PenalisedFit) else float(np.count_nonzero(~fit._aliased))
