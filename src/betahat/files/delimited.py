"""One file of delimited text, or one sheet, as blocks of fields.

Chunks are handed to Polars one at a time, rather than the file to `scan_csv`, so that nothing is
mapped or inflated whole and only a chunk with dirt in it takes a slower way.
"""

import contextlib
import gzip
import io
import itertools
import re
from collections.abc import Collection, Generator, Iterator
from pathlib import Path

import polars as pl

from betahat.errors import BetahatError
from betahat.files import text
from betahat.files.layout import find_header, find_layout, find_separator
from betahat.files.messages import option, shown
from betahat.files.numerals import Notation
from betahat.files.options import Options
from betahat.files.paths import Format, format_of
from betahat.files.quick import QuickReader, without_empty_rows
from betahat.files.text import Row
from betahat.files.workbook import sheet_as_text

CHUNK_BYTES = 8_000_000
HEAD_BYTES = 64_000
_HEAD_ROWS = 5  # however long they are


class Delimited:
    """The layout and the first rows, `head`, are read at once, and the rest when asked."""

    def __init__(self, path: Path, options: Options) -> None:
        self._path, self._options, self._format = path, options, format_of(path)
        self._sheet = sheet_as_text(path, options) if self._format is Format.WORKBOOK else None
        if self._sheet is None and options.sheet is not None:
            raise BetahatError(f"this is text, so {option('sheet', options.sheet)} does not apply.")
        start = self._start()
        self.separator = "," if self._sheet is not None else options.sep or find_separator(start)
        rows = self._first_rows()
        if not rows:
            raise BetahatError("there is no header and there are no rows.")
        header = find_header(rows) if options.skip_rows is None else 0
        # Between commas and without R's quotes, a field too many is a number split in two.
        may_have_row_names = self.separator != "," or b'\n"' in start
        self.layout = find_layout(rows[header], rows[header + 1 :], may_have_row_names)
        self.head = [self._fitted(row) for row in rows[header + 1 :]]

    def blocks(self, numbers: Collection[int], notation: Notation) -> Iterator[pl.DataFrame]:
        """Yield every field as text, but those at `numbers` as floats where that is quick."""
        quick = QuickReader(self.separator, self.layout, notation, self._options.missing_words)
        lines = self.layout.header_line
        for chunk in self.data_chunks():
            block = quick.read(chunk, numbers)
            one_line_a_row = block is not None and b'"' not in chunk
            if block is None and b'"' not in chunk:  # empty lines look like short rows
                block = quick.read(re.sub(rb"\n\s*\n", b"\n", chunk).lstrip(b"\r\n"), numbers)
            if block is None:
                rows = [self._fitted(row) for row in text.rows(chunk, self.separator, lines)]
                block = pl.DataFrame(rows, quick.schema(), orient="row")
            lines += block.height if one_line_a_row else chunk.count(b"\n")
            yield without_empty_rows(block)

    def data_chunks(self) -> Generator[bytes, None, None]:
        # Each chunk costs some microseconds a column, so a wide file takes longer ones.
        size = CHUNK_BYTES * (1 + self.layout.width // 4000)
        return self._chunks(size, self.layout.header_line)

    def line_of(self, row: int) -> int | None:
        """Return the line of a data row, counted from 0, unless finding it would take long."""
        with contextlib.closing(self.data_chunks()) as chunks:
            rows = text.rows(next(chunks), self.separator, self.layout.header_line)
            return next((found.line for found in itertools.islice(rows, row, None)), None)

    @contextlib.contextmanager
    def _open(self) -> Iterator[text.Stream]:
        if self._sheet is not None:
            yield io.BytesIO(self._sheet.encode())
            return
        with gzip.open(self._path) if self._format is Format.GZIP else self._path.open("rb") as raw:
            ends_lines_with_returns = re.search(rb"\r[^\r\n]", raw.peek(1))
            if self._options.encoding or ends_lines_with_returns:
                with io.TextIOWrapper(raw, self._options.encoding or "utf-8") as decoded:
                    yield text.Recoded(decoded)
            else:  # decoding and encoding again would add half to the time
                yield raw

    def _chunks(self, size: int, skip_lines: int) -> Generator[bytes, None, None]:
        with self._open() as stream:
            while skip_lines and stream.readline():
                skip_lines -= 1
            yield from text.chunks(stream, size, self._options.skip_footer)

    def _start(self) -> bytes:
        chunks = self._chunks(HEAD_BYTES, self._options.skip_rows or 0)
        with contextlib.closing(chunks):
            return b"".join(itertools.islice(chunks, 3))

    def _first_rows(self) -> list[Row]:
        rows: list[Row] = []
        lines = self._options.skip_rows or 0
        with contextlib.closing(self._chunks(HEAD_BYTES, lines)) as chunks:
            for chunk in chunks:
                for line, cells in text.rows(chunk, self.separator, lines):
                    rows.append(Row(line, list(map(str.strip, cells))))
                lines += chunk.count(b"\n")
                if len(rows) > _HEAD_ROWS:
                    break
        return rows

    def _fitted(self, row: Row) -> list[str]:
        """Return one cell a field. Only empty fields may be absent or added."""
        cells, width, empty = row.cells, self.layout.width, self.layout.empty
        if len(cells) == width and not empty:
            return cells
        absent = set(range(len(cells), width)) - empty
        spare = (i for i, cell in enumerate(cells) if cell.strip())
        if absent or any(i >= width or i in empty for i in spare):
            raise BetahatError(
                f"line {row.line:,}, {shown(self.separator.join(cells))}, has {len(cells)} "
                f"field(s), which do not match the {len(self.layout.positions)} column(s) of the "
                f"header. Correct it, and quote any cell that holds {self.separator!r}; leave out "
                f"closing notes with {self._options.to_skip(1)}; or set sep= (--sep)."
            )
        return cells[:width] + [""] * (width - len(cells))
