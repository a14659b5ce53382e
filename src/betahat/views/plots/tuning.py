"""Plots along λ: the path of the coefficients, and the cross-validated error."""

from collections.abc import Sequence

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.estimation.penalised_record import PathRecord, PenalisedRecord
from betahat.report import charts
from betahat.report.charts import Axis, Band, EndTags, Line, Mark, Panel, Points, Rule
from betahat.report.numbers import number
from betahat.views.penalised import method_name
from betahat.views.plots.coefficients import PER_SD, largest, shown_note
from betahat.views.plots.data import NoPlotError, PlotData, chosen_columns

_NAMED_LINES = len(charts.COLOURS)
_FLAT = 0.02  # of the path's height
_SHORT_PATH = 20
_MOST_LINES = 200


def path(data: PlotData) -> list[Panel]:
    fit = _tuned(data)
    assert fit.path is not None
    return [path_panel(fit.path, data.request.terms, fit.lam)]


def path_panel(path: PathRecord, terms: Sequence[str] = (), lam: float | None = None) -> Panel:
    order = np.argsort(-path.lams, kind="stable")
    spreads = None
    if path.objective.penalty.standardize and path.sample is not None:
        spreads = path.sample.column_sds
    lams = path.lams[order]
    coef = path.solutions.coef[order] * (1.0 if spreads is None else spreads)
    moving_part = _without_flat_ends(lams, coef)
    lams, coef = lams[moving_part], coef[moving_part]
    sizes = np.abs(coef).max(axis=0)
    moving = np.flatnonzero(sizes)
    drawn = moving[largest(sizes[moving], _MOST_LINES)]
    named = drawn[np.argsort(-sizes[drawn], kind="stable")[:_NAMED_LINES]]
    if terms:
        named = chosen_columns(path.rows.coding, terms)[:_NAMED_LINES]
    marks: list[Mark] = [Line(lams, 0 * lams, width=0.7, colour=charts.GREY)]
    marks += [
        Line(lams, coef[:, j], width=0.8, colour=charts.PALE) for j in drawn if j not in named
    ]
    marks += _named_lines(lams, coef, named, path.rows.coding.names)
    if lam is not None:
        at = float(np.clip(lam, lams[-1], lams[0]))
        label = f"chosen λ = {number(lam, 3)}{'' if at == lam else ', beyond this edge'}"
        marks.append(Rule("x", at, "--", label=label, colour=charts.INK))
    caption = "Each coefficient as the penalty relaxes from left to right; the largest are named."
    return Panel(
        f"{method_name(path.objective)} path",
        lam_axis(lams),
        Axis("coefficient" if spreads is None else PER_SD),
        marks,
        caption,
        shown_note(len(drawn), len(moving)),
    )


def cv(data: PlotData) -> list[Panel]:
    fit = _tuned(data)
    curve = fit.curve
    assert curve is not None
    order = np.argsort(-curve.lams)
    lams, mean, se = curve.lams[order], curve.mean[order], curve.se[order]
    choices = np.array([curve.lam_min, curve.lam_1se])
    band = [Band(lams, mean - se, mean + se, alpha=0.18)] if data.request.bands else []
    marks = [
        *band,
        Line(lams, mean),
        Points(choices, curve.mean[[curve.index(lam) for lam in choices]], colour=charts.INK),
        Rule("x", choices[1], ":", label=f"1 SE: {number(choices[1], 3)}", colour=charts.INK),
        Rule("x", choices[0], "--", label=f"least: {number(choices[0], 3)}", colour=charts.INK),
    ]
    caption = (
        "The error on held-out rows, ± one standard error. The rules mark the λ of least error, "
        "and the largest λ within one standard error of it."
    )
    title = f"{method_name(fit.objective)} cross-validation"
    return [Panel(title, lam_axis(lams), Axis("mean squared error"), marks, caption)]


def lam_axis(lams: Floats) -> Axis:
    """λ falls to the right, so that models grow as one reads."""
    return Axis("λ", log=bool(lams.min() > 0), falling=True)


def _without_flat_ends(lams: Floats, coef: Floats) -> slice:
    """Return the part of a falling grid in which coefficients move."""
    if len(lams) <= _SHORT_PATH or not coef.size:
        return slice(None)
    limit = _FLAT * np.abs(coef).max()
    has_left = np.abs(coef - coef[0]).max(axis=1) > limit
    has_far_to_go = np.abs(coef - coef[-1]).max(axis=1) > limit / 2
    shown = np.flatnonzero(has_left & has_far_to_go)
    if len(shown) < 2:
        return slice(None)
    return slice(max(shown[0] - 2, 0), shown[-1] + 3)


def _named_lines(lams: Floats, coef: Floats, named: Ints, names: tuple[str, ...]) -> list[Mark]:
    """Each has its own colour."""
    if not len(named):
        return []
    named = named[np.argsort(-coef[-1, named], kind="stable")]
    colours = charts.COLOURS[: len(named)]
    lines = [
        Line(lams, coef[:, j], width=1.5, colour=x) for j, x in zip(named, colours, strict=True)
    ]
    ends = np.full(len(named), lams[-1]), coef[-1, named]
    return [*lines, EndTags(*ends, [names[j] for j in named], colours)]


def _tuned(data: PlotData) -> PenalisedRecord:
    fit = data.fit
    if not isinstance(fit, PenalisedRecord) or fit.curve is None:
        raise NoPlotError(
            "This plot needs ridge or the lasso, with λ left to cross-validation. "
            "For a path alone, use ridge_path or lasso_path."
        )
    return fit
