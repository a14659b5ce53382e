"""Delimited text as chunks of whole rows, and a chunk as rows of cells."""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

from betahat.errors import BetahatError
from betahat.files.messages import shown


class Row(NamedTuple):
    line: int  # where the row ends, from 1
    cells: list[str]


class Recoded:
    """Text in any encoding and with any line ends, read as UTF-8 with line feeds."""

    def __init__(self, text: IO[str]) -> None:
        self._text = text

    def read(self, size: int) -> bytes:
        return self._text.read(size).encode()

    def readline(self) -> bytes:
        return self._text.readline().encode()


Stream = io.BufferedIOBase | Recoded


def chunks(stream: Stream, size: int, skip_footer: int) -> Iterator[bytes]:
    """Yield whole rows, about `size` bytes at a time. The last chunk is never a short one."""
    chunk = _next_chunk(stream, size).removeprefix(codecs.BOM_UTF8)
    while len(following := _next_chunk(stream, size)) >= size:
        yield chunk
        chunk = following
    yield _without_footer(chunk + following, skip_footer)


def _next_chunk(stream: Stream, size: int) -> bytes:
    pieces = [stream.read(size), stream.readline()]
    quotes = sum(piece.count(b'"') for piece in pieces if b'"' in piece)
    # An odd count is a cell that goes on in the next line, unless it is an inch mark.
    patience = csv.field_size_limit()
    while quotes % 2 and patience > 0 and (line := stream.readline()):
        pieces.append(line)
        quotes += line.count(b'"')
        patience -= len(line)
    return b"".join(pieces)


def _without_footer(chunk: bytes, lines: int) -> bytes:
    """Drop the last `lines` that hold something, and the empty ones, which would slow the rest."""
    end = len(chunk)
    while end:
        start = chunk.rfind(b"\n", 0, end - 1) + 1
        if chunk[start:end].replace(b'""', b"").strip(b",;| \t\r\n"):
            if not lines:
                break
            lines -= 1
        end = start
    return chunk[:end]


def rows(chunk: bytes, separator: str, lines_before: int = 0) -> Iterator[Row]:
    """Yield the rows that are not empty. Slow, but it allows spaces around quotes."""
    text = chunk.decode()
    if '" ' in text:
        text = re.sub(f'(?m)" +(?={re.escape(separator)}|\r|$)', '"', text)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    lines_read = 0
    try:
        for cells in reader:
            lines_read = reader.line_num
            if any(map(str.strip, cells)):
                yield Row(lines_before + lines_read, cells)
    except csv.Error:
        line = next(itertools.islice(io.StringIO(text), lines_read, None))
        raise BetahatError(
            f"line {lines_before + lines_read + 1:,}, {shown(line.strip())}, has a quote that is "
            "not closed at the end of its cell (or else a stray carriage return, or a cell of over "
            f'{csv.field_size_limit():,} characters). Close it, and write a quote in a cell as ""; '
            "or set sep= (--sep)."
        ) from None
