"""Cross-products of few columns in float64. BLAS spends most of such a product on repacking."""

import math

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.matrices import Array
from betahat.numerics.kernel import ZERO, IndicesIn, Matrix, StridedMatrixIn, VectorIn, kernel
from betahat.numerics.products.dots import add_tile_products, mirror_rows
from betahat.numerics.products.gathering import TILE_ROWS, gather, gatherable, new_tile, pad
from betahat.numerics.products.lanes import RIVALS_BLAS

NARROW = 600 if RIVALS_BLAS else 256  # columns; BLAS is as fast from here on


def narrow_sums(X: Array, Y: Array, w: Floats | None, rows: Ints | None, shift: Floats) -> Floats:
    """Return the weighted cross-products of [1, X, Y] − shift."""
    size = len(shift)
    sums = np.zeros((size, size))
    _sum_tiles(
        *gatherable(X, Y, w, rows),
        shift,
        new_tile(size, len(X if rows is None else rows)),
        sums,
    )
    return sums


@kernel()
def _sum_tiles(
    X: StridedMatrixIn,
    Y: StridedMatrixIn,
    w: StridedMatrixIn,
    rows: IndicesIn,
    shift: VectorIn,
    tile: Matrix,
    sums: Matrix,
) -> None:
    n, p, size = len(rows) or len(X), X.shape[1], len(shift)
    roots = tile[0]
    for start in range(0, n, TILE_ROWS):
        count = min(TILE_ROWS, n - start)
        gather(X, rows, start, count, shift[1:], tile[1:])
        gather(Y, rows, start, count, shift[1 + p :], tile[1 + p :])
        if len(w):
            gather(w, rows, start, count, shift, tile)
        for r in range(count):
            roots[r] = math.sqrt(roots[r]) if len(w) else 1.0
        for j in range(1, size if len(w) else 0):
            column = tile[j]
            for r in range(count):
                column[r] *= roots[r]
        add_tile_products(tile, pad(tile, size, count), sums)
    mirror_rows(sums, ZERO, size)
