"""The cross-products of overlapping windows of rows, with no row ever subtracted.

Consecutive windows that share a row form a run. Sums are taken backwards and forwards from that
row, and each window adds a suffix of the one to a prefix of the other. So a row that has left a
window leaves no rounding error in it. The shared row is also the shift: it keeps a timestamp
small, and makes a column that is constant in the window exactly 0.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.numerics.batch import packed, packed_size
from betahat.numerics.double_double import Pair, add, multiply, two_sum
from betahat.numerics.kernel import (
    IndicesIn,
    Matrix,
    MatrixIn,
    Stack,
    StackIn,
    StridedMatrixIn,
    StridedVectorIn,
    VectorIn,
    kernel,
    step,
)
from betahat.numerics.moments import Moments
from betahat.numerics.products import moments_of
from betahat.numerics.products.lanes import LANES, broadcast, load, store, times

# A smaller difference is raised to this, lest its square vanish and its column seem constant.
# Where that could matter, the sums are out of the range that the solvers accept.
_LEAST_DIFFERENCE = 1e-100


class Rows(NamedTuple):
    """Finite rows in the order of the windows. Weights are positive, or None if all are 1."""

    X: Floats
    y: Floats
    w: Floats | None

    def moments(self, start: int, stop: int) -> Moments:
        w = None if self.w is None else self.w[start:stop]
        return moments_of(self.X[start:stop], self.y[start:stop], w, exact=True)


class Core(NamedTuple):
    """Rows that all of some windows hold, and whose moments are known. There may be none."""

    start: int
    stop: int
    moments: Moments


def window_moments(rows: Rows, starts: Ints, stops: Ints) -> Iterator[Moments]:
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
    rows: Rows, starts: Ints, stops: Ints, core: Core, intercept: bool, exact: bool
) -> tuple[Floats, Floats]:
    """Return each window's shift and sums, laid out as `batch` describes. Neither bound may fall.

    The sums have a leading axis, for a high part and, if `exact`, a low one.
    """
    m = rows.X.shape[1] + 2
    shift = np.zeros((len(starts), m))
    sums = np.empty((2 if exact else 1, len(starts), packed_size(m)))
    head, cross = core.moments.head, core.moments.cross
    if core.moments.exponent.any():  # the sums would leave float64's range
        head = np.full_like(head, np.nan)
    w = np.empty(0) if rows.w is None else rows.w
    room = np.zeros((3, 2, packed_size(m) + LANES))
    known = core.start, core.stop, head, cross
    _sum_windows(rows.X, rows.y, w, starts, stops, *known, intercept, room, shift, sums)
    return shift, sums


@kernel()
def _sum_windows(
    X: StridedMatrixIn,
    y: StridedVectorIn,
    w: StridedVectorIn,
    starts: IndicesIn,
    stops: IndicesIn,
    core_start: int,
    core_stop: int,
    core_head: MatrixIn,
    core_cross: StackIn,
    intercept: bool,
    room: Stack,
    shift: Matrix,
    sums: Stack,
) -> None:
    """`room` is for a shifted row, its products and their running sums, each in two parts."""
    z, products, running = room
    exact, has_core, m = len(sums) == 2, core_start < core_stop, shift.shape[1]
    first = 0
    while first < len(starts):
        middle, end = core_stop if has_core else stops[first], first + 1
        while end < len(starts) and starts[end] < middle:
            end += 1
        if intercept:
            for k in range(first, end):
                for j in range(1, m - 1):
                    shift[k, j] = X[middle - 1, j - 1]
                shift[k, m - 1] = y[middle - 1]
        origin, row = shift[first], core_start if has_core else middle
        running[:] = 0.0
        if has_core:
            _start_from_core(core_head, core_cross, origin, z, running)
        for k in range(end - 1, first - 1, -1):
            while row > starts[k]:
                row -= 1
                _add_row(X, y, w, row, origin, exact, z, products, running)
            _put_suffix(running, sums, k)
        running[:], row = 0.0, middle
        for k in range(first, end):
            while row < stops[k]:
                _add_row(X, y, w, row, origin, exact, z, products, running)
                row += 1
            _add_prefix(running, sums, k)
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
def _add_row(
    X: StridedMatrixIn,
    y: StridedVectorIn,
    w: StridedVectorIn,
    row: int,
    origin: VectorIn,
    exact: bool,
    z: Matrix,
    products: Matrix,
    running: Matrix,
) -> None:
    """The running sums keep their rounding errors, so a long window is as good as a short one."""
    m, weight = len(origin), w[row] if len(w) else 1.0
    z[0, 0] = 1.0
    for j in range(1, m):
        high, low = two_sum(X[row, j - 1] if j < m - 1 else y[row], -origin[j])
        z[0, j], z[1, j] = _LEAST_DIFFERENCE if 0 < abs(high) < _LEAST_DIFFERENCE else high, low
    if exact:
        _exact_products(z, m, (weight, 0.0), products)
    else:
        for i in range(m):  # what a register writes past one row's end, the next row overwrites
            factor = broadcast(weight * z[0, i])
            for j in range(0, i + 1, LANES):
                store(products, 0, i * (i + 1) // 2 + j, times(factor, load(z, 0, j)))
    for at in range(m * (m + 1) // 2):
        running[0, at], error = two_sum(running[0, at], products[0, at])
        running[1, at] += error + products[1, at]
        if exact:
            running[0, at], running[1, at] = two_sum(running[0, at], running[1, at])


@step()
def _exact_products(z: Matrix, m: int, weight: Pair, products: Matrix) -> None:
    for i in range(m):
        factor = multiply(weight, (z[0, i], z[1, i]))
        for j in range(i + 1):
            at = packed(i, j)
            products[0, at], products[1, at] = multiply(factor, (z[0, j], z[1, j]))


@step()
def _put_suffix(running: Matrix, sums: Stack, k: int) -> None:
    if len(sums) == 2:
        for at in range(sums.shape[2]):
            sums[0, k, at], sums[1, k, at] = running[0, at], running[1, at]
    else:
        for at in range(sums.shape[2]):
            sums[0, k, at] = running[0, at] + running[1, at]


@step()
def _add_prefix(running: Matrix, sums: Stack, k: int) -> None:
    if len(sums) == 2:
        for at in range(sums.shape[2]):
            suffix, prefix = (sums[0, k, at], sums[1, k, at]), (running[0, at], running[1, at])
            sums[0, k, at], sums[1, k, at] = add(suffix, prefix)
    else:
        for at in range(sums.shape[2]):
            sums[0, k, at] += running[0, at] + running[1, at]
