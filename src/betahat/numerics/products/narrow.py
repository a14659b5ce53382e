"""Cross-products of few columns in float64. BLAS spends most of such a product on repacking."""

import math

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.matrices import Array
from betahat.numerics.kernel import ZERO, IndicesIn, Matrix, StridedMatrixIn, VectorIn, kernel, step
from betahat.numerics.products.dots import add_tile_products, mirror_rows
from betahat.numerics.products.gathering import TILE_ROWS, fill_tile, gatherable, padded_rows
from betahat.numerics.products.lanes import RIVALS_BLAS

# At about this many columns the lead over BLAS falls to 15%: see benchmarks/products.py.
NARROW = 600 if RIVALS_BLAS else 256


def narrow_sums(X: Array, Y: Array, w: Floats | None, rows: Ints | None, shift: Floats) -> Floats:
    """Return the weighted cross-products of [1, X, Y] − shift."""
    size, n = len(shift), len(X if rows is None else rows)
    sums = np.zeros((size, size))
    _sum_tiles(*gatherable(X, Y, w, rows), shift, padded_rows(size, min(n, TILE_ROWS)), sums)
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
    n = len(rows) or len(X)
    for start in range(0, n, TILE_ROWS):
        length = fill_tile(X, Y, w, rows, start, min(TILE_ROWS, n - start), shift, tile)
        if len(w):
            weigh_by_roots(tile, length)
        add_tile_products(tile, length, sums)
    mirror_rows(sums, ZERO, len(sums))


@step()
def weigh_by_roots(tile: Matrix, count: int) -> None:
    """Turn a tile of [w, Z] into one of √w·[1, Z]."""
    roots = tile[0]
    for r in range(count):
        roots[r] = math.sqrt(roots[r])
    for j in range(1, len(tile)):
        column = tile[j]
        for r in range(count):
            column[r] *= roots[r]
