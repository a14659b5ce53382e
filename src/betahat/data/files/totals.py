"""A last row that sums up the others, which would pass for a huge observation."""

import math
import re
from collections.abc import Mapping

import polars as pl

from betahat.data.files.messages import option, shown
from betahat.errors import BetahatError

_SUMMARY = re.compile(
    r"((grand|sub|overall|column) ?)?(totals?|sum|average|mean"
    r"|totale|totaal|summe|gesamt|合计|合計)( ?\(.*\))?:?",
    re.IGNORECASE,
)


def refuse_total(
    fields: pl.DataFrame, values: Mapping[str, pl.Series], sums: Mapping[str, float]
) -> None:
    """Refuse a last row that is called a total, or is one in half of the columns of numbers.

    `fields` and `values` hold the file's last rows, and `sums` is over all its rows.
    """
    if fields.height < 3:
        return
    present = [name for name in sums if values[name][-1] is not None]
    totalled = [name for name in present if _ends_in_total(values[name], sums[name])]
    if label := _summary_label(fields):
        evidence = f"is labelled {shown(label)}"
    elif totalled and 2 * len(totalled) >= len(present):
        evidence = f"holds the sum of the others in column {shown(totalled[0])}"
    else:
        return
    raise BetahatError(
        f"the last row {evidence}. Leave it out with {option('skip_footer', 1)} "
        f"or, if it is data, pass {option('keep_last_row', True)}."
    )


def _summary_label(fields: pl.DataFrame) -> str | None:
    for position, cell in enumerate(fields.row(-1)):
        is_summary = isinstance(cell, str) and _SUMMARY.fullmatch(cell.strip())
        if is_summary and (fields.to_series(position) == cell).sum() == 1:
            return str(cell)
    return None


def _ends_in_total(values: pl.Series, total: float) -> bool:
    last: float = values[-1]
    if not math.isfinite(total) or not last or not math.isclose(last, total - last, rel_tol=1e-3):
        return False
    others = values.head(-1).drop_nulls().abs()
    if others.filter(others > 0).n_unique() < 3:
        return False  # a few small counts add up by chance
    # A total that dwarfs its parts may be off by their rounding. Any other must be exact.
    dwarfs = bool((2 * others < abs(last)).all())
    exact = math.isclose(last, total - last, rel_tol=1e-9)
    return dwarfs or (exact and (not last.is_integer() or bool((others < abs(last)).all())))
