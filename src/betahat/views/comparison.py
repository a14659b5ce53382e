"""The summary, plots and report of a comparison."""

import numpy as np

from betahat.array_types import Floats
from betahat.estimation.comparison import ComparisonRecord
from betahat.estimation.fit import FitRecord
from betahat.estimation.penalised_record import PenalisedRecord
from betahat.inference.wald import critical_value
from betahat.report import charts
from betahat.report.charts import Axis, Line, Mark, Panel, Points, Rule, Segments
from betahat.report.document import Document, Lines, Notes
from betahat.report.numbers import grid, number
from betahat.report.page import Page
from betahat.views.findings import examine
from betahat.views.fits import available
from betahat.views.penalised import tuning_notes
from betahat.views.plots.coefficients import PER_SD, largest, shown_note
from betahat.views.plots.data import NoPlotError, PlotData, chosen_columns
from betahat.views.plots.request import PlotRequest
from betahat.views.wording import equation, row_notes, shortened, titled

_STYLES = {"ols": (charts.INK, "o"), "ridge": (charts.BLUE, "s"), "lasso": (charts.RED, "^")}
_MOST_TERMS = 15


_HEADINGS = {
    "lam": "λ",
    "mse": "error",
    "mse_se": "±",
    "difference": "above best",
    "difference_se": "±",
}


def describe(comparison: ComparisonRecord) -> Document:
    rows = comparison.rows
    opening = (
        f"Mean squared error on {len(comparison.errors)} held-out folds of {rows.n:,} rows, "
        "with λ tuned inside each training set."
    )
    coefficients, more = shortened(comparison.coefficients())
    notes = [*row_notes(rows), *more]
    for method, fit in comparison.fits.items():
        if isinstance(fit, PenalisedRecord):
            notes += [f"For {method}, {note[0].lower()}{note[1:]}" for note in tuning_notes(fit)]
    if "ols" not in comparison.fits:
        notes.append("Least squares is left out: there are too few rows for so many columns.")
    parts = (
        Lines([opening]),
        grid(comparison.table(), _HEADINGS),
        Lines([_verdict(comparison)]),
        grid(coefficients),
        Notes(notes),
    )
    return Document(titled("Comparison", rows), parts)


def panels(comparison: ComparisonRecord, request: PlotRequest) -> list[Panel]:
    request.check(["errors", "coefficients"], without_terms=["errors"])
    if request.kind == "coefficients" or request.terms:
        return [_coefficients(comparison, request.terms)]
    return [_errors(comparison, request.bands)]


def page(comparison: ComparisonRecord) -> Page:
    """The equation and the findings are those of least squares, or for wide data the lasso's."""
    by_method = {method: PlotData(fit) for method, fit in comparison.fits.items()}
    method = "ols" if "ols" in by_method else "lasso"
    verdict, found = examine(by_method[method])
    slopes = [_coefficients(comparison)] if by_method["lasso"].coding.width else []
    plots = {
        "The methods": [_errors(comparison), *slopes],
        "The choice of λ": [
            x for each in by_method.values() for x in available(each, "cv", "path")
        ],
    }
    stated = [f"By {comparison.best}:", *equation(comparison.fits[comparison.best])]
    return Page(
        describe(comparison),
        stated,
        plots,
        f"These are checks of the {method} fit. {verdict}",
        found,
    )


def _verdict(comparison: ComparisonRecord) -> str:
    table, best = comparison.table(), comparison.best
    margin = critical_value(len(comparison.errors) - 1, 0.95) * table["difference_se"]
    rivals = zip(table["method"], table["difference"] > margin, strict=True)
    close = [method for method, worse in rivals if not worse and method != best]
    typical = number(float(np.sqrt(table["mse"].min())), 3)
    lead = f"over {' and '.join(close)} is within chance" if close else "is clear"
    return f"The least error is that of {best}, typically {typical} a row; its lead {lead}."


def _errors(comparison: ComparisonRecord, bands: bool = True) -> Panel:
    table = comparison.table()
    mse, se, places = table["mse"], table["mse_se"], np.arange(len(table["mse"]))
    marks: list[Mark] = [
        Line(places, fold, width=0.7, colour=charts.PALE, label="" if k else "one fold")
        for k, fold in enumerate(comparison.errors[:50])
    ]
    marks.append(Points(places, mse, label="mean ± 1 SE" if bands else "mean"))
    if bands:
        marks.append(Segments("y", places, mse - se, mse + se, 2.2))
    caption = (
        "Each grey line is one held-out fold. A method is clearly better when nearly all the lines "
        "slope down to it."
    )
    axes = Axis("", names=table["method"]), Axis("mean squared error")
    return Panel("Error on held-out rows", *axes, marks, caption)


def _coefficients(comparison: ComparisonRecord, wanted: tuple[str, ...] = ()) -> Panel:
    reference = next(iter(comparison.fits.values()))  # least squares, if it was fitted
    terms, spreads = reference.names, reference.column_sds
    if spreads is None:  # least squares without an intercept has none
        spreads = np.ones(len(terms))
    effects = {name: _coded_as(reference, fit) * spreads for name, fit in comparison.fits.items()}
    sizes = np.fmax.reduce(np.abs(list(effects.values())))
    slopes = np.flatnonzero(~np.isnan(sizes))
    if not len(slopes):
        raise NoPlotError('These fits have no slopes to show. Try "errors".')
    at = slopes[largest(sizes[slopes], _MOST_TERMS)]
    if wanted:
        at = slopes = chosen_columns(reference.rows.coding, wanted)
    marks: list[Mark] = [Rule("x", 0.0)]
    for i, (method, values) in enumerate(effects.items()):
        (colour, shape), places = _STYLES[method], np.arange(len(at)) + 0.22 * (i - 1)
        marks.append(Points(values[at], places, shape, label=method, colour=colour))
    caption = "The change in the response for one SD more of each column, by each method."
    label = PER_SD
    if reference.column_sds is None:
        label, caption = "coefficient", caption.replace("one SD", "one unit")
    axes = Axis(label), Axis("", names=[terms[j] for j in at])
    note = shown_note(len(at), len(slopes))
    if any(np.isnan(values).all() for values in effects.values()):
        note = "add the lower terms to compare the methods"
    return Panel("Coefficients", *axes, marks, caption, note)


def _coded_as(reference: FitRecord, fit: FitRecord) -> Floats:
    """Return the slopes by which the columns of least squares give a fit's own predictions.

    A penalised fit has a column for every level, and least squares measures each against the first.
    """
    if fit.names == reference.names:
        return fit.coef
    assert isinstance(fit, PenalisedRecord)
    assert fit.sample is not None
    position = {name.replace("[T.", "["): j for j, name in enumerate(fit.names)}
    shared = [position.get(name.replace("[T.", "[")) for name in reference.names]
    if None in shared:  # least squares has columns for lower terms that the formula lacks
        return np.full(len(shared), np.nan)
    scaled = fit.sample.moments.scaled(reference.rows.coding.intercept)
    gram, unit = scaled.gram[0, :-1, :-1], scaled.unit[:-1]
    kept = np.array(shared)[~reference.aliased]
    slopes = np.full(len(shared), np.nan)
    solved = np.linalg.lstsq(gram[np.ix_(kept, kept)], gram[kept] @ (fit.beta[1:] * unit))[0]
    slopes[~reference.aliased] = solved / unit[kept]
    return slopes
