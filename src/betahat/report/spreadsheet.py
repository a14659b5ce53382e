"""CSV that a spreadsheet shows, and does not run."""

import polars as pl

from betahat.errors import BetahatError

# What starts a formula. After + or −, a number or a plain name such as "-Andy" computes nothing.
_FORMULA = r"^\s*[=@]|^\s*[+-].*[(|!&*^/=<>]|^\s*[+-].*[^eE\pL][+-]|^[\t\r]"


def csv_text(
    frame: pl.DataFrame, header: bool = True, separator: str = ",", decimal: str = "."
) -> str:
    """Return the frame as CSV, with an apostrophe before each text that reads as a formula."""
    names = _as_text(pl.Series(frame.columns, dtype=pl.String))
    guarded = pl.DataFrame(
        [_guarded(column).alias(name) for column, name in zip(frame, names, strict=True)]
    )
    return guarded.write_csv(
        include_header=header, separator=separator, decimal_comma=decimal == ","
    )


def _guarded(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested():
        raise BetahatError(
            f"Column {column.name!r} holds lists or records, which CSV cannot. Drop it."
        )
    is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum)
    return _as_text(column.cast(pl.String)) if is_text else column


def _as_text(cells: pl.Series) -> pl.Series:
    risky = cells.str.contains(_FORMULA)
    return ("'" + cells).zip_with(risky.fill_null(False), cells) if risky.any() else cells
