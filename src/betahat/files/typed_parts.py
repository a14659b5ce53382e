"""Parquet and Arrow files, which bring their own types, as one table."""

import functools
import re
from collections.abc import Collection, Iterator, Sequence

import polars as pl

from betahat.errors import BetahatError
from betahat.files.batching import batch_rows, lazy_batches
from betahat.files.layout import distinct_names
from betahat.files.messages import option, reading, shown
from betahat.files.options import USUAL_MISSING, Options
from betahat.files.parts import Part, check_same_columns, nan_as_null
from betahat.files.paths import Format, format_of
from betahat.files.totals import refuse_total

FORMATS = (Format.PARQUET, Format.ARROW, Format.ARROW_STREAM)
_BATCHES_A_SCAN = 10
_TEXT = pl.String | pl.Categorical | pl.Enum
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


class TypedParts:
    def __init__(self, parts: Sequence[Part], options: Options) -> None:
        self._parts, self._options = parts, options
        with reading(parts[0].name):
            for name in ("sep", "decimal", "encoding", "sheet", "date_order", "skip_rows"):
                if (given := getattr(options, name)) is not None:
                    raise BetahatError(f"{option(name, given)} does not apply to Parquet or Arrow.")
            self.names = list(_columns(_scan(parts[0])))
            if not self.names:
                raise BetahatError("there are no columns.")

    def blocks(
        self, part: Part, columns: Sequence[str], labels: Collection[str], verbatim: bool
    ) -> Iterator[list[pl.Series]]:
        """Yield a part's `columns` and after them, if `verbatim`, all its columns as stored."""
        wanted = self.names if verbatim else columns
        dtypes = {name: self._common_type(name) for name in columns}
        sums = {x: 0.0 for x in columns if dtypes[x].is_numeric() and x and x not in labels}
        last: tuple[pl.DataFrame, dict[str, pl.Series]] | None = None
        with reading(part.name):
            found = _columns(_scan(part))
            positions = [found[name][0] for name in wanted]
            for batch in _batches(part, positions, self._options.skip_footer):
                stored = dict(zip(wanted, batch, strict=True))
                used = {name: self._usable(stored[name], dtypes[name]) for name in columns}
                numbers = {name: used[name].cast(pl.Float64) for name in sums}
                sums = {name: sums[name] + float(numbers[name].sum()) for name in sums}
                last = _ending(last, batch, numbers)
                yield [*used.values(), *(self._as_stored(*x) for x in stored.items() if verbatim)]
            if last is not None:
                refuse_total(*last, sums, self._options, by_label_only=verbatim)

    def _usable(self, values: pl.Series, dtype: pl.DataType) -> pl.Series:
        values = values if values.dtype == dtype else values.cast(dtype)
        if marks := list(self._options.missing - USUAL_MISSING):
            if dtype.is_numeric():
                codes = pl.Series(self._options.missing_numbers("."), dtype=pl.Float64)
                values = values.set(values.cast(pl.Float64).is_in(codes.implode()), None)
            elif isinstance(dtype, _TEXT):
                values = values.clone().scatter(
                    values.cast(pl.String).is_in(marks).arg_true(), None
                )
        return nan_as_null(values) if dtype.is_float() else values

    def _as_stored(self, name: str, values: pl.Series) -> pl.Series:
        """Where the parts' types differ, text loses no digit of either."""
        return values if len(self._types[name]) == 1 else values.cast(pl.String)

    def survey(self) -> None:
        """Look now at what needs all the parts, so that their readers need not each do so."""
        _ = self._types

    @functools.cached_property
    def _types(self) -> dict[str, dict[pl.DataType, Part]]:
        """For each column, its types and the first part that has each."""
        types: dict[str, dict[pl.DataType, Part]] = {name: {} for name in self.names}
        for part in self._parts:
            with reading(part.name):
                schema = _columns(_scan(part))
                check_same_columns(schema, self.names, self._parts[0])
            for name, (_, dtype) in schema.items():
                types[name].setdefault(dtype, part)
        return types

    def _common_type(self, name: str) -> pl.DataType:
        """Let integers meet floats, as when one part has no missing value, but never text."""
        parts = self._types[name]
        dtypes = [dtype for dtype in parts if dtype != pl.Null] or [pl.Null()]
        if len(dtypes) == 1:
            return dtypes[0]
        if all(dtype.is_numeric() for dtype in dtypes):
            whole = pl.Int128() if pl.UInt64 in dtypes else pl.Int64()
            return whole if all(dtype.is_integer() for dtype in dtypes) else pl.Float64()
        if all(isinstance(dtype, _TEXT) for dtype in dtypes):
            return pl.String()
        found = " but ".join(f"{dtype.base_type()} in {parts[dtype].name}" for dtype in dtypes[:3])
        raise BetahatError(f"Column {shown(name)} is {found}. Save the parts with one type.")


def cell_count(part: Part) -> int:
    frame = _scan(part)
    return _height(frame) * len(frame.collect_schema())


def _height(frame: pl.LazyFrame) -> int:
    return int(frame.select(pl.len()).collect().item())


def _ending(
    before: tuple[pl.DataFrame, dict[str, pl.Series]] | None,
    batch: pl.DataFrame,
    numbers: dict[str, pl.Series],
) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
    """Return the last rows so far: enough of them to judge a total by."""
    if before is None or len(batch) > 100:
        return batch, numbers
    return before[0].vstack(batch), {x: pl.concat((before[1][x], numbers[x])) for x in numbers}


def _batches(part: Part, positions: list[int], skip_footer: int) -> Iterator[pl.DataFrame]:
    """Select by position, since Polars takes some names for patterns."""
    frame = _scan(part).select(pl.nth(positions))
    if skip_footer:
        frame = frame.head(max(_height(frame) - skip_footer, 0))
    # Many readers want no more than one full batch, and a stream would read far ahead of it.
    rows = batch_rows(len(positions))
    yield (first := frame.head(rows + 1).collect())
    if len(first) <= rows:
        return
    if format_of(part.path) is not Format.ARROW:
        yield from lazy_batches(frame.slice(len(first)))
        return
    # A scan maps an Arrow file, and what it has read stays resident until it ends.
    for start in range(len(first), _height(frame), _BATCHES_A_SCAN * rows):
        yield from lazy_batches(frame.slice(start, _BATCHES_A_SCAN * rows))


def _scan(part: Part) -> pl.LazyFrame:
    match format_of(part.path):
        case Format.PARQUET:
            return pl.scan_parquet(part.path, glob=False, hive_partitioning=False)
        case Format.ARROW:
            return pl.scan_ipc(part.path, glob=False, hive_partitioning=False)
        case Format.ARROW_STREAM:
            return pl.read_ipc_stream(part.path.read_bytes()).lazy()
    raise BetahatError("it is not Parquet or Arrow, as the first file is. Narrow the pattern.")


def _columns(frame: pl.LazyFrame) -> dict[str, tuple[int, pl.DataType]]:
    """Return each column's position and type. pandas' unnamed index comes first, as labels."""
    schema = frame.collect_schema()
    stored, dtypes = schema.names(), schema.dtypes()
    index = [i for i, name in enumerate(stored) if _PANDAS_INDEX.fullmatch(name)]
    order = index[:1] + [i for i in range(len(stored)) if i not in index]
    names = distinct_names(["" if i in index else stored[i].strip() for i in order])
    return {name: (i, dtypes[i]) for name, i in zip(names, order, strict=True)}
