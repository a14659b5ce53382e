"""Choose the route for a block, keep its squares in range, and centre its sums."""

from dataclasses import replace

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.matrices import Array, Mixed, namespace, on_device, take_rows, to_host
from betahat.numerics.double_double import add, divide, multiply
from betahat.numerics.kernel import ZERO, Flags, Matrix, Stack, StackIn, Vector, VectorIn, kernel
from betahat.numerics.moments import ColumnMoments, no_rows
from betahat.numerics.products.blas import rounded_sums, sliced_sums
from betahat.numerics.products.dots import mirror_rows
from betahat.numerics.products.exact import exact_sums
from betahat.numerics.products.sparse import with_sparse_columns

# Up to these sizes the exact route is as quick as BLAS, or too quick to matter.
_EXACT_COLUMNS = 8
_EXACT_BESIDE_SPARSE = 24  # dense columns; their products with sparse ones are exact, and dearer
_EXACT_PRODUCTS = 500_000
_TWO_PART_COLUMNS = 256
_SAFE_EXPONENT = 150  # values within 2**±150 have squares, and ratios of those, well in range


def moments_of(
    X: Array, y: Array, weights: Array = None, exact: bool = False, rows: Ints | None = None
) -> ColumnMoments:
    """Return the moments of [X y], or of these `rows` of it, for positive weights.

    They are exact when asked for or cheap. Raises FloatingPointError for a NaN or an infinity.
    """
    Y = y[:, None] if y.ndim == 1 else y
    n = Y.shape[0] if rows is None else len(rows)
    if n == 0:
        return no_rows(X.shape[1] + Y.shape[1])
    moments, doubtful = _centred(X, Y, weights, exact, rows, n)
    if doubtful is None:
        return moments
    if rows is not None:
        X, Y = take_rows(X, rows), take_rows(Y, rows)
        weights = None if weights is None else take_rows(weights, rows)
    X, Y, weights = to_host(X), to_host(Y), to_host(weights)
    exponent = _exponents(X, Y, weights, doubtful)
    if not exponent.any():
        return moments
    p = X.shape[1]
    scaled_weights = None if weights is None else np.ldexp(weights, -exponent[0])
    X, Y = _divided(X, exponent[1 : 1 + p]), _divided(Y, exponent[1 + p :])
    scaled, _ = _centred(X, Y, scaled_weights, exact, None, n)
    return replace(scaled, exponent=exponent, log_weight=moments.log_weight)


def _centred(
    X: Array, Y: Array, w: Array, exact: bool, rows: Ints | None, n: int
) -> tuple[ColumnMoments, Flags | None]:
    """Return the moments, and the columns (weights first) that may have left the range."""
    if isinstance(X, Mixed):
        if rows is not None:
            X, Y, w, rows = X[rows], Y[rows], None if w is None else w[rows], None
        cheap = X.dense.shape[1] + Y.shape[1] <= _EXACT_BESIDE_SPARSE
        sums, shift = _dense_sums(X.dense, Y, w, exact or cheap, None, n)
        parts = len(sums) if exact or X.shape[1] <= _TWO_PART_COLUMNS else 1
        sums, shift = with_sparse_columns(sums, shift, X, Y, w)
    else:
        sums, shift = _dense_sums(X, Y, w, exact, rows, n)
        parts = len(sums)
    m = len(shift) - 1
    head, cross, noise = np.empty((2, m + 1)), np.empty((parts, m, m)), np.empty(m)
    doubtful = np.empty(m + 1, np.bool_)
    in_doubt = _centre(sums, shift, head, cross, noise, np.empty(m + 1), doubtful)
    log_weight = 0.0
    if w is not None:
        xp = namespace(w)
        log_weight = float(xp.sum(xp.log(w if rows is None else take_rows(w, rows))))
    moments = ColumnMoments(n, head, cross, noise, np.zeros(m + 1, np.int64), log_weight)
    return moments, doubtful if in_doubt else None


