"""What the rest of betahat needs from a frame, a file or a set of files."""

from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import polars as pl

from betahat.runtime.parallel import map_reduce
from betahat.runtime.progress import tracked
from betahat.sources.block import Result


class Table(Protocol):
    """Named columns that can be read, any number of times, in batches of rows."""

    @property
    def names(self) -> Sequence[str]:
        """The columns' names, in order. An unnamed first column is called ""."""

    @property
    def paths(self) -> Sequence[Path]:
        """The files behind the table, which no output may replace."""

    @property
    def fits_in_memory(self) -> bool:
        """Whether holding all the batches at once is cheap."""

    def batches(
        self, columns: Sequence[str], labels: Collection[str] = ()
    ) -> Iterator[pl.DataFrame]:
        """Yield `columns` in row order, with the same types in every batch; at least one batch.

        The columns in `labels` name groups, so they may mix numbers and words.
        """


class Reading(NamedTuple):
    """What a pass asks of a table."""

    columns: Sequence[str]
    labels: Collection[str]
    fewest_rows: int = 0  # batches are joined until they have this many


def first_batch(table: Table, reading: Reading) -> pl.DataFrame:
    if hasattr(table, "head"):
        head: pl.DataFrame = table.head(reading)
        return head
    return next(table.batches(reading.columns, reading.labels))


def numbered_batches(
    table: Table, reading: Reading, start: int = 0
) -> Iterator[tuple[pl.DataFrame, int]]:
    """Yield each batch with the count of rows before it."""
    batches = table.batches(reading.columns, reading.labels)
    held: list[pl.DataFrame] = []
    for batch in tracked(batches, "rows", getattr(table, "height", None), len):
        held.append(batch)
        if (rows := sum(map(len, held))) >= reading.fewest_rows:
            yield _joined(held), start
            held, start = [], start + rows
    if held:
        yield _joined(held), start


def reduce_batches(
    table: Table,
    reading: Reading,
    function: Callable[[pl.DataFrame, int], Result],
    merge: Callable[[Result, Result], Result],
    start: int = 0,
) -> Result:
    """Merge `function(batch, start)` in row order: on a table's own cluster, or on threads."""
    if hasattr(table, "reduce_remotely"):
        result: Result = table.reduce_remotely(reading, function, merge)
        return result
    batches = numbered_batches(table, reading, start)
    return map_reduce(lambda batch: function(*batch), merge, batches)


def _joined(batches: list[pl.DataFrame]) -> pl.DataFrame:
    return batches[0] if len(batches) == 1 else pl.concat(batches)
