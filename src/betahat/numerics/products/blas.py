"""Cross-products by matrix multiplication, in the array API so that they also run on a GPU."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.matrices import Array, beside, namespace, on_device, take_rows, to_host
from betahat.numerics.double_double import sum_rows
from betahat.numerics.kernel import ZERO, IndicesIn, Matrix, StridedMatrixIn, VectorIn, kernel
from betahat.numerics.products.gathering import fill_tile, gatherable, padded_rows, weigh_by_roots
from betahat.numerics.products.narrow import NARROW, narrow_sums

_SLICE_BITS = 16
_SLICED_TILE_ROWS = 2**19  # so many products of two slices add up without rounding
_DEVICE_TILE_VALUES = 2**26


def rounded_sums(X: Array, Y: Array, w: Array, rows: Ints | None) -> tuple[Floats, Floats]:
    """Return float64 sums, each wrong by about 1e-16 of its two shifted columns' norms."""
    shift = _rough_centre(X, Y, rows)
    if on_device(X):
        sums = _device_sums(X, Y, w, rows, shift)
    elif len(shift) <= NARROW:
        sums = narrow_sums(X, Y, w, rows, shift)
    else:
        sums = blas_sums(X, Y, w, rows, shift)
    return sums[None], to_host(shift)


def blas_sums(X: Array, Y: Array, w: Floats | None, rows: Ints | None, shift: Floats) -> Floats:
    """Return the weighted cross-products of [1, X, Y] − shift, on the host."""
    size, n = len(shift), len(X if rows is None else rows)
    # Adding a tile's p × p result must cost little beside finding it.
    height = _equal_height(n, max(1024, 2 * size))
    tile, sums, product = padded_rows(size, height), np.empty((size, size)), None
    for start in range(0, n, height):
        span = slice(start, start + height)
        if rows is not None and X.dtype == Y.dtype == np.float64:
            given = gatherable(X, Y, w, rows[span])
        else:  # convert no more than one tile at a time
            picked = span if rows is None else rows[span]
            given = gatherable(X[picked], Y[picked], None if w is None else w[picked], None)
        _fill_weighted(*given, shift, tile)
        Zt = tile[:, : min(height, n - start)]
        if start == 0:
            np.matmul(Zt, Zt.T, out=sums)
        else:
            product = np.matmul(Zt, Zt.T, out=product)
            sums += product
    return sums


@kernel()
def _fill_weighted(
    X: StridedMatrixIn,
    Y: StridedMatrixIn,
    w: StridedMatrixIn,
    rows: IndicesIn,
    shift: VectorIn,
    tile: Matrix,
) -> None:
    length = fill_tile(X, Y, w, rows, ZERO, len(rows) or len(X), shift, tile)
    if len(w):
        weigh_by_roots(tile, length)


def _device_sums(X: Array, Y: Array, w: Array, rows: Ints | None, shift: Array) -> Floats:
    sums: Array = 0.0
    for tile, weights in _tiles(X, Y, w, rows, max(_DEVICE_TILE_VALUES // shift.shape[0], 1)):
        tile -= shift
        if weights is not None:
            tile *= namespace(X).sqrt(weights)
        sums = sums + tile.T @ tile
    return np.asarray(to_host(sums))


def sliced_sums(X: Array, Y: Array, w: Array, rows: Ints | None) -> tuple[Floats, Floats]:
    """Return double-double sums from slices so short that their products never round.

    This is the scheme of Ozaki, Ogita, Oishi and Rump (2012), at 16 times the work of float64.
    """
    size = 1 + X.shape[1] + Y.shape[1]
    height = min(_SLICED_TILE_ROWS, max(_DEVICE_TILE_VALUES // (4 * size), 1))
    shift = _rough_centre(X, Y, rows)
    pieces = []
    for tile, weights in _tiles(X, Y, w, rows, height):
        high = tile - shift
        shift_part = tile - high
        low = (tile - (high + shift_part)) + (shift_part - shift)
        left = right = _slices(high, low)
        if weights is not None:
            product = high * weights
            left = _slices(product, _product_error(high, weights, product) + low * weights)
        grid = to_host(left.T @ right).reshape(4, size, 4, size)
        pieces.append(grid.transpose(0, 2, 1, 3).reshape(16, size * size))
        pieces = [sum_rows(np.concatenate(pieces))]
    return pieces[0].reshape(2, size, size), to_host(shift)


def _equal_height(n: int, most: int) -> int:
    """Return the height of the fewest tiles of equal size that hold n rows."""
    return math.ceil(n / math.ceil(n / most))


def _tiles(
    X: Array, Y: Array, w: Array, rows: Ints | None, height: int
) -> Iterator[tuple[Array, Array]]:
    """Yield float64 copies of [1, X, Y], a few rows at a time in one buffer, with their weights."""
    xp = namespace(X)
    n, p = X.shape[0] if rows is None else len(rows), X.shape[1]
    height = _equal_height(n, height)
    shape = (height, 1 + p + Y.shape[1])
    buffer = xp.empty(shape, dtype=xp.float64, device=X.device)
    for start in range(0, n, height):
        stop = min(start + height, n)
        tile = buffer[: stop - start, :]
        tile[:, 0] = 1.0
        tile[:, 1 : 1 + p] = _rows(X, rows, start, stop)
        tile[:, 1 + p :] = _rows(Y, rows, start, stop)
        yield tile, None if w is None else _rows(w, rows, start, stop)[:, None]


def _rows(array: Array, rows: Ints | None, start: int, stop: int) -> Array:
    some = array[start:stop, ...] if rows is None else take_rows(array, rows[start:stop])
    xp = namespace(array)
    return xp.astype(some, xp.float64, copy=False)


def _rough_centre(X: Array, Y: Array, rows: Ints | None) -> Array:
    """Return the median of a few rows: a value of the data, so a constant shifts to exactly 0."""
    n = X.shape[0] if rows is None else len(rows)
    sample = np.arange(0, n, 1 + n // 9)
    sample = sample if rows is None else rows[sample]
    values = np.zeros((len(sample), 1 + X.shape[1] + Y.shape[1]))
    values[:, 1 : 1 + X.shape[1]] = to_host(take_rows(X, sample))
    values[:, 1 + X.shape[1] :] = to_host(take_rows(Y, sample))
    values.sort(axis=0)
    centre = values[len(sample) // 2]
    return beside(centre, X)


def _slices(high: Array, low: Array) -> Array:
    """Cut each column into three slices on a fixed grid of bits, and a remainder."""
    xp = namespace(high)
    top = np.frexp(to_host(xp.max(xp.abs(high), axis=0)))[1]
    slices = []
    for depth in (1, 2, 3):
        rounder = beside(np.ldexp(1.5, top + 52 - depth * _SLICE_BITS), high)
        slices.append((high + rounder) - rounder)
        high = high - slices[-1]
    return xp.concat([*slices, high + low], axis=1)


def _product_error(a: Array, b: Array, product: Array) -> Any:
    """Return a·b − product exactly (Dekker 1971); the array API has no fused multiply-add."""
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    return ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _halves(values: Array) -> tuple[Array, Array]:
    spread = values * (2.0**27 + 1)
    high = spread - (spread - values)
    return high, values - high
