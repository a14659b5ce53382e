"""The test of linear hypotheses about a least-squares fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from betahat.array_types import Floats
from betahat.errors import BetahatError, listing
from betahat.inference import wald
from betahat.inference.hypotheses import Restrictions, read_hypotheses
from betahat.model.ols_fit import OlsFit
from betahat.model.result import Result, as_frame
from betahat.model.summaries import covariance_name, headings
from betahat.report.document import Document, Lines
from betahat.report.numbers import grid, p_is, statistic

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False, repr=False)
class Test(Result):
    """Wald's F test. For one hypothesis, F is the square of the t in `table()`."""

    __test__ = False  # not for pytest to collect

    statistic: float
    df1: int
    df2: int
    p_value: float
    _table: wald.Table
    _level: float
    _errors: str

    @property
    def estimate(self) -> float | Floats:
        """The hypothesis's terms moved to the left side; one for each, if there are several."""
        return self._column("estimate")

    @property
    def std_error(self) -> float | Floats:
        return self._column("std_error")

    @property
    def conf_low(self) -> float | Floats:
        return self._column("conf_low")

    @property
    def conf_high(self) -> float | Floats:
        return self._column("conf_high")

    def table(self) -> "pl.DataFrame":
        """Return each hypothesis's own estimate, t test and interval."""
        return as_frame(self._table)

    def _column(self, name: str) -> float | Floats:
        values: Floats = self._table[name]
        return float(values[0]) if len(values) == 1 else values.copy()

    def _document(self) -> Document:
        lines = [
            f"F({self.df1}, {self.df2}) = {statistic(self.statistic)}, {p_is(self.p_value)}.",
            f"Standard errors are {self._errors}.",
        ]
        title = "Joint test" if len(self._table["term"]) > 1 else "Test"
        table = grid(self._table, headings(self._level) | {"term": "hypothesis"})
        return Document(title, (table, Lines(lines)))


def test(fit: OlsFit, hypotheses: str | Sequence[str], level: float) -> Test:
    terms, covariance = fit._terms, fit._covariance
    stated = read_hypotheses(hypotheses, terms)
    unknown = stated.rows.any(axis=0) & np.isnan(fit._estimates)
    if unknown.any():
        raise BetahatError(
            f"The hypothesis involves {listing([terms[j] for j in np.flatnonzero(unknown)])}, "
            "which is aliased and has no estimate. Test the other terms."
        )
    directions = stated.rows @ fit._padded(fit._solution.whitener)[fit._first :]
    estimate = stated.rows @ fit._beta[fit._first :]
    se = covariance.norms(directions) * fit.sigma
    table = wald.t_table(stated.labels, estimate, se, covariance.df, level, stated.values)
    own = _independent(stated)
    Q, R = np.linalg.qr(directions[own].T)
    distance = np.linalg.solve(R.T, (estimate - stated.values)[own])
    F = wald.f_statistic(Q, distance, covariance, fit.sigma)
    if math.isnan(F) and covariance.kind == "cluster" and len(own) > covariance.df:
        raise BetahatError(
            f"{min(covariance.clusters)} clusters cannot test {len(own)} restrictions at once. "
            "Test fewer of them."
        )
    p_value = float(wald.f_p_value(F, len(own), covariance.df))
    return Test(F, len(own), covariance.df, p_value, table, level, covariance_name(fit))


def _independent(stated: Restrictions) -> list[int]:
    """Return the restrictions that earlier ones do not imply, refusing any that they rule out."""
    rows = stated.rows / np.maximum(np.abs(stated.rows).max(axis=0), 1e-300)
    own: list[int] = []
    for i, row in enumerate(rows):
        mix = np.linalg.lstsq(rows[own].T, row)[0]
        if np.abs(row - mix @ rows[own]).max() > 1e-10 * np.abs(row).max():
            own.append(i)
        elif abs(stated.values[i] - mix @ stated.values[own]) > 1e-10 * abs(stated.values).max():
            raise BetahatError(f"{stated.labels[i]!r} contradicts the hypotheses before it.")
    return own
