"""Cross-products of few columns in float64. BLAS spends most of such a product on repacking."""

import math
from typing import Any

import numpy as np

from betahat.matrices import Array
from betahat.numerics.kernel import (
    Floats,
    IndicesIn,
    Ints,
    Matrix,
    StridedMatrixIn,
    VectorIn,
    kernel,
    step,
)
from betahat.numerics.products.gathering import (
    ALL_ROWS,
    TILE_ROWS,
    UNWEIGHTED,
    gather,
    new_tile,
    pad,
)
from betahat.numerics.products.lanes import LANES, broadcast, fused, load, total

NARROW = 256  # columns; BLAS is as fast from here on


def narrow_sums(X: Array, Y: Array, w: Floats | None, rows: Ints | None, shift: Floats) -> Floats:
    """Return the weighted cross-products of [1, X, Y] − shift."""
    size = len(shift)
    sums = np.zeros((size, size))
    _sum_tiles(
        np.asarray(X, np.float64),
        np.asarray(Y, np.float64),
        UNWEIGHTED if w is None else w[:, None],
        ALL_ROWS if rows is None else rows,
        shift,
        new_tile(size + 2, len(X if rows is None else rows)),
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
    for j in range(size, len(tile)):
        for r in range(tile.shape[1]):
            tile[j, r] = 0.0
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
        _add_products(tile, pad(tile, size, count), sums)
    for i in range(size):
        for j in range(i):
            sums[j, i] = sums[i, j]


@step()
def _add_products(tile: Matrix, count: int, sums: Matrix) -> None:
    """Add the lower triangle three by three, which keeps nine running sums in registers."""
    size, zero = len(sums), broadcast(0.0)
    for i in range(0, size, 3):
        for j in range(0, i + 3, 3):
            first = second = third = zero, zero, zero
            for r in range(0, count, LANES):
                others = load(tile, j, r), load(tile, j + 1, r), load(tile, j + 2, r)
                first = _accumulate(first, load(tile, i, r), others)
                second = _accumulate(second, load(tile, i + 1, r), others)
                third = _accumulate(third, load(tile, i + 2, r), others)
            for corner, running in enumerate(first + second + third):
                k, m = i + corner // 3, j + corner % 3
                if m <= k < size:
                    sums[k, m] += total(running)


@step()
def _accumulate(running: Any, a: Any, b: Any) -> Any:
    return fused(a, b[0], running[0]), fused(a, b[1], running[1]), fused(a, b[2], running[2])
