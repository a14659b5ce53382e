"""The function that fits least squares in moving windows, and its result."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn

from betahat.api.inputs import ByRow, DataSource, FilePath, FitInputs, Formula, Predictors, Where
from betahat.api.result import Plotted, read_only
from betahat.api.spellings import explains_options
from betahat.array_types import Floats, Ints
from betahat.errors import BetahatError
from betahat.estimation.rolling import NO_MODEL_FILE, RollingRecord, fit_rolling
from betahat.estimation.windows import WindowRule
from betahat.report.charts import Panel
from betahat.report.document import Document
from betahat.sources.groups import by_roles
from betahat.sources.keys import ORDER_ROLE
from betahat.views import rolling as view
from betahat.views.plots.request import PlotRequest

if TYPE_CHECKING:
    import polars as pl


@explains_options
def rolling(
    X: Predictors | Formula | None = None,
    y: ByRow | DataSource | None = None,
    *,
    window: int | str | datetime.timedelta,
    formula: Formula | None = None,
    data: DataSource | None = None,
    time: ByRow | None = None,
    by: ByRow | Sequence[ByRow] | None = None,
    min_rows: int | None = None,
    weights: ByRow | None = None,
    intercept: bool = True,
    impute: bool = False,
    where: Where | None = None,
    names: Sequence[str] | None = None,
) -> Rolling:
    """Fit least squares to the window that ends at each row, and forecast the row after it.

    Each window is as accurate as `ols` on its rows, whatever came before it. The cost is about
    p³/3 operations a row, whatever the windows' length. All the rows are held in memory.

    Args:
        X, y, formula, data, weights, intercept, names: As for `ols`. A row with a gap or a weight
            of 0 is not fitted, but takes up its place in a window.
        window: A number of rows; "expanding", for all rows so far; or a span of `time`. A span
            of dates is a timedelta or a text such as "90d", "6mo" or "1h30m" (the units are ns,
            us, ms, s, m, h, d, w, mo, q and y). A span of numbers, such as years, is like "10i".
            At time t it holds the rows after t − span, up to and including all those at t.
        time: Each row's date or number, or the name of that column. The rows need not be sorted
            by it. Without it they are taken in the order of the data.
        by: As for `ols`. Each group has its own windows.
        min_rows: The fewest usable rows to fit. The default is the number of terms, and a window
            of rows then also waits until it has reached its length.
        where: As for `ols`. The other rows take up no place, and get no fit.
        impute: It is refused, since the means of all the rows would let a window see the future.

    Returns:
        The `Rolling` fits, with a row for each input row, in the input's order.

    Raises:
        BetahatError: If no window has enough rows, or a transform such as `scale(x)` or
            `ns(x, df=4)` would learn its constants from later rows. The message gives the remedy.

    Example:
        >>> import betahat as bh
        >>> fits = bh.rolling("price ~ area + age", "homes.csv", window=60)
        >>> fits.names, int(fits.n[-1])
        (['area', 'age'], 60)
    """
    rule, groups = WindowRule.read(window, min_rows, time is not None), by_roles(by)
    inputs = FitInputs.read(
        X, y, formula, data, weights, intercept, impute=impute, where=where, names=names
    )
    source = inputs.open(groups if time is None else groups | {ORDER_ROLE: time})
    return Rolling(fit_rolling(source, rule, groups, time))


@dataclass(frozen=True, eq=False, repr=False)
class Rolling(Plotted):
    """The fit of the window that ends at each row, as `betahat.rolling` returns them.

    Each array has a row for each input row. It is NaN where the window was not fitted, and for a
    term that is aliased in it. The kinds of `plot` are "coefficients" and "r2".

    Example:
        >>> import betahat as bh
        >>> bh.rolling("price ~ area", "homes.csv", window="expanding").table().columns
        ['n', 'r2', 'sigma', 'forecast', 'coef_Intercept', 'se_Intercept', 'coef_area', 'se_area']
    """

    _record: RollingRecord

    @property
    def names(self) -> list[str]:
        """The names of the columns of `coef` and `se`."""
        return list(self._record.rows.coding.names)

    @property
    def coef(self) -> Floats:
        """The slopes, with a column for each of `names`."""
        return read_only(self._record.beta[:, 1:])

    @property
    def se(self) -> Floats:
        """The slopes' classical standard errors."""
        return read_only(self._record.std_errors[:, 1:])

    @property
    def intercept(self) -> Floats:
        """The intercepts, or 0 when the model has none."""
        return read_only(self._record.beta[:, 0])

    @property
    def intercept_se(self) -> Floats:
        """The intercepts' standard errors; NaN when the model has none."""
        return read_only(self._record.std_errors[:, 0])

    @property
    def n(self) -> Ints:
        """The number of usable rows in each window, whether or not it was fitted."""
        return self._record.n.copy()

    @property
    def r2(self) -> Floats:
        """Each window's R², which is uncentred when the model has no intercept."""
        return read_only(self._record.r2)

    @property
    def sigma(self) -> Floats:
        """Each window's residual standard error."""
        return read_only(self._record.sigma)

    @property
    def forecast(self) -> Floats:
        """Each row's prediction from the window before it, which holds only earlier times.

        A row that lacks only its response has one too. It is NaN where that window cannot
        determine it, as for the first row of a new level.
        """
        return read_only(self._record.forecast)

    def table(self) -> pl.DataFrame:
        """Return a row for each input row, with nulls where the arrays have NaN.

        The columns are those of `by` and `time`; `n`, `r2`, `sigma` and `forecast`; and then
        `coef_x` and `se_x` for each term x.
        """
        return view.table(self._record)

    def save(self, path: FilePath) -> NoReturn:
        """Refuse to write a model file at `path`, since a new row would have no window.

        Raises:
            BetahatError: Always. Write `table()` instead, or save `ols` of the latest window.
        """
        raise BetahatError(NO_MODEL_FILE)

    def _document(self) -> Document:
        return view.describe(self._record)

    def _panels(self, request: PlotRequest) -> list[Panel]:
        return view.panels(self._record, request)
