"""Copy some rows into a tile that holds one row a column, at the speed of memory."""

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.matrices import Array
from betahat.numerics.kernel import IndicesIn, Matrix, StridedMatrixIn, VectorIn, kernel, step
from betahat.numerics.products.lanes import LANES, prefetch

TILE_ROWS = 512
ALL_ROWS = np.empty(0, np.int64)
_UNWEIGHTED = np.empty((0, 1))
_LINE = 8  # values in a line of the cache


def gatherable(
    X: Array, Y: Array, w: Floats | None, rows: Ints | None
) -> tuple[Floats, Floats, Floats, Ints]:
    """Return these as `gather` takes them: float64 matrices, with what is absent left empty."""
    return (
        np.asarray(X, np.float64),
        np.asarray(Y, np.float64),
        _UNWEIGHTED if w is None else w[:, None],
        ALL_ROWS if rows is None else rows,
    )


def new_tile(columns: int, n: int) -> Floats:
    """The extra line keeps the tile's rows from sharing cache sets."""
    return aligned_matrix(columns, (min(TILE_ROWS, n + _LINE) & -_LINE) + _LINE)


def aligned_matrix(rows: int, length: int) -> Floats:
    """Return an empty matrix that starts on a line of the cache, unless it is too small to care."""
    if rows * length < 5000:
        return np.empty((rows, length))
    memory = np.empty(rows * length + _LINE)
    start = -memory.ctypes.data // 8 % _LINE
    return memory[start : start + rows * length].reshape(rows, length)


@step()
def gather(
    X: StridedMatrixIn, rows: IndicesIn, start: int, count: int, shift: VectorIn, tile: Matrix
) -> None:
    """Set tile[j, r] to X[start + r, j] − shift[j], counting among `rows` if there are any.

    The processor does not foresee these reads, so asking ahead makes them three times as fast.
    Unsigned indices spare the test for a negative one.
    """
    in_strips = 0 if len(rows) else count & -_LINE
    ahead, across, pace = (128, 0, 1) if X.strides[0] <= X.strides[1] else (0, 1024, _LINE)
    for first in range(0, in_strips, _LINE):
        for j in range(X.shape[1]):
            prefetch(X, start + first + ahead, across + pace * j)
            level = shift[j]
            for r in range(_LINE):
                tile[j, np.uint64(first + r)] = X[np.uint64(start + first + r), j] - level
    for r in range(in_strips, count):
        row = np.uint64(rows[start + r] if len(rows) else start + r)
        if start + r + 16 < len(rows):
            for j in range(0, X.shape[1], pace):
                prefetch(X, rows[start + r + 16], j)
        for j in range(X.shape[1]):
            tile[j, np.uint64(r)] = X[row, j] - shift[j]


@step()
def pad(tile: Matrix, size: int, count: int) -> int:
    """Fill the last register of the first `size` rows with zeros, and return their length."""
    padded = -(-count // LANES) * LANES
    for j in range(size):
        for r in range(count, padded):
            tile[j, r] = 0.0
    return padded


@kernel()
def centre_and_transpose(X: StridedMatrixIn, mean: VectorIn, out: Matrix) -> None:
    gather(X, ALL_ROWS, 0, len(X), mean, out)
