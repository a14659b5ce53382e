"""Numbers as they are written: decimal marks, grouped thousands, signs and units."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from betahat.files.messages import BadCell, option, refuse_first

_SPACERS = " \u00a0\u2009\u202f'’"
_OTHER = {".": ",", ",": "."}


def _number(mark: str) -> str:
    """Return the pattern of a number, in the syntax that Python and Polars share."""
    lakhs = "(?:,[0-9]{2})*" if mark == "." else ""  # India writes 12,34,567
    grouped = f"[1-9][0-9]{{0,2}}{lakhs}(?:[{_OTHER[mark]}{_SPACERS}][0-9]{{3}})+"
    digits = f"(?:(?:[0-9]+|{grouped})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
    return f"[-+−]?{digits}(?:[eE][-+−]?[0-9]+)?"


_WITH_MARK = {mark: re.compile(_number(mark)) for mark in ".,"}
NUMBER = f"^(?:{_number('.')}|{_number(',')})$"
_NUMBER = re.compile(NUMBER)
_LONG_RUN = re.compile("[09]{4,}")
# Codes that pass for decimals: 007.5, or a month and its year either way round.
_CODE = re.compile(r"0\d.*|\d\d?[.,](19|20)\d\d|(19|20)\d\d[.,]\d\d?")
_ANSWERS = re.compile(r"[1-9](,[1-9])?")  # to a question of multiple choice
_MEASUREMENT = re.compile(r"[-−].*|0[.,].*")
_USUAL_MARK = {",": ".", ";": ","}  # by separator
_QUANTITY = re.compile(
    r"(?P<before>[-+−–(<>≤≥~='\" ]*"
    r"(?:[A-Z]{0,2}[$€£¥₹₩₽]|(?:USD|EUR|GBP|CHF|JPY|INR|Rs\.?|kr\.?) ?)?[-−( ]*)"
    rf"(?P<digits>[.,]?\d+(?:[.,{_SPACERS}]\d+)*(?:[eEdD][-+]\d+)?)"
    r"(?P<tail> ?(?:±|\+/-) ?[\d.,]+| ?[×x*] ?10\^?[-+−⁻]?[\d⁰¹²³⁴-⁹]+)?"
    r"(?P<after>(?!(?:st|nd|rd|th)\b)(?:\D{1,12}|\s?[^\W\d][^\d\s]{0,7}[23])?)"
)


def is_number(cell: str) -> bool:
    """Whether the cell is a number with either decimal mark."""
    return _NUMBER.match(cell) is not None


def are_quantities(distinct: Collection[str]) -> bool:
    """Whether most of these words are numbers with a unit, a currency or the like."""
    matches = [match for cell in distinct if (match := _QUANTITY.fullmatch(cell[:100]))]
    units = Counter((match["before"].strip("-+− "), match["after"].strip()) for match in matches)
    fractional = sum(bool(match["tail"]) or not match["digits"].isdecimal() for match in matches)
    return 2 * max([fractional, *units.values()]) > len(distinct)


@dataclass(frozen=True)
class Notation:
    """How a file writes numbers."""

    mark: str
    doubtful: str = ""  # the marks that, before three digits, may or may not group thousands
    is_settled: bool = True  # or else no number has shown the mark so far

    @property
    def reads_points(self) -> bool:
        """Whether a point is sure to be a decimal point, as Polars always takes it to be."""
        return self.mark == "." and "." not in self.doubtful

    def read(self, cells: pl.Series) -> pl.Series:
        """Return stripped cells as correctly rounded floats."""
        if self.doubtful:
            refuse_first(
                self._in_doubt(cells),
                "could have a decimal mark or a thousands separator. Name the file's decimal "
                f"mark: {option('decimal', '.')} or {option('decimal', ',')}.",
            )
        simple = cells if self.mark == "." else cells.str.replace_many([",", "."], [".", "_"])
        values = simple.cast(pl.Float64, strict=False)
        if values.null_count() > cells.null_count():
            values = values.fill_null(self._plain(cells).cast(pl.Float64))
        if values.null_count() > cells.null_count():
            index = (values.is_null() & cells.is_not_null()).arg_true()[0]
            raise BadCell(index, self._complaint(cells[index]))
        return values

    def as_labels(self, cells: pl.Series, keep_zeros: bool) -> pl.Series:
        """Spell each number one way: 2.0 as 2, and 1.50 as 1.5 unless `keep_zeros`."""
        if not cells.str.contains("[^0-9]").any():
            return cells
        plain = self._plain(cells).str.replace(r"^(-?)\.", "${1}0.")
        # R writes the id 100000 as 1e+05, while 1e5 may well be a code.
        expanded = plain.cast(pl.Float64).cast(pl.String)
        plain = expanded.zip_with(plain.str.contains("[eE][-+]"), plain)
        plain = plain.str.replace(r"\.0*$", "")
        if not keep_zeros:
            plain = plain.str.replace(r"(\.[0-9]*[1-9])0+$", "${1}")
        if self.doubtful:
            plain = cells.zip_with(self._in_doubt(cells), plain)
        return plain.fill_null(cells)

    def _in_doubt(self, cells: pl.Series) -> pl.Series:
        return cells.str.contains(f"^[-+−]?[1-9][0-9]{{0,2}}[{self.doubtful}][0-9]{{3}}$")

    def _plain(self, cells: pl.Series) -> pl.Series:
        """Return numbers as a program would write them, and null for other cells."""
        changes = dict.fromkeys(_SPACERS + _OTHER[self.mark], "") | {self.mark: ".", "−": "-"}
        return cells.str.extract(f"^{_number(self.mark)}$", 0).str.replace_many(changes)

    def _complaint(self, cell: str) -> str:
        if is_number(cell):
            return (
                f"is not a number if the decimal mark is {self.mark!r}, as elsewhere in the file. "
                f"Correct the cell, or pass {option('decimal', _OTHER[self.mark])}."
            )
        if _QUANTITY.fullmatch(cell[:100]):
            return (
                "is not a number: it has a unit, a flag or a symbol. Leave the bare number in the "
                "cell, or wrap the column in C() if it holds labels."
            )
        return f"is not a number, unlike other cells of the column. {ways_out(cell)}"


def ways_out(cell: str) -> str:
    """Return the remedies for a cell that does not belong among the others."""
    marking = option("missing", cell) if cell.isprintable() and len(cell) <= 40 else "missing="
    return (
        f"Correct it, mark it missing with {marking}, or wrap the column in C() if it holds labels."
    )


def notation_of(
    used: Iterable[Sequence[str]], others: Iterable[Sequence[str]], separator: str
) -> Notation | None:
    """Return the notation that some cells of each column show, or None if they leave it open.

    The columns that are used as numbers decide. The others may hold codes such as 01.2020, so
    they count only when they look like amounts and agree among themselves.
    """
    if notation := _shown_by(itertools.chain(*used), separator):
        return notation
    amounts = [cells for cells in others if _are_amounts(cells, separator)]
    notation = _shown_by(itertools.chain(*amounts), separator)
    return None if notation is None or notation.doubtful else notation


def _are_amounts(cells: Sequence[str], separator: str) -> bool:
    if not all(map(is_number, cells)):
        return False
    if any(map(_MEASUREMENT.fullmatch, cells)):
        return True
    ascending = all(_ANSWERS.fullmatch(cell) and cell[0] <= cell[-1] for cell in cells)
    if ascending or all(map(_CODE.fullmatch, cells)):
        return False
    notation = _shown_by(cells, separator)
    return notation is not None and notation.mark == _USUAL_MARK.get(separator, notation.mark)


def _shown_by(cells: Iterable[str], separator: str) -> Notation | None:
    """Return the notation of the cells that can be read only one way, or None if none can."""
    decimals: Counter[str] = Counter()
    groupings: Counter[str] = Counter()
    # Cells that differ only in non-zero digits or in long runs say the same, so are tried once.
    joined = "\0".join(cells).translate(str.maketrans("12345678", "99999999"))
    shapes = _LONG_RUN.sub("9999", joined).split("\0")
    for shape, count in Counter(shapes).items():
        marks = [mark for mark, number in _WITH_MARK.items() if number.fullmatch(shape)]
        if separator == "," and "." in marks and "." in shape:
            marks = ["."]  # between commas, nobody groups 1.234 with a point
        if len(marks) == 1:
            (decimals if marks[0] in shape else groupings)[marks[0]] += count
    votes = decimals or groupings
    if not votes:
        return None
    if len(votes) == 1:
        return Notation(next(iter(votes)))
    mark = "." if separator == "," else max(votes, key=votes.__getitem__)
    return Notation(mark, doubtful=_OTHER[mark])
