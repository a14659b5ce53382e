"""Where the table lies among a file's first lines: its separator, header and columns."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from betahat.errors import BetahatError
from betahat.files import text
from betahat.files.messages import option, shown
from betahat.files.numerals import is_number
from betahat.files.text import Row

_ROWS_SEARCHED = 100


@dataclass(frozen=True)
class Layout:
    header_line: int
    width: int  # fields in a row, the wholly empty ones too
    positions: dict[str, int]  # the field of each column
    empty: frozenset[int]  # the fields with neither a name nor a value


def find_separator(start: bytes) -> str:
    """Return the separator that splits most rows alike.

    Commas lose a tie because they may be decimal marks. Spaces must split off a number.
    """
    agreement = {separator: _rows_alike(start, separator) for separator in "\t;|,"}
    best = max(agreement, key=lambda separator: len(agreement[separator]))
    if len(agreement[best]) < 2:
        spaced = _rows_alike(start, " ")
        if len(spaced) > 1 and any(map(is_number, spaced[-1])):
            best = " "
        elif not agreement[best]:
            return ","
    lines = start.decode().split("\n", _ROWS_SEARCHED)[:_ROWS_SEARCHED]
    is_one_column = all(is_number(line.strip()) for line in lines if best in line)
    return ";" if is_one_column else best  # of numbers such as 1,5 or 1 200


def _rows_alike(start: bytes, separator: str) -> list[list[str]]:
    """Return the largest group of rows with one number of fields, two or more."""
    by_width: dict[int, list[list[str]]] = {}
    if separator.encode() in start:
        with contextlib.suppress(BetahatError):  # quotes look wrong under a wrong separator
            for row in itertools.islice(text.rows(start, separator), _ROWS_SEARCHED):
                if len(row.cells) > 1:
                    by_width.setdefault(len(row.cells), []).append(row.cells)
    return max(by_width.values(), key=len, default=[])


def find_header(rows: Sequence[Row]) -> int:
    """Return the index of the header, which is the first row as full as the data's rows."""
    filled = [sum(map(bool, row.cells)) for row in rows[:_ROWS_SEARCHED]]
    later = sorted(filled[len(filled) // 2 :])
    full = later[len(later) * 3 // 4]
    index = next(i for i, count in enumerate(filled) if count >= full)
    if index and _heads(rows[index - 1], rows[index]):
        return index - 1
    for comment, below in itertools.pairwise(rows[index:]):
        if not comment.cells[0].startswith("#") or any(map(is_number, below.cells)):
            break
        index += 1
    return index


def _heads(upper: Row, lower: Row) -> bool:
    """Whether `upper` is the header of `lower` although it leaves some columns unnamed."""
    above, below = upper.cells, lower.cells
    named, filled = sum(map(bool, above)), sum(map(bool, below))
    if upper.line + 1 < lower.line or above[0].startswith("#"):
        return False
    if named == filled - 1 and (below[0] == "1" or (below[0] and not above[0])):
        return True  # all but the row names
    return named > 1 and 2 * named >= filled and any(map(is_number, below))


def find_layout(header: Row, data: Sequence[Row], may_have_row_names: bool) -> Layout:
    names = header.cells
    if any("\0" in name for name in names):
        raise BetahatError(
            "this is not UTF-8 text, Parquet, Arrow or xlsx. If it is text, name its encoding, "
            f"such as {option('encoding', 'utf-16-le')}."
        )
    if may_have_row_names and _has_row_names(names, [row.cells for row in data]):
        names = ["", *names]
    width = max(len(names), Counter(len(row.cells) for row in data or [header]).most_common()[0][0])
    kept = [
        position
        for position, name in enumerate(names)
        if name or any(any(row.cells[position : position + 1]) for row in data)
    ]
    names = [names[i] or ("" if i == kept[0] else f"column_{i + 1}") for i in kept]
    positions = dict(zip(distinct_names(names), kept, strict=True))
    return Layout(header.line, width, positions, frozenset(range(width)).difference(kept))


def _has_row_names(names: list[str], data: list[list[str]]) -> bool:
    """Whether each row starts with a name that has no header, as R's write.table leaves it."""
    if any(len(cells) != len(names) + 1 for cells in data):
        return False
    firsts = {cells[0] for cells in data if cells[0].isdecimal() or not is_number(cells[0])}
    return len(firsts) == len(data) and any(cells[-1] for cells in data)


def distinct_names(names: list[str]) -> list[str]:
    """Return `names`, unless one repeats."""
    for name, count in Counter(names).items():
        if count > 1:
            raise BetahatError(
                f"{count} columns are called {shown(name)}. Rename them or, if that line is not "
                f"the header, count the lines above the header, as in {option('skip_rows', 2)}."
            )
    return names
