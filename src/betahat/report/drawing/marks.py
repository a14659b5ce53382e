"""Each kind of mark as a Matplotlib artist."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from betahat.report import charts
from betahat.report.drawing.tags import draw_end_tags, draw_tags

_MANY = 600  # more points than this make a smaller SVG as an image than as shapes


def draw_mark(ax: Axes, mark: charts.Mark) -> Any:
    """Return the artist that stands for the mark in a legend."""
    paint: dict[str, Any] = {"color": mark.colour, "alpha": mark.alpha, "label": mark.label}
    match mark:
        case charts.Cloud(x, y):
            crowd = max(len(x), 100) / 100
            paint |= {"alpha": mark.alpha * 0.8 / crowd**0.22, "rasterized": len(x) > _MANY}
            return ax.scatter(x, y, 17 / crowd**0.35, linewidths=0, zorder=3, **paint)
        case charts.Points(x, y, shape):
            return ax.scatter(x, y, 24, marker=shape, linewidths=0, zorder=5, **paint)
        case charts.Guide(x, y, dash, width):
            paint["zorder"] = 4.5 if mark.in_front else 2
            return ax.add_artist(Line2D(x, y, linestyle=dash, linewidth=width, **paint))
        case charts.Line(x, y, dash, width):
            return ax.plot(x, y, linestyle=dash, linewidth=width, zorder=4, **paint)[0]
        case charts.Rule(axis, at, dash):
            rule = ax.axvline if axis == "x" else ax.axhline
            paint["clip_on"] = False  # it may lie on the edge
            return rule(at, linestyle=dash, linewidth=0.7 if dash == "-" else 1.2, **paint)
        case charts.Band(x, low, high):
            return ax.fill_between(x, low, high, linewidth=0, zorder=1, **paint)
        case charts.Segments(axis, at, start, end, width):
            segments = ax.hlines if axis == "x" else ax.vlines
            paint["rasterized"] = np.size(at) > _MANY
            return segments(at, start, end, linewidth=width, zorder=2, **paint)
        case charts.Histogram(edges, heights):
            return ax.stairs(heights, edges, fill=True, linewidth=0, **paint)
        case charts.EndTags():
            draw_end_tags(ax, mark)
        case charts.Tags():
            draw_tags(ax, mark)
    return None
