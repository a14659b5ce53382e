"""Polars frames in batches whose size depends only on their width."""

import functools
import multiprocessing
import os
import threading
from collections.abc import Iterable, Iterator

import polars as pl

from betahat.errors import BetahatError

BATCH_ROWS = 100_000
BATCH_CELLS = 4_000_000
_IMPORTING_PROCESS = os.getpid()
_PATIENCE_SECONDS = 4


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


def check_not_forked() -> None:
    """Refuse to go on in a forked process where Polars would wait for its parent's threads."""
    # betahat may have been imported only after the fork.
    start_method = multiprocessing.get_start_method(allow_none=True)
    is_forked_worker = multiprocessing.parent_process() and start_method in (None, "fork")
    is_forked = is_forked_worker or os.getpid() != _IMPORTING_PROCESS
    if is_forked and _trial_query(os.getpid()).is_alive():
        raise BetahatError(
            "This process was forked from one that had used Polars, which betahat needs for files "
            "and frames, and which hangs after a fork. Start the workers with "
            'multiprocessing.get_context("spawn"), or use joblib or threads.'
        )


@functools.cache
def _trial_query(process: int) -> threading.Thread:
    """Try a tiny query, once in each process. Polars cannot be asked if its threads live."""

    def query() -> None:
        pl.read_csv(b"a\n1\n2\n").lazy().unique().sort("a").collect(engine="streaming")

    thread = threading.Thread(target=query, daemon=True)
    thread.start()
    thread.join(_PATIENCE_SECONDS)
    return thread
