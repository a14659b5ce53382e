"""Coefficient tables for a paper, a README or a spreadsheet."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from betahat.estimation.fit import INTERCEPT, FitRecord
from betahat.inference.wald import Table
from betahat.report import markup
from betahat.report.document import Grid
from betahat.report.frames import as_frame
from betahat.report.numbers import grid, number
from betahat.views.wording import headings

_WRITERS = {"markdown": markup.markdown, "latex": markup.latex}
_FIGURES = {"λ": "lam", "Residual SD": "sigma", "R²": "r2"}


def one_fit(fit: FitRecord, format: str, level: float) -> str:
    """Write out a fit's whole table."""
    table = fit.table(level)
    return _csv(table) if format == "csv" else _WRITERS[format](grid(table, headings(level)))


def side_by_side(fits: Mapping[str, FitRecord], format: str) -> str:
    """Write out a column for each fit, with each estimate above its standard error."""
    if format == "csv":
        return _csv(_joined(fits))
    return _WRITERS[format](_stacked(fits), _footer(list(fits.values())))


def _csv(table: Table) -> str:
    from betahat.report.spreadsheet import csv_text

    return csv_text(as_frame(table))


def _terms(fits: Mapping[str, FitRecord]) -> list[str]:
    terms = dict.fromkeys(term for fit in fits.values() for term in fit.terms)
    return sorted(terms, key=lambda term: term != INTERCEPT)


def _by_term(fit: FitRecord) -> dict[str, dict[str, float]]:
    table = fit.table(0.95)
    columns = [name for name in ("estimate", "std_error") if name in table]
    return {name: dict(zip(table["term"], table[name], strict=True)) for name in columns}


def _joined(fits: Mapping[str, FitRecord]) -> Table:
    table: Table = {"term": _terms(fits)}
    for name, fit in fits.items():
        for column, values in _by_term(fit).items():
            table[f"{name} {column}"] = np.array([values.get(x, np.nan) for x in table["term"]])
    return table


def _stacked(fits: Mapping[str, FitRecord]) -> Grid:
    """A term that a fit lacks is blank, and one that is aliased has a dash."""
    columns, rows = [_by_term(fit) for fit in fits.values()], []
    for term in _terms(fits):
        estimates = [own["estimate"].get(term) for own in columns]
        errors = [own.get("std_error", {}).get(term, math.nan) for own in columns]
        rows.append([term, *("" if b is None else number(b) for b in estimates)])
        if not np.isnan(errors).all():
            rows.append(["", *("" if math.isnan(se) else f"({number(se)})" for se in errors)])
    return Grid(["term", *fits], rows)


def _footer(fits: Sequence[FitRecord]) -> list[list[str]]:
    rows = [
        [label, *(number(getattr(fit, name)) if hasattr(fit, name) else "" for fit in fits)]
        for label, name in _FIGURES.items()
    ]
    return [*(row for row in rows if any(row[1:])), ["Rows", *(f"{fit.n:,}" for fit in fits)]]
