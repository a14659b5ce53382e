"""Polars, pandas and Arrow frames, and mappings of columns, as tables."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from betahat.errors import BetahatError
from betahat.files import lazy_batches
from betahat.formula.variables import level_name
from betahat.sources.arrays import BLOCK_VALUES
from betahat.sources.table import Table
from betahat.sources.vectors import is_from

_FEWEST_BATCH_ROWS = 20_000  # below this, the work for each column outweighs that for its values


@dataclass
class FrameTable:
    """Columns in memory. Each is converted when first asked for, and numbers are not copied."""

    names: Sequence[str]
    height: int
    fetch: Callable[[str], Any]  # a Polars series, or a NumPy array of numbers
    paths: Sequence[Path] = ()
    origin: Table | None = None  # the file, when these are only the columns that a fit uses
    fits_in_memory = True
    _fetched: dict[str, Any] = field(default_factory=dict)

    def column(self, name: str) -> Any:
        if name not in self._fetched:
            self._fetched[name] = self.fetch(name)
        return self._fetched[name]

    def batches(
        self, columns: Sequence[str], labels: Collection[str] = ()
    ) -> Iterator[pl.DataFrame]:
        count = self.height // max(BLOCK_VALUES // max(len(columns), 1), _FEWEST_BATCH_ROWS)
        count = count + count % 2 if count > 1 else 1
        for i in range(count):
            yield self.rows(columns, self.height * i // count, self.height * (i + 1) // count)

    def rows(self, columns: Sequence[str], start: int, stop: int) -> pl.DataFrame:
        whole = stop - start == self.height
        values = {x: self.column(x) if whole else self.column(x)[start:stop] for x in columns}
        return pl.DataFrame(values) if values else pl.DataFrame(height=stop - start)


@dataclass(frozen=True)
class LazyTable:
    """A Polars query, run afresh for each pass."""

    query: pl.LazyFrame
    names: Sequence[str]
    paths: Sequence[Path] = ()
    fits_in_memory = False

    def batches(
        self, columns: Sequence[str], labels: Collection[str] = ()
    ) -> Iterator[pl.DataFrame]:
        try:
            yield from lazy_batches(
                self.query.select(pl.nth([self.names.index(x) for x in columns]))
            )
        except (pl.exceptions.PolarsError, OSError) as error:
            raise _query_failed(error) from error


def _query_failed(error: Exception) -> BetahatError:
    return BetahatError(f"The Polars query failed: {str(error).splitlines()[0]}")


def frame_table(data: Any) -> FrameTable | LazyTable:
    if isinstance(data, pl.LazyFrame):
        try:
            return LazyTable(data, data.collect_schema().names())
        except (pl.exceptions.PolarsError, OSError) as error:
            raise _query_failed(error) from error
    if is_from(data, "pandas", "DataFrame"):
        return _pandas_table(data)
    if is_from(data, "pandas", "Series"):
        return _pandas_table(data.to_frame())
    frame = _to_polars(data)
    return FrameTable(frame.columns, frame.height, frame.get_column)


def _to_polars(data: Any) -> pl.DataFrame:
    if isinstance(data, pl.DataFrame):
        return data
    try:
        if isinstance(data, Mapping):
            return pl.DataFrame({str(name): _series(values) for name, values in data.items()})
        if isinstance(data, pl.Series) or hasattr(data, "__arrow_c_stream__"):
            return pl.DataFrame(data)
        if isinstance(data, np.ndarray) and data.dtype.names:
            return pl.DataFrame(data)
        if isinstance(data, list) and data and isinstance(data[0], Mapping):
            return pl.from_dicts(data, infer_schema_length=None, strict=False)
    except (pl.exceptions.PolarsError, TypeError, ValueError, OverflowError) as error:
        raise BetahatError(
            f"Cannot make a table of the data: {str(error).splitlines()[0]}"
        ) from None
    raise BetahatError(
        f"A formula needs named columns, not {type(data).__name__}. Give a path, a pandas, Polars "
        "or Arrow frame, or a dict of columns."
    )


def _series(values: Any) -> pl.Series:
    if is_from(values, "pandas", "Series"):
        return pl.Series(_from_pandas(values))
    if isinstance(values, str) or not hasattr(values, "__len__"):
        values = [values]
    if isinstance(values, np.ndarray) and values.dtype == object:
        values = values.tolist()
    if isinstance(values, list):  # Polars would turn a NaN among words into the word
        values = [None if isinstance(each, float) and each != each else each for each in values]
    return pl.Series(values, strict=False)


def _pandas_table(frame: Any) -> FrameTable:
    names = [str(name) for name in frame.columns]
    if len(set(names)) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise BetahatError(f"Several columns are named {repeated!r}. Give each a name of its own.")
    keys = dict(zip(names, frame.columns, strict=True))
    if not is_from(frame.index, "pandas", "RangeIndex") and "" not in keys:
        names = ["", *names]

    def fetch(name: str) -> Any:
        if name in keys:
            return _from_pandas(frame[keys[name]])
        return pl.Series([str(label) for label in frame.index], dtype=pl.String)

    return FrameTable(names, len(frame), fetch)


def _from_pandas(series: Any) -> Any:
    """Convert a column without pyarrow, keeping the order of its categories."""
    dtype = series.dtype
    if dtype.name == "category":
        levels = pl.Enum(list(dict.fromkeys(map(level_name, dtype.categories))))
        codes, distinct = (
            series.cat.codes,
            pl.Series(map(level_name, dtype.categories), dtype=levels),
        )
    elif dtype.kind in "fiub" and isinstance(dtype, np.dtype):
        return series.to_numpy()
    elif dtype.kind in "fiub":
        values = series.to_numpy(getattr(dtype, "numpy_dtype", np.float64), na_value=0)
        return pl.Series(values).scatter(np.flatnonzero(series.isna()), None)
    elif dtype.kind in "mM" and not dtype.name.startswith("date3"):
        plain = series.dt.tz_convert(None) if getattr(dtype, "tz", None) else series
        unit = "ns" if "ns" in dtype.name else "us"
        return pl.Series(plain.to_numpy(f"{dtype.kind}8[{unit}]"))
    else:
        try:
            codes, values = series.factorize()
            distinct = pl.Series(values.tolist(), strict=False)
        except (TypeError, pl.exceptions.PolarsError):
            raise BetahatError(
                f"Column {series.name!r} must hold numbers, text or dates."
            ) from None
    return distinct.append(pl.Series([None], dtype=distinct.dtype)).gather(np.asarray(codes))
