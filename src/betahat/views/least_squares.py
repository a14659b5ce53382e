"""What least squares, and the tests that follow it, say in a summary."""

import math
from typing import Any

import numpy as np

from betahat.estimation.hypothesis import WaldRecord
from betahat.estimation.ols_record import OlsRecord
from betahat.estimation.rows import TrainingRows
from betahat.inference.covariance import Covariance
from betahat.report.document import Document, Lines, Notes
from betahat.report.numbers import counted, grid, number, p_is, statistic
from betahat.views.wording import (
    aliasing_notes,
    equation,
    first_few,
    headings,
    loss_name,
    r2_phrase,
    row_notes,
    shortened,
    titled,
)

_SHORT_EQUATION = 3  # with so few slopes, the summary also states the equation


def describe_ols(fit: OlsRecord) -> Document:
    rows = fit.rows
    title = "Weighted least squares" if rows.weighted else "Least squares"
    opening = [f"Minimises {loss_name(rows)} over {counted(fit.n, 'row')}."]
    if np.count_nonzero(~fit.aliased) <= _SHORT_EQUATION:
        opening.append(" ".join(equation(fit)))
    table, more = shortened(fit.table(0.95))
    notes = [*row_notes(rows), *_ols_notes(fit), *_baseline_notes(rows), *more]
    parts = Lines(opening), grid(table, headings(0.95)), Lines(_ols_figures(fit)), Notes(notes)
    return Document(titled(title, rows), parts)


def describe_test(test: WaldRecord) -> Document:
    lines = [
        f"F({test.df1}, {test.df2}) = {statistic(test.statistic)}, {p_is(test.p_value)}.",
        f"Standard errors are {covariance_name(test.covariance)}.",
    ]
    title = "Joint test" if len(test.table["term"]) > 1 else "Test"
    table = grid(test.table, headings(test.level) | {"term": "hypothesis"})
    return Document(title, (table, Lines(lines)))


def covariance_name(covariance: Covariance) -> str:
    if covariance.kind == "cluster":
        counts = " and ".join(f"{count:,}" for count in covariance.clusters)
        return f"clustered, with {counts} clusters; tests use {covariance.df:,} degrees of freedom"
    if covariance.kind == "HAC":
        return f"Newey-West (HAC), with {counted(covariance.lags or 0, 'lag')}"
    if covariance.kind == "classical":
        return "classical"
    return f"robust to unequal variance ({covariance.kind})"


def _ols_figures(fit: OlsRecord) -> list[str]:
    if not fit.df_resid:
        return [f"{r2_phrase(fit)}."]
    adjusted = "" if math.isnan(fit.r2) else f", adjusted {fit.adj_r2:.4f}"
    lines = [
        f"Residual SD {number(fit.sigma)} on {counted(fit.df_resid, 'degree')} of freedom.",
        f"{r2_phrase(fit)}{adjusted}.",
    ]
    if math.isfinite(fit.f_statistic):
        df1, df2 = fit.f_df
        lines[1] += f" F({df1}, {df2}) = {statistic(fit.f_statistic)}, {p_is(fit.f_p_value)}."
    if math.isfinite(fit.log_likelihood):
        lines.append(
            f"Log-likelihood {fit.log_likelihood:.2f}, AIC {fit.aic:.2f}, BIC {fit.bic:.2f}."
        )
    if fit.covariance.kind != "classical":
        lines.append(f"Standard errors are {covariance_name(fit.covariance)}.")
    return lines


def _ols_notes(fit: OlsRecord) -> list[str]:
    notes = [*aliasing_notes(fit), *fit.warnings]
    if not fit.df_resid:
        notes.append("No degrees of freedom are left for standard errors. Try ridge or the lasso.")
    elif not fit.sigma:
        notes.append("The fit is perfect: every residual is 0, so the tests mean nothing.")
    if fit.covariance.repaired:
        notes.append(
            "The two-way estimate had a negative variance; its negative part was set to 0."
        )
    return notes


def _baseline_notes(rows: TrainingRows) -> list[str]:
    coding: Any = rows.coding
    contrasted = [text for each in getattr(coding, "stretches", ()) for text in each.contrasted]
    factors = [x for text, x in getattr(coding, "factors", {}).items() if text in contrasted]
    baselines = first_few([f"{factor.label} = {factor.baseline!r}" for factor in factors])
    return [f"Levels marked T. are measured against {baselines}."] if factors else []
