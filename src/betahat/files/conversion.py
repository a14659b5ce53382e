"""One part's blocks of fields as columns of values, with dirt named by column and row."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import polars as pl

from betahat.errors import BetahatError
from betahat.files.cells import Converter, Kind, Plain
from betahat.files.delimited import Delimited
from betahat.files.messages import BadCell, shown
from betahat.files.totals import refuse_total

_FOOTER_ROWS = 3


@dataclass(frozen=True)
class Conversion:
    source: Delimited
    kinds: Mapping[str, Kind]
    converter: Converter

    def blocks(self, quick: bool) -> Iterator[tuple[dict[str, pl.Series], pl.DataFrame]]:
        """Yield the columns' values beside all the fields, which stay text unless `quick`."""
        positions = self.source.layout.positions
        sums = {name: 0.0 for name, kind in self.kinds.items() if kind is Plain.NUMBER}
        parsed = {positions[name] for name in sums if quick}
        rows = 0
        for fields in self.source.blocks(parsed, self.converter.notation):
            values = self._values(fields, rows)
            for name in sums:
                values[name] = self.converter.without_missing(values[name])
                sums[name] += float(values[name].sum())
            rows += fields.height
            yield values, fields
        refuse_total(fields, values, sums, self.converter.options, by_label_only=not quick)

    def _values(self, fields: pl.DataFrame, rows_before: int) -> dict[str, pl.Series]:
        """Convert the columns of a kind end to end, since a Polars call a column is slow."""
        every, height = fields.get_columns(), fields.height
        values = {name: every[self.source.layout.positions[name]] for name in self.kinds}
        by_kind = defaultdict(list)
        for name, cells in values.items():
            if isinstance(cells.dtype, pl.String):
                by_kind[self.kinds[name]].append(name)
        for kind, names in by_kind.items():
            cells = pl.concat([values[name] for name in names], rechunk=True)
            try:
                converted = self.converter.convert(cells, kind)
            except BadCell as bad:
                column, row = divmod(bad.index, height)
                where = self._place(names[column], rows_before + row)
                why = self._explained(bad, cells[bad.index].strip(), names[column], height - row)
                raise BetahatError(f"{where}: {why}") from None
            values |= {name: converted.slice(i * height, height) for i, name in enumerate(names)}
        return values

    def _place(self, name: str, row: int) -> str:
        line = self.source.line_of(row)
        return f"column {shown(name)}, row {row + 1:,}" + (f" (line {line:,})" if line else "")

    def _explained(self, bad: BadCell, cell: str, name: str, rows_left: int) -> str:
        if cell == name:
            return "the header is repeated. Delete that line, or read the pieces as 'part*.csv'."
        if rows_left <= _FOOTER_ROWS and not any(map(str.isdecimal, cell)):
            footer = f"If the data has ended, pass {self.converter.options.to_skip(rows_left)}."
            return f"{shown(cell)} {bad.complaint}\n{footer}"
        return f"{shown(cell)} {bad.complaint}"
