"""Read the columns of a batch as numbers or as levels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from betahat import limits
from betahat.array_types import Ints
from betahat.errors import BetahatError
from betahat.formula.variables import is_number, level_name, too_many_levels

DAYS = "days since 1970-01-01"
SECONDS = "seconds since 1970-01-01 UTC"
_UNITS: dict[Any, str] = {
    pl.Date: DAYS,
    pl.Datetime: SECONDS,
    pl.Duration: "seconds",
    pl.Time: "seconds of the day",
}
_TICKS_A_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_DAY = 86_400


def unit_of(dtype: Any) -> str | None:
    return _UNITS.get(type(dtype))


def is_text(dtype: Any) -> bool:
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum)


class BatchValues:
    """Some rows of a batch: all, until `keep` narrows them."""

    def __init__(self, frame: pl.DataFrame, start: int, units: Mapping[str, str]) -> None:
        self.n = frame.height
        self.kept: Ints | None = None
        self._frame, self._start, self._units = frame, start, units
        self._numbers: dict[str, NDArray[np.float64]] = {}

    def keep(self, wanted: NDArray[np.bool_]) -> None:
        self.kept = np.flatnonzero(wanted) if self.kept is None else self.kept[wanted]
        self.n = len(self.kept)

    def row_number(self, row: int) -> int:
        """Return the input's row, counted from 1."""
        return self._start + 1 + int(row if self.kept is None else self.kept[row])

    def series(self, name: str) -> pl.Series:
        series = self._frame.get_column(name)
        return series if self.kept is None else series.gather(self.kept)

    def missing(self, name: str) -> NDArray[np.bool_] | None:
        """Return which of all the batch's rows are null or NaN; None if none is."""
        series = self._frame.get_column(name)
        if series.dtype.is_float():
            values = self._all_numbers(name)
            return np.isnan(values) if len(values) and np.isnan(values.min()) else None
        return series.is_null().to_numpy() if series.null_count() else None

    def numbers(self, name: str) -> NDArray[np.float64]:
        values = self._all_numbers(name)
        return values if self.kept is None else values[self.kept]

    def equals_text(self, name: str, text: str) -> NDArray[np.float64]:
        series = self.series(name)
        if not is_text(series.dtype) and series.null_count() < len(series):
            raise BetahatError(f"Column {name!r} is not text, so it cannot equal {text!r}.")
        return (series.cast(pl.String).str.strip_chars() == text.strip()).cast(float).to_numpy()

    def _all_numbers(self, name: str) -> NDArray[np.float64]:
        if name not in self._numbers:
            self._numbers[name] = self._converted(self._frame.get_column(name), name)
        return self._numbers[name]

    def _converted(self, series: pl.Series, name: str) -> NDArray[np.float64]:
        dtype, wanted = series.dtype, self._units.get(name)
        if wanted is None and (dtype.is_numeric() or dtype == pl.Boolean):
            return (series if dtype == pl.Float64 else series.cast(pl.Float64)).to_numpy()
        if series.null_count() == len(series):
            return np.full(len(series), np.nan)
        found = unit_of(dtype)
        if found is None or (found != wanted and {found, wanted} != {DAYS, SECONDS}):
            raise self._wrong_type(series, name, wanted)
        ticks: NDArray[np.float64] = series.to_physical().cast(pl.Float64).to_numpy()
        if found == DAYS:
            return ticks if wanted == DAYS else ticks * _DAY
        per_second: int = _TICKS_A_SECOND[getattr(dtype, "time_unit", "ns")]
        return ticks / (per_second * _DAY if wanted == DAYS else per_second)

    def _wrong_type(self, series: pl.Series, name: str, unit: str | None) -> BetahatError:
        cells = ((row, cell) for row, cell in enumerate(series.head(10_000)) if cell is not None)
        examples = sorted(cells, key=lambda pair: is_number(str(pair[1])))
        where = "".join(
            f", such as {str(cell)[:40]!r} in row {self._start + row + 1:,}"
            for row, cell in examples[:1]
            if not series.dtype.is_nested()
        )
        found = "text" if is_text(series.dtype) else f"values of type {series.dtype}"
        return BetahatError(
            f"Column {name!r} must hold {'dates or times' if unit else 'numbers'} here, but holds "
            f"{found}{where}. Convert or correct the column."
        )


def distinct_levels(values: Any, label: str) -> tuple[Ints, list[str]]:
    """Return each row's index into the distinct values, and their names. None is missing."""
    if isinstance(values, pl.Series) and is_text(values.dtype):
        distinct = values.unique().cast(pl.String)
        if len(distinct) > limits.FACTOR_LEVELS:
            raise too_many_levels(label)
        codes = values.cast(pl.Enum(distinct)).to_physical().to_numpy()
        return codes.astype(np.int64), distinct.to_list()
    series = pl.Series(values)
    if series.dtype.is_nested() or series.dtype in (pl.Object, pl.Binary):
        raise BetahatError(f"{label!r} must hold numbers, text or dates, not {series.dtype}.")
    distinct = series.unique().sort()
    if len(distinct) > limits.FACTOR_LEVELS:
        raise too_many_levels(label)
    codes = np.searchsorted(distinct.to_physical().to_numpy(), series.to_physical().to_numpy())
    return codes, [level_name(value) for value in distinct.to_list()]
