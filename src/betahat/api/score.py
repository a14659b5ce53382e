"""The result of `Fit.score`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from betahat.estimation.scoring import ScoreRecord
from betahat.report.displayable import Displayable
from betahat.report.document import Document
from betahat.report.frames import as_result_table
from betahat.views.wording import describe_score

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False, repr=False)
class Score(Displayable):
    """The errors of prediction on some rows, as `Fit.score` returns them.

    Example:
        >>> import betahat as bh
        >>> fit = bh.ols("price ~ area", "homes.csv")
        >>> round(fit.score("homes.csv").r2 - fit.r2, 9) == 0
        True
    """

    _record: ScoreRecord

    @property
    def rows(self) -> int:
        """The number of rows that had both a response and a prediction."""
        return self._record.sums.n

    @property
    def rmse(self) -> float:
        """The root of the mean squared error."""
        return self._record.rmse

    @property
    def mae(self) -> float:
        """The mean absolute error."""
        return self._record.mae

    @property
    def r2(self) -> float:
        """1 − Σ error² / Σ(y − ȳ)², with these rows' own ȳ. It is NaN for a constant response."""
        return self._record.r2

    def table(self) -> pl.DataFrame:
        """Return one row with the columns `rows`, `rmse`, `mae` and `r2`."""
        return as_result_table(self._record.table())

    def _document(self) -> Document:
        return describe_score(self._record)
