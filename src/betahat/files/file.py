"""A path or a glob, with what the user says about it, as a `Table`."""

import copy
import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import polars as pl

from betahat.errors import BetahatError, suggestion
from betahat.files import typed_parts
from betahat.files.batching import batch_rows, in_batches
from betahat.files.messages import reading, shown
from betahat.files.options import USUAL_MISSING, Marks, Options, mark_set
from betahat.files.parts import Part
from betahat.files.paths import Format, format_of, matching_files
from betahat.files.text_parts import TextParts
from betahat.files.typed_parts import TypedParts

# The most bytes on disk that are sure to be cheap in memory.
_SMALL_BYTES = {Format.TEXT: 20e6, Format.GZIP: 2e6, Format.WORKBOOK: float("inf")}
_SMALL_CELLS = 5_000_000  # for Parquet and Arrow, which can pack a hundredfold


class File:
    """A CSV, TSV, gzip, Parquet, Arrow or xlsx file, or a glob of them, and how to read it.

    A bare path will do until an error names one of these options.

    Args:
        sep: The separator of text, such as ";" or "\\t".
        decimal: The decimal mark, "." or ",". The other one then groups thousands.
        encoding: The encoding of text that is not UTF-8, such as "cp1252".
        sheet: A workbook's sheet, by name or by number from 1.
        missing: Marks of a missing value besides the usual ones, such as "-" or [".", -999].
        not_missing: Usual marks that are words in columns of text, such as "NA" for Namibia.
        date_order: The order of a date such as 01/02/03: "dmy", "mdy" or "ymd".
        skip_rows: The number of lines above the header.
        skip_footer: The number of lines below the data, not counting empty ones.
        keep_last_row: Whether a last row that looks like a total is data.
        name: What messages call the file.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        sep: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        sheet: str | int | None = None,
        missing: Marks = None,
        not_missing: Marks = None,
        date_order: str | None = None,
        skip_rows: int | None = None,
        skip_footer: int = 0,
        keep_last_row: bool = False,
        name: str | None = None,
    ) -> None:
        if not isinstance(path, str | os.PathLike):
            raise BetahatError(f"A file is named by a path or a glob, not a {type(path).__name__}.")
        self._options = Options(
            sep="\t" if sep in ("\\t", "tab") else sep,
            decimal=decimal,
            encoding=encoding,
            sheet=sheet,
            missing=USUAL_MISSING | mark_set(missing),
            not_missing=mark_set(not_missing),
            date_order=date_order,
            skip_rows=skip_rows,
            skip_footer=skip_footer,
            keep_last_row=keep_last_row,
        )
        self.name = name or os.fsdecode(path)
        files = matching_files(os.fsdecode(path))
        self._whole = [Part(Path(file).absolute(), name or _printable(file)) for file in files]
        self._own = self._whole
        self._opened: tuple[object, TextParts | TypedParts] | None = None

    def __repr__(self) -> str:
        return f"File({self.name!r})"

    @property
    def names(self) -> Sequence[str]:
        """The columns' names, in order. An unnamed first column is called ""."""
        return self._table().names

    @property
    def paths(self) -> Sequence[Path]:
        return [part.path for part in self._own]

    @property
    def separator(self) -> str:
        """The separator of text, and a comma for other formats."""
        table = self._table()
        return table.separator if isinstance(table, TextParts) else ","

    @property
    def decimal_mark(self) -> str:
        table = self._table()
        return table.notation.mark if isinstance(table, TextParts) else "."

    @property
    def fits_in_memory(self) -> bool:
        """Whether the data takes well under 100 MB, or is a workbook, which is read whole."""
        share = 0.0
        for part in self._own:
            with reading(part.name):
                if limit := _SMALL_BYTES.get(format_of(part.path)):
                    share += part.path.stat().st_size / limit
                else:
                    share += typed_parts.cell_count(part) / _SMALL_CELLS
            if share > 1:
                return False
        return True

    def parts(self) -> list["File"]:
        """Return a picklable `File` for each path, which reads it as the whole would."""
        self._table().survey()
        files = [copy.copy(self) for _ in self._own]
        for file, part in zip(files, self._own, strict=True):
            file._own, file.name = [part], part.name
        return files

    def batches(
        self, columns: Sequence[str], labels: Collection[str] = ()
    ) -> Iterator[pl.DataFrame]:
        """Yield `columns` in row order, with those in `labels` as text if the file is text."""
        if not columns:  # the rows must still be counted
            first = self.names[:1]
            yield from (pl.DataFrame(height=len(batch)) for batch in self.batches(first, first))
            return
        for batch in self._batches(columns, labels, verbatim=False):
            yield _named(batch, columns)

    def verbatim_batches(
        self, columns: Sequence[str], labels: Collection[str] = ()
    ) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        """Yield each batch of `batches`, and beside it every column of those rows as written."""
        names, used = self.names, len(columns)
        for batch in self._batches(columns, labels, verbatim=True):
            values, written = batch.drop(batch.columns[used:]), batch.drop(batch.columns[:used])
            yield _named(values, columns), _named(written, names)

    def _batches(
        self, columns: Sequence[str], labels: Collection[str], verbatim: bool
    ) -> Iterator[pl.DataFrame]:
        """Yield batches whose columns are numbered, since verbatim ones repeat a name."""
        table = self._table()
        known, labels = set(table.names), set(labels)
        for name in columns:
            if name not in known:
                advice = suggestion(name, table.names)
                raise BetahatError(f"{self.name} has no column {shown(name)}. {advice}")
        frames = (
            pl.DataFrame([values.alias(str(i)) for i, values in enumerate(block)])
            for part in self._own
            for block in table.blocks(part, columns, labels, verbatim)
        )
        width = len(columns) + verbatim * len(known)
        for batch in in_batches(frames, batch_rows(width)):
            if batch.is_empty() and len(self._own) == len(self._whole):
                raise BetahatError(f"{self.name} has a header but no rows.")
            yield batch

    def _table(self) -> TextParts | TypedParts:
        """Open the files, and again once the first has changed, so that no layout is stale."""
        first = self._whole[0]
        with reading(first.name):
            status, is_typed = first.path.stat(), format_of(first.path) in typed_parts.FORMATS
        version = (status.st_mtime_ns, status.st_size)
        if self._opened is None or self._opened[0] != version:
            table = (TypedParts if is_typed else TextParts)(self._whole, self._options)
            self._opened = (version, table)
        return self._opened[1]


def _printable(path: str) -> str:
    return path if path.isprintable() else repr(path)


def _named(batch: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    batch.columns = list(names)  # the constructor would rename ""
    return batch
