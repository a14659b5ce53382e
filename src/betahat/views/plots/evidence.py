"""Plots that go with one finding each."""

import numpy as np

from betahat.array_types import Bools, Floats
from betahat.inference.findings import HIGH_INFLATION, Collinearity
from betahat.report import charts
from betahat.report.charts import Axis, Cloud, Line, Mark, Panel, Points, Rule, Segments
from betahat.report.numbers import number
from betahat.views.plots.coefficients import largest, shown_note
from betahat.views.plots.data import PlotData

_MOST_JOINED = 500  # more rows than this are too many to join with a line


def interaction(data: PlotData, first: int, second: int) -> Panel:
    """Draw the residuals along one column, apart for the low and high values of the other."""
    sample = data.sample_along(np.array([first, second]))
    values = {j: sample[f"column {j}"][sample.uniform] for j in (first, second)}
    if len(np.unique(values[first])) == 2:
        first, second = second, first
    x, residual, names = values[first], sample["residual"][sample.uniform], data.coding.names
    marks: list[Mark] = [Rule("y", 0.0)]
    halves = zip(_halves(values[second]).items(), (charts.BLUE, charts.GREEN), strict=True)
    for (label, own), colour in halves:
        marks.append(Cloud(x[own], residual[own], colour=colour, alpha=0.8))
        if len(np.unique(x[own])) > 1:
            line = np.polynomial.Polynomial.fit(x[own], residual[own], 1)
            marks.append(Line(*line.linspace(2), label=f"{names[second]} {label}", colour=colour))
    caption = f"Without an interaction, both lines would be level whatever {names[second]} is."
    title = f"Residuals: {names[first]} × {names[second]}"
    return Panel(title, Axis(names[first]), Axis("residual"), marks, caption)


def in_row_order(data: PlotData) -> Panel:
    sample = data.sample
    x, y = sample.rows + 1.0, sample["residual"]
    marks = [Rule("y", 0.0), *data.cloud(x, y)]
    if sample.n <= _MOST_JOINED:
        marks.append(Line(x, y, width=0.6, alpha=0.5))
    caption = "Independent errors cross zero at random; long runs on one side are correlation."
    return Panel(
        "Residuals in row order", Axis("row", whole=True), Axis("residual"), marks, caption
    )


def leverage_by_row(data: PlotData) -> Panel:
    x, y = np.asarray(data.sample.rows + 1, float), data.sample["leverage"]
    marks = [Rule("y", 0.0), Rule("y", 1.0, ":"), *data.cloud(x, y), data.tags(x, y, y == 1)]
    caption = "Leverage is the share that a row's own response has in its fitted value."
    return Panel("Leverage of each row", Axis("row", whole=True), Axis("leverage"), marks, caption)


def inflation(found: Collinearity) -> Panel:
    factors, names = found.widening**2, found.terms
    at = largest(factors, 15)
    places = np.arange(len(at))
    marks = [
        Segments("x", places, np.ones(len(at)), factors[at]),
        Points(factors[at], places),
        Rule("x", HIGH_INFLATION, "--", colour=charts.RED),
    ]
    axes = Axis("variance inflation factor", log=True), Axis("", names=[names[i] for i in at])
    caption = "How many times the other terms multiply each estimate's variance; above 10 is high."
    return Panel("Variance inflation", *axes, marks, caption, shown_note(len(at), len(names)))


def _halves(values: Floats) -> dict[str, Bools]:
    """Split the rows at the median, and name each half."""
    distinct, cut = np.unique(values), np.quantile(values, 0.5, method="lower")
    if len(distinct) == 2:
        return {f"= {value:g}": values == value for value in distinct}
    if cut == distinct[-1]:
        return {f"< {number(cut, 3)}": values < cut, f"= {number(cut, 3)}": values == cut}
    return {f"≤ {number(cut, 3)}": values <= cut, f"> {number(cut, 3)}": values > cut}
