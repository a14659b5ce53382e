"""A working set's columns, weighted and scaled, as the rows of a dense or a sparse matrix."""

from typing import Any

import numpy as np

from betahat.numerics.kernel import Floats


class DenseBlock:
    def __init__(self, root_weights: Floats) -> None:
        self._root = root_weights
        self.Zt = self._buffer = np.empty((0, len(root_weights)))

    def append(self, raw: Floats, centre: Floats, inverse_unit: Floats) -> Floats:
        """Centre, scale and add the columns of `raw`, which is overwritten. Return them as rows."""
        old, m = len(self.Zt), len(self.Zt) + len(centre)
        if m > len(self._buffer):
            self._buffer = np.empty((2 * m + 200, len(self._root)))
            self._buffer[:old] = self.Zt
        self.Zt = self._buffer[:m]
        raw -= centre
        raw *= inverse_unit
        return np.multiply(raw.T, self._root, out=self.Zt[old:])

    def products(self, start: int, offset: Floats, out: Floats) -> None:
        """Write the rows of ZᵀZ − offset·offsetᵀ from `start` on."""
        new = self.Zt[start:]
        np.matmul(new, self.Zt[:start].T, out=out[:, :start])
        np.matmul(new, new.T, out=out[:, start:])
        if np.abs(offset[start:]).max() * np.abs(offset).max() > 1e-17:
            out -= np.outer(offset[start:], offset)

    def combine(self, coef: Floats) -> Floats:
        return coef @ self.Zt


class SparseBlock:
    def __init__(self, root_weights: Floats) -> None:
        import scipy.sparse

        self._root = root_weights
        self.Zt: Any = scipy.sparse.csr_array((0, len(root_weights)))

    def append(self, raw: Any, centre: Floats, inverse_unit: Floats) -> Any:
        """Scale and add the columns of `raw`, which is overwritten. Return them as rows.

        A column whose mean exceeds its spread has few zeros to lose, and is centred here.
        """
        import scipy.sparse

        shift = np.where(np.abs(centre) * inverse_unit > 2, centre, 0.0)
        new = raw.T
        if shift.any():
            ones = scipy.sparse.csr_array(np.ones((1, len(self._root))))
            new = new - scipy.sparse.csr_array(shift[:, None]) @ ones
        new.data *= np.repeat(inverse_unit, np.diff(new.indptr))
        new.data *= self._root[new.indices]
        self.Zt = scipy.sparse.vstack((self.Zt, new), format="csr")
        return new

    def products(self, start: int, offset: Floats, out: Floats) -> None:
        """Write the rows of ZᵀZ − offset·offsetᵀ from `start` on."""
        np.multiply.outer(-offset[start:], offset, out=out)
        out += (self.Zt[start:] @ self.Zt.T).toarray()

    def combine(self, coef: Floats) -> Floats:
        combined: Floats = coef @ self.Zt
        return combined
