"""Delimited text as chunks of whole rows, and a chunk as rows of cells."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

from betahat.data.files.messages import shown
from betahat.errors import BetahatError


class Row(NamedTuple):
    line: int  # where the row ends, from 1
    cells: list[str]


def chunks(stream: IO[str], size: int, skip_footer: int) -> Iterator[str]:
    """Yield whole rows, about `size` characters at a time. The last chunk is never a short one."""
    text = _next_chunk(stream, size)
    while len(following := _next_chunk(stream, size)) >= size:
        yield text
        text = following
    yield _without_footer(text + following, skip_footer)


def _next_chunk(stream: IO[str], size: int) -> str:
    pieces = [stream.read(size), stream.readline()]
    quotes = sum(piece.count('"') for piece in pieces if '"' in piece)
    # An odd count is a cell that goes on in the next line, unless it is an inch mark.
    patience = csv.field_size_limit()
    while quotes % 2 and patience > 0 and (line := stream.readline()):
        pieces.append(line)
        quotes += line.count('"')
        patience -= len(line)
    return "".join(pieces)


def _without_footer(text: str, lines: int) -> str:
    end = len(text)
    while lines and end:
        start = text.rfind("\n", 0, end - 1) + 1
        lines -= bool(text[start:end].strip(',;| \t\n"'))
        end = start
    return text[:end]


def rows(text: str, separator: str, lines_before: int = 0) -> Iterator[Row]:
    """Yield the rows that are not empty. Slow, but it allows spaces around quotes."""
    if '" ' in text:
        text = re.sub(f'(?m)" +(?={re.escape(separator)}|$)', '"', text)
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
            f"not closed at the end of its cell, or a cell of over {csv.field_size_limit():,} "
            'characters. Close the quote, and write a quote inside a cell as "".'
        ) from None
