"""A working set's columns, weighted, centred and scaled, for dense and for sparse X."""

from typing import Any, NamedTuple

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.numerics.kernel import (
    IndicesIn,
    Matrix,
    MatrixIn,
    ShortIndicesIn,
    StridedMatrixIn,
    VectorIn,
    kernel,
)
from betahat.numerics.lasso.sparse_products import (
    Compressed,
    CompressedIn,
    Sweepable,
    find_gradients,
    find_state,
    in_lanes,
    products_with,
    sparse_gram,
    write_gram,
)
from betahat.numerics.products.gathering import aligned_matrix
from betahat.numerics.products.lanes import (
    LANES,
    prefetch,
)
from betahat.numerics.products.skinny import few_times
from betahat.runtime.parallel import check_cancelled, for_spans, map_in_order

_COPIED_AT_ONCE = 60_000  # entries
_PRODUCTS_PER_CALL = 10**10  # then Python gets to see a Ctrl-C
# From these sizes on, work is shared between threads.
_THREADED_PRODUCTS = 10_000_000
_THREADED_ENTRIES = 100_000


class ScaledRows(NamedTuple):
    """The scaled problem's rows, which are those of positive weight."""

    rows: Ints
    root: Floats  # √w
    ones: Floats  # the intercept's column, of norm 1, or zeros
    y: Floats


def centred(vectors: Floats, ones: Floats) -> Floats:
    """Project out, in place, what is left of the intercept's column."""
    vectors -= (vectors @ ones)[..., None] * ones
    return vectors


def capacity(m: int, p: int) -> int:
    """Return room for a working set of m columns to grow."""
    return min(2 * m + 200, p)


