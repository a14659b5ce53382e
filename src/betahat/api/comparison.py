"""The function that compares methods on held-out rows, and its result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING

from betahat.api.fit import Fit
from betahat.api.inputs import ByRow, DataSource, FitInputs, Formula, Predictors, Where
from betahat.api.models import result_of
from betahat.api.result import Reported
from betahat.api.spellings import explains_options
from betahat.errors import warn
from betahat.estimation.comparison import ComparisonRecord, compare_methods
from betahat.estimation.ols_record import OlsRecord
from betahat.report.charts import Panel
from betahat.report.document import Document
from betahat.report.frames import as_result_table
from betahat.report.page import Page
from betahat.tuning.folds import Folds
from betahat.views import comparison as view
from betahat.views.plots.request import PlotRequest

if TYPE_CHECKING:
    import polars as pl


@explains_options
def compare(
    X: Predictors | Formula | None = None,
    y: ByRow | DataSource | None = None,
    *,
    formula: Formula | None = None,
    data: DataSource | None = None,
    weights: ByRow | None = None,
    intercept: bool = True,
    impute: bool = False,
    where: Where | None = None,
    names: Sequence[str] | None = None,
    folds: int | ByRow = 10,
    seed: int = 0,
) -> Comparison:
    """Score least squares, ridge and the lasso by nested cross-validation.

    While a fold is held out, the other folds choose λ. For tall data all of it takes one pass.

    Args:
        X, y, formula, data, weights, intercept, impute, where, names: As for `ols`.
        folds, seed: As for `lasso`.

    Returns:
        A `Comparison`.

    Raises:
        BetahatError: For input that `lasso` refuses, and for fewer than 3 folds.

    Example:
        >>> import betahat as bh
        >>> bh.compare("price ~ .", "homes.csv").table()["method"].to_list()
        ['ols', 'ridge', 'lasso']
    """
    inputs = FitInputs.read(
        X, y, formula, data, weights, intercept, impute=impute, where=where, names=names
    )
    scheme, labels = Folds.read(folds, seed)
    record = compare_methods(inputs.open(labels, ["absorbed"]), scheme)
    if isinstance(plain := record.fits.get("ols"), OlsRecord):
        for doubt in plain.warnings:
            warn(doubt)
    return Comparison(record)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Reported):
    """The held-out errors of several methods, as `betahat.compare` returns them.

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
        """The "ols", "ridge" and "lasso" fits to all rows; wide data has no "ols"."""
        return MappingProxyType({name: result_of(fit) for name, fit in self.record.fits.items()})

    def table(self) -> pl.DataFrame:
        """Return each `method`'s held-out `mse`, and its `difference` from the best one's.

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
        return self.record.rows.paths
