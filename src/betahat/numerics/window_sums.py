"""The cross-products of overlapping windows of rows, with no row ever subtracted.

Consecutive windows that share a row form a run. Sums are taken backwards and forwards from that
row, and each window adds a suffix of the one to a prefix of the other. So a row that has left a
window leaves no rounding error in it. The shared row is also the shift: it keeps a timestamp
small, and makes a column that is constant in the window exactly 0.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.numerics.batch import packed, packed_size
from betahat.numerics.double_double import Pair, add, multiply, two_sum
from betahat.numerics.kernel import (
    IndicesIn,
    Matrix,
    MatrixIn,
    StackIn,
    StridedMatrixIn,
    StridedVectorIn,
    VectorIn,
    kernel,
    step,
)
from betahat.numerics.moments import ColumnMoments
from betahat.numerics.products import moments_of
from betahat.numerics.products.gathering import aligned_matrix
from betahat.numerics.products.lanes import LANES, Lanes, broadcast, load, minus, plus, store, times

# A smaller difference is raised to this, lest its square vanish and its column seem constant.
# Where that could matter, the sums are out of the range that the solvers accept.
_LEAST_DIFFERENCE = 1e-100


class WindowRows(NamedTuple):
    """Finite rows in the order of the windows. Weights are positive, or None if all are 1."""

    X: Any  # a matrix, or anything whose slices are
    y: Floats
    w: Floats | None

    def moments(self, start: int, stop: int) -> ColumnMoments:
        w = None if self.w is None else self.w[start:stop]
        return moments_of(self.X[start:stop], self.y[start:stop], w, exact=True)


class Core(NamedTuple):
    """Rows that all of some windows hold, and their moments. With none, both bounds are 0."""

    start: int
    stop: int
    moments: ColumnMoments


def window_moments(rows: WindowRows, starts: Ints, stops: Ints) -> Iterator[ColumnMoments]:
    """Yield the exact moments of each window. It suits a few long windows, or any extreme scale."""
    first = 0
    while first < len(starts):
        middle = stops[first]
        end = max(first + 1, int(np.searchsorted(starts, middle)))
        backward = itertools.pairwise([middle, *starts[first:end][::-1]])
        suffixes = list(itertools.accumulate(rows.moments(a, b) for b, a in backward))
        forward = itertools.pairwise([middle, *stops[first:end]])
        for prefix in itertools.accumulate(rows.moments(a, b) for a, b in forward):
            yield suffixes.pop() + prefix
        first = end


def window_sums(
    rows: WindowRows, starts: Ints, stops: Ints, core: Core, intercept: bool, exact: bool
) -> tuple[Floats, Floats, Floats]:
    """Return each window's shift and sums, laid out as `batch` describes. Neither bound may fall.

    The sums come as a high part and a low one, which has no rows unless `exact`.
    """
    count, m = len(starts), rows.X.shape[1] + 2
    shift = np.zeros((count, m))
    width = (packed_size(m) // LANES + 2) * LANES  # a register may reach past the last product
    room = aligned_matrix(6 + (2 * count if exact else count), width)
    room[:6] = 0.0
    z, products, running, high, low = np.split(room, [2, 4, 6, 6 + count])
    head, cross = core.moments.head, core.moments.cross
    if core.moments.exponent.any():  # the sums would leave float64's range
        head = np.full_like(head, np.nan)
    # Of the core only the last row is needed, as the shift.
    first, last = starts[0], stops[-1]
    skipped = max(core.stop - core.start - 1, 0)
    parts = (
        [slice(first, core.start), slice(core.stop - 1, last)]
        if core.stop
        else [slice(first, last)]
    )
    X, y = _joined(rows.X, parts), _joined(rows.y, parts)
    w = np.empty(0) if rows.w is None else _joined(rows.w, parts)
    bounds = starts - first, stops - (first + skipped), core.start - first if core.stop else -1
    _sum_windows(X, y, w, *bounds, head, cross, intercept, z, products, running, shift, high, low)
    return shift, high, low


def _joined(values: Any, parts: list[slice]) -> Floats:
    return np.concatenate([values[part] for part in parts]) if parts[1:] else values[parts[0]]


@kernel()
def _sum_windows(
    X: StridedMatrixIn,
    y: StridedVectorIn,
    w: StridedVectorIn,
    starts: IndicesIn,
    stops: IndicesIn,
    core_row: int,
    core_head: MatrixIn,
    core_cross: StackIn,
    intercept: bool,
    z: Matrix,
    products: Matrix,
    running: Matrix,
    shift: Matrix,
    high: Matrix,
    low: Matrix,
) -> None:
    """`z` is room for a shifted row. It, its `products` and the `running` sums have two parts.

    `core_row` stands for the whole core, and is −1 without one.
    """
    exact, has_core, m = len(low) > 0, core_row >= 0, shift.shape[1]
    size, first = m * (m + 1) // 2, 0
    while first < len(starts):
        middle, end = core_row + 1 if has_core else stops[first], first + 1
        while end < len(starts) and starts[end] < middle:
            end += 1
        origin, row = shift[first], core_row if has_core else middle
        if intercept and starts[first] < middle:
            for j in range(1, m):
                origin[j] = X[middle - 1, j - 1] if j < m - 1 else y[middle - 1]
        running[:] = 0.0
        if has_core:
            _start_from_core(core_head, core_cross, origin, z, running)
        for k in range(end - 1, first - 1, -1):
            while row > starts[k]:
                row -= 1
                _shift_row(X, y, row, origin, z)
                _add_products(z, m, w[row] if len(w) else 1.0, exact, products, running)
            _put_suffix(running, size, high, low, k)
        running[:], row = 0.0, middle
        for k in range(first, end):
            while row < stops[k]:
                _shift_row(X, y, row, origin, z)
                _add_products(z, m, w[row] if len(w) else 1.0, exact, products, running)
                row += 1
            _add_prefix(running, size, high, low, k)
            for j in range(m):
                shift[k, j] = origin[j]
        first = end


@step()
def _start_from_core(
    head: MatrixIn, cross: StackIn, origin: VectorIn, z: Matrix, running: Matrix
) -> None:
    """The sums of some rows are those of their mean at their whole weight, plus centred ones."""
    z[0, 0] = 1.0
    for j in range(1, len(origin)):
        z[0, j], z[1, j] = add((head[0, j], head[1, j]), (-origin[j], 0.0))
    _exact_products(z, len(origin), (head[0, 0], head[1, 0]), running)
    for i in range(1, len(origin)):
        for j in range(1, i + 1):
            at, centred = packed(i, j), (cross[0, i - 1, j - 1], cross[1, i - 1, j - 1])
            running[0, at], running[1, at] = add((running[0, at], running[1, at]), centred)


@step()
def _shift_row(
    X: StridedMatrixIn, y: StridedVectorIn, row: int, origin: VectorIn, z: Matrix
) -> None:
    z[0, 0] = 1.0
    for j in range(1, len(origin)):
        high, low = two_sum(X[row, j - 1] if j < len(origin) - 1 else y[row], -origin[j])
        z[0, j], z[1, j] = _LEAST_DIFFERENCE if 0 < abs(high) < _LEAST_DIFFERENCE else high, low


@step()
def _add_products(
    z: Matrix, m: int, weight: float, exact: bool, products: Matrix, running: Matrix
) -> None:
    """The running sums keep their rounding errors, so a long window is as good as a short one."""
    if exact:
        _exact_products(z, m, (weight, 0.0), products)
    else:
        for i in range(m):  # what a register writes past one row's end, the next row overwrites
            factor = broadcast(weight * z[0, i])
            for j in range(0, i + 1, LANES):
                store(products, 0, i * (i + 1) // 2 + j, times(factor, load(z, 0, j)))
    for at in range(0, m * (m + 1) // 2, LANES):
        high, error = _two_sums(load(running, 0, at), load(products, 0, at))
        low = plus(load(running, 1, at), error)
        if exact:
            high, low = _two_sums(high, plus(low, load(products, 1, at)))
        store(running, 0, at, high)
        store(running, 1, at, low)


@step()
def _exact_products(z: Matrix, m: int, weight: Pair, products: Matrix) -> None:
    for i in range(m):
        factor = multiply(weight, (z[0, i], z[1, i]))
        for j in range(i + 1):
            at = packed(i, j)
            products[0, at], products[1, at] = multiply(factor, (z[0, j], z[1, j]))


@step()
def _put_suffix(running: Matrix, size: int, high: Matrix, low: Matrix, k: int) -> None:
    for at in range(0, size, LANES):
        if len(low):
            store(high, k, at, load(running, 0, at))
            store(low, k, at, load(running, 1, at))
        else:
            store(high, k, at, plus(load(running, 0, at), load(running, 1, at)))


@step()
def _add_prefix(running: Matrix, size: int, high: Matrix, low: Matrix, k: int) -> None:
    for at in range(0, size, LANES):
        total, error = _two_sums(load(high, k, at), load(running, 0, at))
        error = plus(error, load(running, 1, at))
        if len(low):
            total, error = _two_sums(total, plus(error, load(low, k, at)))
            store(high, k, at, total)
            store(low, k, at, error)
        else:
            store(high, k, at, plus(total, error))


@step()
def _two_sums(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """`two_sum` in each lane."""
    total = plus(a, b)
    b_part = minus(total, a)
    return total, plus(minus(a, minus(total, b_part)), minus(b, b_part))
