"""A working set's columns, weighted and scaled, as the rows of a dense matrix."""

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.numerics.kernel import IndicesIn, Matrix, StridedMatrixIn, VectorIn, kernel
from betahat.numerics.lasso.scaling import Response, centred
from betahat.numerics.products.dots import lower_products, padded_rows
from betahat.numerics.products.lanes import prefetch
from betahat.numerics.products.skinny import few_times
from betahat.runtime.parallel import for_spans


class DenseBlock:
    def __init__(self, X: Floats, response: Response) -> None:
        self._X, self._response, n = X, response, len(response.y)
        self.Zt, self._buffer = np.empty((0, n)), padded_rows(0, n)

    def append(self, columns: Ints, centre: Floats, inverse_unit: Floats) -> Floats:
        """Centre, scale and add these columns of X, and return them."""
        X, root = self._X, self._response.root
        old, m, n = len(self.Zt), len(self.Zt) + len(columns), len(root)
        if m > len(self._buffer):
            known, self._buffer = self._buffer[:old], padded_rows(capacity(m, n, X.shape[1]), n)
            self._buffer[:old] = known
        self.Zt, new = self._buffer[:m, :n], self._buffer[old:m]
        new[:, n:] = 0.0
        rows = np.arange(len(X))[self._response.rows]

        def fill(span: slice) -> None:
            _take(X, rows, columns[span], centre[span], inverse_unit[span], root, new[span])

        for_spans(fill, len(columns), 64, threads=new.size > 50_000)
        return self.Zt[old:]

    def add_products(self, start: int, gram: Floats) -> None:
        """Add the rows of ZᵀZ from `start` on, as far as the diagonal."""
        m = len(self.Zt)
        lower_products(self._buffer[:m], start, gram, threads=self.Zt.size * (m - start) > 5e6)

    def gradients(self, coef: Floats) -> Floats:
        """Return XᵀW(y − Zb) for each row b, over all of X as it stands."""
        rows, root, ones, y = self._response
        weighted = np.zeros((len(coef), len(self._X)))
        weighted[:, rows] = centred(y - few_times(coef, self.Zt), ones) * root
        return few_times(weighted, self._X)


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
