"""Files of text or sheets as one table, with one notation and one kind for each column."""

import functools
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence

import polars as pl

from betahat.data.files.cells import Converter, Kind, Plain, kind_of
from betahat.data.files.conversion import Conversion
from betahat.data.files.delimited import Delimited
from betahat.data.files.messages import reading
from betahat.data.files.numerals import Notation, notation_shown_by
from betahat.data.files.options import Options
from betahat.data.files.parts import Part, check_same_columns
from betahat.data.files.quick import cell_pattern


class TextParts:
    """What is settled here depends on all the parts, in order, never on which one is read."""

    def __init__(self, parts: Sequence[Part], options: Options) -> None:
        self._parts, self._options = parts, options
        with reading(parts[0].name):
            self._first = Delimited(parts[0].path, options)
        self.names = list(self._first.layout.positions)
        self.separator = self._first.separator
        self._kinds: dict[str, Kind] = {"": Plain.LABEL}

    def blocks(
        self, part: Part, columns: Sequence[str], labels: Collection[str], verbatim: bool
    ) -> Iterator[list[pl.Series]]:
        """Yield a part's `columns` and after them, if `verbatim`, all its columns as written."""
        self._settle([name for name in columns if name not in labels])
        kinds = {name: Plain.LABEL if name in labels else self._kinds[name] for name in columns}
        converter = Converter(self.notation, self._options)
        with reading(part.name):
            source = self._open(part)
            written = [source.layout.positions[name] for name in self.names if verbatim]
            for values, fields in Conversion(source, kinds, converter).blocks(not verbatim):
                yield [*values.values(), *map(fields.to_series, written)]

    @functools.cached_property
    def notation(self) -> Notation:
        """Take the decimal mark from the first cells that can be read only one way."""
        if self._options.decimal:
            return Notation(self._options.decimal)
        head = itertools.chain.from_iterable(self._first.head)
        if notation := notation_shown_by(head, self.separator):
            return notation
        if self.separator == ",":
            return Notation(".", doubtful=",")
        pattern = cell_pattern("[-+−0-9]*[.,][0-9.,]+", self.separator)
        for part in self._parts:
            with reading(part.name):
                for chunk in self._open(part).data_chunks():
                    cells = pl.Series([chunk.decode()]).str.extract_all(pattern)[0]
                    distinct = cells.str.strip_chars(self.separator + ' "\r').unique()
                    if notation := notation_shown_by(distinct, self.separator):
                        return notation
        return Notation(".", doubtful=".,")

    def _open(self, part: Part) -> Delimited:
        if part == self._parts[0]:
            return self._first
        source = Delimited(part.path, self._options)
        check_same_columns(source.layout.positions, self.names, self._parts[0])
        return source

    def _settle(self, columns: Sequence[str]) -> None:
        """Find the columns' kinds from the first rows, reading on only while one is in doubt."""
        positions, head = self._first.layout.positions, self._first.head
        new = [name for name in columns if name not in self._kinds]
        doubts = self._judge({name: [row[positions[name]] for row in head] for name in new})
        for part in self._parts if doubts else ():
            with reading(part.name):
                source = self._open(part)
                for block in source.blocks((), Notation(".")):
                    for name, seen in doubts.items():
                        cells = block.to_series(source.layout.positions[name])
                        seen.extend(cells.drop_nulls().unique().str.strip_chars())
                    if not (doubts := self._judge(doubts)):
                        return

    def _judge(self, samples: Mapping[str, list[str]]) -> dict[str, list[str]]:
        """Record each column's kind, and return some cells of those still in doubt."""
        doubts = {}
        for name, cells in samples.items():
            self._kinds[name], in_doubt = kind_of(cells, self._options)
            if in_doubt:
                doubts[name] = sorted(set(cells), key=lambda cell: (-len(cell), cell))[:1000]
        return doubts
