"""The function that compares models on held-out rows, and its result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypeAlias

from betahat.api.fit import Fit
from betahat.api.inputs import ByRow, DataSource, FitInputs, FoldChoice, Formula, Predictors, Where
from betahat.api.models import result_of
from betahat.api.result import Reported
from betahat.api.spellings import explains_options
from betahat.array_types import Bools
from betahat.errors import BetahatError, warn
from betahat.estimation.comparison import ComparisonRecord, compare_methods, compare_models
from betahat.estimation.fit import FitRecord
from betahat.estimation.ols import fit_source
from betahat.estimation.ols_record import OlsRecord
from betahat.estimation.penalised_record import PenalisedRecord
from betahat.report.charts import Panel
from betahat.report.document import Document
from betahat.report.frames import as_result_table
from betahat.report.page import Page
from betahat.tuning.fold_plans import read_folds
from betahat.views import comparison as view
from betahat.views.plots.request import PlotRequest

if TYPE_CHECKING:
    import polars as pl

Models: TypeAlias = "Sequence[Formula | Fit] | Mapping[str, Formula | Fit]"

_ROLE = "compare's folds"  # a tuned fit may carry labels of its own


@explains_options
def compare(
    X: Models | Predictors | Formula | None = None,
    y: ByRow | DataSource | None = None,
    *,
    formula: Formula | Models | None = None,
    data: DataSource | None = None,
    weights: ByRow | None = None,
    intercept: bool = True,
    impute: bool = False,
    where: Where | None = None,
    names: Sequence[str] | None = None,
    folds: FoldChoice = 10,
    seed: int = 0,
) -> Comparison:
    """Score several models on the same held-out rows, or else one model by three methods.

    A list or dict may hold formulas, which are fitted by least squares, and fits of any method.
    Only the rows that all of them can use are scored. Each is fitted again to every training set:
    a given λ is kept, and a tuned fit is tuned again by its own rule.

    One formula, or `X, y`, is scored by least squares, ridge and the lasso. While a fold is held
    out, the other folds choose λ. For tall data all of that takes one pass.

    Args:
        X, formula: A list of formulas or fits, or a dict of them by name; or as for `ols`.
        y, data, weights, intercept, impute, where, names: As for `ols`. A fit brings its own.
        folds, seed: As for `lasso`. For least squares, "loo" is exact and takes no more fits.

    Returns:
        A `Comparison`.

    Raises:
        BetahatError: For models that differ in their responses or its scale, their data, weights
            or absorbed effects; for a saved fit, which has no rows; for input that `lasso`
            refuses; and for three methods on fewer than 3 folds.

    Example:
        >>> import betahat as bh
        >>> models = {"small": "price ~ area", "large": "price ~ area + age"}
        >>> bh.compare(models, "homes.csv", folds="loo").table()["mse"].round().to_list()
        [1620.0, 1230.0]
        >>> bh.compare("price ~ .", "homes.csv").table()["method"].to_list()
        ['ols', 'ridge', 'lasso']
    """
    inputs = FitInputs.read(
        X, y, formula, data, weights, intercept, impute=impute, where=where, names=names
    )
    models = _models_in(inputs.X)
    if models:
        record = _compare_models(models, inputs, folds, seed)
    else:
        rule, labels = inputs.read_folds(folds, seed)
        record = compare_methods(inputs.open(labels, ["absorbed"]), rule)
    for fit in record.fits.values():
        if isinstance(fit, OlsRecord):
            for doubt in fit.warnings:
                warn(doubt)
    return Comparison(record)


def _models_in(given: Any) -> dict[str, Any]:
    """Return the formulas and fits by name, or nothing if this is one formula or a matrix."""
    if isinstance(given, Fit):
        raise BetahatError("compare takes a list or dict of fits, as in compare([fit, other]).")
    if not isinstance(given, Mapping | list | tuple):
        return {}
    models = list(given.values() if isinstance(given, Mapping) else given)
    if not models:
        raise BetahatError("There is nothing to compare. Give formulas or fits.")
    if not any(isinstance(model, str | Fit) for model in models):
        return {}
    for model in models:
        if not isinstance(model, str | Fit):
            raise BetahatError(f"compare takes formulas and fits, not a {type(model).__name__}.")
    names = list(map(str, given) if isinstance(given, Mapping) else map(_default_name, models))
    if len({*names, "term"}) <= len(names):  # "term" heads the first column of coefficients()
        names = [f"({i + 1}) {name}" for i, name in enumerate(names)]
    return dict(zip(names, models, strict=True))


def _default_name(model: str | Fit) -> str:
    if isinstance(model, str):
        return " ".join(model.split())
    fit = model.record
    method = fit.objective.method if isinstance(fit, PenalisedRecord) else "ols"
    formula = fit.rows.coding.formula
    return method if formula is None else f"{method}: {_default_name(formula)}"


def _compare_models(
    models: Mapping[str, Any], inputs: FitInputs, folds: Any, seed: Any
) -> ComparisonRecord:
    formulas = {name: model for name, model in models.items() if isinstance(model, str)}
    is_plain = inputs.weights is None and inputs.intercept and inputs.options.are_defaults
    if not formulas and not (is_plain and inputs.y is None):
        raise BetahatError("Fits bring their own data and options. Give only folds and seed.")

    def has_column(name: str) -> bool:
        if formulas:
            return replace(inputs, X="").has_column(name)
        try:
            next(iter(models.values())).record.rows.needed_for("compare").grouped(_ROLE, name)
        except BetahatError:
            return False
        return True

    rule, labels = read_folds(folds, seed, has_column, _ROLE)

    def fit_formula(formula: str, where: Bools | str | None) -> FitRecord:
        own = replace(inputs, X=formula, options=replace(inputs.options, where=where))
        return fit_source(own.open(labels, ["absorbed"]))

    fits = {
        name: fit_formula(model, inputs.options.where) if name in formulas else model.record
        for name, model in models.items()
    }
    refits = {name: partial(fit_formula, formula) for name, formula in formulas.items()}
    return compare_models(fits, refits, rule, labels)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Reported):
    """The held-out errors of several models or methods, as `betahat.compare` returns them.

    The kinds of `plot` are "errors" and "coefficients".

    Attributes:
        record: The plain record behind the result. Its fields may change between versions.

    Example:
        >>> import betahat as bh
        >>> bh.compare("price ~ area + age", "homes.csv").fits["ols"].coef.round(2)
        array([ 1.89, -0.83])
    """

    record: ComparisonRecord

    @property
    def fits(self) -> Mapping[str, Fit]:
        """The fits by name: formulas on the rows that were scored, and fits as they were given.

        For one formula they are "ols", "ridge" and "lasso"; wide data has no "ols".
        """
        return MappingProxyType({name: result_of(fit) for name, fit in self.record.fits.items()})

    def table(self) -> pl.DataFrame:
        """Return each model's name as `method`, its held-out `mse`, and its `difference` from best.

        The folds are the same for all, so `difference_se` is that of the paired differences.
        """
        return as_result_table(self.record.table())

    def coefficients(self) -> pl.DataFrame:
        """Return the estimates side by side; null where a method has no such term."""
        return as_result_table(self.record.coefficients())

    def _document(self) -> Document:
        return view.describe(self.record)

    def _panels(self, request: PlotRequest) -> list[Panel]:
        return view.panels(self.record, request)

    def _page(self) -> Page:
        return view.page(self.record)

    @property
    def _inputs(self) -> Sequence[Path]:
        return [path for fit in self.record.fits.values() for path in fit.rows.paths]
