"""Dot products of a matrix's rows with each other, read in place. BLAS would first repack them.

Rows are padded with zeros to a whole number of registers, as `padded_rows` makes them.
"""

import numpy as np

from betahat.array_types import Floats
from betahat.numerics.kernel import ZERO, Matrix, MatrixIn, kernel, step
from betahat.numerics.products.gathering import TILE_ROWS
from betahat.numerics.products.gathering import padded_rows as padded_rows
from betahat.numerics.products.lanes import LANES, RIVALS_BLAS, Lanes, broadcast, fused, load, total
from betahat.runtime.parallel import for_spans

Three = tuple[Lanes, Lanes, Lanes]

_BAND = 120  # rows whose tile stays in the second-level cache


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
    """Add the products, over values `start` to `stop`, of the rows from `first` on with those
    from `left` to `right`. Four rows by three make twelve running sums, which stay in registers.

    Past the last row of either set, that row is read again and its products are dropped.
    """
    last, zero = len(rows) - 1, broadcast(0.0)
    for i in range(first, len(rows), 4):
        i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        for j in range(left, min(right, i + 4), 3):
            j1, j2 = min(j + 1, last), min(j + 2, last)
            a = b = c = d = zero, zero, zero
            for register in range((stop - start) // LANES):
                at = start + register * LANES
                across = load(rows, j, at), load(rows, j1, at), load(rows, j2, at)
                a = _add_multiple(a, load(rows, i, at), across)
                b = _add_multiple(b, load(rows, i1, at), across)
                c = _add_multiple(c, load(rows, i2, at), across)
                d = _add_multiple(d, load(rows, i3, at), across)
            _add_totals(a, out, i, last, j, right)
            _add_totals(b, out, i + 1, last, j, right)
            _add_totals(c, out, i + 2, last, j, right)
            _add_totals(d, out, i + 3, last, j, right)


@step()
def _add_multiple(sums: Three, factor: Lanes, values: Three) -> Three:
    return (
        fused(factor, values[0], sums[0]),
        fused(factor, values[1], sums[1]),
        fused(factor, values[2], sums[2]),
    )


@step()
def _add_totals(sums: Three, out: Matrix, i: int, last: int, j: int, right: int) -> None:
    for k in range(3):
        if i <= last and j + k < right:
            out[np.uint64(i), np.uint64(j + k)] += total(sums[k])
