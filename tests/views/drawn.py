"""Read back from Matplotlib what a plot has drawn."""

import base64
import itertools
import re

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection, PathCollection

AWKWARD = ["<b>", r"$\frac{$", "[/bold]", "=1+1", "a_b%", "_x", "$a$", "цена|€"]


def points(ax):
    found = [each for each in ax.collections if isinstance(each, PathCollection)]
    return np.vstack([np.ma.filled(each.get_offsets(), np.nan) for each in found])


def segments(ax):
    """Return (count, 2, 2): each segment's two ends."""
    (found,) = (each for each in ax.collections if isinstance(each, LineCollection))
    return np.array([each for each in found.get_segments() if len(each)])


def labelled(ax, label):
    (found,) = (each for each in ax.get_children() if str(each.get_label()).startswith(label))
    return found


def band(artist):
    """Return x, and the lower and upper edge there."""
    x, y = artist.get_paths()[0].vertices.T
    grid = np.unique(x)
    return grid, *(np.array([edge(y[x == at]) for at in grid]) for edge in (min, max))


def names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def titles(figure):
    return [ax.get_title("left") for ax in figure.axes]


def svgs(page):
    return [base64.b64decode(x).decode() for x in re.findall(r'svg\+xml;base64,([^"]+)"', page)]


def collisions(figure):
    """Return the texts that leave the figure, and the pairs of them that overlap."""
    canvas = FigureCanvasAgg(figure)
    renderer, boxes = canvas.get_renderer(), []
    figure.draw_without_rendering()
    draw_text = renderer.draw_text

    def record(*arguments, mtext=None, **options):
        extent = type(figure.axes[0].title).get_window_extent  # without a leader line
        boxes.append((mtext.get_text(), extent(mtext, renderer).padded(-0.5)))
        draw_text(*arguments, mtext=mtext, **options)

    renderer.draw_text = record
    figure.draw(renderer)
    assert boxes
    clipped = [text for text, box in boxes if figure.bbox.count_contains(box.corners()) < 4]
    pairs = itertools.combinations(boxes, 2)
    return clipped + [(a, b) for (a, first), (b, second) in pairs if first.overlaps(second)]
