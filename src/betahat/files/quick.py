"""Polars' CSV parser on a chunk of text, with a check on each thing that it misreads silently."""

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from betahat.files.layout import Layout
from betahat.files.numerals import Notation

_ZLIB_LOOKALIKES = (b"x^", b"x\x01", b"x\xda")  # text that Polars would try to inflate


@dataclass(frozen=True)
class QuickReader:
    separator: str
    layout: Layout
    notation: Notation
    missing: frozenset[str]

    def read(self, chunk: bytes, numbers: Collection[int]) -> pl.DataFrame | None:
        """Return the fields, as floats at `numbers` if all are plain, or None for irregular rows.

        Unused fields are parsed too: when told to skip them, Polars lets long rows pass.
        """
        if chunk.startswith(_ZLIB_LOOKALIKES) or self._has_loose_quotes(chunk):
            return None
        block = None
        if numbers and not self._has_misleading_points(chunk):
            block = self._parse(chunk, numbers)
            if block is None:  # looking for marks slows the parser, so it waits until one is met
                block = self._parse(chunk, numbers, sorted(self.missing - {""}))
                if block is not None and _empty_rows(block) is not None:
                    block = None  # a row of marks counts as a row, and now looks empty
        if block is None:
            block = self._parse(chunk, ())
        return block if block is not None and self._fits_layout(block, chunk) else None

    def schema(self, numbers: Collection[int] = ()) -> dict[str, pl.DataType]:
        number, word = pl.Float64(), pl.String()
        return {str(i): number if i in numbers else word for i in range(self.layout.width)}

    def _parse(
        self, chunk: bytes, numbers: Collection[int], missing: list[str] | None = None
    ) -> pl.DataFrame | None:
        try:
            return pl.read_csv(
                chunk,
                has_header=False,
                separator=self.separator,
                schema=self.schema(numbers),
                null_values=missing,
                decimal_comma=self.notation.mark == ",",
            )
        except pl.exceptions.PolarsError:
            return None

    def _has_loose_quotes(self, chunk: bytes) -> bool:
        """Polars keeps the quotes of a cell that starts with a space."""
        if b'"' not in chunk or b" " not in chunk:
            return False
        return _holds(chunk, cell_pattern(' "[^\n]*', self.separator))

    def _has_misleading_points(self, chunk: bytes) -> bool:
        if self.notation.reads_points or b"." not in chunk:
            return False
        return _holds(chunk, cell_pattern(r"[-+]?[0-9]*\.[-+eE0-9]*", self.separator))

    def _fits_layout(self, block: pl.DataFrame, chunk: bytes) -> bool:
        """Polars pads a short row with nulls, so where a row ends in one, count the separators."""
        if not all(_is_blank(block.to_series(i)).all() for i in self.layout.empty):
            return False
        if self.separator == " " and any(block.null_count().row(0)):
            return False  # a run of spaces is one separator
        if not block.to_series(-1).has_nulls():
            return True
        separators = chunk.count(self.separator.encode())
        if b'"' in chunk:
            quoted = pl.col(pl.String).str.count_matches(self.separator, literal=True).sum()
            separators -= sum(sum(row) for row in block.select(quoted).rows())
        return separators == block.height * (self.layout.width - 1)


def cell_pattern(content: str, separator: str) -> str:
    """Return a Polars pattern that finds a whole cell in a chunk of text."""
    edge = f"\\x{ord(separator):02x}"
    return f'(?m)(?:^|{edge})[ \t]*"?[ \t]*{content}[ "\r]*(?:{edge}|$)'


def without_empty_rows(block: pl.DataFrame) -> pl.DataFrame:
    empty = _empty_rows(block)
    return block if empty is None else block.filter(~empty)


def _holds(chunk: bytes, pattern: str) -> bool:
    return pl.Series([chunk.decode()]).str.contains(pattern).any()


def _is_blank(field: pl.Series) -> pl.Series:
    if field.dtype == pl.String:
        return field.str.contains(r"^[\s\x1c-\x1f]*$").fill_null(True)  # as `str.isspace` has it
    return field.is_null()


def _empty_rows(block: pl.DataFrame) -> pl.Series | None:
    """Return which rows are empty, or None, mostly after one column, if none is."""
    empty = None
    for field in block.iter_columns():
        empty = _is_blank(field) if empty is None else empty & _is_blank(field)
        if not empty.any():
            return None
    return empty
