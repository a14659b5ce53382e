"""Moments kept by group: rough ones for very many groups, and exact ones for the doubtful.

Both kinds grow in place, since they may be the largest thing in a fit. Groups are numbered from 0.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from betahat.array_types import Bools, Floats, Ints
from betahat.numerics.batch import packed, packed_size
from betahat.numerics.kernel import (
    Indices,
    IndicesIn,
    Matrix,
    MatrixIn,
    StridedMatrixIn,
    StridedVectorIn,
    Vector,
    VectorIn,
    kernel,
    step,
)
from betahat.numerics.moments import ColumnMoments, no_rows
from betahat.numerics.products import moments_of
from betahat.numerics.products.dots import add_tile_products
from betahat.numerics.products.gathering import TILE_ROWS, fill_tile, padded_rows
from betahat.numerics.products.lanes import prefetch
from betahat.numerics.products.narrow import weigh_by_roots
from betahat.runtime.parallel import for_spans, map_in_order

_FEW_GROUPS = 4000  # the blocks of fewer are summed on their own threads already
_SPANS = 8  # of groups, for threads to share


class SortedRows(NamedTuple):
    """The rows of [X y], and then w if there are weights, with each group's together."""

    values: Floats
    starts: Ints  # group g has the rows from starts[g] up to starts[g + 1]
    weighted: bool

    @classmethod
    def of(cls, parts: Sequence[tuple[Any, Floats, Any]], codes: Ints, count: int) -> "SortedRows":
        """Sort the rows of some (X, y, w), whose groups are `codes`, keeping their order.

        X is a matrix or a list of columns. Each is read in the order in which it lies in memory.
        """
        places, starts = np.empty(len(codes), np.int64), np.zeros(count + 1, np.int64)
        _place(codes, starts, places)
        edges = itertools.accumulate((len(y) for _, y, _ in parts), initial=0)
        each_places = [places[start:stop] for start, stop in itertools.pairwise(edges)]
        X, _, w = parts[0]
        is_matrix, weighted = isinstance(X, np.ndarray), w is not None
        width = (X.shape[1] if is_matrix else len(X)) + (2 if weighted else 1)
        if is_matrix and X.strides[0] > X.strides[1]:
            values = np.empty((len(codes), width))

            def scatter(at: int) -> None:
                X, y, w = parts[at]
                _scatter_rows(X, y, w if weighted else np.empty(0), each_places[at], values)

            list(map_in_order(scatter, range(len(parts))))
            return cls(values, starts, weighted)
        by_column = np.empty((width, len(codes)))
        columns = [[*(X.T if is_matrix else X), y, w] for X, y, w in parts]

        def scatter_column(j: int) -> None:
            for own, own_places in zip(columns, each_places, strict=True):
                _scatter(own[j], own_places, by_column[j])

        list((map_in_order if parts[1:] else map)(scatter_column, range(width)))
        return cls(by_column.T, starts, weighted)

    def columns(self) -> tuple[Floats, Floats, Floats]:
        """Return X, y and w as matrices. Without weights, w has no rows."""
        p = self.values.shape[1] - (2 if self.weighted else 1)
        w = self.values[:, p + 1 :] if self.weighted else np.empty((0, 1))
        return self.values[:, :p], self.values[:, p : p + 1], w


