"""A last row that sums up the others, which would pass for a huge observation."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping

import polars as pl

from betahat.errors import BetahatError
from betahat.files.messages import option, shown
from betahat.files.options import Options

_SUMMARY = re.compile(
    r"((grand|sub|overall|column) ?)?(totals?|sum|average|mean"
    r"|totale|totaal|summe|gesamt|合计|合計)( ?\(.*\))?:?",
    re.IGNORECASE,
)
_STATISTIC = re.compile(
    r"count|n|min(imum)?|max(imum)?|median|var(iance)?|s\.?[de]\.?|sem|[257][05]%"
    r"|std?\.? ?(dev\.?)?|standard (deviation|error)",
    re.IGNORECASE,
)
_NOTE_ROWS = 20  # rows of notes or statistics that may follow a total


def refuse_total(
    fields: pl.DataFrame,
    values: Mapping[str, pl.Series],
    sums: Mapping[str, float],
    options: Options,
    by_label_only: bool,
) -> None:
    """Refuse closing rows of numbers that are called a summary, or a last one that adds up.

    `fields` and `values` hold the file's last rows, and `sums` is over all its rows.
    """
    if options.keep_last_row:
        return
    rows = (
        row
        for row in reversed(range(2, fields.height)[-_NOTE_ROWS:])
        if any(values[name][row] is not None for name in sums)
    )
    if (last := next(rows, None)) is None:
        return
    found = _labelled(fields, itertools.chain([last], rows))
    if found is None and not by_label_only:
        found = _adding_up(values, sums, last)
    if found is not None:
        row, evidence = found
        raise BetahatError(
            f"{evidence}. Leave it out with {options.to_skip(fields.height - row)} or, if it is "
            f"data, pass {option('keep_last_row', True)}."
        )


def _labelled(fields: pl.DataFrame, rows: Iterable[int]) -> tuple[int, str] | None:
    """A statistic's name may be a person's, so it counts only beside a total or a mean."""
    closing: dict[int, str] = {}
    for row in rows:
        if (label := _label(fields, row)) is None:
            break
        closing[row] = label
    label = next(filter(_SUMMARY.fullmatch, closing.values()), None)
    if label is None:
        return None
    if len(closing) == 1:
        return min(closing), f"the last row of numbers is labelled {shown(label)}"
    return min(closing), f"a summary of {len(closing)} rows ends the file, with {shown(label)}"


def _label(fields: pl.DataFrame, row: int) -> str | None:
    for pattern in (_SUMMARY, _STATISTIC):
        for position, cell in enumerate(fields.row(row)):
            matches = isinstance(cell, str) and pattern.fullmatch(cell.strip())
            if matches and (fields.to_series(position) == cell).sum() == 1:
                return str(cell).strip()
    return None


def _adding_up(
    values: Mapping[str, pl.Series], sums: Mapping[str, float], row: int
) -> tuple[int, str] | None:
    present = [name for name in sums if values[name][row] is not None]
    totalled = [name for name in present if _is_total(values[name], row, sums[name])]
    if 2 * len(totalled) < len(present):
        return None
    first = values[totalled[0]]
    if len(totalled) == 1 and len(present) == len(sums) and _is_series(first, row):
        return None
    return (
        row,
        f"the last row of numbers holds the sum of the others in column {shown(totalled[0])}",
    )


def _is_series(values: pl.Series, row: int) -> bool:
    """Doses such as 0, 50, 100, 150 and 300 add up by design."""
    return values.head(row + 1).is_sorted() and 2 * (values[row - 1] or 0) >= values[row]


def _is_total(values: pl.Series, row: int, total: float) -> bool:
    last: float = values[row]
    if not math.isfinite(total) or not last or not math.isclose(last, total - last, rel_tol=1e-3):
        return False
    others = values.head(row).drop_nulls().abs()
    if others.filter(others > 0).n_unique() < 3:
        return False  # a few small counts add up by chance
    # A total that dwarfs its parts may be off by their rounding. Any other must be exact.
    dwarfs = bool((2 * others < abs(last)).all())
    exact = math.isclose(last, total - last, rel_tol=1e-9)
    return dwarfs or (exact and (not last.is_integer() or bool((others < abs(last)).all())))