def _dense_sums(
    X: Array, Y: Array, w: Array, exact: bool, rows: Ints | None, n: int
) -> tuple[Floats, Floats]:
    m = X.shape[1] + Y.shape[1]
    exact = exact or n * m * m <= 2 * _EXACT_PRODUCTS
    if not on_device(X) and (exact or m <= _EXACT_COLUMNS):
        return exact_sums(X, Y, w, rows)
    with np.errstate(all="ignore"):  # overflow shows in the sums
        sums, shift = (sliced_sums if exact else rounded_sums)(X, Y, w, rows)
    return np.require(sums, requirements="C"), np.require(shift, requirements="C")


@kernel()
def _centre(
    sums: StackIn,
    shift: VectorIn,
    head: Matrix,
    cross: Stack,
    noise: Vector,
    totals: Vector,
    doubtful: Flags,
) -> bool:
    """Turn the lower triangle of shifted sums into moments; return whether any is doubtful.

    `totals` is room for a copy of the first column, which is slow to read in place.
    """
    has_low = 1.0 if len(sums) == 2 else 0.0  # with one part, the low ones count as 0
    last = len(sums) - 1
    weight = sums[0, 0, 0], has_low * sums[last, 0, 0]
    head[0, 0], head[1, 0] = weight
    top = 2.0**_SAFE_EXPONENT
    in_doubt = doubtful[0] = not 1 / top < weight[0] < top
    for i in range(1, len(shift)):
        offset = divide((sums[0, i, 0], has_low * sums[last, i, 0]), weight)
        head[0, i], head[1, i] = add(offset, (shift[i], 0.0))
        noise[i - 1], totals[i] = sums[0, i, i], sums[0, i, 0]
        doubtful[i] = not top**-2 < sums[0, i, i] / weight[0] + shift[i] ** 2 < top**2
        in_doubt |= doubtful[i]
        for j in range(1, i + 1):
            if len(sums) == 1:
                cross[0, i - 1, j - 1] = sums[0, i, j] - offset[0] * totals[j]
            else:
                excess = multiply(offset, (-totals[j], -sums[last, j, 0]))
                pair = add((sums[0, i, j], sums[last, i, j]), excess)
                cross[-1, i - 1, j - 1] = pair[1]  # which a single part overwrites
                cross[0, i - 1, j - 1] = pair[0]
    for part in range(len(cross)):
        mirror_rows(cross[part], ZERO, len(noise))
    return in_doubt


def _exponents(X: Array, Y: Array, w: Floats | None, doubtful: Flags) -> Ints:
    """Return the powers of two that bring the doubtful columns to a size near 1."""
    largest = np.concatenate(
        (
            [1.0 if w is None else w.max()],
            _largest(X, doubtful[1 : 1 + X.shape[1]]),
            _largest(Y, doubtful[1 + X.shape[1] :]),
        )
    )
    if not np.isfinite(largest).all():
        raise FloatingPointError
    return np.where(doubtful, np.frexp(largest)[1], 0).astype(np.int64)


def _largest(X: Array, wanted: Flags) -> Floats:
    largest = np.zeros(len(wanted))
    if isinstance(X, Mixed):
        largest[X.dense_at] = _largest(X.dense, wanted[X.dense_at])
        with np.errstate(invalid="ignore"):
            np.maximum.at(largest, X.sparse_at[X.sparse.indices], np.abs(X.sparse.data))
    else:
        largest[wanted] = np.abs(X[:, wanted].astype(np.float64, copy=False)).max(axis=0)
    return largest


def _divided(X: Array, exponent: Ints) -> Array:
    if not isinstance(X, Mixed):
        return np.ldexp(X.astype(np.float64, copy=False), -exponent)
    sparse = X.sparse.copy()
    sparse.data = np.ldexp(sparse.data, -exponent[X.sparse_at][sparse.indices])
    return replace(X, dense=_divided(X.dense, exponent[X.dense_at]), sparse=sparse)
