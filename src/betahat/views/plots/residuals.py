"""Plots of a fit's rows: against what it predicts, and the four of the diagnostic panel."""

import numpy as np

from betahat.array_types import Floats
from betahat.estimation.iv_record import IvRecord
from betahat.inference.omitted import FITTED
from betahat.inference.row_sample import RowSample
from betahat.report.charts import RED, Axis, Cloud, Dash, Guide, Line, Mark, Panel, Rule
from betahat.report.numbers import number
from betahat.views.plots.data import MOST_PANELS, NoPlotError, PlotData

_STANDARDISED = "standardised residual"
_COOKS_CONTOURS: dict[float, Dash] = {0.5: "--", 1.0: ":"}


def observed(data: PlotData) -> list[Panel]:
    fitted, y, name = data.sample["fitted"], data.sample["y"], data.coding.response_name
    ends = np.array([min(fitted.min(), y.min()), max(fitted.max(), y.max())])
    marks = [*data.cloud(fitted, y), Guide(ends, ends, colour=RED)]
    caption = "Rows on the line are predicted exactly; the closer the cloud, the better the fit."
    return [Panel("Observed against fitted", Axis("fitted"), Axis(name), marks, caption)]


def added_variable(data: PlotData) -> list[Panel]:
    fit, response, panels = data.ols, data.coding.response_name, []
    if not len(data.strongest):
        raise NoPlotError('This fit has no slopes. Try "residuals".')
    count, shown = len(fit.coef) - len(fit.aliased_names), len(data.strongest)
    note = ""
    if shown < count and not data.request.terms:
        note = f"among the {shown} strongest of {count:,} terms"
    for j in data.strongest:
        name, slope, x = data.coding.names[j], fit.coef[j], data.sample[f"added {j}"]
        ends = np.array([x.min(), x.max()])
        marks = [
            *data.cloud(x, data.sample["residual"] + slope * x),
            Line(ends, slope * ends, colour=RED),
        ]
        caption = (
            f"{response} against {name}, each less what the other terms explain of it. "
            f"The line's slope is the coefficient, {number(slope)}."
        )
        axes = Axis(f"{name} | others"), Axis(f"{response} | others")
        panels.append(Panel(f"Added variable: {name}", *axes, marks, caption, note))
    return panels


def diagnostics(data: PlotData) -> list[Panel]:
    """Return those of the four panels that this fit has."""
    panels = residuals(data)
    if np.isfinite(data.sample["std_residual"]).any():
        panels += qq(data) + scale_location(data)
        panels += leverage(data) if data.has_leverage else []
    return panels


def residuals(data: PlotData) -> list[Panel]:
    return [residuals_along(data, *each) for each in _axes_wanted(data)]


def residuals_along(data: PlotData, sample: RowSample, column: int) -> Panel:
    (x, name), y = _along(data, sample, column), sample["residual"]
    marks = [
        Rule("y", 0.0),
        *data.cloud(x, y, sample),
        *_trend(sample, x, y),
        data.tags(x, y, np.abs(sample["std_residual"]), sample.rows),
    ]
    caption = "The trend should lie along zero; a bend is a shape that the model misses."
    if isinstance(data.fit, IvRecord):
        caption = "The trend may slope, since the errors move with the endogenous regressors."
    title = "Residuals against fitted" if column == FITTED else f"Residuals: {name}"
    return Panel(title, Axis(name), Axis("residual"), marks, caption)


def qq(data: PlotData) -> list[Panel]:
    standardised = _standardised(data.sample)
    order, x = data.sample.normal_scores()
    y = standardised[order]
    marks = [
        Cloud(x, y),
        Guide(x[[0, -1]], x[[0, -1]], colour=RED),
        data.tags(x, y, np.abs(y), data.sample.rows[order]),
    ]
    caption = "Normal errors follow the line; ends that leave it are tails heavier or lighter."
    return [Panel("Normal Q-Q", Axis("normal quantile"), Axis(_STANDARDISED), marks, caption)]


