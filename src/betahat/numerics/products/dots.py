"""Dot products of a matrix's rows with each other, read in place. BLAS would first repack them.

Rows are padded with zeros to a whole number of registers, as `padded_rows` makes them.
"""

import numpy as np

from betahat.numerics.kernel import Matrix, MatrixIn, step
from betahat.numerics.products.lanes import LANES, Lanes, broadcast, fused, load, total

Three = tuple[Lanes, Lanes, Lanes]

_BAND = 120  # rows whose tile stays in the second-level cache


@step()
def mirror_rows(matrix: Matrix, start: int, stop: int) -> None:
    """Copy these rows' lower part across the diagonal, in strips whose rows stay in the cache."""
    for first in range(start, stop, 16):
        last = min(first + 16, stop)
        for j in range(last):
            for i in range(max(first, j + 1), last):
                matrix[j, i] = matrix[i, j]


@step()
def add_tile_products(tile: Matrix, length: int, out: Matrix) -> None:
    """Add to the lower triangle of `out` the products of the tile's rows, up to `length`."""
    for left in range(0, len(tile), _BAND):
        _add_strip(tile, length, left, min(left + _BAND, len(tile)), out)


@step()
def _add_strip(rows: MatrixIn, length: int, left: int, right: int, out: Matrix) -> None:
    """Add the products, over `length` values, of the rows from `left` on with those
    from `left` to `right`. Four rows by three make twelve running sums, which stay in registers.

    Past the last row of either set, that row is read again and its products are dropped.
    """
    last, zero = len(rows) - 1, broadcast(0.0)
    for i in range(left, len(rows), 4):
        i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        for j in range(left, min(right, i + 4), 3):
            j1, j2 = min(j + 1, last), min(j + 2, last)
            a = b = c = d = zero, zero, zero
            for register in range(length // LANES):
                at = register * LANES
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
