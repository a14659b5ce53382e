"""A table for a paper, as Markdown, LaTeX, HTML or Word. Names stay text in each."""

import io
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from betahat.report import page
from betahat.report.numbers import NOTHING
from betahat.report.text import printable, width

Row = Sequence[str]  # a label, and then a cell for each column


@dataclass(frozen=True)
class PaperTable:
    """Rules stand between the first three parts, and the notes come below the last rule."""

    header: Sequence[Row]
    body: Sequence[Row]
    footer: Sequence[Row] = ()
    notes: Sequence[str] = ()

    @property
    def rows(self) -> list[Row]:
        return [*self.header, *self.body, *self.footer]

    @property
    def column_widths(self) -> list[int]:
        return [max(map(width, column)) for column in zip(*self.rows, strict=True)]


# Stars before a space, an underscore inside a word, and a bracket that opens no link mean nothing
# to Markdown. Nor does a < before a space to HTML.
_MARKDOWN = re.compile(r"[\\`|$~]|\*(?!\**(?:\s|$))|(?<![^\W_])_|_(?![^\W_])|(?<=\])\(")
_MARKUP = re.compile(r"[&>]|<(?! )")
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
        "×": r"$\times$",
        "†": r"\dag{}",
        NOTHING: "--",
    }
)
_NUMBER = re.compile(r"(\(?<?-?[\d.]+)(?:e\+?(-?\d+))?(\)?)(\**|†)")
_SHORTEST_NOTE_LINE = 45


def markdown(table: PaperTable) -> str:
    """Return a pipe table. It can have one heading row, so any others open its body."""
    rows = [list(map(_markdown_text, row)) for row in table.rows]
    sizes = [max(3, *map(width, column)) for column in zip(*rows, strict=True)]
    rule = [":" + "-" * (sizes[0] - 1), *("-" * (size - 1) + ":" for size in sizes[1:])]
    lines = []
    for row in (rows[0], rule, *rows[1:]):
        cells = [" " * (size - width(cell)) + cell for cell, size in zip(row, sizes, strict=True)]
        cells[0] = row[0] + " " * (sizes[0] - width(row[0]))
        lines.append(f"| {' | '.join(cells)} |")
    if table.notes:
        lines += ["", _markdown_text(" ".join(["Note:", *table.notes]))]
    return "\n".join(lines) + "\n"


def latex(table: PaperTable) -> str:
    """Return a `tabular` for the booktabs package."""
    count = len(table.header[0])
    alignment = "c" if table.footer else "r"  # estimates above their errors look best centred
    lines = [rf"\begin{{tabular}}{{l{alignment * (count - 1)}}}", r"\toprule"]
    lines += [_latex_row(list(map(_latex_text, row))) for row in table.header]
    for rows in (table.body, table.footer):
        if rows:
            lines.append(r"\midrule")
        lines += [_latex_row([_latex_text(row[0]), *map(_latex_cell, row[1:])]) for row in rows]
    lines.append(r"\bottomrule")
    # A note that is wider than the table would stretch its last column.
    room = max(sum(table.column_widths) + 3 * count, _SHORTEST_NOTE_LINE)
    for note in table.notes:
        for line in textwrap.wrap(note, room):
            lines.append(rf"\multicolumn{{{count}}}{{l}}{{\footnotesize {_latex_text(line)}}} \\")
    return "\n".join([*lines, r"\end{tabular}", ""])


def html(table: PaperTable) -> str:
    """Return a `table` element that carries its own style, and is ASCII in any page."""
    text = page.render("paper.html", table=table)
    return text.encode("ascii", "xmlcharrefreplace").decode() + "\n"


def word(table: PaperTable) -> bytes:
    """Return a .docx file that holds the table, with rules as a journal sets them."""
    import docx
    from docx.enum.text import WD_ALIGN_PARAGRAPH
    from docx.oxml import parse_xml
    from docx.oxml.ns import nsdecls
    from docx.shared import Pt

    document = docx.Document()
    style = document.styles["Normal"]
    style.font.name, style.font.size = "Times New Roman", Pt(11)
    style.paragraph_format.space_after = Pt(2)
    style.paragraph_format.line_spacing = 1
    grid = document.add_table(rows=0, cols=len(table.header[0]))
    grid.autofit = False
    sizes = [size + 3 for size in table.column_widths]
    points_a_letter = min(6, 430 / sum(sizes))  # the page's text is 432 points wide
    for column, size in zip(grid.columns, sizes, strict=True):
        column.width = Pt(size * points_a_letter)
    for row in table.rows:
        for j, (cell, text) in enumerate(zip(grid.add_row().cells, row, strict=True)):
            cell.text = printable(text)
            if j:
                cell.paragraphs[0].alignment = WD_ALIGN_PARAGRAPH.CENTER
    # python-docx has no call for a cell's borders, so they go into the document's XML.
    opens_part = {0, len(table.header), len(table.header) + len(table.body)}
    for i, row_element in enumerate(document.element.xpath("//w:tr")):
        rules = {"top": i in opens_part, "bottom": i == len(table.rows) - 1}
        sides = "".join(f'<w:{side} w:val="single" w:sz="6"/>' for side in rules if rules[side])
        for properties in row_element.xpath("w:tc/w:tcPr"):
            properties.append(parse_xml(f"<w:tcBorders {nsdecls('w')}>{sides}</w:tcBorders>"))
    document.add_paragraph().add_run(printable(" ".join(table.notes))).font.size = Pt(9)
    file = io.BytesIO()
    document.save(file)
    return file.getvalue()


def _markdown_text(text: str) -> str:
    return _MARKUP.sub(lambda sign: escape(sign[0]), _MARKDOWN.sub(r"\\\g<0>", printable(text)))


def _latex_row(cells: Row) -> str:
    return " & ".join(cells) + r" \\"


def _latex_text(text: str) -> str:
    return printable(text).translate(_LATEX)


def _latex_cell(cell: str) -> str:
    parts = _NUMBER.fullmatch(cell)
    if parts is None:
        return _latex_text(cell)
    digits, exponent, closing, stars = parts.groups()
    power = rf" \times 10^{{{exponent}}}" if exponent else ""
    raised = "{}^{" + stars.replace("†", r"\dagger") + "}" if stars else ""
    return f"${digits}{power}{closing}{raised}$"
