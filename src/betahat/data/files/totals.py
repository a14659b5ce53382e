"""A last row that sums up the others, which would pass for a huge observation."""

import math
import re
from collections.abc import Mapping

import polars as pl

from betahat.data.files.messages import shown

_SUMMARY = re.compile(
    r"((grand|sub|overall|column) ?)?(totals?|sum|average|mean"
    r"|totale|totaal|summe|gesamt|合计|合計)( ?\(.*\))?:?",
    re.IGNORECASE,
)
_NOTE_ROWS = 20  # rows without numbers that may follow a total


def find_total(
    fields: pl.DataFrame, values: Mapping[str, pl.Series], sums: Mapping[str, float]
) -> tuple[int, str] | None:
    """Return the last row of numbers, and why, if it is called a total or half its numbers are.

    `fields` and `values` hold the file's last rows, and `sums` is over all its rows.
    """
    for row in reversed(range(2, fields.height)[-_NOTE_ROWS:]):
        present = [name for name in sums if values[name][row] is not None]
        if not present:
            continue
        if label := _summary_label(fields, row):
            return row, f"is labelled {shown(label)}"
        totalled = [name for name in present if _is_total(values[name], row, sums[name])]
        if 2 * len(totalled) >= len(present):
            return row, f"holds the sum of the others in column {shown(totalled[0])}"
        break
    return None


def _summary_label(fields: pl.DataFrame, row: int) -> str | None:
    for position, cell in enumerate(fields.row(row)):
        is_summary = isinstance(cell, str) and _SUMMARY.fullmatch(cell.strip())
        if is_summary and (fields.to_series(position) == cell).sum() == 1:
            return str(cell)
    return None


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
