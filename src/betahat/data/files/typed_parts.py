"""Parquet and Arrow files, which bring their own types, as one table."""

import functools
from collections.abc import Collection, Iterator, Sequence

import polars as pl

from betahat.data.files.batching import batch_rows, lazy_batches
from betahat.data.files.layout import distinct_names
from betahat.data.files.messages import reading, shown
from betahat.data.files.parts import Part, check_same_columns, nan_as_null
from betahat.data.files.paths import Format, format_of
from betahat.errors import BetahatError

FORMATS = (Format.PARQUET, Format.ARROW, Format.ARROW_STREAM)
_BATCHES_A_SCAN = 10
_PANDAS_INDEX = "__index_level_0__"


class TypedParts:
    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = parts
        with reading(parts[0].name):
            self.names = list(_schema(_scan(parts[0])))
            if not self.names:
                raise BetahatError("there are no columns.")

    def blocks(
        self, part: Part, columns: Sequence[str], labels: Collection[str], verbatim: bool
    ) -> Iterator[list[pl.Series]]:
        """Yield a part's `columns` and after them, if `verbatim`, all its columns as stored."""
        wanted = self.names if verbatim else columns
        dtypes = {name: self._common_type(name) for name in wanted}
        with reading(part.name):
            positions = {name: i for i, name in enumerate(_schema(_scan(part)))}
            for batch in _batches(part, [positions[name] for name in wanted]):
                stored = {
                    name: values if values.dtype == dtypes[name] else values.cast(dtypes[name])
                    for name, values in zip(wanted, batch, strict=True)
                }
                used = [stored[name] for name in columns]
                used = [nan_as_null(each) if each.dtype.is_float() else each for each in used]
                yield [*used, *stored.values()] if verbatim else used

    def survey(self) -> None:
        """Look now at what needs all the parts, so that their readers need not each do so."""
        _ = self._types

    @functools.cached_property
    def _types(self) -> dict[str, dict[pl.DataType, Part]]:
        """For each column, its types and the first part that has each."""
        types: dict[str, dict[pl.DataType, Part]] = {name: {} for name in self.names}
        for part in self._parts:
            with reading(part.name):
                schema = _schema(_scan(part))
                check_same_columns(schema, self.names, self._parts[0])
            for name, dtype in schema.items():
                types[name].setdefault(dtype, part)
        return types

    def _common_type(self, name: str) -> pl.DataType:
        """Let integers meet floats, as when one part has no missing value, but never text."""
        parts = self._types[name]
        dtypes = [dtype for dtype in parts if dtype != pl.Null] or [pl.Null()]
        if len(dtypes) == 1:
            return dtypes[0]
        if all(dtype.is_numeric() for dtype in dtypes):
            return pl.Int64() if all(dtype.is_integer() for dtype in dtypes) else pl.Float64()
        if all(isinstance(dtype, pl.String | pl.Categorical | pl.Enum) for dtype in dtypes):
            return pl.String()
        found = " but ".join(f"{dtype.base_type()} in {parts[dtype].name}" for dtype in dtypes[:3])
        raise BetahatError(f"Column {shown(name)} is {found}. Save the parts with one type.")


def cell_count(part: Part) -> int:
    frame = _scan(part)
    return _height(frame) * len(frame.collect_schema())


def _height(frame: pl.LazyFrame) -> int:
    return int(frame.select(pl.len()).collect().item())


def _batches(part: Part, positions: list[int]) -> Iterator[pl.DataFrame]:
    """Select by position, since Polars takes some names for patterns."""
    frame = _scan(part).select(pl.nth(positions))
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


def _schema(frame: pl.LazyFrame) -> dict[str, pl.DataType]:
    schema = frame.collect_schema()
    names = ["" if name == _PANDAS_INDEX else name.strip() for name in schema]
    return dict(zip(distinct_names(names), schema.dtypes(), strict=True))
