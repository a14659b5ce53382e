"""Coefficients with their intervals: in their own units, per standard deviation, or by period."""

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.estimation.fit import FitRecord
from betahat.estimation.ols_record import OlsRecord
from betahat.formula.design import EventColumns
from betahat.inference.wald import Table
from betahat.report.charts import INK, Axis, Mark, Panel, Points, Rule, Segments
from betahat.views.least_squares import marked_unidentified
from betahat.views.plots.data import NoPlotError, PlotData

_MOST_TERMS = 25
PER_SD = "coefficient × SD of its column"
_BARS = " Bars are 95% confidence intervals."
_DAGGERS = " The data does not identify a term marked †, so it has no interval."


def coefficients(data: PlotData) -> list[Panel]:
    caption = "The change in the response for one unit more of each column."
    return [_panel(data, np.ones(data.coding.width), "coefficient", caption)]


def standardized(data: PlotData) -> list[Panel]:
    if data.fit.column_sds is None:
        raise NoPlotError('This fit does not hold its columns\' SDs. Try "coefficients".')
    caption = "The change in the response for one SD more of each column, so that sizes compare."
    return [_panel(data, data.fit.column_sds, PER_SD, caption)]


def event(data: PlotData) -> list[Panel]:
    """Draw a panel for each term i(period, treated, ref=)."""
    events = list(data.coding.events)
    if data.request.terms:
        chosen = set(data.chosen)
        events = [each for each in events if chosen & set(each.columns.values())]
    if not events:
        raise NoPlotError(
            'This plot needs a term such as i(period, treated, ref=-1). Try "coefficients".'
        )
    return [_event_panel(data, each) for each in events]


def largest(sizes: Floats, most: int = _MOST_TERMS) -> Ints:
    """Return where the largest sizes stand: in their own order if all fit, or else by size."""
    if len(sizes) <= most:
        return np.arange(len(sizes))
    return np.argsort(-sizes, kind="stable")[:most]


def shown_note(shown: int, count: int) -> str:
    return f"the largest {shown} of {count:,} terms" if shown < count else ""


def _table(fit: FitRecord) -> Table:
    """Return the fit's table, with a row for each column of X, or else for the intercept."""
    table = fit.table(0.95)
    if isinstance(fit, OlsRecord):
        table = marked_unidentified(table, fit.unidentified)
    if not fit.names:
        return table
    return {name: values[1 - fit.first_term :] for name, values in table.items()}


def _panel(data: PlotData, scale: Floats, label: str, caption: str) -> Panel:
    """The intercept is left out unless it is alone, since it would dwarf the slopes."""
    table = _table(data.fit)
    if not data.fit.names:
        scale, label = np.ones(len(table["term"])), "coefficient"
        caption = "The mean of the response."
    estimates = table["estimate"] * scale[: len(table["term"])]
    if data.request.terms:
        at, note = data.chosen, ""
    else:
        at = np.flatnonzero(~np.isnan(estimates))
        if not len(at):
            raise NoPlotError('This fit has no slopes. Try "residuals".')
        count = len(at)
        at = at[largest(np.abs(estimates[at]))]
        if count > _MOST_TERMS and estimates[at].any():
            at = at[estimates[at] != 0]  # the lasso's zeros are not among the largest
        note = shown_note(len(at), count)
    places = np.arange(len(at))
    marks: list[Mark] = [Rule("x", 0.0), Points(estimates[at], places)]
    if "conf_low" in table and data.request.bands:
        low, high = (table[end][at] * scale[at] for end in ("conf_low", "conf_high"))
        marks.append(Segments("x", places, low, high))
        caption += _BARS
    names = [table["term"][j] for j in at]
    if any(name.endswith(" †") for name in names):
        caption += _DAGGERS
    return Panel("Coefficients", Axis(label), Axis("", names=names), marks, caption, note)


def _event_panel(data: PlotData, event: EventColumns) -> Panel:
    table = _table(data.fit)
    x, axis = _period_axis(event)
    is_base = np.array([period in event.base for period in event.periods])
    columns = np.array([event.columns[each] for each in event.periods if each in event.columns])
    estimates = table["estimate"][columns]
    marks: list[Mark] = [Rule("y", 0.0), Points(x[~is_base], estimates)]
    caption = f"The coefficient of each {event.period}"
    if event.base:
        base = x[is_base]
        marks += [Rule("x", at, ":") for at in base]
        marks.append(Points(base, np.zeros(len(base)), "D", label="base period", colour=INK))
        caption += f", measured against {' and '.join(event.base)}"
    caption += "."
    lacking = np.isnan(estimates)
    if "conf_low" in table and data.request.bands:
        low, high = table["conf_low"][columns], table["conf_high"][columns]
        marks.append(Segments("y", x[~is_base], low, high, label="95% confidence"))
        caption += _BARS
        lacking |= np.isnan(low)
    if event.treated:
        caption += " Before the event, the estimates should lie along zero."
    note = ""
    if lacking.any():
        note = f"not identified: {lacking.sum()} of {len(lacking)} periods"
        caption += " Where none is identified, give i() a base period with ref=."
    title = f"Event study: {event.treated or event.period}"
    return Panel(title, axis, Axis(f"effect on {data.coding.response_name}"), marks, caption, note)


def _period_axis(event: EventColumns) -> tuple[Floats, Axis]:
    """Periods that are numbers stand at their values, and any others in their order."""
    in_order = np.arange(len(event.periods), dtype=float), Axis(event.period, names=event.periods)
    try:
        x = np.array([float(period) for period in event.periods])
    except ValueError:
        return in_order
    steps = np.diff(np.sort(x))
    # A code such as −1000 for the never treated would squeeze the rest into a corner.
    if not np.isfinite(x).all() or (len(steps) and steps.max() > 10 * np.median(steps)):
        return in_order
    return x, Axis(event.period, whole=bool((x == np.round(x)).all()))