class DenseBlock:
    """Copies the working set as the rows of Zt, and reads the other columns where they are."""

    def __init__(self, X: Floats, rows: ScaledRows, centre: Floats, inverse_unit: Floats) -> None:
        self._X, self._rows, self._centre = X, rows, centre
        self.gradient_scale = inverse_unit  # turns `gradients` into Zᵀr
        self.Zt = self._buffer = np.empty((0, len(rows.y)))

    @property
    def nbytes(self) -> int:
        return self._buffer.nbytes

    @property
    def sweep_cost(self) -> int:
        return 2 * self.Zt.size

    def append(self, columns: Ints) -> tuple[Floats, Floats]:
        """Add these columns of X. Return their products with y and with the intercept's column."""
        X, rows = self._X, self._rows
        old, m, n = len(self.Zt), len(self.Zt) + len(columns), len(rows.y)
        if m > len(self._buffer):
            self._buffer = np.empty((capacity(m, X.shape[1]), n))
            self._buffer[:old] = self.Zt
        self.Zt, new = self._buffer[:m], self._buffer[old:m]

        def fill(span: slice) -> None:
            scale = self.gradient_scale
            _take(X, rows.rows, columns[span], self._centre, scale, rows.root, new[span])

        for_spans(fill, len(columns), 1 + _COPIED_AT_ONCE // n, threads=True)
        return self.Zt[old:] @ rows.y, self.Zt[old:] @ rows.ones

    def write_products(self, start: int, gram: Floats) -> None:
        """Write the rows of ZᵀZ from `start` on, as far as the diagonal."""
        height = max(_PRODUCTS_PER_CALL // self.Zt.size, 64)
        for first in range(start, len(self.Zt), height):
            check_cancelled()
            _write_last_rows(self.Zt[: first + height], first, gram)

    def gradients(self, coef: Floats) -> Floats:
        """Return XᵀW(y − Zb) for each row b, over all of X as it stands."""
        weighted = np.zeros((len(coef), len(self._X)))
        _weigh_residuals(few_times(coef, self.Zt), *self._rows, weighted)
        return few_times(weighted, self._X)

    def compressed(self) -> Compressed:
        m, n = self.Zt.shape
        places = np.tile(np.arange(n, dtype=np.int32), m)
        return Compressed.of(n * np.arange(m + 1), places, self.Zt.flatten())

    def sweepable(self) -> Sweepable:
        columns, rows = self.compressed(), self._rows
        return Sweepable(columns, columns, rows.y, np.zeros(len(self.Zt)), self.Zt @ rows.ones)


def _write_last_rows(Zt: Floats, start: int, gram: Floats) -> None:
    new, m = Zt[start:], len(Zt)

    def write(span: slice) -> None:
        np.matmul(new, Zt[span].T, out=gram[start:m, span])

    if new.size * m < _THREADED_PRODUCTS or not start:
        write(slice(m))
        return
    # The new columns' products with each other cost half, since BLAS knows that they mirror.
    cut = min((start + len(new) // 2) // 2, start)
    list(map_in_order(write, (slice(cut), slice(cut, start), slice(start, m))))


class SparseBlock:
    """Scales all columns once. Only one whose mean exceeds its spread is centred, since that has
    few zeros to lose.
    """

    def __init__(self, X: Any, rows: ScaledRows, centre: Floats, inverse_unit: Floats) -> None:
        (height, p), n = X.shape, len(rows.y)
        shift = np.where(np.abs(centre) * inverse_unit > 2, centre, 0.0)
        place = np.full(height, -1)
        place[rows.rows] = np.arange(n)
        room = X.nnz + n * np.count_nonzero(shift)
        pointers = np.zeros(p + 1, np.int64)
        self._all = Compressed(pointers[:-1], pointers[1:], np.empty(room, "u4"), np.empty(room))
        self._cross, self._offset = np.empty(p), np.empty(p)
        indices = np.ascontiguousarray(X.indices, np.int32).view(np.uint32)
        given = X.indptr.astype(np.int64), indices, np.ascontiguousarray(X.data)
        _scale(*given, place, rows.root, shift, inverse_unit, self._all)
        products_with(self._all, rows.y, rows.ones, self._cross, self._offset)
        self._whole = Sweepable(self._all, self._all, rows.y, np.zeros(p), self._offset)
        gram = sparse_gram(self._all, n, self._whole.cost) if n > 2 * p else None
        if gram is not None:
            identity = Compressed.of(np.arange(p + 1), np.arange(p), np.ones(p))
            self._whole = Sweepable(gram, identity, np.zeros(p), self._cross, self._offset)
        self._rows, self._working = rows, np.zeros(0, np.int64)
        self._sweepable = self._whole.take(self._working)
        self.gradient_scale = np.where(inverse_unit > 0, 1.0, 0.0)

    @property
    def nbytes(self) -> int:
        gram = 0 if self._whole.readers is self._all else len(self._whole.readers.values)
        return 12 * (len(self._all.values) + gram)

    @property
    def sweep_cost(self) -> int:
        return self._sweepable.cost

    @property
    def Zt(self) -> Any:
        import scipy.sparse

        columns, shape = self._all, (len(self._cross), len(self._rows.y))
        parts = columns.values, columns.rows.view(np.int32), np.append(0, columns.stops)
        return scipy.sparse.csr_array(parts, shape)[self._working]

    def append(self, columns: Ints) -> tuple[Floats, Floats]:
        """Add these columns of X. Return their products with y and with the intercept's column."""
        self._working = np.append(self._working, columns)
        self._sweepable = self._whole.take(self._working)
        return self._cross[columns], self._offset[columns]

    def write_products(self, start: int, gram: Floats) -> None:
        """Write the rows of ZᵀZ from `start` on, as far as the diagonal."""
        working = self._sweepable

        def write(span: slice) -> None:
            spread = aligned_matrix(len(working.base), LANES)
            spread.fill(0.0)
            write_gram(working, span.start, span.stop, start, spread, gram)

        m, entries = len(self._working), working.readers.take(slice(start, None)).entries
        for_spans(write, m, 32 * LANES, threads=m * entries > LANES * _THREADED_ENTRIES)

    def gradients(self, coef: Floats) -> Floats:
        """Return Zᵀ(y − Zb) for each row b, over all columns."""
        if not coef.any():
            return np.tile(self._cross, (len(coef), 1))
        out = np.empty((len(coef), len(self._cross)))

        def fill(span: slice) -> None:
            state = aligned_matrix(len(self._whole.base) + 1, LANES)
            find_state(self._sweepable, in_lanes(coef[span]), state)
            find_gradients(self._whole, state, out[span])

        for_spans(fill, len(coef), LANES, threads=len(self._all.values) > _THREADED_ENTRIES)
        return out

    def compressed(self) -> Compressed:
        return self._all.take(self._working)

    def sweepable(self) -> Sweepable:
        return self._sweepable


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
        for at, j in enumerate(columns):
            shift, scale = centre[j], inverse_unit[j]
            for r in range(np.uint64(first), np.uint64(min(first + 8, len(rows)))):
                prefetch(X, rows[r] + 8, j)
                out[at, r] = (X[np.uint64(rows[r]), np.uint64(j)] - shift) * scale * root[r]


@kernel(reorder=True)
def _weigh_residuals(
    fitted: MatrixIn, rows: IndicesIn, root: VectorIn, ones: VectorIn, y: VectorIn, out: Matrix
) -> None:
    """Write √w times each centred y − fitted, in the places that its `rows` have in X."""
    for at in range(len(fitted)):
        level = 0.0
        for i in range(len(y)):
            level += ones[i] * (y[i] - fitted[at, i])
        for i in range(len(y)):
            out[at, rows[i]] = root[i] * (y[i] - fitted[at, i] - level * ones[i])


@kernel()
def _scale(
    pointers: IndicesIn,
    rows: ShortIndicesIn,
    values: VectorIn,
    place: IndicesIn,
    root: VectorIn,
    shift: VectorIn,
    inverse_unit: VectorIn,
    out: CompressedIn,
) -> None:
    """Copy CSC columns as √w (x − shift) / unit. A row goes to its `place`, unless that is −1."""
    (_, out_stops, out_rows, out_values), count = out, 0
    for j in range(len(shift)):
        first, scale = count, inverse_unit[j]
        if shift[j]:
            for i in range(len(root)):
                out_rows[first + i], out_values[first + i] = i, -shift[j] * scale * root[i]
            count += len(root)
        for at in range(np.uint64(pointers[j]), np.uint64(pointers[j + 1])):
            i = place[rows[at]]
            if i >= 0 and shift[j]:
                out_values[first + i] = (values[at] - shift[j]) * scale * root[i]
            elif i >= 0:
                out_rows[count], out_values[count] = i, values[at] * scale * root[i]
                count += 1
        out_stops[j] = count
