"""Polars frames in batches whose size depends only on their width."""

from collections.abc import Iterable, Iterator

import polars as pl

BATCH_ROWS = 100_000
BATCH_CELLS = 4_000_000


def batch_rows(width: int) -> int:
    return min(BATCH_ROWS, max(256, BATCH_CELLS // max(width, 1)))


def in_batches(frames: Iterable[pl.DataFrame], rows: int) -> Iterator[pl.DataFrame]:
    """Yield the frames' rows `rows` at a time, without copying them."""
    held: pl.DataFrame | None = None
    for frame in frames:
        held = frame if held is None else held.vstack(frame)
        while held.height > rows:
            yield held.head(rows)
            held = held.slice(rows)
    if held is not None:
        yield held


def lazy_batches(frame: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """Stream a query's rows in order, as at least one batch."""
    schema = frame.collect_schema()
    batches = frame.collect_batches(chunk_size=batch_rows(len(schema)))
    yield next(batches, schema.to_frame())
    yield from batches
