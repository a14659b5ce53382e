"""Rows that are numbers already: arrays in memory or on a device, sparse matrices, Dask arrays."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from betahat.array_types import Ints
from betahat.formula.design import PlainCoding
from betahat.matrices import Array, Mixed, namespace, on_device, take_rows, to_host
from betahat.runtime.parallel import map_in_order, map_reduce
from betahat.sources.block import Block, Result, Tally
from betahat.sources.keys import row_keys
from betahat.sources.vectors import check_weights, shared_index

BLOCK_VALUES = 2**18  # when a block is a copy; a view of float64 can be longer
_VIEW_FACTOR = 4
_THINNEST = 200
_DEVICE_BLOCK_VALUES = 2**28


@dataclass(frozen=True)
class SideBySide:
    """A frame's columns, which are stacked only a block at a time."""

    columns: Sequence[Array]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.columns[0]), len(self.columns)

    @property
    def dtype(self) -> Any:
        return min((each.dtype for each in self.columns), key=lambda dtype: dtype != np.float32)

    def __getitem__(self, rows: slice) -> Array:
        return np.array([column[rows] for column in self.columns], np.float64).T


@dataclass(frozen=True)
class ArraySource:
    coding: PlainCoding
    X: Any  # an array, SideBySide, or a SciPy sparse matrix
    y: Array = None
    w: Array = None
    groups: Mapping[str, Ints] = field(default_factory=dict)
    first_row: int = 0
    index: Any = None  # pandas' labels for the rows
    paths: Sequence[Path] = ()

    @property
    def rows_in_memory(self) -> int | None:
        return int(self.X.shape[0])

    @property
    def entries(self) -> int | None:
        return getattr(self.X, "nnz", None)

    @property
    def layout(self) -> tuple[Ints, Ints] | None:
        return None if self.entries is None else (np.arange(0), np.arange(self.X.shape[1]))

    @property
    def roles(self) -> Collection[str]:
        return self.groups.keys()

    @property
    def single_precision(self) -> bool:
        dtype = self.X.dtype
        if isinstance(dtype, np.dtype):
            return dtype.char in "ef"
        return str(dtype).endswith(("float32", "float16"))

    def survey(
        self,
        function: Callable[[Block], Result],
        merge: Callable[[Result, Result], Result],
        take: Callable[[Result, Ints], Result],
    ) -> tuple[Result, PlainCoding, Tally]:
        result, tally = self.reduce(
            lambda block: (function(block), block.tally),
            lambda a, b: (merge(a[0], b[0]), a[1] + b[1]),
        )
        return result, self.coding, tally

    def coded(self, coding: PlainCoding) -> "ArraySource":
        return self if coding is self.coding else replace(self, coding=coding)

    def grouped(self, role: str, labels: Any) -> "ArraySource":
        shared_index({role: labels}, self.index)
        keys = row_keys(labels, role, self.X.shape[0]).ids
        return replace(self, groups={**self.groups, role: keys})

    def reduce(
        self, function: Callable[[Block], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        spans = self._spans()
        if len(spans) == 1:
            return function(self._block(self._by_rows, spans[0]))
        X = self._by_rows
        return map_reduce(lambda span: function(self._block(X, span)), merge, spans)

    def stream(self, function: Callable[[Block], Result]) -> Iterator[Result]:
        X = self._by_rows
        return map_in_order(lambda span: function(self._block(X, span)), self._spans())

    def whole(self) -> Block:
        return self._block(self._by_rows, slice(0, self.X.shape[0]))

    def thinned(self) -> Block | None:
        n, p = self.X.shape
        step = n // max(512, 8 * p)
        if step < _THINNEST or not isinstance(self.X, np.ndarray | SideBySide):
            return None
        X, y = self.X[::step], self.y[::step]
        return Block(self.coding, X, y, None, 0, Tally(len(y)))

    def lenient(self) -> "ArraySource":
        return replace(self, w=None)

    def input_batches(self) -> Iterator[Any]:
        import polars as pl

        response = self.coding.response_name
        for span in self._spans():
            yield pl.DataFrame({response: to_host(self.y[span])})

    @property
    def _by_rows(self) -> Any:
        return self.X.tocsr() if hasattr(self.X, "tocsr") else self.X

    def _spans(self) -> list[slice]:
        """Cut the rows evenly, by the data's shape alone, so that threads never change a sum."""
        n, p = self.X.shape
        if n * (p + 2) <= BLOCK_VALUES:
            return [slice(0, n)]
        if hasattr(self.X, "nnz"):
            per_row = 1 + self.X.nnz // max(n, 1)
            height = max(BLOCK_VALUES // per_row, 16 * p * p // per_row**2)
        elif on_device(self.X):
            height = _DEVICE_BLOCK_VALUES // (p + 2)
        else:  # merging a block's p × p result must cost little beside finding it
            height = max(BLOCK_VALUES // (p + 2), 12 * p)
            if type(self.X) is np.ndarray and self.X.dtype == np.float64 and self.w is None:
                height = max(height, min(_VIEW_FACTOR * BLOCK_VALUES // (p + 2), n // 8))
        if n <= height:
            return [slice(0, n)]
        count = 2 * -(-n // (2 * height))
        return [slice(n * i // count, n * (i + 1) // count) for i in range(count)]

    def _block(self, X: Any, span: slice) -> Block:
        start, rows = self.first_row + span.start, span.stop - span.start
        if hasattr(X, "nnz"):
            X = Mixed.of_sparse(_canonical(X if rows == X.shape[0] else X[span]))
        else:
            X = X[span, :] if on_device(X) else X[span]
        y = None if self.y is None else self.y[span, ...]
        w, kept = None if self.w is None else self.w[span], None
        if w is not None:
            xp = namespace(w)
            w = xp.astype(w, xp.float64, copy=False)
            if check_weights(w, start):
                kept = np.flatnonzero(to_host(w))
                X, y, w = (None if each is None else take_rows(each, kept) for each in (X, y, w))
        tally = Tally(rows, weightless=0 if kept is None else rows - len(kept))
        groups = {name: keys[span] for name, keys in self.groups.items()}
        return Block(self.coding, X, y, w, start, tally, kept, groups)


def _canonical(rows: Any) -> Any:
    """Return CSR rows of float64 with sorted, distinct indices, leaving the user's as they are."""
    from scipy.sparse import csr_array

    own = csr_array(rows, dtype=np.float64)
    if not own.has_canonical_format:
        own = own.copy()
        own.sum_duplicates()
    return own
