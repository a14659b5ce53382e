"""What the rest of betahat needs from a frame, a file or a set of files."""

from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Protocol

import polars as pl

from betahat.data.block import Result
from betahat.parallel import map_reduce
from betahat.progress import tracked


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


def first_batch(table: Table, columns: Sequence[str], labels: Collection[str]) -> pl.DataFrame:
    if hasattr(table, "head"):
        head: pl.DataFrame = table.head(columns, labels)
        return head
    return next(table.batches(columns, labels))


def numbered_batches(
    table: Table, columns: Sequence[str], labels: Collection[str], start: int = 0
) -> Iterator[tuple[pl.DataFrame, int]]:
    """Yield each batch with the count of rows before it."""
    for batch in tracked(
        table.batches(columns, labels), "rows", getattr(table, "height", None), len
    ):
        yield batch, start
        start += batch.height


def reduce_batches(
    table: Table,
    columns: Sequence[str],
    labels: Collection[str],
    function: Callable[[pl.DataFrame, int], Result],
    merge: Callable[[Result, Result], Result],
    start: int = 0,
) -> Result:
    """Merge `function(batch, start)` in row order: on a table's own cluster, or on threads."""
    if hasattr(table, "reduce_remotely"):
        result: Result = table.reduce_remotely(columns, labels, function, merge)
        return result
    batches = numbered_batches(table, columns, labels, start)
    return map_reduce(lambda batch: function(*batch), merge, batches)
