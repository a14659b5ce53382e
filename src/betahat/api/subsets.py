"""The function that searches among subsets of a model's terms, and its result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from betahat import arguments
from betahat.api.inputs import ByRow, DataSource, FitInputs, FoldChoice, Formula, Predictors, Where
from betahat.api.ols_fit import OlsFit
from betahat.api.result import Plotted
from betahat.api.spellings import explains_options
from betahat.errors import BetahatError, check_choice
from betahat.estimation.rows import warn_of_lost_rows
from betahat.estimation.subsets import SubsetsRecord, search_subsets
from betahat.numerics.subsets import METHODS
from betahat.report.charts import Panel
from betahat.report.document import Document
from betahat.report.frames import as_result_table
from betahat.views import subsets as view
from betahat.views.plots.request import PlotRequest

if TYPE_CHECKING:
    import polars as pl


@explains_options
def subsets(
    X: Predictors | Formula | None = None,
    y: ByRow | DataSource | None = None,
    *,
    formula: Formula | None = None,
    data: DataSource | None = None,
    method: Literal["best", "forward", "backward"] = "best",
    max_size: int | None = None,
    weights: ByRow | None = None,
    intercept: bool = True,
    impute: bool = False,
    where: Where | None = None,
    names: Sequence[str] | None = None,
    folds: FoldChoice | None = 10,
    seed: int = 0,
) -> Subsets:
    """Find, for each number of terms, the least-squares model that fits best.

    A factor enters whole and counts as one term, and an interaction enters only after its parts.
    All the subsets use the same rows, which are read once.

    Args:
        X, y, formula, data, weights, intercept, impute, where, names: As for `ols`.
        method: "best" finds the least RSS exactly, by branch and bound. "forward" adds the best
            term at each step, and "backward" drops the worst.
        max_size: The largest number of terms. The default is 50.
        folds, seed: As for `lasso`. The search is repeated inside each fold. None leaves out the
            cross-validated error, and most of the work with it.

    Returns:
        The `Subsets`, which print as a table of the sizes.

    Raises:
        BetahatError: If there are too many subsets to search; the message gives the ways out.

    Example:
        >>> import betahat as bh
        >>> bh.subsets("price ~ .", "homes.csv").fit("bic").names
        ['area', 'age', 'district[T.Harbour]', 'district[T.Mill]', 'park_km']
    """
    check_choice("method", method, METHODS)
    if max_size is not None:
        max_size = arguments.whole_number("max_size", max_size, 1)
    inputs = FitInputs.read(
        X, y, formula, data, weights, intercept, impute=impute, where=where, names=names
    )
    scheme, labels = (None, {}) if folds is None else inputs.read_folds(folds, seed)
    record = search_subsets(inputs.open(labels), method, max_size, scheme)
    warn_of_lost_rows(record.sample.rows.tally, record.sample.rows.coding)
    return Subsets(record)


@dataclass(frozen=True, eq=False, repr=False)
class Subsets(Plotted):
    """The subset of each size, as `betahat.subsets` returns them.

    The kinds of `plot` are "cv", "bic", "aic", "cp", "rss" and "terms". To save a model, save one
    of its fits.

    Example:
        >>> import betahat as bh
        >>> bh.subsets("price ~ .", "homes.csv").table()["terms"][2].to_list()
        ['area', 'district']
    """

    _record: SubsetsRecord

    def table(self) -> pl.DataFrame:
        """Return a row for each `size` from 0, with its list of `terms` and how well it fits.

        `rss`, Mallows' `cp`, `aic` and `bic` describe the subset on all the rows. `cv` is the mean
        squared error on held-out rows of choosing a subset of that size, and `cv_se` its standard
        error.
        """
        import polars as pl

        labels = self._record.labels
        terms = pl.Series(labels, dtype=pl.List(pl.String))
        return as_result_table(
            {"size": np.arange(len(labels)), "terms": terms, **self._record.criteria}
        )

    def fit(self, size: int | Literal["cv", "bic", "aic", "cp"]) -> OlsFit:
        """Return the least-squares fit of one subset.

        It has no p-values or intervals, since the same rows chose its terms.

        Args:
            size: The number of terms, or the criterion whose best size is wanted.

        Raises:
            BetahatError: If the search did not reach that size, or lacks that criterion.
        """
        record = self._record
        if isinstance(size, str):
            check_choice("size", size, ("cv", "bic", "aic", "cp"))
            chosen = record.best_size(size)
            if chosen is None:
                raise BetahatError(f'This search has no {size}. Choose by "bic", or give a size.')
        else:
            chosen = arguments.whole_number("size", size, 0)
        if chosen >= len(record.subsets):
            raise BetahatError(f"The sizes go up to {len(record.subsets) - 1}, not {chosen}.")
        return OlsFit(record.fit(chosen))

    def _document(self) -> Document:
        return view.describe(self._record)

    def _panels(self, request: PlotRequest) -> list[Panel]:
        return view.panels(self._record, request)
