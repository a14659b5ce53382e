"""Cross-products by matrix multiplication, in the array API so that they also run on a GPU."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.matrices import Array, beside, namespace, on_device, take_rows, to_host
from betahat.numerics.double_double import sum_rows
from betahat.numerics.products.narrow import NARROW, narrow_sums

_SLICE_BITS = 16
_SLICED_TILE_ROWS = 2**19  # so many products of two slices add up without rounding
_DEVICE_TILE_VALUES = 2**26
_HOST_TILE_VALUES = 2**21


def rounded_sums(X: Array, Y: Array, w: Array, rows: Ints | None) -> tuple[Floats, Floats]:
    """Return float64 sums, each wrong by about 1e-16 of its two shifted columns' norms."""
    shift = _rough_centre(X, Y, rows)
    is_narrow = shift.shape[0] <= NARROW and not on_device(X)
    sums = (narrow_sums if is_narrow else blas_sums)(X, Y, w, rows, shift)
    return sums[None], to_host(shift)


def blas_sums(X: Array, Y: Array, w: Array, rows: Ints | None, shift: Array) -> Floats:
    """Return the weighted cross-products of [1, X, Y] − shift."""
    size = shift.shape[0]
    values = _DEVICE_TILE_VALUES if on_device(X) else _HOST_TILE_VALUES
    sums = None
    # With 2p rows or more, adding a tile's p × p result costs little beside finding it.
    for tile, weights in _tiles(X, Y, w, rows, max(values // size, 2 * size)):
        tile -= shift
        if weights is not None:
            tile *= namespace(X).sqrt(weights)
        if sums is None:
            sums = tile.T @ tile
        else:
            sums += tile.T @ tile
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


def _tiles(
    X: Array, Y: Array, w: Array, rows: Ints | None, height: int
) -> Iterator[tuple[Array, Array]]:
    """Yield float64 copies of [1, X, Y], a few rows at a time in one buffer, with their weights."""
    xp = namespace(X)
    n, p = X.shape[0] if rows is None else len(rows), X.shape[1]
    height = math.ceil(n / math.ceil(n / height))  # the fewest tiles, of equal size
    shape = (height, 1 + p + Y.shape[1])
    if isinstance(X, np.ndarray):  # NumPy is slow to copy between layouts
        buffer = np.empty(shape, order="F" if X.strides[0] < X.strides[1] else "C")
    else:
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
