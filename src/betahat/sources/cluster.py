"""Dask frames and arrays, and files read by a cluster's workers. Only results travel."""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from betahat.array_types import Ints
from betahat.errors import BetahatError, missing_extra
from betahat.files import File
from betahat.formula.design import PlainCoding
from betahat.runtime.caching import cached_property
from betahat.sources.arrays import ArraySource
from betahat.sources.block import Block, Result
from betahat.sources.frames import frame_table
from betahat.sources.table import Reading, Table, reduce_batches

try:
    import dask
    import dask.array
    import distributed
except ImportError as error:
    raise missing_extra("dask") from error

_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class ClusterTable:
    """A table in parts, each a delayed pandas frame or a file."""

    names: Sequence[str]
    parts: Sequence[Any]
    paths: Sequence[Path] = ()
    fits_in_memory = False

    @classmethod
    def of_frame(cls, frame: Any) -> "ClusterTable":
        return cls([str(name) for name in frame.columns], frame.to_delayed())

    @classmethod
    def of_files(cls, files: File) -> "ClusterTable":
        return cls(files.names, files.parts(), files.paths)

    def batches(
        self, columns: Sequence[str], labels: Collection[str] = ()
    ) -> Iterator[pl.DataFrame]:
        """Bring the rows here, part by part; a fit asks only for the first."""
        batch, any_rows = pl.DataFrame(), False
        for part in self.parts:
            for batch in _table(dask.compute(part)[0]).batches(columns, labels):
                if batch.height:
                    any_rows = True
                    yield batch
        if not any_rows:
            yield batch

    def head(self, reading: Reading) -> pl.DataFrame:
        """Return a few rows, for their types."""
        for part in self.parts:
            first: pl.DataFrame = dask.delayed(_head)(part, *reading[:2]).compute()
            if first.height:
                break
        return first

    def reduce_remotely(
        self,
        reading: Reading,
        function: Callable[[pl.DataFrame, int], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        def visit(part: Any, start: int) -> Result:
            return reduce_batches(_table(part), reading, function, merge, start)

        return _merged(list(map(dask.delayed(visit), self.parts, self._starts)), merge)

    @cached_property
    def _starts(self) -> list[int]:
        """Folds and messages need each row's number, which costs one light pass."""
        heights = dask.compute(*map(dask.delayed(_height), self.parts[:-1]))
        return [0, *itertools.accumulate(heights)]


def _table(part: Any) -> Table:
    return part if isinstance(part, File) else frame_table(part)


def _head(part: Any, columns: Sequence[str], labels: Collection[str]) -> pl.DataFrame:
    return next(iter(_table(part).batches(columns, labels))).head(1000)


def _height(part: Any) -> int:
    if isinstance(part, File):
        return sum(map(len, part.batches(part.names[:1], part.names[:1])))
    return len(part)


def _merged(results: list[Any], merge: Callable[[Result, Result], Result]) -> Result:
    """Merge neighbours in a tree. The scheduler redoes whatever a lost worker held."""
    while len(results) > 1:
        pairs = map(dask.delayed(merge), results[::2], results[1::2])
        results = [*pairs, *results[len(results) // 2 * 2 :]]
    result: Result = results[0].compute()
    return result


class ClusterArraySource(ArraySource):
    """A Dask array, each of whose chunks of rows is a source in a worker's memory."""

    @property
    def rows_in_memory(self) -> int | None:
        return None

    def reduce(
        self, function: Callable[[Block], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        def visit(chunk: ArraySource) -> Result:
            return chunk.reduce(function, merge)

        return _merged(list(map(dask.delayed(visit), self._chunks())), merge)

    def stream(self, function: Callable[[Block], Result]) -> Iterator[Result]:
        for chunk in self._chunks():
            yield from chunk.compute().stream(function)

    def whole(self) -> Block:
        X, y, w = dask.compute(self.X, self.y, self.w)
        return ArraySource(self.coding, X, y, w, self.groups).whole()

    def input_batches(self) -> Iterator[Any]:
        for chunk in self._chunks():
            yield from chunk.compute().input_batches()

    def _chunks(self) -> list[Any]:
        X = dask.array.asarray(self.X).rechunk({1: -1})
        heights = X.chunks[0]

        def cut(values: Any) -> list[Any]:
            if values is None:
                return [None] * len(heights)
            whole_rows = (heights, *values.shape[1:])
            return list(dask.array.asarray(values).rechunk(whole_rows).to_delayed().ravel())

        starts = itertools.accumulate(heights[:-1], initial=0)
        columns = [cut(X), cut(self.y), cut(self.w), *map(cut, self.groups.values())]
        coding = dask.delayed(self.coding, traverse=False)
        return [
            dask.delayed(_chunk)(coding, list(self.groups), start, *pieces)
            for start, *pieces in zip(starts, *columns, strict=True)
        ]


def _chunk(
    coding: PlainCoding, roles: list[str], start: int, X: Any, y: Any, w: Any, *keys: Ints
) -> ArraySource:
    return ArraySource(coding, X, y, w, dict(zip(roles, keys, strict=True)), start)


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Send all of Dask's work to the cluster at `address` meanwhile."""
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise BetahatError(
            f"Cannot reach a Dask scheduler at {address!r}. Check the address, and that it runs."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            raise BetahatError(f"The Dask cluster at {address!r} has no workers.") from None
        yield
