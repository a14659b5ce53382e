"""Cross-products of partly sparse rows, at a cost set by the entries that they hold."""

import numpy as np

from betahat.array_types import Floats
from betahat.matrices import Mixed
from betahat.numerics.double_double import add, multiply, two_sum
from betahat.numerics.kernel import (
    IndicesIn,
    Stack,
    StridedMatrixIn,
    StridedVectorIn,
    VectorIn,
    kernel,
)


def with_sparse_columns(
    dense_sums: Floats, dense_shift: Floats, X: Mixed, Y: Floats, w: Floats | None
) -> tuple[Floats, Floats]:
    """Widen the sums of X's dense columns and Y to all columns. Sparse ones are not shifted."""
    p = X.shape[1]
    size = 1 + p + Y.shape[1]
    dense_at = np.concatenate(([0], 1 + X.dense_at, np.arange(1 + p, size)))
    sparse_at = 1 + X.sparse_at
    width = len(dense_at)
    sums, shift = np.zeros((2, size, size)), np.zeros(size)
    shift[dense_at] = dense_shift
    sums[: len(dense_sums), dense_at[:, None], dense_at] = dense_sums[:, :width, :width]
    by_dense = np.zeros((2, len(sparse_at), width))
    _add_rows(
        X.sparse.indptr.astype(np.int64, copy=False),
        X.sparse.indices.astype(np.int64, copy=False),
        np.ascontiguousarray(X.sparse.data),
        X.dense,
        np.asarray(Y, np.float64),
        np.broadcast_to(1.0, len(Y)) if w is None else w,
        np.ascontiguousarray(dense_shift),
        sparse_at,
        by_dense,
        sums,
    )
    sums[:, sparse_at[:, None], dense_at] = by_dense
    sums[:, dense_at, sparse_at[:, None]] = by_dense
    return sums, shift


@kernel()
def _add_rows(
    starts: IndicesIn,
    columns: IndicesIn,
    values: VectorIn,
    X: StridedMatrixIn,
    Y: StridedMatrixIn,
    w: StridedVectorIn,
    shift: VectorIn,
    sparse_at: IndicesIn,
    by_dense: Stack,
    sums: Stack,
) -> None:
    p, width = X.shape[1], len(shift)
    high, low = np.ones(width), np.zeros(width)
    for i in range(len(w)):
        for j in range(p):
            high[1 + j] = X[i, j]
        for j in range(Y.shape[1]):
            high[1 + p + j] = Y[i, j]
        for j in range(1, width):
            high[j], low[j] = two_sum(high[j], -shift[j])
        for entry in range(starts[i], starts[i + 1]):
            k = np.uint64(columns[entry])
            factor = multiply((w[i], 0.0), (values[entry], 0.0))
            for j in range(width):
                term = multiply(factor, (high[j], low[j]))
                before = by_dense[0, k, j], by_dense[1, k, j]
                by_dense[0, k, j], by_dense[1, k, j] = add(before, term)
            a = np.uint64(sparse_at[k])
            for earlier in range(starts[i], entry + 1):
                b = np.uint64(sparse_at[np.uint64(columns[earlier])])
                term = multiply(factor, (values[earlier], 0.0))
                sums[0, a, b], sums[1, a, b] = add((sums[0, a, b], sums[1, a, b]), term)
