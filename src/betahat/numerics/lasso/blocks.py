"""A working set's columns, weighted and scaled, as the rows of a dense or a sparse matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np

from betahat.numerics.columns import Columns
from betahat.numerics.kernel import Floats, Ints
from betahat.parallel import map_in_order, worker_count

Rows = Ints | slice
_TILE_ENTRIES = 1 << 17  # BLAS repacks its operands, and does so faster when they fit in cache
_WORTH_THREADS = 1 << 20


def _in_tiles(work: Callable[[slice], object], length: int, depth: int, cost: int = 1) -> None:
    """Call `work` on slices of `length` vectors of `depth` entries, on threads if it is costly."""
    width = max(_TILE_ENTRIES // depth, 128) // 8 * 8
    tiles = [slice(start, min(start + width, length)) for start in range(0, length, width)]
    lanes = min(worker_count(), len(tiles)) if length * depth * cost > _WORTH_THREADS else 1
    for _ in map_in_order(lambda lane: [work(tile) for tile in tiles[lane::lanes]], range(lanes)):
        pass


class DenseBlock:
    def __init__(self, data: Columns, rows: Rows, root_weights: Floats) -> None:
        self._data, self._rows, self._root = data, rows, root_weights
        self.Zt = self._buffer = np.empty((0, len(root_weights)))

    def append(self, columns: Ints, centre: Floats, inverse_unit: Floats) -> Floats:
        """Centre, scale and add these columns of X, and return them."""
        old, m, n = len(self.Zt), len(self.Zt) + len(columns), len(self._root)
        if m > len(self._buffer):
            self._buffer = np.empty((capacity(m, n, self._data.p), n))
            self._buffer[:old] = self.Zt
        self.Zt, new = self._buffer[:m], self._buffer[old:m]

        def fill(tile: slice) -> None:
            raw = self._data.take(columns[tile])[self._rows]
            np.subtract(raw.T, centre[tile, None], out=new[tile])
            new[tile] *= inverse_unit[tile, None]
            new[tile] *= self._root

        _in_tiles(fill, len(columns), n, cost=8)
        return new

    def products(self, start: int, offset: Floats, out: Floats) -> None:
        """Write the rows of ZᵀZ − offset·offsetᵀ from `start` on."""
        Zt, new = self.Zt, self.Zt[start:]

        def fill(tile: slice) -> None:
            skipped = max(tile.start - start, 0)  # above the diagonal, and known by symmetry
            np.matmul(new[skipped:], Zt[tile].T, out=out[skipped:, tile])

        _in_tiles(fill, *Zt.shape, cost=1 + len(new) // 16)
        square = out[:, start:]
        np.copyto(square, square.T, where=~np.tri(len(new), dtype=bool))
        if np.abs(offset[start:]).max() * np.abs(offset).max() > 1e-17:
            out -= np.outer(offset[start:], offset)

    def combine(self, coef: Floats) -> Floats:
        """Return Zb for each row b."""
        return _times(coef, self.Zt)

    def correlate(self, vectors: Floats) -> Floats:
        """Return Xᵀv for each row v, over all of X as it stands."""
        return _times(vectors, self._data.X)


def _times(few_rows: Floats, matrix: Floats) -> Floats:
    out = np.empty((len(few_rows), matrix.shape[1]))

    def fill(tile: slice) -> None:
        np.matmul(few_rows, matrix[:, tile], out=out[:, tile])

    _in_tiles(fill, matrix.shape[1], max(len(matrix), 1))
    return out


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

    def products(self, start: int, offset: Floats, out: Floats) -> None:
        """Write the rows of ZᵀZ − offset·offsetᵀ from `start` on."""
        np.multiply.outer(-offset[start:], offset, out=out)
        out += (self.Zt[start:] @ self.Zt.T).toarray()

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
