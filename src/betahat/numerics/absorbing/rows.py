"""The work on each row: adding it to its levels' sums, and subtracting its levels' effects.

Rows are held as Z = [X, y, 1], padded with zeros to whole quads. So the sums of the column of
ones are the levels' weights.
"""

from collections.abc import Sequence

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.numerics.absorbing.numbering import CodesIn
from betahat.numerics.absorbing.quads import (
    QUAD,
    add_to,
    load,
    minus,
    padded_width,
    plus,
    repeated,
    store,
    times,
)
from betahat.numerics.kernel import IndicesIn, Matrix, MatrixIn, StridedMatrixIn, VectorIn, kernel
from betahat.numerics.products.lanes import prefetch

UNWEIGHTED = np.empty(0)
_ALL_ROWS = np.empty(0, np.int64)
_TILE_ROWS = 128
_AHEAD = 24  # rows by which a level's line of the cache is asked for
_CACHED_BYTES = 2**19


def stacked(X: Floats, Y: Floats, rows: Ints | None = None) -> Floats:
    """Return Z, of all the rows or of some."""
    Z = np.empty((len(X if rows is None else rows), padded_width(X.shape[1] + Y.shape[1] + 1)))
    _stack(X, Y, _ALL_ROWS if rows is None else rows, Z)
    return Z


def column_norms(Z: Floats, w: Floats | None) -> Floats:
    """Return √Σwz² for each column, even where the squares would leave float64's range."""
    squares = np.zeros((1, Z.shape[1]))
    _add_squares(Z, UNWEIGHTED if w is None else w, squares)
    norms: Floats = np.sqrt(squares[0])
    for j in np.flatnonzero(~((norms > 1e-140) & (norms < 1e140))):
        column = Z[:, j] if w is None else Z[:, j] * np.sqrt(w)
        if largest := np.abs(column).max(initial=0):
            with np.errstate(invalid="ignore"):  # the caller reports an infinity
                norms[j] = largest * np.linalg.norm(column / largest)
    return norms


def add_by_level(Z: Floats, w: Floats | None, codes: CodesIn, sums: Sequence[Floats]) -> None:
    """Add each row, times its weight, to the sums of its level of each effect."""
    for effect, own in enumerate(sums):
        _add_by_level(Z, UNWEIGHTED if w is None else w, codes, effect, own)


def subtract(Z: Floats, codes: CodesIn, layers: Sequence[Sequence[Floats]], exactly: bool) -> None:
    """Subtract each effect's coefficients, which are the sum of the layers.

    Where they nearly cancel Z, do it `exactly`, with one rounding at the end.
    """
    errors = np.zeros_like(Z) if exactly else None
    for layer in layers:
        for effect, own in enumerate(layer):
            if errors is None:
                _subtract(Z, codes, effect, own)
            else:
                _subtract_exactly(Z, errors, codes, effect, own)
    if errors is not None:
        Z += errors


@kernel()
def _stack(X: StridedMatrixIn, Y: StridedMatrixIn, rows: IndicesIn, Z: Matrix) -> None:
    p, m = X.shape[1], X.shape[1] + Y.shape[1]
    for start in range(0, len(Z), _TILE_ROWS):
        first, last = np.uint64(start), np.uint64(min(start + _TILE_ROWS, len(Z)))
        for j in range(Z.shape[1]):
            if j >= m:
                for i in range(first, last):
                    Z[i, j] = j == m
                continue
            column = X[:, j] if j < p else Y[:, j - p]
            if len(rows):
                for i in range(first, last):
                    Z[i, j] = column[np.uint64(rows[i])]
            else:
                for i in range(first, last):
                    Z[i, j] = column[i]


@kernel()
def _add_squares(Z: MatrixIn, w: VectorIn, squares: Matrix) -> None:
    for start in range(0, len(Z), _TILE_ROWS):
        for j in range(0, Z.shape[1], QUAD):
            total = repeated(0.0)
            for i in range(start, min(start + _TILE_ROWS, len(Z))):
                z = load(Z, i, j)
                total = plus(total, times(z, times(z, repeated(w[i])) if len(w) else z))
            add_to(squares, 0, j, total)


@kernel()
def _add_by_level(Z: MatrixIn, w: VectorIn, codes: CodesIn, effect: int, sums: Matrix) -> None:
    levels, width = codes[:, effect], Z.shape[1]
    prefetched = len(Z) - _AHEAD if sums.nbytes > _CACHED_BYTES else 0
    for i in range(len(Z)):
        if i < prefetched:
            prefetch(sums, np.int64(levels[i + _AHEAD]), 0)
            prefetch(sums, np.int64(levels[i + _AHEAD]), width - 1)
        weight, level = repeated(w[i] if len(w) else 1.0), np.int64(levels[i])
        for j in range(0, width, QUAD):
            add_to(sums, level, j, times(weight, load(Z, i, j)))


@kernel()
def _subtract(Z: Matrix, codes: CodesIn, effect: int, effects: MatrixIn) -> None:
    levels, width = codes[:, effect], Z.shape[1]
    prefetched = len(Z) - _AHEAD if effects.nbytes > _CACHED_BYTES else 0
    for i in range(len(Z)):
        if i < prefetched:
            prefetch(effects, np.int64(levels[i + _AHEAD]), 0)
            prefetch(effects, np.int64(levels[i + _AHEAD]), width - 1)
        level = np.int64(levels[i])
        for j in range(0, width, QUAD):
            store(Z, i, j, minus(load(Z, i, j), load(effects, level, j)))


@kernel()
def _subtract_exactly(
    Z: Matrix, errors: Matrix, codes: CodesIn, effect: int, effects: MatrixIn
) -> None:
    """Keep the error of each subtraction, by Knuth's two-sum."""
    for i in range(len(Z)):
        for j in range(0, Z.shape[1], QUAD):
            a, b = load(Z, i, j), load(effects, np.int64(codes[i, effect]), j)
            difference = minus(a, b)
            taken = minus(a, difference)
            store(Z, i, j, difference)
            add_to(errors, i, j, plus(minus(a, plus(difference, taken)), minus(taken, b)))
