"""A few rows times a large matrix, read once and in place. BLAS would first repack all of it."""

from typing import Any

import numpy as np

from betahat.array_types import Floats
from betahat.numerics.kernel import Matrix, MatrixIn, StridedMatrixIn, kernel, step
from betahat.numerics.products.gathering import aligned_matrix
from betahat.numerics.products.lanes import LANES, broadcast, fused, load, prefetch, store
from betahat.runtime.parallel import for_spans

_COLUMNS = 6  # with two registers of sums for each, twelve are in flight
_SPAN = 160 * _COLUMNS
_STRIP_ROWS = 16  # of a row-major matrix, which are read side by side
_IN_CACHE = 1 << 20  # entries; BLAS is as fast on so few


def few_times(few: Floats, matrix: Floats) -> Floats:
    """Return few @ matrix, for a matrix of any layout."""
    (count, depth), width = few.shape, matrix.shape[1]
    if count <= 2 or count > 8 * LANES or matrix.size < _IN_CACHE:
        return np.asarray(few @ matrix)
    across = aligned_matrix(depth, -(-count // (2 * LANES)) * 2 * LANES)
    across[:, :count], across[:, count:] = few.T, 0.0
    out = np.empty((count, width))

    def fill(span: slice) -> None:
        sums = aligned_matrix(span.stop - span.start + _COLUMNS, across.shape[1])
        sums.fill(0.0)
        _add_products(across, matrix[:, span], sums)
        out[:, span] = sums[:-_COLUMNS, :count].T

    for_spans(fill, width, _SPAN, threads=True)
    return out


@kernel()
def _add_products(across: MatrixIn, matrix: StridedMatrixIn, sums: Matrix) -> None:
    """Add matrixᵀ·across to `sums`, whose spare rows take repeats of the last column."""
    depth, last = len(matrix), matrix.shape[1] - 1
    by_rows = matrix.strides[0] > matrix.strides[1]
    strip = _STRIP_ROWS if by_rows else depth
    ahead, aside, turn = (_STRIP_ROWS, 0, 0) if by_rows else (0, 2 * _COLUMNS, 7)
    for start in range(0, depth, strip):
        stop = min(start + strip, depth)
        for j in range(0, last + 1, _COLUMNS):
            xa, xb = matrix[:, j], matrix[:, min(j + 1, last)]
            xc, xd = matrix[:, min(j + 2, last)], matrix[:, min(j + 3, last)]
            xe, xf = matrix[:, min(j + 4, last)], matrix[:, min(j + 5, last)]
            for at in range(0, across.shape[1], 2 * LANES):
                a, b, c = _pair(sums, j, at), _pair(sums, j + 1, at), _pair(sums, j + 2, at)
                d, e, f = _pair(sums, j + 3, at), _pair(sums, j + 4, at), _pair(sums, j + 5, at)
                for row in range(start, stop):
                    prefetch(matrix, row + ahead, j + aside + (row & turn))
                    v, r = _pair(across, row, at), np.uint64(row)
                    a, b, c = _plus(a, xa[r], v), _plus(b, xb[r], v), _plus(c, xc[r], v)
                    d, e, f = _plus(d, xd[r], v), _plus(e, xe[r], v), _plus(f, xf[r], v)
                for k, pair in enumerate((a, b, c, d, e, f)):
                    store(sums, j + k, at, pair[0])
                    store(sums, j + k, at + LANES, pair[1])


@step()
def _pair(matrix: MatrixIn, row: int, column: int) -> Any:
    return load(matrix, row, column), load(matrix, row, column + LANES)


@step()
def _plus(running: Any, factor: float, pair: Any) -> Any:
    lanes = broadcast(factor)
    return fused(lanes, pair[0], running[0]), fused(lanes, pair[1], running[1])