def scale_location(data: PlotData) -> list[Panel]:
    return [spread_along(data, *each) for each in _axes_wanted(data)]


def spread_along(data: PlotData, sample: RowSample, column: int) -> Panel:
    (x, name), y = _along(data, sample, column), np.sqrt(np.abs(_standardised(sample)))
    marks = [*data.cloud(x, y, sample), *_trend(sample, x, y), data.tags(x, y, y, sample.rows)]
    caption = "With errors of one variance, the trend is level."
    title = "Scale-location" if column == FITTED else f"Scale-location: {name}"
    return Panel(title, Axis(name), Axis(f"√|{_STANDARDISED}|"), marks, caption)


def leverage(data: PlotData) -> list[Panel]:
    rank, sample = data.ols.rank, data.sample
    y, x = _standardised(sample), sample["leverage"]
    reach = x[np.isfinite(y)].max()
    marks = [Rule("y", 0.0), Rule("x", 0.0, alpha=0), *data.cloud(x, y)]
    h = np.linspace(0, min(1.1 * reach, 1), 100)[1:]
    for distance, dash in _COOKS_CONTOURS.items() if reach else ():
        limit = np.sqrt(distance * rank * (1 - h) / h)
        if limit[-1] < np.nanmax(np.abs(y)):  # or else it lies beyond the panel
            both = np.r_[h, np.nan, h], np.r_[limit, np.nan, -limit]
            marks.append(Guide(*both, dash, 1.2, label=f"Cook's D = {distance:g}", colour=RED))
    marks.append(data.tags(x, y, sample["cooks_distance"]))
    caption = (
        "A row far to the right and far from zero pulls on the fit. The numbered rows have the "
        "largest Cook's distances; its contours at 0.5 and 1 show when any row nears them."
    )
    return [
        Panel("Residuals against leverage", Axis("leverage"), Axis(_STANDARDISED), marks, caption)
    ]


def _axes_wanted(data: PlotData) -> list[tuple[RowSample, int]]:
    """Return the columns that were asked for, or else the fitted values, each with its sample."""
    if not data.request.terms:
        return [(data.sample, FITTED)]
    columns = data.chosen[:MOST_PANELS]
    sample = data.sample_along(columns)
    return [(sample, j) for j in columns]


def _along(data: PlotData, sample: RowSample, column: int) -> tuple[Floats, str]:
    if column == FITTED:
        return sample["fitted"], "fitted"
    name = data.coding.names[column]
    unit = data.coding.units.get(name)
    return sample[f"column {column}"], f"{name} ({unit})" if unit else name


def _standardised(sample: RowSample) -> Floats:
    values = sample["std_residual"]
    if not np.isfinite(values).any():
        raise NoPlotError('This plot needs residuals, but the fit is perfect. Try "observed".')
    return values


def _trend(sample: RowSample, x: Floats, y: Floats) -> list[Mark]:
    """At each place, fit a line to the nearest two thirds of the rows, as lowess does."""
    used = sample.uniform & np.isfinite(y)
    x, y = x[used], y[used]
    if len(x) < 20 or _distinct(x) < 10:
        return []
    grid = np.linspace(np.quantile(x, 0.005), np.quantile(x, 0.995), 50)
    offsets = x - grid[:, None]
    reach = 1.001 * np.quantile(np.abs(offsets), 2 / 3, axis=1, keepdims=True)
    with np.errstate(all="ignore"):  # where most rows share one value, the line has a gap
        offsets /= reach
        weights = np.maximum(1 - np.abs(offsets) ** 3, 0) ** 3
        weights /= weights.sum(axis=1, keepdims=True)
        centre = (weights * offsets).sum(axis=1)
        offsets -= centre[:, None]
        slope = (weights * offsets) @ y / ((weights * offsets**2).sum(axis=1) + 1e-6)
    return [Line(grid, weights @ y - slope * centre, colour=RED)]


def _distinct(x: Floats) -> int:
    """Count the values that differ by more than rounding error."""
    return 1 + int(np.count_nonzero(np.diff(np.sort(x)) > 1e-12 * np.abs(x).max()))
