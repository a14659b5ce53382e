"""Names on a plot that do not overlap. They are placed as it is drawn, when its size is known."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.text import Annotation

from betahat.report.charts import INK, EndTags, Tags
from betahat.report.drawing.lettering import LITERAL, brief

_SIZE = 8.5
_MARGIN = 13.0
_SPOTS = [(side, rise) for rise in (0, 7, -7, 13, -13) for side in (1, -1)]


def draw_tags(ax: Axes, mark: Tags) -> None:
    tags = [_tag(ax, *each) for each in zip(mark.x, mark.y, mark.texts, strict=True)]
    for tag in tags:
        tag.set_in_layout(False)
    ax.margins(0.11, 0.09)  # notable rows lie at the edges
    ax.add_artist(_Placer(tags, _place_beside))


def draw_end_tags(ax: Axes, mark: EndTags) -> None:
    tags = []
    for x, y, text, colour in zip(mark.x, mark.y, mark.texts, mark.colours, strict=True):
        leader = {
            "arrowstyle": "-",
            "color": colour,
            "relpos": (0, 0.5),
            "shrinkA": 1,
            "shrinkB": 1,
        }
        tags.append(_tag(ax, x, y, text, leader))
    ax.set_xmargin(0)
    ax.add_artist(_Placer(sorted(tags, key=lambda tag: tag.xy[1]), _stack_in_margin))


def _tag(ax: Axes, x: Any, y: float, text: str, leader: Any = None) -> Annotation:
    style = {"fontsize": _SIZE, "color": INK, "va": "center", "annotation_clip": False, **LITERAL}
    return ax.annotate(
        brief(text, 19), (x, y), (_MARGIN, 0), "data", "offset points", leader, zorder=6, **style
    )


class _Placer(Artist):
    """Draws nothing, but comes before the tags and so can move them."""

    def __init__(self, tags: Sequence[Annotation], place: Callable[..., None]) -> None:
        super().__init__()
        self.set_in_layout(False)
        self._tags, self._place = tags, place

    def draw(self, renderer: Any) -> None:
        self._place(self.axes, self._tags, renderer)


def _place_beside(ax: Axes, tags: Sequence[Annotation], renderer: Any) -> None:
    """Give each tag the nearest spot that hides the least, or hide it if none is free."""
    dots = [ax.transData.transform(each.get_offsets()) for each in ax.collections]
    lines = [line.get_transform().transform_path(line.get_path()) for line in ax.lines]
    points = np.vstack([*dots, *(line.interpolated(50).vertices for line in lines)])
    taken: list[Any] = []
    for tag in tags:
        tag.set_visible(True)
        boxes = {spot: _moved(tag, spot, renderer) for spot in _SPOTS}
        free = [
            spot
            for spot, box in boxes.items()
            if ax.bbox.count_contains(box.corners()) == 4 and not box.count_overlaps(taken)
        ]
        tag.set_visible(bool(free))
        if free:
            best = min(free, key=lambda spot: boxes[spot].count_contains(points))
            taken.append(_moved(tag, best, renderer))


def _moved(tag: Annotation, spot: tuple[int, int], renderer: Any) -> Any:
    """Move the tag, and return the room that it takes."""
    side, rise = spot
    tag.set(position=(4 * side, rise), horizontalalignment="left" if side > 0 else "right")
    return tag.get_window_extent(renderer).padded(renderer.points_to_pixels(1.0))


def _stack_in_margin(ax: Axes, tags: Sequence[Annotation], renderer: Any) -> None:
    """Move the tags, which are in rising order, as little as keeps them a line apart."""
    from scipy.optimize import isotonic_regression

    point = renderer.points_to_pixels(1.0)
    wanted = ax.transData.transform([tag.xy for tag in tags])[:, 1]
    steps = np.arange(len(tags)) * _SIZE * 1.3 * point
    lowest = np.clip(isotonic_regression(wanted - steps).x, ax.bbox.y0, ax.bbox.y1 - steps[-1])
    for tag, rise in zip(tags, (lowest + steps - wanted) / point, strict=True):
        tag.set_position((_MARGIN, rise))
