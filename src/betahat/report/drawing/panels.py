"""One panel on one pair of axes: its marks, scales, title and legend."""

import math
from typing import Any

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.text import Text
from matplotlib.transforms import ScaledTranslation

from betahat.report.charts import GREY, INK, Axis, Panel
from betahat.report.drawing.lettering import LITERAL, brief, families
from betahat.report.drawing.marks import draw_mark

_ROOM = 40  # characters along the side of a panel
_FEW_NAMES = 5


def draw_panel(ax: Axes, panel: Panel) -> None:
    before = set(ax.texts)
    ax.set(xscale="log" if panel.x.log else "linear", yscale="log" if panel.y.log else "linear")
    artists = [draw_mark(ax, mark) for mark in panel.marks]
    if panel.equal_scales:
        ax.set_aspect("equal", adjustable="datalim")
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(labelsize=9, color=GREY, labelcolor=INK, length=3, which="major")
    texts = [
        *_draw_axis(ax.xaxis, panel.x),
        *_draw_axis(ax.yaxis, panel.y),
        _draw_title(ax, panel),
        *_draw_legend(ax, [x for x, mark in zip(artists, panel.marks, strict=True) if mark.label]),
        *(text for text in ax.texts if text not in before),
    ]
    if panel.y.names and isinstance(ax.xaxis.get_major_formatter(), ticker.ScalarFormatter):
        ax.ticklabel_format(axis="x", scilimits=(-3, 4))  # the names leave little room
    fonts = families(text.get_text() for text in texts)
    for text in texts:
        text.set(fontfamily=fonts, **LITERAL)


def _draw_axis(axis: Any, spec: Axis) -> list[Text]:
    upright = axis.axis_name == "y"
    room = _ROOM - 6 if upright else _ROOM
    axis.set_label_text(brief(spec.label, room), fontsize=10, color=INK)
    if spec.names:
        _name_categories(axis, spec, upright)
        return [axis.label, *axis.get_ticklabels()]
    if isinstance(axis.get_major_locator(), dates.DateLocator):
        calendar: Any = dates  # which has no types
        locator = calendar.AutoDateLocator(minticks=3, maxticks=7)
        axis.set_major_locator(locator)
        axis.set_major_formatter(calendar.ConciseDateFormatter(locator))
    elif spec.log:
        low, high = sorted(axis.get_view_interval())
        steps = (1,) if high > 50 * low else (1, 3)
        logarithmic = ticker.LogLocator(subs=steps, numticks=4)
        axis.set_major_locator(logarithmic if high > 10 * low else ticker.MaxNLocator(3))
        axis.set_major_formatter(lambda value, _: _short(value))
        axis.set_minor_locator(ticker.NullLocator())
    else:
        if spec.whole:
            locator = ticker.MaxNLocator(8, steps=[1, 2, 5, 10], integer=True)
        else:
            locator = ticker.MaxNLocator(6 if upright else 5, steps=[1, 2, 2.5, 5, 10])
        axis.set_major_locator(locator)
        axis.get_major_formatter().set_powerlimits((-3, 6))
        axis.offsetText.set_fontsize(9)
        if upright:  # the multiplier stands over the ticks, clear of the title and its note
            axis.offsetText.set(horizontalalignment="right", x=-0.015)
            axis.OFFSETTEXTPAD = 7
    axis.set_inverted(spec.falling)
    return [axis.label]


def _short(value: float) -> str:
    if 1e-3 <= value < 1e5:
        return f"{value:g}"
    return np.format_float_scientific(value, 3, trim="-", exp_digits=1).replace("+", "")


def _name_categories(axis: Any, spec: Axis, upright: bool) -> None:
    count = len(spec.names)
    step = 1
    if not upright and count > _FEW_NAMES:  # of many in a row, name as many as there is room for
        step = math.ceil(count * min(max(map(len, spec.names)) + 2, 12) / _ROOM)
    at = np.arange(count)[::step]
    names = [brief(spec.names[i], 24 if upright else _ROOM // len(at)) for i in at]
    axis.set_ticks(at, names, **LITERAL)
    axis.set_tick_params(length=0)
    if upright:
        axis.axes.set_ylim(count - 0.4, -0.6)
        axis.grid(True, color="#EEEEEE")
        axis.axes.set_axisbelow(True)
    else:
        axis.axes.set_xlim(-0.6, count - 0.4)


def _draw_title(ax: Axes, panel: Panel) -> Text:
    if panel.note:
        ax.annotate(
            panel.note, (0, 1), (0, 5), "axes fraction", "offset points", color=GREY, fontsize=8.5
        )
    pad = 19 if panel.note else 8
    kind, colon, name = panel.title.partition(": ")
    title = kind + colon + brief(name, _ROOM - 4 - len(kind + colon)) if name else kind
    return ax.set_title(title, loc="left", pad=pad, fontsize=11, color=INK)


def _draw_legend(ax: Axes, artists: list[Any]) -> list[Text]:
    """It stands under the axis label, where it can hide no data."""
    if not artists:
        return []
    labels = [brief(artist.get_label(), _ROOM) for artist in artists]
    columns = len(labels)
    if sum(len(label) + 5 for label in labels) > _ROOM + 5:
        columns = 2 if max(map(len, labels)) <= _ROOM // 2 + 2 else 1
    below = ax.transAxes + ScaledTranslation(0, -33 / 72, ax.figure.dpi_scale_trans)
    legend = ax.legend(
        artists,
        labels,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=below,
        ncols=columns,
        frameon=False,
        fontsize=9,
        labelcolor=INK,
        borderaxespad=0,
        columnspacing=1.1,
        handlelength=1.6,
        handletextpad=0.5,
    )
    return legend.get_texts()
