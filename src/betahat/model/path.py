"""Penalised fits along a grid of λ."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from betahat import arguments
from betahat.array_types import Floats
from betahat.errors import BetahatError, check_choice
from betahat.model.objective import Objective
from betahat.model.result import Plotted, as_frame, frozen
from betahat.model.sample import Rows, Sample
from betahat.numerics.penalty import Solutions
from betahat.report.document import Document
from betahat.runtime.caching import cached_property

if TYPE_CHECKING:
    import polars as pl

    from betahat.model.penalised_fit import PenalisedFit
    from betahat.report.charts import Panel


@dataclass(frozen=True, eq=False, repr=False)
class Path(Plotted):
    """The solutions at L values of λ, in the order in which those were given."""

    lams: Floats
    _rows: Rows
    _objective: Objective
    _solutions: Solutions
    _sample: Sample | None  # None once wide data's rows have been let go

    @classmethod
    def solve(cls, sample: Sample, objective: Objective, lams: Floats | None) -> "Path":
        solver, scale = objective.solver, objective.lam_scale

        def solved(sample: Sample) -> "Path":
            solutions = solver.path(sample.data, None if lams is None else lams * scale)
            grid = solutions.lams / scale if lams is None else lams
            return cls(frozen(grid), sample.rows, objective, solutions, sample)

        return sample.with_enough_digits(solved)

    def __reduce__(self) -> Any:
        sample = self._sample and self._sample.without_rows()
        return Path, (self.lams, self._rows, self._objective, self._with_df, sample)

    @property
    def names(self) -> list[str]:
        return list(self._rows.coding.names)

    @property
    def n(self) -> int:
        return self._rows.n

    @property
    def intercept(self) -> Floats:
        """(L,)"""
        return frozen(self._solutions.intercept)

    @property
    def coef(self) -> Floats:
        """(L, p), in original units."""
        return frozen(self._solutions.coef)

    @property
    def df(self) -> Floats:
        """The trace of the hat matrix without the intercept; for the lasso, the terms in use."""
        return frozen(self._with_df.df)

    @property
    def r2(self) -> Floats:
        return frozen(self._solutions.r2)

    @property
    def gap(self) -> Floats:
        """The duality gap over the null loss."""
        return frozen(self._solutions.gap)

    def table(self) -> "pl.DataFrame":
        """Return for each `lam` its `df`, `r2`, count of `nonzero` slopes, and their norms."""
        return as_frame(self._table())

    def at(self, lam: float) -> "PenalisedFit":
        """Return the fit at any λ: solved afresh, not interpolated."""
        from betahat.model.penalised_fit import fit_at

        if self._sample is None:
            raise BetahatError(
                "A new λ needs the training rows, which a saved or pickled wide fit does not hold. "
                "Fit from the data itself."
            )
        return fit_at(self._sample, self._objective, arguments.real_number("lam", lam))

    @cached_property
    def _with_df(self) -> Solutions:
        if self._sample is None:
            return self._solutions
        return self._objective.solver.with_df(self._sample.data, self._solutions)

    def _table(self) -> dict[str, Any]:
        return {
            "lam": self.lams,
            "df": self.df,
            "r2": self.r2,
            "nonzero": np.count_nonzero(self.coef, axis=1),
            "l1_norm": np.abs(self.coef).sum(axis=1),
            "l2_norm": np.hypot.reduce(self.coef, axis=1, initial=0.0),
        }

    def _panels(self, kind: str | None) -> "list[Panel]":
        from betahat.views.plots.tuning import path_panel

        check_choice("kind", kind, ("path", None))
        return [path_panel(self)]

    def _document(self) -> Document:
        from betahat.model.summaries import describe_path

        return describe_path(self)
