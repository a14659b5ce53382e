"""Files of text or sheets as one table, with one notation and one kind for each column."""

import functools
import itertools
from collections.abc import Collection, Iterator, Sequence

import polars as pl

from betahat.files.cells import Converter, Kind, Plain, kind_of
from betahat.files.conversion import Conversion
from betahat.files.delimited import Delimited
from betahat.files.messages import reading
from betahat.files.numerals import Notation, notation_shown_by
from betahat.files.options import Options
from betahat.files.parts import Part, check_same_columns
from betahat.files.quick import cell_pattern


class TextParts:
    """What is settled here depends on all the parts, in order, never on which one is read."""

    def __init__(self, parts: Sequence[Part], options: Options) -> None:
        self._parts, self._options = parts, options
        with reading(parts[0].name):
            self.names = list(self._first.layout.positions)
        self.separator = self._first.separator
        self._kinds: dict[str, Kind] = {"": Plain.LABEL}

    def __getstate__(self) -> dict[str, object]:
        """Send what is settled, without the rows that settled it."""
        return {name: value for name, value in vars(self).items() if name != "_first"}

    def survey(self) -> None:
        """Look now at what may need all the parts, so that their readers need not each do so."""
        _ = self.notation

    def blocks(
        self, part: Part, columns: Sequence[str], labels: Collection[str], verbatim: bool
    ) -> Iterator[list[pl.Series]]:
        """Yield a part's `columns` and after them, if `verbatim`, all its columns as written."""
        if new := [name for name in columns if name not in labels and name not in self._kinds]:
            self._kinds |= self._kinds_of(new)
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

    @functools.cached_property
    def _first(self) -> Delimited:
        return Delimited(self._parts[0].path, self._options)

    def _open(self, part: Part) -> Delimited:
        if part == self._parts[0]:
            return self._first
        source = Delimited(part.path, self._options)
        check_same_columns(source.layout.positions, self.names, self._parts[0])
        return source

    def _kinds_of(self, columns: Sequence[str]) -> dict[str, Kind]:
        """Judge by the first rows, and read on only for the columns that they leave in doubt."""
        kinds: dict[str, Kind] = {}
        seen: dict[str, list[str]] = {name: [] for name in columns}
        for sample in self._samples(seen.keys()):
            for name, cells in sample.items():
                kinds[name], in_doubt = kind_of(seen[name] + cells, self._options)
                earlier = seen.pop(name)
                if in_doubt:  # the longest cells are those with a time or a zone
                    seen[name] = sorted({*earlier, *cells}, key=lambda c: (-len(c), c))[:1000]
            if not seen:
                break
        return kinds

    def _samples(self, columns: Collection[str]) -> Iterator[dict[str, list[str]]]:
        """Yield ever later cells of `columns`, which the caller may shrink meanwhile."""
        with reading(self._parts[0].name):
            positions, head = self._first.layout.positions, self._first.head
        yield {name: [row[positions[name]] for row in head] for name in columns}
        for part in self._parts:
            with reading(part.name):
                source = self._open(part)
                for block in source.blocks((), Notation(".")):
                    cells = {name: block[:, source.layout.positions[name]] for name in columns}
                    yield {name: _distinct(each) for name, each in cells.items()}


def _distinct(cells: pl.Series) -> list[str]:
    return cells.drop_nulls().unique().str.strip_chars().to_list()
