"""Standard errors, intervals and p-values after a penalised fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.errors import BetahatError, suggestion
from betahat.inference import wald
from betahat.inference.debiasing import debiased
from betahat.matrices import Mixed
from betahat.model.ols import solve_sample
from betahat.model.penalised_fit import PenalisedFit, residuals_of
from betahat.model.result import Result, as_frame, frozen
from betahat.model.sample import Sample
from betahat.model.summaries import headings, shortened, titled
from betahat.numerics.columns import columns_of
from betahat.numerics.moments import Moments
from betahat.report.document import Document, Notes
from betahat.report.numbers import grid

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False, repr=False)
class Debiased(Result):
    names: list[str]
    coef: Floats
    se: Floats
    _df: int
    _title: str
    _notes: Sequence[str]

    def table(self, level: float = 0.95) -> "pl.DataFrame":
        """Return the t test and interval of each slope. They are not adjusted for their number."""
        return as_frame(self._table(level))

    def _table(self, level: float) -> wald.Table:
        return wald.t_table(self.names, self.coef, self.se, self._df, level)

    def _document(self) -> Document:
        table = self._table(0.95)
        many = len(self.names) > 30
        order = np.argsort(table["p_value"])[:30] if many else np.arange(len(self.names))
        notes = [*self._notes, *["These have the smallest p-values; table() has all."] * many]
        return Document(
            self._title, (grid(shortened(table, order)[0], headings(0.95)), Notes(notes))
        )


def debias(fit: PenalisedFit, terms: Sequence[str] | None) -> Debiased:
    sample, coding = fit._sample, fit._rows.coding
    # A factor's levels can be tested only against a baseline.
    contrasts = coding.for_fit("contrasts", True)
    wanted = _wanted(contrasts.names, terms)
    title = titled("Debiased estimates", fit._rows)
    names = [contrasts.names[j] for j in wanted]
    if sample is not None and isinstance(sample.data, Moments) and fit.n > 2 * contrasts.width + 2:
        solution = solve_sample(_in_contrasts(sample, contrasts))[1]
        df = fit.n - solution.rank
        missing = np.where(solution.estimated, 0.0, np.nan)
        coef = (solution.coef + missing)[1 + wanted]
        se = (solution.std_errors(solution.residual_norm / df**0.5) + missing)[1 + wanted]
        note = (
            "With this many rows, removing the bias exactly gives least squares on all the terms."
        )
        return Debiased(names, frozen(coef), frozen(se), df, title, [note])
    source = fit._rows.needed_for("debias()")
    block = source.whole().on_host()
    fit._check_residuals(block.n, residuals_of(block, fit._beta)[1])
    X = block.X if contrasts is coding else source.coded(contrasts).whole().X
    columns = columns_of(X.to_sparse() if isinstance(X, Mixed) else X, block.y, block.w)
    free = {
        name for name, v in zip(coding.names, fit._objective.penalty.factor, strict=True) if not v
    }
    is_free = np.array(
        [name in free or name.replace("[T.", "[") in free for name in contrasts.names], bool
    )
    coef, se, df = debiased(columns, is_free, coding.intercept, wanted)
    note = (
        "These assume that few coefficients are large, that each column depends on few others, "
        "and independent errors of one variance. They are not adjusted for the number of tests."
    )
    return Debiased(names, frozen(coef), frozen(se), df, title, [note])


def _in_contrasts(sample: Sample, contrasts: Any) -> Sample:
    """A term such as a:b without a or b has contrasts that are not among the fit's columns."""
    if len(getattr(contrasts, "stretches", ())) <= len(contrasts.term_columns):
        return sample.recoded(contrasts)
    source = sample.rows.needed_for("debias()").coded(contrasts)
    return replace(sample, rows=replace(sample.rows, coding=contrasts, source=source)).exactly()


def _wanted(names: Sequence[str], terms: Any) -> Ints:
    if terms is None:
        return np.arange(len(names))
    position = {name: j for j, name in enumerate(names)}
    terms = [terms] if isinstance(terms, str) else list(terms)
    for term in terms:
        if term not in position:
            raise BetahatError(
                f"There is no term {term!r} to debias. {suggestion(str(term), names)}"
            )
    return np.array([position[term] for term in terms], np.int64)
