"""Lay a document out as plain text for a terminal of 80 columns."""

import re
import textwrap
import unicodedata
from collections.abc import Sequence

from betahat.report.document import Document, Grid, Notes
from betahat.report.numbers import NOTHING

WIDTH = 80
_GAP = "  "
_SHORT_LABEL = 12
_PLAIN_NUMBER = re.compile(r"-?[\d,]+(\.\d+)?")


def render(document: Document) -> str:
    blocks = [_wrapped(document.title)]
    for part in document.parts:
        if isinstance(part, Grid):
            blocks.append(_grid(part))
        elif part.lines:
            bullet = "• " if isinstance(part, Notes) else ""
            blocks.append([row for line in part.lines for row in _wrapped(bullet + line)])
    return "\n\n".join("\n".join(block) for block in blocks)


def printable(text: str) -> str:
    """Spell out control characters, so that a name cannot move the cursor or change colours."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def width(text: str) -> int:
    """Return the cells that the text takes on a terminal."""
    if text.isascii():
        return len(text)
    return sum(
        (unicodedata.category(each) not in ("Mn", "Me"))
        + (unicodedata.east_asian_width(each) in "WF")
        for each in text
    )


def _wrapped(text: str) -> list[str]:
    text = printable(text)
    for room in range(WIDTH, WIDTH // 2 - 1, -4):  # wide scripts take two cells a character
        lines = textwrap.wrap(text, room, subsequent_indent="  ", break_on_hyphens=False)
        if all(width(line) <= WIDTH for line in lines):
            break
    return lines or [""]


def _grid(grid: Grid) -> list[str]:
    """Columns that do not fit continue below, and a long label gets a line of its own."""
    rows = [[printable(cell) for cell in row] for row in (grid.header, *grid.rows)]
    aligned = [list(row) for row in zip(*map(_on_the_point, zip(*rows, strict=True)), strict=True)]
    if sum(_widths(aligned)) + len(_GAP) * (len(grid.header) - 1) <= WIDTH:
        rows = [[row[0], *cells[1:]] for row, cells in zip(rows, aligned, strict=True)]
    widths = _widths(rows)
    lines: list[str] = []
    for columns in _panels(widths):
        room = WIDTH - sum(widths[j] + len(_GAP) for j in columns)
        label_width = max((w for row in rows if (w := width(row[0])) <= room), default=0)
        lines += [""] * bool(lines)
        for i, (label, *_) in enumerate(rows):
            if width(label) > label_width:
                lines += _wrapped(label)
                label = ""
            cells = [" " * (widths[j] - width(rows[i][j])) + rows[i][j] for j in columns]
            lines.append(_GAP.join([label + " " * (label_width - width(label)), *cells]).rstrip())
            if i == 0:
                lines.append("─" * (WIDTH - room + label_width))
    return lines


def _widths(rows: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(width, column)) for column in zip(*rows, strict=True)]


def _on_the_point(column: Sequence[str]) -> Sequence[str]:
    """Line up the decimal points of a column, under its heading, if it holds only plain numbers."""
    heading, *cells = column
    if not all(cell == NOTHING or _PLAIN_NUMBER.fullmatch(cell) for cell in cells):
        return column
    decimals = [len(cell) - cell.index(".") if "." in cell else 0 for cell in cells]
    most = max(decimals, default=0)
    return [heading, *(x + " " * (most - own) for x, own in zip(cells, decimals, strict=True))]


def _panels(widths: Sequence[int]) -> list[list[int]]:
    panels: list[list[int]] = [[]]
    room = full = WIDTH - min(widths[0], _SHORT_LABEL)
    for j in range(1, len(widths)):
        if widths[j] + len(_GAP) > room and panels[-1]:
            panels.append([])
            room = full
        panels[-1].append(j)
        room -= widths[j] + len(_GAP)
    return panels
