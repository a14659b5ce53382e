"""The plots and the report of a comparison."""

import numpy as np

from betahat.errors import check_choice
from betahat.model.compare import Comparison
from betahat.model.summaries import equation
from betahat.report import charts
from betahat.report.charts import Axis, Line, Mark, Panel, Points, Rule, Segments
from betahat.report.page import Page
from betahat.views.plots.coefficients import PER_SD, largest, shown_note
from betahat.views.plots.findings import examine
from betahat.views.plots.fits import available
from betahat.views.plots.subject import NoPlotError, Subject

_STYLES = {"ols": (charts.INK, "o"), "ridge": (charts.BLUE, "s"), "lasso": (charts.RED, "^")}
_MOST_TERMS = 15


def panels(comparison: Comparison, kind: str | None) -> list[Panel]:
    check_choice("kind", kind, ("errors", "coefficients", None))
    return [_coefficients(comparison) if kind == "coefficients" else _errors(comparison)]


def page(comparison: Comparison) -> Page:
    """The equation and the findings are those of least squares, or for wide data the lasso's."""
    subjects = {method: Subject(fit) for method, fit in comparison.fits.items()}
    method = "ols" if "ols" in subjects else "lasso"
    verdict, found = examine(subjects[method])
    slopes = [_coefficients(comparison)] if subjects["lasso"].coding.width else []
    plots = {
        "The methods": [_errors(comparison), *slopes],
        "The choice of λ": [x for each in subjects.values() for x in available(each, "cv", "path")],
    }
    stated = [f"By {comparison._best}:", *equation(comparison.fits[comparison._best])]
    return Page(
        comparison._document(),
        stated,
        plots,
        f"These are checks of the {method} fit. {verdict}",
        found,
    )


def _errors(comparison: Comparison) -> Panel:
    table = comparison._table()
    mse, se, places = table["mse"], table["mse_se"], np.arange(len(table["mse"]))
    marks: list[Mark] = [
        Line(places, fold, width=0.7, colour=charts.PALE, label="one fold" * (k == 0))
        for k, fold in enumerate(comparison._errors[:50])
    ]
    marks += [
        Segments("y", places, mse - se, mse + se, 2.2),
        Points(places, mse, label="mean ± 1 SE"),
    ]
    caption = (
        "Each grey line is one held-out fold. A method is clearly better when nearly all the lines "
        "slope down to it."
    )
    axes = Axis("", names=table["method"]), Axis("mean squared error")
    return Panel("Error on held-out rows", *axes, marks, caption)


def _coefficients(comparison: Comparison) -> Panel:
    terms = comparison._coefficients()["term"]
    effects = {}
    for method, fit in comparison.fits.items():
        spreads = Subject(fit).spreads
        own = {} if spreads is None else dict(zip(fit.names, fit.coef * spreads, strict=True))
        effects[method] = np.array([own.get(term, np.nan) for term in terms])
    sizes = np.fmax.reduce(np.abs(list(effects.values())))
    slopes = np.flatnonzero(~np.isnan(sizes))
    if not len(slopes):
        raise NoPlotError('These fits have no slopes to show. Try "errors".')
    at = slopes[largest(sizes[slopes], _MOST_TERMS)]
    marks: list[Mark] = [Rule("x", 0.0)]
    for i, (method, values) in enumerate(effects.items()):
        (colour, shape), places = _STYLES[method], np.arange(len(at)) + 0.22 * (i - 1)
        marks.append(Points(values[at], places, shape, label=method, colour=colour))
    caption = "The change in the response for one SD more of each column, by each method."
    axes = Axis(PER_SD), Axis("", names=[terms[j] for j in at])
    return Panel("Coefficients", *axes, marks, caption, shown_note(len(at), len(slopes)))
