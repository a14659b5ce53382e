"""What a column of text holds, and its cells as values of that kind."""

import enum
import functools
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from betahat.files import numerals
from betahat.files.dates import Calendar, calendar_of, is_stamp
from betahat.files.messages import BadCell, refuse_first
from betahat.files.numerals import Notation
from betahat.files.options import Options
from betahat.files.parts import nan_as_null

_TRUTH = {"true", "false"}


class Plain(enum.Enum):
    NUMBER = enum.auto()
    QUANTITY = enum.auto()  # numbers with units, which are refused
    BOOLEAN = enum.auto()
    WORD = enum.auto()
    LABEL = enum.auto()


Kind = Plain | Calendar


def kind_of(cells: Sequence[str], options: Options) -> tuple[Kind, bool]:
    """Return the kind of a column that has these stripped cells, and whether more could change it.

    One number makes a column of numbers, so that dirt is refused and never makes a factor.
    """
    if any(numerals.is_number(cell) and cell not in options.missing for cell in cells):
        return Plain.NUMBER, False
    distinct = set(cells) - options.missing_words
    lowered = {cell.lower().lstrip("+-") for cell in distinct}
    if lowered <= {"inf", "infinity"}:
        return Plain.NUMBER, True
    if lowered <= _TRUTH:
        return Plain.BOOLEAN, False
    if 2 * sum(map(is_stamp, distinct)) >= len(distinct):
        calendar, settled = calendar_of(distinct, options.date_order)
        return calendar, not settled
    return Plain.QUANTITY if numerals.are_quantities(distinct) else Plain.WORD, False


@dataclass(frozen=True)
class Converter:
    """Turns cells into values, or raises `BadCell`."""

    notation: Notation
    options: Options

    def convert(self, cells: pl.Series, kind: Kind) -> pl.Series:
        if kind in (Plain.WORD, Plain.LABEL):
            return self._levels(cells, kind)
        cells = _present(cells, self.options.missing)
        if isinstance(kind, Calendar):
            return kind.read(cells)
        if kind is Plain.BOOLEAN:
            return _booleans(cells)
        if kind is Plain.QUANTITY:
            refuse_first(
                cells.str.contains(r"\d"),
                "is a number with a unit or a symbol, as most of the column is. Leave the bare "
                "numbers in the cells, or wrap the column in C() if it holds labels.",
            )
        return self.notation.read(cells)

    def without_missing(self, numbers: pl.Series) -> pl.Series:
        """Make NaN null, and with it a mark such as -999, however the cell spelt it."""
        return nan_as_null(numbers.replace(self._codes, None) if self._codes else numbers)

    @functools.cached_property
    def _codes(self) -> list[float]:
        return self.options.missing_numbers(self.notation.mark)

    def _levels(self, cells: pl.Series, kind: Kind) -> pl.Series:
        """Work on the distinct cells, which are few and seldom need a change."""
        written = cells.unique().drop_nulls()
        levels = _present(written, self.options.missing_words)
        # A no-break space, or an accent kept apart from its letter, would make a level's twin.
        levels = levels.str.replace_all("[\u00a0\u202f]", " ").str.normalize("NFC")
        numbers = levels.str.contains(numerals.NUMBER)
        if numbers.any():
            if kind is Plain.WORD:
                refuse_first(
                    cells.is_in(written.filter(numbers).implode()),
                    "is a number, but the column starts with words. Correct them, name them in "
                    "missing= (--missing), or wrap the column in C() if it holds labels.",
                )
            levels = self.notation.as_labels(levels)
        return cells if levels.equals(written) else cells.replace(written, levels)


def _present(cells: pl.Series, missing: frozenset[str]) -> pl.Series:
    """Return the cells stripped, with null for the marks of a missing value."""
    stripped = pl.first().str.strip_chars()
    return cells.to_frame().select(pl.when(~stripped.is_in(missing)).then(stripped)).to_series()


def _booleans(cells: pl.Series) -> pl.Series:
    lowered = cells.str.to_lowercase()
    for index in (~lowered.is_in(list(_TRUTH))).arg_true().head(1):
        complaint = "is not true or false, unlike other cells of the column."
        raise BadCell(index, f"{complaint} {numerals.ways_out(cells[index])}")
    return lowered == "true"
