"""A table as Markdown or LaTeX, in which names stay text."""

import re
from collections.abc import Sequence

from betahat.report.document import Grid
from betahat.report.numbers import NOTHING
from betahat.report.text import printable, width

# An underscore inside a word, and a bracket that opens no link, mean nothing to Markdown.
_MARKDOWN = re.compile(r"[\\`*|$~]|(?<![^\W_])_|_(?![^\W_])|(?<=\])\(")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LATEX = str.maketrans(
    {each: f"\\{each}" for each in "&%$#_{}"}
    | {each: f"{{{each}}}" for each in "[]*"}  # after \\, LaTeX would take these for an option
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "λ": r"$\lambda$",
        "²": r"$^2$",
        NOTHING: "--",
    }
)
_NUMBER = re.compile(r"(\(?<?-?[\d.]+)(?:e\+?(-?\d+))?(\)?)")


def markdown(table: Grid, footer: Sequence[Sequence[str]] = ()) -> str:
    rows = [list(map(_markdown_cell, row)) for row in (table.header, *table.rows, *footer)]
    sizes = [max(3, *map(width, column)) for column in zip(*rows, strict=True)]
    rule = [":" + "-" * (sizes[0] - 1), *("-" * (size - 1) + ":" for size in sizes[1:])]
    lines = []
    for row in (rows[0], rule, *rows[1:]):
        cells = [" " * (size - width(cell)) + cell for cell, size in zip(row, sizes, strict=True)]
        cells[0] = row[0] + " " * (sizes[0] - width(row[0]))
        lines.append(f"| {' | '.join(cells)} |\n")
    return "".join(lines)


def latex(table: Grid, footer: Sequence[Sequence[str]] = ()) -> str:
    """Return a `tabular` that needs no package."""
    sections = [
        [" & ".join(map(_latex_text, table.header))],
        *([_latex_row(*row) for row in rows] for rows in (table.rows, footer) if rows),
    ]
    body = "".join("".join(f"{row} \\\\\n" for row in rows) + "\\hline\n" for rows in sections)
    columns = "l" + "r" * (len(table.header) - 1)
    return f"\\begin{{tabular}}{{{columns}}}\n\\hline\n{body}\\end{{tabular}}\n"


def _markdown_cell(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text)).translate(_ENTITIES)


def _latex_row(label: str, *cells: str) -> str:
    return " & ".join([_latex_text(label), *map(_latex_number, cells)])


def _latex_text(text: str) -> str:
    return printable(text).translate(_LATEX)


def _latex_number(cell: str) -> str:
    if not (parts := _NUMBER.fullmatch(cell)):
        return _latex_text(cell)
    digits, exponent, closing = parts.groups()
    power = rf" \times 10^{{{exponent}}}" if exponent else ""
    return f"${digits}{power}{closing}$"
