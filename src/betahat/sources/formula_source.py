"""The rows of a table, coded by a formula."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from betahat.array_types import Ints
from betahat.formula import learning
from betahat.formula.coding import FormulaCoding
from betahat.formula.matrix import entries_a_row, layout_of
from betahat.sources.block import Block, Result, Tally
from betahat.sources.encoder import Encoder, read_labels
from betahat.sources.tables import FrameTable, Reading, Table, joined
from betahat.sources.vectors import shared_index

_MOST_JOINED_VALUES = 2**22


@dataclass(frozen=True)
class FormulaSource:
    table: Table
    encoder: Encoder  # before a survey, its factors have no levels
    coding: FormulaCoding
    single_precision: bool = False
    first_row: int = 0  # for messages, when the table is one batch of a longer input

    @classmethod
    def learn(cls, table: Table, encoder: Encoder) -> "FormulaSource":
        """Learn the column types and constants, and look at the first rows' levels."""
        learning.check_columns(encoder.columns, table.names)
        if table.fits_in_memory and not isinstance(table, FrameTable):
            table = _loaded(table, encoder)
        reading = Reading(encoder.columns, encoder.labels)
        first = table.head(reading)
        schema = first.schema
        coding = learning.with_constants(
            learning.with_column_types(encoder.coding, schema),
            partial(table.reduce, reading),
        )
        encoder = replace(encoder, coding=coding)
        if isinstance(table, FrameTable):
            encoder.check_lengths(table.height)
        if coding.factors:
            coding, tally = encoder.levels(first, 0)
            learning.check_factors(coding, tally.rows)
        single = any(schema[name] == pl.Float32 for name in coding.inputs)
        return cls(table, encoder, coding, single)

    @property
    def rows_in_memory(self) -> int | None:
        return self.table.height if isinstance(self.table, FrameTable) else None

    @property
    def entries(self) -> int | None:
        per_row = entries_a_row(self.coding)
        return None if per_row is None else per_row * (self.rows_in_memory or 0)

    @property
    def layout(self) -> tuple[Ints, Ints] | None:
        return layout_of(self.coding)

    @property
    def roles(self) -> Collection[str]:
        return self.encoder.groups.keys()

    @property
    def paths(self) -> Sequence[Path]:
        return self.table.paths

    def survey(
        self,
        function: Callable[[Block], Result],
        merge: Callable[[Result, Result], Result],
        take: Callable[[Result, Ints], Result],
    ) -> tuple[Result, FormulaCoding, Tally]:
        """Each batch is coded with its own levels; results are aligned by name as they merge."""
        encoder = self.encoder

        def visit(frame: pl.DataFrame, start: int) -> tuple[Result, FormulaCoding, Tally]:
            block: Any = encoder.block(frame, start, own_levels=True)
            return function(block), block.coding, block.tally

        def pool(a: Any, b: Any) -> tuple[Result, FormulaCoding, Tally]:
            coding = a[1].pooled(b[1])
            first, second = (
                result if (at := coding.positions_in(own)) is None else take(result, at)
                for result, own, _ in (a, b)
            )
            return merge(first, second), coding, a[2] + b[2]

        result, coding, tally = self._reduce(visit, pool)
        encoder.check_lengths(tally.rows)
        learning.check_factors(coding, tally.rows)
        return result, coding, tally

    def coded(self, coding: FormulaCoding) -> "FormulaSource":
        return replace(self, encoder=replace(self.encoder, coding=coding), coding=coding)

    def grouped(self, role: str, labels: Any) -> "FormulaSource":
        table = self.table
        shared_index({role: labels}, table.index)
        if isinstance(labels, str) and labels not in table.names:
            table = getattr(table, "origin", None) or table
        encoder = replace(
            self.encoder, groups={**self.encoder.groups, role: read_labels(labels, role)}
        )
        learning.check_columns(encoder.columns, table.names)
        if isinstance(table, FrameTable):
            encoder.check_lengths(table.height)
        return replace(self, table=table, encoder=encoder)

    def reduce(
        self, function: Callable[[Block], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        encoder = self.encoder
        return self._reduce(lambda frame, start: function(encoder.block(frame, start)), merge)

    def stream(self, function: Callable[[Block], Result]) -> Iterator[Result]:
        encoder = self.encoder
        return self.table.stream(self._reading, lambda *batch: function(encoder.block(*batch)))

    def whole(self) -> Block:
        return self.encoder.block(self.table.whole(self._reading), 0)

    def thinned(self) -> None:
        return None

    def lenient(self) -> "FormulaSource":
        return replace(self, encoder=Encoder(self.coding, "lenient"))

    def input_batches(self) -> Iterator[pl.DataFrame]:
        return _labelled_batches(self.table, self.encoder)

    def _reduce(self, function: Any, merge: Callable[[Result, Result], Result]) -> Result:
        return self.table.reduce(self._reading, function, merge)

    @property
    def _reading(self) -> Reading:
        """A block's p × p result must cost little beside its rows, which many levels keep cheap."""
        fewest = min(
            self.coding.width**2 // 4, _MOST_JOINED_VALUES // (len(self.encoder.columns) + 1)
        )
        return Reading(
            self.encoder.columns, self.encoder.labels, fewest if self.layout else 0, self.first_row
        )


def _loaded(table: Table, encoder: Encoder) -> FrameTable:
    """Read a small file once, rather than once for each pass."""
    frame = joined(_labelled_batches(table, encoder))
    return FrameTable(
        frame.columns, frame.height, frame.get_column, paths=table.paths, origin=table
    )


def _labelled_batches(table: Table, encoder: Encoder) -> Iterator[pl.DataFrame]:
    columns = [*learning.row_label_columns(table.names)[-1:], *encoder.columns]
    return table.batches(Reading(list(dict.fromkeys(columns)), encoder.labels))
