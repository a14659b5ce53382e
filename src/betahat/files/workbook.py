"""A spreadsheet's cells as comma-separated text, so that one reader judges both."""

import csv
import datetime
import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from betahat.errors import BetahatError, listing
from betahat.files.messages import first_line, option
from betahat.files.options import Options

UNCALCULATED = "=…"  # stands for a formula without a result, and is refused if its column is used
_DAY_ZERO = datetime.datetime(1899, 12, 31)
_FORMULA_CELL = re.compile(
    rb'<c [^>]*?\br="(?P<column>[A-Z]+)(?P<row>[0-9]+)"[^>]*>'
    rb"<f\b[^>]*?(?:/>|>[^<]*</f>)(?:<v>(?P<value>[^<]*)</v>)?"
)


def sheet_as_text(path: Path, options: Options) -> str:
    content = path.read_bytes()
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        name = _only_table(book) if options.sheet is None else _named(book, options.sheet)
        archive = zipfile.ZipFile(path) if content.startswith(b"PK") else None
        members = archive.namelist() if archive else []
        # OpenDocument is the one format whose merged cells are out of reach.
        sheet = book.get_sheet_by_name(name, load_merged_cells="content.xml" not in members)
        rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
        if archive and "xl/workbook.xml" in members:
            for row, column in _uncalculated(archive, name):
                _put(rows, row, column, UNCALCULATED)
        merged = [] if "content.xml" in members else sheet.merged_cell_ranges
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError, KeyError) as error:
        raise BetahatError(
            f"this is not a readable workbook ({first_line(error)}). Save it again as xlsx or "
            "CSV, without a password; unpack a zip archive first."
        ) from error
    # A value merged down holds for each of its rows. One merged across is a title.
    for (top, left), (bottom, _) in merged:
        for below in rows[top + 1 : bottom + 1]:
            if left < len(below):
                below[left] = rows[top][left]
    columns = [_as_text(column, options.decimal or ".") for column in zip(*rows, strict=True)]
    text = io.StringIO()
    csv.writer(text).writerows(zip(*columns, strict=True))
    return text.getvalue()


def _put(rows: list[list[Any]], row: int, column: int, value: str) -> None:
    """Set a cell, which may lie beyond those that hold values."""
    width = len(rows[0]) if rows else 0
    rows.extend([""] * width for _ in range(len(rows), row + 1))
    if column >= width:
        for cells in rows:
            cells.extend([""] * (column + 1 - width))
    rows[row][column] = value


def _as_text(cells: Sequence[Any], mark: str) -> list[str]:
    """Write a column's cells with every digit, and durations as pandas does."""
    has_clock_times = any(isinstance(cell, datetime.time) for cell in cells)
    texts = []
    for cell in cells:
        if isinstance(cell, float):
            texts.append(repr(cell).removesuffix(".0").replace(".", mark))
            continue
        if has_clock_times and isinstance(cell, datetime.date) and cell.year == 1900:
            # Formatted as hh:mm, 36 hours come back as noon on the first day of 1900.
            cell = datetime.datetime.fromisoformat(cell.isoformat()) - _DAY_ZERO
        if isinstance(cell, datetime.timedelta):
            clock = _DAY_ZERO + cell % datetime.timedelta(days=1)
            cell = f"{cell.days} days {clock.time()}"
        texts.append(str(cell))
    return texts


def _uncalculated(archive: zipfile.ZipFile, sheet: str) -> Iterator[tuple[int, int]]:
    """Yield the row and column of each formula that a program wrote and nothing calculated.

    openpyxl stores no result. XlsxWriter stores 0, and asks for a calculation on opening.
    """
    workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    if workbook.find(".//{*}calcPr[@fullCalcOnLoad]") is None:
        return
    entry = next(each for each in workbook.iterfind(".//{*}sheet") if each.get("name") == sheet)
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {each.get("Id"): each.get("Target", "") for each in links}[link]
    member = target[1:] if target.startswith("/") else f"xl/{target}"
    by_column = defaultdict(list)
    for cell in _FORMULA_CELL.finditer(archive.read(member)):
        by_column[cell["column"]].append(cell)
    for letters, cells in by_column.items():
        if all(cell["value"] in (None, b"", b"0") for cell in cells):
            column = 0
            for letter in letters:
                column = 26 * column + letter - ord("A") + 1
            yield from ((int(cell["row"]) - 1, column - 1) for cell in cells)


def _named(book: CalamineWorkbook, sheet: str | int) -> str:
    names = book.sheet_names
    by_name = {str(number): name for number, name in enumerate(names, 1)}
    if isinstance(sheet, str):
        by_name |= {name: name for name in names}
    if str(sheet) not in by_name:
        raise BetahatError(f"there is no sheet {sheet!r}. Choose from {listing(names)}.")
    return by_name[str(sheet)]


def _only_table(book: CalamineWorkbook) -> str:
    """Return the one sheet that is not hidden, empty or a column of notes."""
    names = book.sheet_names
    if len(names) > 1:
        visible = (x.name for x in book.sheets_metadata if x.visible == SheetVisibleEnum.Visible)
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in visible)
        names = [sheet.name for sheet in sheets if min(sheet.height, sheet.width) > 1] or names
    if len(names) != 1:
        raise BetahatError(
            f"the workbook has the sheets {listing(names)}. "
            f"Choose one, as in {option('sheet', names[0] if names else 1)}."
        )
    return names[0]
