"""What the rest of betahat needs from a frame, a file or a set of files."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Protocol

import polars as pl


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

    def verbatim_batches(
        self, columns: Sequence[str], labels: Collection[str] = ()
    ) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        """Yield each batch of `batches`, and beside it every column of those rows as written."""
