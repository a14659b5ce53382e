"""A working set's columns, weighted and scaled, as the rows of a dense or a sparse matrix."""

from typing import Any

import numpy as np

from betahat.numerics.columns import Columns
from betahat.numerics.kernel import (
    Floats,
    IndicesIn,
    Ints,
    Matrix,
    StridedMatrixIn,
    VectorIn,
    kernel,
)
from betahat.numerics.products.dots import lower_products, padded_rows
from betahat.numerics.products.lanes import prefetch
from betahat.numerics.products.skinny import few_times
from betahat.parallel import for_spans, map_in_order

Rows = Ints | slice


class DenseBlock:
    def __init__(self, data: Columns, rows: Rows, root_weights: Floats) -> None:
        self._data, self._rows, self._root = data, rows, root_weights
        self.Zt, self._buffer = np.empty((0, len(root_weights))), padded_rows(0, len(root_weights))

    def append(self, columns: Ints, centre: Floats, inverse_unit: Floats) -> Floats:
        """Centre, scale and add these columns of X, and return them."""
        old, m, n = len(self.Zt), len(self.Zt) + len(columns), len(self._root)
        if m > len(self._buffer):
            known, self._buffer = self._buffer[:old], padded_rows(capacity(m, n, self._data.p), n)
            self._buffer[:old] = known
        self.Zt, new = self._buffer[:m, :n], self._buffer[old:m]
        new[:, n:] = 0.0
        X, rows = self._data.X, np.arange(self._data.X.shape[0])[self._rows]

        def fill(span: slice) -> None:
            _take(X, rows, columns[span], centre[span], inverse_unit[span], self._root, new[span])

        for_spans(fill, len(columns), 64, threads=new.size > 50_000)
        return self.Zt[old:]

    def add_products(self, start: int, gram: Floats) -> None:
        """Add the rows of ZᵀZ from `start` on, as far as the diagonal."""
        m = len(self.Zt)
        lower_products(self._buffer[:m], start, gram, threads=self.Zt.size * (m - start) > 5e6)

    def combine(self, coef: Floats) -> Floats:
        """Return Zb for each row b."""
        return few_times(coef, self.Zt)

    def correlate(self, vectors: Floats) -> Floats:
        """Return Xᵀv for each row v, over all of X as it stands."""
        return few_times(vectors, self._data.X)


@kernel()
def _take(
    X: StridedMatrixIn,
    rows: IndicesIn,
    columns: IndicesIn,
    centre: VectorIn,
    inverse_unit: VectorIn,
    root: VectorIn,
    out: Matrix,
) -> None:
    """In a row-major X each value is in a line of the cache of its own, so ask for it ahead."""
    for first in range(0, len(rows), 8):
        for at in range(len(columns)):
            j, shift, scale = columns[at], centre[at], inverse_unit[at]
            for r in range(np.uint64(first), np.uint64(min(first + 8, len(rows)))):
                prefetch(X, rows[r] + 8, j)
                out[at, r] = (X[np.uint64(rows[r]), np.uint64(j)] - shift) * scale * root[r]


def capacity(m: int, n: int, p: int) -> int:
    """Return room for a working set of m columns to grow. Pages cost nothing until written."""
    return min(max(2 * m + 200, min(2 * n, 2000, 10**8 // n)), p)


class SparseBlock:
    def __init__(self, data: Columns, rows: Rows, root_weights: Floats) -> None:
        import scipy.sparse

        self._data, self._rows, self._root = data, rows, root_weights
        self.Zt: Any = scipy.sparse.csr_array((0, len(root_weights)))

    def append(self, columns: Ints, centre: Floats, inverse_unit: Floats) -> Any:
        """Scale and add these columns of X, and return them.

        A column whose mean exceeds its spread has few zeros to lose, and is centred here.
        """
        import scipy.sparse

        raw = self._data.take(columns)
        new = (raw if isinstance(self._rows, slice) else raw[self._rows]).T
        shift = np.where(np.abs(centre) * inverse_unit > 2, centre, 0.0)
        if shift.any():
            ones = scipy.sparse.csr_array(np.ones((1, len(self._root))))
            new = new - scipy.sparse.csr_array(shift[:, None]) @ ones
        new.data *= np.repeat(inverse_unit, np.diff(new.indptr))
        new.data *= self._root[new.indices]
        self.Zt = scipy.sparse.vstack((self.Zt, new), format="csr")
        return new

    def add_products(self, start: int, gram: Floats) -> None:
        """Add the rows of ZᵀZ from `start` on."""
        m = self.Zt.shape[0]
        gram[start:m, :m] += (self.Zt[start:] @ self.Zt.T).toarray()

    def combine(self, coef: Floats) -> Floats:
        """Return Zb for each row b."""
        return np.ascontiguousarray(coef @ self.Zt)

    def correlate(self, vectors: Floats) -> Floats:
        """Return Xᵀv for each row v, over all of X as it stands."""
        X, out = self._data.X, np.empty((len(vectors), self._data.p))

        def fill(part: slice) -> None:
            out[part] = vectors[part] @ X

        half = len(vectors) // 2 if X.nnz > 100_000 else 0
        list(map_in_order(fill, [slice(half), slice(half, None)] if half else [slice(None)]))
        return out
