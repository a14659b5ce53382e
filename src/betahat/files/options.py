"""What the user can say about a file where its content leaves a doubt."""

import io
from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from betahat.errors import BetahatError, check_choice
from betahat.files.messages import option

USUAL_MISSING = frozenset(
    ["", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "null", "NULL", "?", "#N/A", "<NA>", "NaT"]
)

Marks = str | float | Iterable[str | float] | None


@dataclass(frozen=True)
class Options:
    """The options of `File`, checked."""

    sep: str | None
    decimal: str | None
    encoding: str | None
    sheet: str | int | None
    missing: frozenset[str]
    not_missing: frozenset[str]
    date_order: str | None
    skip_rows: int | None
    skip_footer: int
    keep_last_row: bool

    def __post_init__(self) -> None:
        check_choice("decimal", self.decimal, [None, ".", ","])
        check_choice("date_order", self.date_order, [None, "dmy", "mdy", "ymd"])
        if self.sep is not None and self.sep not in list("\t !#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"):
            raise BetahatError(f"sep must be a tab, space or punctuation mark, not {self.sep!r}.")
        for name, count in [("skip_rows", self.skip_rows or 0), ("skip_footer", self.skip_footer)]:
            if not isinstance(count, int) or count < 0:
                raise BetahatError(f"{name} must be a number of lines, not {count!r}.")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8").close()
        except (LookupError, TypeError, ValueError):
            raise BetahatError(
                f"encoding must name a text encoding, such as 'cp1252', not {self.encoding!r}."
            ) from None

    @property
    def missing_words(self) -> frozenset[str]:
        """The marks of a missing value in a column of text."""
        return self.missing - self.not_missing | {""}

    def missing_numbers(self, decimal_mark: str) -> list[float]:
        """Return the user's marks that are numbers, such as -999."""
        marks = [mark.replace(decimal_mark, ".") for mark in self.missing - USUAL_MISSING]
        return pl.Series(marks, dtype=pl.String).cast(float, strict=False).drop_nulls().to_list()

    def to_skip(self, rows: int) -> str:
        """Spell the option that leaves out this many more of the last rows."""
        return option("skip_footer", self.skip_footer + rows)


def mark_set(marks: Marks) -> frozenset[str]:
    """Return one mark, several or none as a set of stripped text."""
    if marks is None:
        return frozenset()
    several = marks if isinstance(marks, Iterable) and not isinstance(marks, str) else [marks]
    return frozenset(str(mark).strip() for mark in several)
