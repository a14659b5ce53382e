"""Plots of a fit's rows: against what it predicts, and the four of the diagnostic panel."""

import numpy as np

from betahat.array_types import Floats
from betahat.model.ols_fit import OlsFit
from betahat.report.charts import RED, Axis, Cloud, Dash, Guide, Line, Mark, Panel, Rule
from betahat.report.numbers import number
from betahat.views.plots.subject import NoPlotError, Subject

_STANDARDISED = "standardised residual"
_COOKS_CONTOURS: dict[float, Dash] = {0.5: "--", 1.0: ":"}


def observed(subject: Subject) -> list[Panel]:
    fitted, y, name = subject.sample["fitted"], subject.sample["y"], subject.coding.response_name
    ends = np.array([min(fitted.min(), y.min()), max(fitted.max(), y.max())])
    marks = [*subject.cloud(fitted, y), Guide(ends, ends, colour=RED)]
    caption = "Rows on the line are predicted exactly; the closer the cloud, the better the fit."
    return [Panel("Observed against fitted", Axis("fitted"), Axis(name), marks, caption)]


def added_variable(subject: Subject) -> list[Panel]:
    fit, response, panels = subject.ols, subject.coding.response_name, []
    if not len(subject.strongest):
        raise NoPlotError('This fit has no slopes. Try "residuals".')
    count, shown = len(fit.coef) - len(fit.aliased), len(subject.strongest)
    note = f"among the {shown} strongest of {count:,} terms" if shown < count else ""
    for j in subject.strongest:
        name, slope, x = subject.coding.names[j], fit.coef[j], subject.sample[f"added {j}"]
        ends = np.array([x.min(), x.max()])
        marks = [
            *subject.cloud(x, subject.sample["residual"] + slope * x),
            Line(ends, slope * ends, colour=RED),
        ]
        caption = (
            f"{response} against {name}, each less what the other terms explain of it. "
            f"The line's slope is the coefficient, {number(slope)}."
        )
        axes = Axis(f"{name} | others"), Axis(f"{response} | others")
        panels.append(Panel(f"Added variable: {name}", *axes, marks, caption, note))
    return panels


def diagnostics(subject: Subject) -> list[Panel]:
    """Return those of the four panels that this fit has."""
    panels = residuals(subject)
    if np.isfinite(subject.sample["std_residual"]).any():
        panels += qq(subject) + scale_location(subject)
        panels += leverage(subject) if isinstance(subject.fit, OlsFit) else []
    return panels


def residuals(subject: Subject) -> list[Panel]:
    x, y = subject.sample["fitted"], subject.sample["residual"]
    marks = [
        Rule("y", 0.0),
        *subject.cloud(x, y),
        *_trend(subject, x, y),
        subject.tags(x, y, np.abs(subject.sample["std_residual"])),
    ]
    caption = "The trend should lie along zero; a bend is a shape that the model misses."
    return [Panel("Residuals against fitted", Axis("fitted"), Axis("residual"), marks, caption)]


def qq(subject: Subject) -> list[Panel]:
    standardised = _standardised(subject)
    order, x = subject.sample.normal_scores()
    y = standardised[order]
    marks = [
        Cloud(x, y),
        Guide(x[[0, -1]], x[[0, -1]], colour=RED),
        subject.tags(x, y, np.abs(y), subject.sample.rows[order]),
    ]
    caption = "Normal errors follow the line; ends that leave it are tails heavier or lighter."
    return [Panel("Normal Q-Q", Axis("normal quantile"), Axis(_STANDARDISED), marks, caption)]


def scale_location(subject: Subject) -> list[Panel]:
    x, y = subject.sample["fitted"], np.sqrt(np.abs(_standardised(subject)))
    marks = [*subject.cloud(x, y), *_trend(subject, x, y), subject.tags(x, y, y)]
    caption = "With errors of one variance, the trend is level."
    return [Panel("Scale-location", Axis("fitted"), Axis(f"√|{_STANDARDISED}|"), marks, caption)]


def leverage(subject: Subject) -> list[Panel]:
    rank, sample = subject.ols.rank, subject.sample
    y, x = _standardised(subject), sample["leverage"]
    reach = x[np.isfinite(y)].max()
    marks = [Rule("y", 0.0), Rule("x", 0.0, alpha=0), *subject.cloud(x, y)]
    h = np.linspace(0, min(1.1 * reach, 1), 100)[1:]
    for distance, dash in _COOKS_CONTOURS.items() if reach else ():
        limit = np.sqrt(distance * rank * (1 - h) / h)
        if limit[-1] < np.nanmax(np.abs(y)):  # or else it lies beyond the panel
            both = np.r_[h, np.nan, h], np.r_[limit, np.nan, -limit]
            marks.append(Guide(*both, dash, 1.2, label=f"Cook's D = {distance:g}", colour=RED))
    marks.append(subject.tags(x, y, sample["cooks_distance"]))
    caption = (
        "A row far to the right and far from zero pulls on the fit. The numbered rows have the "
        "largest Cook's distances; its contours at 0.5 and 1 show when any row nears them."
    )
    return [
        Panel("Residuals against leverage", Axis("leverage"), Axis(_STANDARDISED), marks, caption)
    ]


def _standardised(subject: Subject) -> Floats:
    values = subject.sample["std_residual"]
    if not np.isfinite(values).any():
        raise NoPlotError('This plot needs residuals, but the fit is perfect. Try "observed".')
    return values


def _trend(subject: Subject, x: Floats, y: Floats) -> list[Mark]:
    """At each place, fit a line to the nearest two thirds of the rows, as lowess does."""
    used = subject.sample.uniform & np.isfinite(y)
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
