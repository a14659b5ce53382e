"""Lay a document out as plain text for a terminal of 80 columns."""

import textwrap
import unicodedata
from collections.abc import Sequence

from betahat.report.document import Document, Grid, Notes

WIDTH = 80
_GAP = "  "
_SHORT_LABEL = 12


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


def _width(text: str) -> int:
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
        if all(_width(line) <= WIDTH for line in lines):
            break
    return lines or [""]


def _grid(grid: Grid) -> list[str]:
    """Columns that do not fit continue below, and a long label gets a line of its own."""
    rows = [[printable(cell) for cell in row] for row in (grid.header, *grid.rows)]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    lines: list[str] = []
    for columns in _panels(widths):
        room = WIDTH - sum(widths[j] + len(_GAP) for j in columns)
        label_width = max((w for row in rows if (w := _width(row[0])) <= room), default=0)
        lines += [""] * bool(lines)
        for i, (label, *_) in enumerate(rows):
            if _width(label) > label_width:
                lines += _wrapped(label)
                label = ""
            cells = [" " * (widths[j] - _width(rows[i][j])) + rows[i][j] for j in columns]
            lines.append(_GAP.join([label + " " * (label_width - _width(label)), *cells]).rstrip())
            if i == 0:
                lines.append("─" * (WIDTH - room + label_width))
    return lines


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
