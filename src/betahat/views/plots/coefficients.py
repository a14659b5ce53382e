"""Coefficients with their intervals, in their own units or per standard deviation."""

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.report.charts import Axis, Mark, Panel, Points, Rule, Segments
from betahat.views.plots.data import NoPlotError, PlotData

_MOST_TERMS = 25
PER_SD = "coefficient × SD of its column"


def coefficients(data: PlotData) -> list[Panel]:
    return [_panel(data, np.ones(data.coding.width), "coefficient")]


def standardized(data: PlotData) -> list[Panel]:
    if data.fit.column_sds is None:
        raise NoPlotError('This fit does not hold its columns\' SDs. Try "coefficients".')
    return [_panel(data, data.fit.column_sds, PER_SD)]


def largest(sizes: Floats, most: int = _MOST_TERMS) -> Ints:
    """Return where the largest sizes stand, in their own order."""
    return np.sort(np.argsort(-sizes, kind="stable")[:most])


def shown_note(shown: int, count: int) -> str:
    return f"the largest {shown} of {count:,} terms" if shown < count else ""


def _panel(data: PlotData, scale: Floats, label: str) -> Panel:
    """The intercept is left out unless it is alone, since it would dwarf the slopes."""
    fit, spreads = data.fit, data.fit.column_sds
    table = fit.table(0.95)
    if data.coding.width:
        table = {name: values[1 - fit.first_term :] for name, values in table.items()}
    else:
        scale, spreads, label = np.ones(len(table["term"])), None, "coefficient"
    estimated = np.flatnonzero(~np.isnan(table["estimate"]))
    if not len(estimated):
        raise NoPlotError('This fit has no slopes. Try "residuals".')
    sizes = np.abs(table["estimate"] * (1.0 if spreads is None else spreads))[estimated]
    at = estimated[largest(sizes)]
    places = np.arange(len(at))
    marks: list[Mark] = [Rule("x", 0.0), Points((table["estimate"] * scale)[at], places)]
    caption = "The change in the response for one unit more of each column."
    if not data.coding.width:
        caption = "The mean of the response."
    elif label == PER_SD:
        caption = (
            "The change in the response for one SD more of each column, so that sizes compare."
        )
    if "conf_low" in table:
        low, high = ((table[end] * scale)[at] for end in ("conf_low", "conf_high"))
        marks.append(Segments("x", places, low, high))
        caption += " Bars are 95% confidence intervals."
    names = Axis("", names=[table["term"][j] for j in at])
    return Panel(
        "Coefficients", Axis(label), names, marks, caption, shown_note(len(at), len(estimated))
    )
