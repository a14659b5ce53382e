"""Plain tables as the Polars frames that users get."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl


def as_frame(table: Mapping[str, Any]) -> "pl.DataFrame":
    """Make a frame of lists of text and arrays of numbers. What is undefined becomes null."""
    import polars as pl

    columns = []
    for name, values in table.items():
        dtype = pl.String if isinstance(values, list) else None
        columns.append(pl.Series(name, values, dtype, nan_to_null=True))
    return pl.DataFrame(columns)


def as_result_table(table: Mapping[str, Any], notes: Sequence[str] = ()) -> "pl.DataFrame":
    """Make the frame of a table that is read whole, as one with a row for each term is."""
    from betahat.report.result_table import ResultTable

    result = ResultTable(as_frame(table))
    result.notes = tuple(notes)
    return result
