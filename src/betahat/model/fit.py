"""What every fitted model can do."""

import math
import os
import warnings
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from betahat.array_types import Bools, Floats
from betahat.errors import BetahatError, BetahatWarning, check_choice, listing
from betahat.inference.wald import Table, check_level
from betahat.model.result import Reported, as_frame, frozen
from betahat.model.sample import Rows
from betahat.runtime.caching import cached_property
from betahat.sources.block import Block, Source
from betahat.sources.opening import open_new

if TYPE_CHECKING:
    import polars as pl

    from betahat.report.charts import Panel
    from betahat.report.page import Page
    from betahat.views.plots.fits import Findings

INTERCEPT = "Intercept"


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Reported):
    """A linear model. It is immutable, and refers to its data without copying it.

    The kinds of `plot` are "line", "observed", "added_variable", "coefficients", "standardized",
    "path", "cv", and "diagnostics" or its parts: "residuals", "qq", "scale_location", "leverage".
    """

    _rows: Rows

    @property
    @abstractmethod
    def _beta(self) -> Floats:
        """(p + 1,): the intercept and the slopes, with 0 for what is not estimated."""

    @property
    @abstractmethod
    def _aliased(self) -> Bools:
        """(p,)"""

    @property
    @abstractmethod
    def r2(self) -> float:
        """1 − RSS/TSS, uncentred without an intercept; NaN for a constant response."""

    @abstractmethod
    def _table(self, level: float) -> Table: ...

    @abstractmethod
    def _row_statistics(self, source: Source) -> dict[str, Floats]:
        """Return the columns that `augment` adds after `fitted`, aligned with the input."""

    @abstractmethod
    def _margins(self, source: Source, kind: str, level: float) -> Callable[[Block], Floats]:
        """Return the function that gives the half-widths of a block's intervals."""

    @property
    def intercept(self) -> float:
        """0 when the model has none."""
        return float(self._beta[0])

    @cached_property
    def coef(self) -> Floats:
        """The slopes in original units, NaN where aliased."""
        return frozen(np.where(self._aliased, np.nan, self._beta[1:]))

    @property
    def names(self) -> list[str]:
        """The name of each slope."""
        return list(self._rows.coding.names)

    @property
    def aliased(self) -> list[str]:
        """The columns that earlier ones determine, and that so have no estimate."""
        names = self._rows.coding.names
        return [names[j] for j in np.flatnonzero(self._aliased)]

    @property
    def n(self) -> int:
        """The rows that were fitted: complete, and of positive weight."""
        return self._rows.n

    @property
    def dropped(self) -> dict[str, int]:
        """For each column with missing values, the rows that were left out because of it."""
        return dict(self._rows.tally.missing)

    def table(self, level: float = 0.95) -> "pl.DataFrame":
        """Return a row for each term, the intercept first. `level` is the intervals'."""
        return as_frame(self._table(check_level(level)))

    def predict(self, new: Any) -> Floats:
        """Return a value for each row of `new`: NaN where a predictor is missing.

        Columns are matched by name, except for arrays. A transformed response is predicted on
        its transformed scale.
        """
        return self._predictions(open_new(self._rows.coding, new))[:, 0]

    def interval(
        self, new: Any, kind: str = "prediction", level: float = 0.95, weights: Any = None
    ) -> "pl.DataFrame":
        """Return `fit`, `low` and `high` for each row of `new`.

        A "confidence" interval is for the mean at that row, and a "prediction" interval for one
        new observation, which in a weighted fit needs its weight: a number, values or a column.
        """
        return self._interval(new, kind, level, weights)

    def augment(self) -> "pl.DataFrame":
        """Return the columns in use beside each row's fitted value and residual statistics.

        There is one row for each input row; what a dropped row lacks is null.
        """
        import polars as pl

        source = self._rows.needed_for("augment()")
        statistics = self._row_statistics(source)
        added = as_frame({"fitted": self._fitted(source), **statistics})
        given: pl.DataFrame = pl.concat(source.input_batches())
        return given.rename({x: f"{x}_input" for x in added.columns if x in given}).hstack(added)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, without its training rows. `betahat.load` reads it."""
        from betahat.saving import save

        save(self, path)

    def findings(self) -> "Findings":
        """Check for curvature, unequal variance, collinearity and unusual rows."""
        from betahat.views.plots.fits import findings

        return findings(self)

    def _panels(self, kind: str | None) -> "list[Panel]":
        from betahat.views.plots.fits import panels

        return panels(self, kind)

    def _page(self) -> "Page":
        from betahat.views.plots.fits import page

        return page(self)

    @property
    def _inputs(self) -> Sequence[Path]:
        return self._rows.paths

    @property
    def _terms(self) -> list[str]:
        return [INTERCEPT] * self._rows.coding.intercept + self.names

    @property
    def _first(self) -> int:
        """Where the terms start in a vector that always has the intercept first."""
        return 0 if self._rows.coding.intercept else 1

    @property
    def _estimates(self) -> Floats:
        return np.concatenate((self._beta[:1], self.coef))[self._first :]

    def _interval(
        self, new: Any, kind: str, level: float, weights: Any, first_row: int = 0
    ) -> "pl.DataFrame":
        fit, margin = self._with_margins(new, kind, level, weights, first_row).T
        return as_frame({"fit": fit, "low": fit - margin, "high": fit + margin})

    def _with_margins(
        self, new: Any, kind: str, level: float, weights: Any, first_row: int = 0
    ) -> Floats:
        check_choice("kind", kind, ("prediction", "confidence"))
        if kind == "prediction" and self._rows.weighted and weights is None:
            raise BetahatError(
                "A weighted fit's prediction interval depends on each new row's weight. Pass "
                "weights= (--weights): one number, a value for each row, or a column's name."
            )
        weights = weights if kind == "prediction" else None
        source = open_new(self._rows.coding, new, weights, first_row)
        return self._predictions(source, self._margins(source, kind, check_level(level)))

    def _predictions(
        self, source: Source, margins: Callable[[Block], Floats] | None = None
    ) -> Floats:
        """Return (n, 1) predictions, or (n, 2) with the intervals' half-widths."""

        def visit(block: Block) -> tuple[Floats, list[int]]:
            block = block.on_host()
            values = self._linear(block)
            if not math.isfinite(values.sum()):
                block.refuse_non_finite(allow_missing=True)
            beyond = self._undetermined(block)
            found = values[:, None]
            if margins is not None:
                found = np.column_stack((values, margins(block)))
                found[beyond, 1] = np.nan
            return block.aligned(found), block.row_numbers()[beyond].tolist() if len(beyond) else []

        parts, rows = zip(*source.stream(visit), strict=True)
        if any(rows):
            self._warn_undetermined([row for each in rows for row in each])
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _fitted(self, source: Source) -> Floats:
        def visit(block: Block) -> Floats:
            return block.aligned(self._linear(block.on_host()))

        return np.concatenate(list(source.lenient().stream(visit)))

    def _linear(self, block: Block) -> Floats:
        with np.errstate(all="ignore"):
            values: Floats = block.X @ self._beta[1:]
        values += self._beta[0]
        return values

    def _undetermined(self, block: Block) -> Any:
        """Return the rows whose prediction depends on which aliased columns were left out."""
        return []

    def _warn_undetermined(self, rows: list[int]) -> None:
        warnings.warn(
            f"The fit does not determine the prediction of {len(rows):,} of the rows (row "
            f"{listing([row + 1 for row in rows[:5]])}{', …' * (len(rows) > 5)}): they break the "
            f"relation that aliases {listing(self.aliased, 3)} in the training data. They are "
            "predicted as if the aliased coefficients were 0.",
            BetahatWarning,
            stacklevel=4,
        )
