"""Dot products of a matrix's rows with each other, read in place. BLAS would first repack them.

Rows are padded with zeros to a whole number of registers, as `padded_rows` makes them.
"""

import itertools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from betahat.array_types import Floats
from betahat.numerics.kernel import ZERO, Matrix, MatrixIn, kernel, step
from betahat.numerics.products import lanes
from betahat.numerics.products.gathering import TILE_ROWS, aligned_matrix
from betahat.numerics.products.lanes import LANES, RIVALS_BLAS
from betahat.runtime.parallel import for_spans

_SIDE = 4 if LANES == 8 else 3  # so many squared running sums stay in registers
_BAND = 120  # rows whose tile stays in the second-level cache


def padded_rows(count: int, length: int) -> Floats:
    """Return room for rows of this length. An odd count of lines spreads them over the cache."""
    return aligned_matrix(count, (length + 7) & -8 | 8)


def lower_products(rows: Floats, start: int, out: Floats, threads: bool) -> None:
    """Add rows·rowsᵀ to `out`, on and below the diagonal, from row `start` on.

    What is above the diagonal is left undefined.
    """

    def add(span: slice) -> None:
        first, stop = max(span.start, start), len(rows)
        if RIVALS_BLAS:
            _add_band(rows, span.start, span.stop, first, out)
        else:
            out[first:stop, span] += rows[first:] @ rows[span].T

    for_spans(add, len(rows), _BAND, threads)


@step()
def mirror_rows(matrix: Matrix, start: int, stop: int) -> None:
    """Copy these rows' lower part across the diagonal, in strips whose rows stay in the cache."""
    for first in range(start, stop, 16):
        last = min(first + 16, stop)
        for j in range(last):
            for i in range(max(first, j + 1), last):
                matrix[j, i] = matrix[i, j]


@kernel()
def mirror(matrix: Matrix, start: int, stop: int) -> None:
    mirror_rows(matrix, start, stop)


@kernel()
def _add_band(rows: MatrixIn, left: int, right: int, first: int, out: Matrix) -> None:
    for start in range(0, rows.shape[1], TILE_ROWS):
        stop = min(start + TILE_ROWS, rows.shape[1])
        _add_strip(rows, start, stop, left, right, first, out)


@step()
def add_tile_products(tile: Matrix, length: int, out: Matrix) -> None:
    """Add to the lower triangle of `out` the products of the tile's rows, up to `length`."""
    for left in range(0, len(tile), _BAND):
        _add_strip(tile, ZERO, length, left, min(left + _BAND, len(tile)), left, out)


@step()
def _add_strip(
    rows: MatrixIn, start: int, stop: int, left: int, right: int, first: int, out: Matrix
) -> None:
    for i in range(first, len(rows), _SIDE):
        for j in range(left, min(right, i + _SIDE), _SIDE):
            _add_square(rows, out, (i, len(rows)), (j, right), (start, stop))


def _generate_square(context: Any, builder: Any, signature: Any, values: Any) -> None:
    """Add a square of products from (i, j). Past an end it rereads the last row, and adds 0."""
    rows, out, *ranges = values
    (i, i_end), (j, j_end), (start, stop) = (cgutils.unpack_tuple(builder, x) for x in ranges)
    index = start.type

    def side(first: Any, end: Any) -> list[tuple[Any, Any]]:
        places = [builder.add(first, index(k)) for k in range(_SIDE)]
        inside = [builder.icmp_signed("<", each, end) for each in places]
        last = builder.sub(end, index(1))
        return [(builder.select(ok, at, last), ok) for at, ok in zip(places, inside, strict=True)]

    down, across = side(i, i_end), side(j, j_end)
    sums = [cgutils.alloca_once_value(builder, lanes.VECTOR(None)) for _ in range(_SIDE**2)]
    with cgutils.for_range_slice(builder, start, stop, index(LANES)) as (column, _):
        loaded = (
            [lanes.emit_load(context, builder, signature, (rows, at, column)) for at, _ in each]
            for each in (down, across)
        )
        for total, pair in zip(sums, itertools.product(*loaded), strict=True):
            builder.store(lanes.emit_fused(builder, *pair, builder.load(total)), total)
    array = context.make_array(signature.args[1])(context, builder, out)
    for total, (a, b) in zip(sums, itertools.product(down, across), strict=True):
        found = lanes.emit_total(builder, builder.load(total))
        found = builder.select(builder.and_(a[1], b[1]), found, ir.DoubleType()(0))
        target = cgutils.get_item_pointer(context, builder, signature.args[1], array, (a[0], b[0]))
        builder.store(builder.fadd(builder.load(target), found), target)


def _square(typing_context: Any, rows: Any, out: Any, down: Any, across: Any, along: Any) -> Any:
    return types.void(rows, out, *[types.UniTuple(types.intp, 2)] * 3), _generate_square


_add_square = intrinsic(_square)