@dataclass
class GroupSums:
    """Each group's float64 sums, in the form that `solve_batch` takes."""

    centred: bool  # whether a group's shift is near its means, or 0
    n: Ints
    log_weight: Floats
    shift: Floats
    sums: Floats

    @classmethod
    def empty(cls, p: int, centred: bool) -> "GroupSums":
        shift, sums = np.zeros((0, p + 2)), np.zeros((0, packed_size(p + 2)))
        return cls(centred, np.zeros(0, np.int64), np.zeros(0), shift, sums)

    def add_rows(self, rows: SortedRows) -> None:
        count, m = len(rows.starts) - 1, self.shift.shape[1]
        self._reserve(count)
        X, y, w = rows.columns()

        def add_span(span: slice) -> None:
            own = self.n[span], self.log_weight[span], self.shift[span], self.sums[span]
            room = padded_rows(m, TILE_ROWS), np.empty((m, m))
            starts = rows.starts[span.start : span.stop + 1]
            _add_groups(X, y, w, starts, np.empty(0, np.int64), self.centred, *own, *room)

        if count < _FEW_GROUPS:
            add_span(slice(0, count))
        else:
            for_spans(add_span, count, math.ceil(count / _SPANS), threads=True)

    def add(self, other: "GroupSums", codes: Ints) -> None:
        """Add the other's group g to this one's group `codes[g]`."""
        self._reserve(codes.max(initial=-1) + 1)
        _add_sums(other.n, other.shift, other.sums, codes, self.n, self.shift, self.sums)
        self.n[codes] += other.n[: len(codes)]
        self.log_weight[codes] += other.log_weight[: len(codes)]

    def take(self, columns: Ints) -> "GroupSums":
        """Return the sums of these columns of [X y]; −1 stands for a column of zeros."""
        columns = np.append(0, np.where(columns < 0, -1, columns + 1))
        i, j = (columns[each] for each in np.tril_indices(len(columns)))
        high, low = np.maximum(i, j), np.minimum(i, j)
        sums = self.sums.take(np.where(low < 0, 0, high * (high + 1) // 2 + low), axis=1)
        shift = self.shift.take(columns, axis=1)
        sums[:, low < 0] = shift[:, columns < 0] = 0.0
        return GroupSums(self.centred, self.n, self.log_weight, shift, sums)

    def first(self, count: int) -> "GroupSums":
        """Return these groups, without the room that was reserved for more."""
        self._reserve(count)
        n, log_weight = self.n[:count], self.log_weight[:count]
        return GroupSums(self.centred, n, log_weight, self.shift[:count], self.sums[:count])

    def is_finite(self) -> bool:
        """A NaN or an infinity in any column shows in the sum of that column."""
        j = np.arange(self.shift.shape[1])
        return bool(np.isfinite(self.sums[:, j * (j + 1) // 2]).all())

    def has_zero_column(self) -> Bools:
        """Return, for each group, whether a column of X is 0 in all its rows."""
        j = np.arange(1, self.shift.shape[1] - 1)
        return np.asarray(((self.sums[:, j * (j + 3) // 2] == 0) & (self.shift[:, j] == 0)).any(1))

    def moments(self, g: int) -> ColumnMoments:
        m = self.shift.shape[1]
        if not self.n[g]:
            return no_rows(m - 1)
        sums = np.zeros((m, m))
        sums[np.tril_indices(m)] = self.sums[g]
        offset = sums[:, 0] / sums[0, 0]
        lower = np.tril(sums - np.outer(offset, sums[:, 0]))[1:, 1:]
        mean = self.shift[g] + offset
        head = np.array([mean, offset - (mean - self.shift[g])])
        head[:, 0] = sums[0, 0], 0.0
        cross, noise = (lower + np.tril(lower, -1).T)[None], sums.diagonal()[1:].copy()
        exponent = np.zeros(m, np.int64)
        return ColumnMoments(
            int(self.n[g]), head, cross, noise, exponent, float(self.log_weight[g])
        )

    def _reserve(self, count: int) -> None:
        """Grow by half at least, so that groups which come a few at a time cost few copies."""
        held = len(self.n)
        if count > held:
            for name in ("n", "log_weight", "shift", "sums"):
                old = getattr(self, name)
                new = np.zeros((max(count, held + held // 2), *old.shape[1:]), old.dtype)
                new[:held] = old
                setattr(self, name, new)


@dataclass
class GroupMoments:
    """Each group's double-double moments. It has the methods of `GroupSums`."""

    p: int
    by_group: dict[int, ColumnMoments] = field(default_factory=dict)

    def add_rows(self, rows: SortedRows) -> None:
        X, y, w = rows.columns()
        for g in np.flatnonzero(np.diff(rows.starts)).tolist():
            own = slice(rows.starts[g], rows.starts[g + 1])
            self._add(g, moments_of(X[own], y[own], w[own, 0] if rows.weighted else None, True))

    def add(self, other: "GroupMoments", codes: Ints) -> None:
        for g, moments in other.by_group.items():
            self._add(int(codes[g]), moments)

    def take(self, columns: Ints) -> "GroupMoments":
        taken = {g: moments.take(columns) for g, moments in self.by_group.items()}
        return GroupMoments(len(columns) - 1, taken)

    def is_finite(self) -> bool:
        return True  # or `add_rows` would have raised FloatingPointError

    def moments(self, g: int) -> ColumnMoments:
        return self.by_group.get(g) or no_rows(self.p + 1)

    def _add(self, g: int, moments: ColumnMoments) -> None:
        self.by_group[g] = self.by_group[g] + moments if g in self.by_group else moments


@kernel()
def _place(codes: IndicesIn, starts: Indices, places: Indices) -> None:
    """Sort by counting: find where each group starts, and where each row goes."""
    for row in range(len(codes)):
        after = np.uint64(codes[row] + 1)
        places[row] = starts[after]
        starts[after] += 1
    for g in range(1, len(starts)):
        starts[g] += starts[g - 1]
    for row in range(len(codes)):
        places[row] += starts[np.uint64(codes[row])]


@kernel()
def _scatter(column: StridedVectorIn, places: IndicesIn, out: Vector) -> None:
    for row in range(len(places)):
        out[np.uint64(places[row])] = column[row]


@kernel()
def _scatter_rows(
    X: StridedMatrixIn, y: StridedVectorIn, w: StridedVectorIn, places: IndicesIn, out: Matrix
) -> None:
    p = X.shape[1]
    for row in range(len(places)):
        place = np.uint64(places[row])
        if row + 16 < len(places):
            for j in range(0, out.shape[1], 8):  # once for each line of the cache
                prefetch(out, places[row + 16], j)
        for j in range(p):
            out[place, j] = X[row, j]
        out[place, np.uint64(p)] = y[row]
        if len(w):
            out[place, np.uint64(p + 1)] = w[row]


@kernel()
def _add_groups(
    X: StridedMatrixIn,
    y: StridedMatrixIn,
    w: StridedMatrixIn,
    starts: IndicesIn,
    all_rows: IndicesIn,
    centred: bool,
    n: Indices,
    log_weight: Vector,
    shift: Matrix,
    sums: Matrix,
    tile: Matrix,
    square: Matrix,
) -> None:
    """`all_rows` is empty, as `fill_tile` takes it. `tile` and `square` are room to work in."""
    for g in range(len(starts) - 1):
        if starts[g] == starts[g + 1]:
            continue
        square[:] = 0.0
        for start in range(starts[g], starts[g + 1], TILE_ROWS):
            count = min(TILE_ROWS, starts[g + 1] - start)
            length = fill_tile(X, y, w, all_rows, start, count, shift[g], tile)
            if centred and not n[g]:
                _centre(tile, count, shift[g])
            if len(w):
                for r in range(count):
                    log_weight[g] += math.log(tile[0, r])
                weigh_by_roots(tile, length)
            add_tile_products(tile, length, square)
            n[g] += count
        for i in range(len(square)):
            for j in range(i + 1):
                sums[g, packed(i, j)] += square[i, j]


@step(reorder=True)
def _centre(tile: Matrix, count: int, shift: Vector) -> None:
    """Take a group's shift from the weighted means of its first tile, and subtract it."""
    weight = 0.0
    for r in range(count):
        weight += tile[0, r]
    for j in range(1, len(shift)):
        total = 0.0
        for r in range(count):
            total += tile[0, r] * tile[j, r]
        shift[j] = mean = total / weight
        for r in range(count):
            tile[j, r] -= mean


@kernel()
def _add_sums(
    other_n: IndicesIn,
    other_shift: MatrixIn,
    other_sums: MatrixIn,
    codes: IndicesIn,
    n: IndicesIn,
    shift: Matrix,
    sums: Matrix,
) -> None:
    for at in range(min(len(codes), len(other_n))):
        if other_n[at]:
            g = codes[at]
            if not n[g]:
                for j in range(shift.shape[1]):
                    shift[g, j] = other_shift[at, j]
            _add_shifted(other_sums[at], other_shift[at], sums[g], shift[g])


@step()
def _add_shifted(other: VectorIn, other_shift: VectorIn, sums: Vector, shift: Vector) -> None:
    """Add sums that are about another shift: Σw(zᵢ + dᵢ)(zⱼ + dⱼ), with d their difference."""
    for i in range(len(shift)):
        move, total = other_shift[i] - shift[i], other[packed(i, 0)]
        moved_total = total + move * other[0]
        for j in range(i + 1):
            change = move * other[packed(j, 0)] + (other_shift[j] - shift[j]) * moved_total
            sums[packed(i, j)] += other[packed(i, j)] + change
