"""A working set's columns, weighted and scaled, as the rows of a sparse matrix."""

from typing import Any

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.numerics.kernel import (
    ZERO,
    IndicesIn,
    Matrix,
    MatrixIn,
    ShortIndicesIn,
    VectorIn,
    kernel,
)
from betahat.numerics.lasso.scaling import Response
from betahat.numerics.products.gathering import aligned_matrix
from betahat.numerics.products.lanes import LANES, broadcast, fused, load, store
from betahat.runtime.parallel import for_spans


class SparseBlock:
    def __init__(self, X: Any, response: Response) -> None:
        import scipy.sparse

        self._X = X if isinstance(response.rows, slice) else X[response.rows]
        self._response, self._all_columns = response, compressed(self._X)
        self.Zt: Any = scipy.sparse.csr_array((0, len(response.y)))

    def append(self, columns: Ints, centre: Floats, inverse_unit: Floats) -> Any:
        """Scale and add these columns of X, and return them.

        A column whose mean exceeds its spread has few zeros to lose, and is centred here.
        """
        import scipy.sparse

        new, root = self._X[:, columns].T, self._response.root
        shift = np.where(np.abs(centre) * inverse_unit > 2, centre, 0.0)
        if shift.any():
            ones = scipy.sparse.csr_array(np.ones((1, len(root))))
            new = new - scipy.sparse.csr_array(shift[:, None]) @ ones
        new.data *= np.repeat(inverse_unit, np.diff(new.indptr))
        new.data *= root[new.indices]
        self.Zt = scipy.sparse.vstack((self.Zt, new), format="csr")
        return new

    def add_products(self, start: int, gram: Floats) -> None:
        """Add the rows of ZᵀZ from `start` on."""
        m = self.Zt.shape[0]
        gram[start:m, :m] += (self.Zt @ self.Zt[start:].T).toarray().T

    def gradients(self, coef: Floats) -> Floats:
        """Return XᵀW(y − Zb) for each row b, over all of X as it stands."""
        (n, p), working = self._X.shape, compressed(self.Zt)
        out = np.empty((len(coef), p))

        def fill(span: slice) -> None:
            across, residuals = np.zeros((coef.shape[1], LANES)), aligned_matrix(n, LANES)
            across[:, : span.stop - span.start] = -coef[span].T
            _weighted_residuals(*working, across, *self._response[1:], residuals)
            _correlate(*self._all_columns, residuals, np.empty((1, LANES)), out[span])

        for_spans(fill, len(coef), LANES, threads=self._X.nnz > 100_000)
        return out


def compressed(matrix: Any) -> tuple[Ints, ShortIndicesIn, Floats]:
    """Return the starts, indices and values of a CSR or CSC matrix, as the kernels take them."""
    indices = np.ascontiguousarray(matrix.indices, np.int32).view(np.uint32)
    return matrix.indptr.astype(np.int64), indices, np.ascontiguousarray(matrix.data)


@kernel()
def _weighted_residuals(
    starts: IndicesIn,
    rows: ShortIndicesIn,
    values: VectorIn,
    across: MatrixIn,
    root: VectorIn,
    ones: VectorIn,
    y: VectorIn,
    out: Matrix,
) -> None:
    """Write √w·(y + Z·across), centred, with a solution in each lane."""
    for i in range(len(y)):
        store(out, i, ZERO, broadcast(y[i]))
    for j in range(len(across)):
        coef = load(across, j, ZERO)
        for at in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            row = rows[at]
            store(out, row, ZERO, fused(broadcast(values[at]), coef, load(out, row, ZERO)))
    level = zero = broadcast(0.0)
    for i in range(len(y)):
        level = fused(broadcast(-ones[i]), load(out, i, ZERO), level)
    for i in range(len(y)):
        centred = fused(broadcast(ones[i]), level, load(out, i, ZERO))
        store(out, i, ZERO, fused(broadcast(root[i]), centred, zero))


@kernel()
def _correlate(
    starts: IndicesIn,
    rows: ShortIndicesIn,
    values: VectorIn,
    residuals: MatrixIn,
    scratch: Matrix,
    out: Matrix,
) -> None:
    for j in range(out.shape[1]):
        running = broadcast(0.0)
        for at in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            running = fused(broadcast(values[at]), load(residuals, rows[at], ZERO), running)
        store(scratch, ZERO, ZERO, running)
        for lane in range(len(out)):
            out[lane, j] = scratch[0, lane]
