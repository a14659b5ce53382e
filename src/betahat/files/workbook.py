"""A spreadsheet's cells as comma-separated text, so that one reader judges both."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

import polars as pl

from betahat.errors import BetahatError, listing
from betahat.files.messages import first_line, option
from betahat.files.options import Options

if TYPE_CHECKING:
    from fastexcel import ExcelReader


def sheet_as_text(path: Path, options: Options) -> str:
    import fastexcel

    try:
        book = fastexcel.read_excel(path.read_bytes())
        sheet = _only_table(book) if options.sheet is None else _named(book, options.sheet)
        written, numbers = _load(book, sheet, "string"), _load(book, sheet, "float")
        if options.decimal == ",":  # text that looks like 1.234 is not that number
            is_numeric = _load(book, sheet, "boolean").select(pl.all().is_not_null())
            numbers = pl.DataFrame(
                column.set(~is_numeric[column.name], None) for column in numbers.iter_columns()
            )
    except fastexcel.FastExcelError as error:
        raise BetahatError(
            f"this is not a readable workbook ({first_line(error)}). Save it again as xlsx or "
            "CSV, without a password; unpack a zip archive first."
        ) from error
    mark = options.decimal or "."
    columns = [_cells(*pair, mark) for pair in zip(written, numbers, strict=True)]
    return pl.DataFrame(columns).write_csv(include_header=False) if columns else ""


def _load(
    book: "ExcelReader", sheet: str, dtype: Literal["string", "float", "boolean"]
) -> pl.DataFrame:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()


def _cells(written: pl.Series, numbers: pl.Series, mark: str) -> pl.Series:
    """Undo what fastexcel does to cells as text: nine decimals, and a time on every date."""
    rounded = written.str.contains(r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?$") & (
        numbers != numbers.round()
    )
    exact = numbers.cast(pl.String).str.replace(".", mark, literal=True)
    cells = exact.zip_with(rounded.fill_null(False), written)
    cells = cells.str.replace("^1899-12-3[01] ([0-9:.]+)$", "${1}")
    stamps = cells.filter(cells.str.contains("^[0-9-]{10} [0-9:.]+$"))
    if stamps.str.ends_with(" 00:00:00").all():
        return cells.str.strip_suffix(" 00:00:00")
    return cells


def _named(book: "ExcelReader", sheet: str | int) -> str:
    names = book.sheet_names
    by_name = {str(number): name for number, name in enumerate(names, 1)}
    if isinstance(sheet, str):
        by_name |= {name: name for name in names}
    if str(sheet) not in by_name:
        raise BetahatError(f"there is no sheet {sheet!r}. Choose from {listing(names)}.")
    return by_name[str(sheet)]


def _only_table(book: "ExcelReader") -> str:
    """Return the one sheet that is not hidden, empty or a column of notes."""
    names = book.sheet_names
    if len(names) > 1:
        sheets = (book.load_sheet(name, header_row=None) for name in names)
        tables = [s.name for s in sheets if s.visible == "visible" and min(s.height, s.width) > 1]
        names = tables or names
    if len(names) != 1:
        raise BetahatError(
            f"the workbook has the sheets {listing(names)}. "
            f"Choose one, as in {option('sheet', names[0] if names else 1)}."
        )
    return names[0]
