"""Coefficient tables for a paper, a README or a spreadsheet."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from betahat.errors import BetahatError, check_choice
from betahat.inference.wald import Table, check_level
from betahat.model.compare import Comparison
from betahat.model.fit import INTERCEPT, Fit
from betahat.model.result import as_frame
from betahat.model.summaries import headings
from betahat.report import markup
from betahat.report.document import Grid
from betahat.report.numbers import grid, number

_FIGURES = {"λ": "lam", "Residual SD": "sigma", "R²": "r2"}


def coefficient_table(
    fits: Fit | Sequence[Fit] | Mapping[str, Fit] | Comparison,
    format: str = "markdown",
    level: float = 0.95,
) -> str:
    """Return the coefficients as "markdown", "latex" or "csv". Only CSV keeps every digit.

    One fit gives its `table(level)`. Several, in a list or a dict by heading, stand side by side,
    each estimate above its standard error.
    """
    check_choice("format", format, ("markdown", "latex", "csv"))
    level = check_level(level)
    if format == "csv":
        from betahat.report.spreadsheet import csv_text

        return csv_text(
            as_frame(fits._table(level) if isinstance(fits, Fit) else _joined(_named(fits)))
        )
    write = markup.markdown if format == "markdown" else markup.latex
    if isinstance(fits, Fit):
        return write(grid(fits._table(level), headings(level)))
    named = _named(fits)
    return write(_stacked(named), _footer(list(named.values())))


def _named(fits: Any) -> dict[str, Fit]:
    fits = fits.fits if isinstance(fits, Comparison) else fits
    if isinstance(fits, Sequence):
        fits = {f"({i + 1})": fit for i, fit in enumerate(fits)}
    if not (isinstance(fits, Mapping) and fits and all(isinstance(x, Fit) for x in fits.values())):
        raise BetahatError(
            "A coefficient table takes a fit, a list or dict of fits, or a comparison."
        )
    return {str(name): fit for name, fit in fits.items()}


def _terms(fits: Mapping[str, Fit]) -> list[str]:
    terms = dict.fromkeys(term for fit in fits.values() for term in fit._terms)
    return sorted(terms, key=lambda term: term != INTERCEPT)


def _by_term(fit: Fit) -> dict[str, dict[str, float]]:
    table = fit._table(0.95)
    columns = [name for name in ("estimate", "std_error") if name in table]
    return {name: dict(zip(table["term"], table[name], strict=True)) for name in columns}


def _joined(fits: Mapping[str, Fit]) -> Table:
    table: Table = {"term": _terms(fits)}
    for name, fit in fits.items():
        for column, values in _by_term(fit).items():
            table[f"{name} {column}"] = np.array([values.get(x, np.nan) for x in table["term"]])
    return table


def _stacked(fits: Mapping[str, Fit]) -> Grid:
    """A term that a fit lacks is blank, and one that is aliased has a dash."""
    columns, rows = [_by_term(fit) for fit in fits.values()], []
    for term in _terms(fits):
        estimates = [own["estimate"].get(term) for own in columns]
        errors = [own.get("std_error", {}).get(term, math.nan) for own in columns]
        rows.append([term, *("" if b is None else number(b) for b in estimates)])
        if not np.isnan(errors).all():
            rows.append(["", *("" if math.isnan(se) else f"({number(se)})" for se in errors)])
    return Grid(["term", *fits], rows)


def _footer(fits: Sequence[Fit]) -> list[list[str]]:
    rows = [
        [label, *(number(getattr(fit, name)) if hasattr(fit, name) else "" for fit in fits)]
        for label, name in _FIGURES.items()
    ]
    return [*(row for row in rows if any(row[1:])), ["Rows", *(f"{fit.n:,}" for fit in fits)]]
