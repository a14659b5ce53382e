"""What each fit says about itself."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from betahat.errors import listing
from betahat.model.sample import Rows
from betahat.report.document import Document, Grid, Lines, Notes
from betahat.report.numbers import counted, grid, number, p_is, statistic

if TYPE_CHECKING:
    from betahat.model.fit import Fit
    from betahat.model.objective import Objective
    from betahat.model.ols_fit import OlsFit
    from betahat.model.path import Path
    from betahat.model.penalised_fit import PenalisedFit

MOST_TERMS = 100
_SHORT_EQUATION = 3
_LONG_EQUATION = 20
_PATH_ROWS = 12


def headings(level: float, statistic: str = "t") -> dict[str, str]:
    tail = 50 * (1 - level)
    return {"statistic": statistic, "conf_low": f"{tail:.4g}%", "conf_high": f"{100 - tail:.4g}%"}


def describe_ols(fit: "OlsFit") -> Document:
    rows = fit._rows
    title = "Weighted least squares" if rows.weighted else "Least squares"
    opening = [f"Minimises {_loss(rows)} over {counted(fit.n, 'row')}."]
    if np.count_nonzero(~fit._aliased) <= _SHORT_EQUATION:
        opening.append(" ".join(equation(fit)))
    table, more = shortened(fit._table(0.95), np.arange(len(fit._terms)))
    notes = [*row_notes(rows), *_ols_notes(fit), *_baseline_notes(rows), *more]
    parts = Lines(opening), grid(table, headings(0.95)), Lines(_ols_figures(fit)), Notes(notes)
    return Document(titled(title, rows), parts)


def describe_penalised(fit: "PenalisedFit") -> Document:
    rows, objective, solution = fit._rows, fit._objective, fit._solution
    opening = [*_objective_lines(objective, rows), *_lam_lines(fit)]
    selects, estimates = objective.l1_ratio > 0, fit._estimates
    shown = np.flatnonzero((estimates != 0) | (np.arange(len(estimates)) < 1 - fit._first))
    table, more = shortened(fit._table(0.95), shown if selects else np.arange(len(estimates)))
    figures = [f"{_r2(fit)}; {round(fit.df, 2):g} degrees of freedom."]
    if selects:
        zeros = [name for name, value in zip(fit.names, fit.coef, strict=True) if value == 0]
        left_out = f"; at 0: {listing(zeros, 12)}" if zeros else ""
        count = len(fit.coef)
        figures.insert(0, f"Selected {count - len(zeros):,} of {counted(count, 'term')}{left_out}.")
    if objective.method == "lasso":
        verdict = "Certified optimal" if solution.certified[0] else "NOT certified as optimal"
        gap = "below 1e-15" if fit.gap < 1e-15 else number(fit.gap, 2)
        figures.append(f"{verdict}: the duality gap is {gap} of the null loss.")
    notes = [*row_notes(rows), *_aliasing_notes(fit), *tuning_notes(fit), *more]
    if not solution.unique[0] and not fit.aliased:
        notes.append(
            "The coefficients are not unique: some columns repeat what others say, and ties went "
            "to the earlier one. The fitted values are unique."
        )
    notes.append("Shrunken estimates have no p-values; for those, use debias() or --debias.")
    parts = Lines(opening), grid(table), Lines(figures), Notes(notes)
    return Document(titled(method_name(objective), rows), parts)


def describe_path(path: "Path") -> Document:
    count = len(path.lams)
    shown = np.unique(np.linspace(0, count - 1, _PATH_ROWS).round().astype(int))
    table = {name: values[shown] for name, values in path._table().items()}
    table["nonzero"] = [f"{each:,}" for each in table["nonzero"]]
    names = {"lam": "λ", "r2": "R²", "l1_norm": "Σ|b|", "l2_norm": "√Σb²"}
    notes = row_notes(path._rows)
    if len(shown) < count:
        notes.append(f"This shows {len(shown)} of {count:,} values of λ; table() has them all.")
    parts = Lines(_objective_lines(path._objective, path._rows)), grid(table, names), Notes(notes)
    return Document(titled(f"{method_name(path._objective)} path", path._rows), parts)


def describe_moments(rows: Rows, table: dict[str, Any]) -> Document:
    table, more = shortened(table, np.arange(len(table["term"])))
    parts: list[Grid | Notes] = [grid(table), Notes([*row_notes(rows), *more])]
    return Document(titled(f"Moments of {counted(rows.n, 'row')}", rows), parts)


def titled(title: str, rows: Rows) -> str:
    coding = rows.coding
    model = coding.formula or f"{coding.response_name} on {counted(coding.width, 'column')}"
    model = " ".join(model.split())
    return f"{title}: {model if len(model) <= 300 else model[:300] + '…'}"


def method_name(objective: "Objective") -> str:
    return {0.0: "Ridge", 1.0: "Lasso"}.get(objective.l1_ratio, "Elastic net")


def equation(fit: "Fit") -> list[str]:
    """Return the fitted equation in pieces: the response, then each of the first terms."""
    terms = [(f" {name}", b) for name, b in zip(fit.names, fit._beta[1:], strict=True) if b]
    if fit._rows.coding.intercept or not terms:
        terms.insert(0, ("", fit.intercept))
    (name, b), *later = terms[:_LONG_EQUATION]
    return [
        f"{fit._rows.coding.response_name} =",
        f"{'−' * int(b < 0)}{number(abs(b))}{name}",
        *(f"{'−' if b < 0 else '+'} {number(abs(b))}{name}" for name, b in later),
        *["+ …"] * (len(terms) > _LONG_EQUATION),
    ]


def shortened(table: dict[str, Any], rows: Any) -> tuple[dict[str, Any], list[str]]:
    """Return these rows of a table, or the first of them and a note that says so."""
    kept = {name: [values[i] for i in rows[:MOST_TERMS]] for name, values in table.items()}
    note = f"This shows the first {MOST_TERMS} of {len(rows):,} terms; table() has them all."
    return kept, [note] * (len(rows) > MOST_TERMS)


def row_notes(rows: Rows) -> list[str]:
    tally, coding, notes = rows.tally, rows.coding, []
    if tally.incomplete:
        worst = sorted(tally.missing.items(), key=lambda item: (-item[1], item[0]))
        causes = ", ".join(f"{name} ({count:,})" for name, count in worst[:20])
        notes.append(
            f"Dropped {tally.incomplete:,} of {counted(tally.rows, 'row')} with a missing value in "
            f"{causes}{', …' * (len(worst) > 20)}."
        )
    if tally.weightless:
        notes.append(f"Left out {counted(tally.weightless, 'row')} of weight 0.")
    notes += (f"{name} is measured in {unit}." for name, unit in sorted(coding.units.items()))
    return notes + list(coding.remarks)


def covariance_name(fit: "OlsFit") -> str:
    covariance = fit._covariance
    if covariance.kind == "cluster":
        counts = " and ".join(f"{count:,}" for count in covariance.clusters)
        return f"clustered, with {counts} clusters; tests use {covariance.df:,} degrees of freedom"
    if covariance.kind == "HAC":
        return f"Newey-West (HAC), with {counted(covariance.lags or 0, 'lag')}"
    return (
        "classical"
        if covariance.kind == "classical"
        else f"robust to unequal variance ({covariance.kind})"
    )


def _loss(rows: Rows) -> str:
    return "Σ w·residual²" if rows.weighted else "Σ residual²"


def _r2(fit: "Fit") -> str:
    if math.isnan(fit.r2):
        return "R² is undefined, since the response is constant"
    return f"{'R²' if fit._rows.coding.intercept else 'Uncentred R² (no intercept)'} {fit.r2:.4f}"


def _ols_figures(fit: "OlsFit") -> list[str]:
    if not fit.df_resid:
        return [f"{_r2(fit)}."]
    adjusted = "" if math.isnan(fit.r2) else f", adjusted {fit.adj_r2:.4f}"
    lines = [
        f"Residual SD {number(fit.sigma)} on {counted(fit.df_resid, 'degree')} of freedom.",
        f"{_r2(fit)}{adjusted}.",
    ]
    if math.isfinite(fit.f_statistic):
        df1, df2 = fit._f_df
        lines[1] += f" F({df1}, {df2}) = {statistic(fit.f_statistic)}, {p_is(fit.f_p_value)}."
    if math.isfinite(fit.log_likelihood):
        lines.append(
            f"Log-likelihood {fit.log_likelihood:.2f}, AIC {fit.aic:.2f}, BIC {fit.bic:.2f}."
        )
    if fit.vcov != "classical":
        lines.append(f"Standard errors are {covariance_name(fit)}.")
    return lines


def _ols_notes(fit: "OlsFit") -> list[str]:
    notes = [*_aliasing_notes(fit), *fit._warnings]
    if not fit.df_resid:
        notes.append("No degrees of freedom are left for standard errors. Try ridge or the lasso.")
    elif not fit.sigma:
        notes.append("The fit is perfect: every residual is 0, so the tests mean nothing.")
    if fit._covariance.repaired:
        notes.append(
            "The two-way estimate had a negative variance; its negative part was set to 0."
        )
    return notes


def _baseline_notes(rows: Rows) -> list[str]:
    coding: Any = rows.coding
    contrasted = [text for each in getattr(coding, "stretches", ()) for text in each.contrasted]
    factors = [x for text, x in getattr(coding, "factors", {}).items() if text in contrasted]
    baselines = ", ".join(f"{factor.label} = {factor.baseline!r}" for factor in factors[:20])
    more = ", …" * (len(factors) > 20)
    return [f"Levels marked T. are measured against {baselines}{more}."] if factors else []


def _aliasing_notes(fit: "Fit") -> list[str]:
    if not fit.aliased:
        return []
    return [
        f"Aliased, so not estimated: {listing(fit.aliased)}. Earlier terms determine each exactly."
    ]


def _objective_lines(objective: "Objective", rows: Rows) -> list[str]:
    penalty, alpha, mean = objective.penalty, objective.l1_ratio, objective.loss == "mean"
    b = "s·b" if penalty.standardize else "b"
    square = f"({b})²" if penalty.standardize else "b²"
    parts = [(alpha, f"|{b}|"), (1 - alpha, square + "/2" * mean)]
    inside = " + ".join(f"{f'{share:g}·' * (share < 1)}{text}" for share, text in parts if share)
    inside = f"[{inside}]" if 0 < alpha < 1 else inside
    factor = "v·" * bool((penalty.factor != 1).any())
    loss = _loss(rows) + (" / (2Σw)" if rows.weighted else " / (2n)") * mean
    glossary = [
        *["s is each column's SD"] * penalty.standardize,
        *["v is the penalty factor"] * bool(factor),
        *["b is held within its bounds"] * (penalty.lower is not None),
    ]
    where = [f"Here {' and '.join(glossary)}."] if glossary else []
    return [f"Minimises {loss} + λ Σ {factor}{inside} over {counted(rows.n, 'row')}.", *where]


def _lam_lines(fit: "PenalisedFit") -> list[str]:
    if fit._tuning is None:
        return [f"λ = {fit.lam:g}, as given."]
    curve, rule = fit._tuning
    how = (
        "has the least error" if rule == "min" else "is the largest within 1 SE of the least error"
    )
    at = curve.index(fit.lam)
    return [
        f"λ = {number(fit.lam, 4)} {how} in {curve._scheme} cross-validation.",
        f"Cross-validated mean squared error {number(curve.mean[at])} ± {number(curve.se[at], 3)}.",
    ]


def tuning_notes(fit: "PenalisedFit") -> list[str]:
    curve = fit.cv
    if curve is None or len(curve.lams) < 2:
        return []
    if curve.lam_min == curve.lams.max():
        return ["The least error is at the largest λ of the grid: the predictors may not help."]
    if curve.lam_min == curve.lams.min():
        return ["The least error is at the smallest λ of the grid: the data may need no penalty."]
    return []
