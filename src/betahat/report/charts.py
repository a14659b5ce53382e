"""What a plot shows, as plain numbers and text. `drawing` turns it into a Matplotlib figure."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
BLUE, RED, GREEN, ORANGE, PINK, SKY = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#E69F00",
    "#CC79A7",
    "#56B4E9",
)
WINE = "#882255"
INK, GREY, PALE = "#222222", "#777777", "#BBBBBB"
# For many lines at once. The last four are darker, and the first three of them are Paul Tol's.
COLOURS = (BLUE, RED, GREEN, ORANGE, PINK, SKY, "#332288", WINE, "#999933", "#5C3A10")

Dash = Literal["-", "--", ":", "-."]
Values = Any  # a vector of numbers or dates


@dataclass(frozen=True, kw_only=True)
class Mark:
    label: str = ""  # its entry in the legend, if it has one
    colour: str = BLUE
    alpha: float = 1.0


@dataclass(frozen=True)
class Points(Mark):
    x: Values
    y: Values
    shape: str = "o"


@dataclass(frozen=True)
class Cloud(Mark):
    """A point for each row: the more there are, the smaller and fainter each is."""

    x: Values
    y: Values


@dataclass(frozen=True)
class Line(Mark):
    x: Values
    y: Values
    dash: Dash = "-"
    width: float = 1.7


@dataclass(frozen=True)
class Guide(Line):
    """A line that does not widen the axes."""

    in_front: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class Rule(Mark):
    """A line across the panel, where `axis` ("x" or "y") has the value `at`."""

    axis: str
    at: float
    dash: Dash = "-"
    colour: str = field(default=GREY, kw_only=True)


@dataclass(frozen=True)
class Band(Mark):
    x: Values
    low: Values
    high: Values


@dataclass(frozen=True)
class Segments(Mark):
    """Segments that run along `axis` from `start` to `end`, at `at` on the other axis."""

    axis: str
    at: Values
    start: Values
    end: Values
    width: float = 1.6


@dataclass(frozen=True)
class Histogram(Mark):
    edges: Values
    heights: Values


@dataclass(frozen=True)
class Tags(Mark):
    """Names beside points, the most important first."""

    x: Values
    y: Values
    texts: Sequence[str]


@dataclass(frozen=True)
class EndTags(Tags):
    """Names in the right margin, each in the colour of the line that ends at its point."""

    colours: Sequence[str]


@dataclass(frozen=True)
class Axis:
    label: str
    log: bool = False
    falling: bool = False
    whole: bool = False  # whether ticks must be whole numbers
    names: Sequence[str] = ()  # of the categories at 0, 1, 2, …


@dataclass(frozen=True)
class Panel:
    title: str
    x: Axis
    y: Axis
    marks: Sequence[Mark]
    caption: str  # how to read it, for a page
    note: str = ""  # what it leaves out, which is drawn under the title
    equal_scales: bool = False  # so that a circle looks like one
