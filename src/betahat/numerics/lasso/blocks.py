"""A working set's columns, weighted, centred and scaled, for dense and for sparse X.

Products with sparse columns work on LANES vectors at once, each in one lane of a register: an
entry of X then touches one line of the cache, as it would for a single vector.
"""

from typing import Annotated, Any, NamedTuple

import numba
import numpy as np

from betahat.array_types import Floats, Ints
from betahat.numerics.kernel import (
    ZERO,
    Indices,
    IndicesIn,
    Matrix,
    MatrixIn,
    ShortIndicesIn,
    StridedMatrixIn,
    Vector,
    VectorIn,
    kernel,
    step,
)
from betahat.numerics.products.dots import lower_products
from betahat.numerics.products.gathering import aligned_matrix, padded_rows
from betahat.numerics.products.lanes import LANES, broadcast, fused, load, plus, prefetch, store
from betahat.numerics.products.skinny import few_times
from betahat.runtime.parallel import for_spans

# From these sizes on, work is shared between threads.
_THREADED_COPY = 50_000
_THREADED_PRODUCTS = 5_000_000
_THREADED_ENTRIES = 100_000


class ScaledRows(NamedTuple):
    """The scaled problem's rows, which are those of positive weight."""

    rows: Ints
    root: Floats  # √w
    ones: Floats  # the intercept's column, of norm 1, or zeros
    y: Floats


class Compressed(NamedTuple):
    """Sparse columns: column j has `values[starts[j]:stops[j]]` in the same span of `rows`."""

    starts: Ints
    stops: Ints
    rows: Any  # uint32, which spares each use the test for a negative index
    values: Floats

    @classmethod
    def of(cls, pointers: Any, rows: Any, values: Floats) -> "Compressed":
        """Take the three arrays of a CSC matrix."""
        pointers, rows = pointers.astype(np.int64), rows.astype(np.int32, copy=False)
        return cls(pointers[:-1], pointers[1:], rows.view(np.uint32), values)

    def take(self, columns: Ints | slice) -> "Compressed":
        return self._replace(starts=self.starts[columns], stops=self.stops[columns])

    @property
    def entries(self) -> int:
        return int(self.stops.sum() - self.starts.sum())


CompressedIn = Annotated[
    Compressed, numba.typeof(Compressed.of(np.zeros(2), np.zeros(0), np.zeros(0)))
]


def centred(vectors: Floats, ones: Floats) -> Floats:
    """Project out, in place, what is left of the intercept's column."""
    vectors -= (vectors @ ones)[..., None] * ones
    return vectors


def capacity(m: int, p: int) -> int:
    """Return room for a working set of m columns to grow."""
    return min(m + m // 2 + 200, p)


class DenseBlock:
    """Copies the working set as the rows of Zt, and reads the other columns where they are."""

    def __init__(self, X: Floats, rows: ScaledRows, centre: Floats, inverse_unit: Floats) -> None:
        self._X, self._rows, self._centre = X, rows, centre
        self.gradient_scale = inverse_unit  # turns `gradients` into Zᵀr
        self.Zt, self._buffer = np.empty((0, len(rows.y))), padded_rows(0, len(rows.y))

    @property
    def nbytes(self) -> int:
        return self._buffer.nbytes

    @property
    def entries(self) -> int:
        return self.Zt.size

    def append(self, columns: Ints) -> tuple[Floats, Floats]:
        """Add these columns of X. Return their products with y and with the intercept's column."""
        X, rows = self._X, self._rows
        old, m, n = len(self.Zt), len(self.Zt) + len(columns), len(rows.y)
        if m > len(self._buffer):
            known, self._buffer = self._buffer[:old], padded_rows(capacity(m, X.shape[1]), n)
            self._buffer[:old] = known
        self.Zt, new = self._buffer[:m, :n], self._buffer[old:m]
        new[:, n:] = 0.0

        def fill(span: slice) -> None:
            scale = self.gradient_scale
            _take(X, rows.rows, columns[span], self._centre, scale, rows.root, new[span])

        for_spans(fill, len(columns), 64, threads=new.size > _THREADED_COPY)
        return self.Zt[old:] @ rows.y, self.Zt[old:] @ rows.ones

    def add_products(self, start: int, gram: Floats) -> None:
        """Add the rows of ZᵀZ from `start` on, as far as the diagonal."""
        m = len(self.Zt)
        threads = self.Zt.size * (m - start) > _THREADED_PRODUCTS
        lower_products(self._buffer[:m], start, gram, threads)

    def gradients(self, coef: Floats) -> Floats:
        """Return XᵀW(y − Zb) for each row b, over all of X as it stands."""
        rows, weighted = self._rows, np.zeros((len(coef), len(self._X)))
        weighted[:, rows.rows] = centred(rows.y - coef @ self.Zt, rows.ones) * rows.root
        return few_times(weighted, self._X)

    def compressed(self) -> Compressed:
        m, n = self.Zt.shape
        places = np.tile(np.arange(n, dtype=np.int32), m)
        return Compressed.of(n * np.arange(m + 1), places, self.Zt.flatten())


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
        _scale(*given, place, rows.root, shift, inverse_unit, self._all, pointers)
        products_with(self._all, rows.y, rows.ones, self._cross, self._offset)
        self._rows, self._working = rows, np.zeros(0, np.int64)
        self.gradient_scale = np.where(inverse_unit > 0, 1.0, 0.0)

    @property
    def nbytes(self) -> int:
        return int(self._all.rows.nbytes + self._all.values.nbytes)

    @property
    def entries(self) -> int:
        return self.compressed().entries

    @property
    def Zt(self) -> Any:
        import scipy.sparse

        columns, shape = self._all, (len(self._cross), len(self._rows.y))
        parts = columns.values, columns.rows.view(np.int32), np.append(0, columns.stops)
        return scipy.sparse.csr_array(parts, shape)[self._working]

    def append(self, columns: Ints) -> tuple[Floats, Floats]:
        """Add these columns of X. Return their products with y and with the intercept's column."""
        self._working = np.append(self._working, columns)
        return self._cross[columns], self._offset[columns]

    def add_products(self, start: int, gram: Floats) -> None:
        """Add the rows of ZᵀZ from `start` on, as far as the diagonal."""
        working, n = self.compressed(), len(self._rows.y)

        def add(span: slice) -> None:
            spread = aligned_matrix(n, LANES)
            spread.fill(0.0)
            _add_products(working, start + span.start, start + span.stop, spread, gram)

        count = len(self._working) - start
        threads = count * working.entries > LANES * _THREADED_ENTRIES
        for_spans(add, count, 16 * LANES, threads)

    def gradients(self, coef: Floats) -> Floats:
        """Return Zᵀ(y − Zb) for each row b, over all columns."""
        if not coef.any():
            return np.tile(self._cross, (len(coef), 1))
        rows, working = self._rows, self.compressed()
        out = np.empty((len(coef), len(self._cross)))

        def fill(span: slice) -> None:
            residuals = aligned_matrix(len(rows.y), LANES)
            find_residuals(working, in_lanes(coef[span]), rows.y, rows.ones, residuals)
            correlate(self._all, residuals, out[span])

        for_spans(fill, len(coef), LANES, threads=len(self._all.values) > _THREADED_ENTRIES)
        return out

    def compressed(self) -> Compressed:
        return self._all.take(self._working)


def in_lanes(vectors: Floats) -> Floats:
    """Return up to LANES vectors as the columns of a matrix. The last fills any spare lanes."""
    lanes = aligned_matrix(vectors.shape[1], LANES)
    lanes[:, : len(vectors)], lanes[:, len(vectors) :] = vectors.T, vectors[-1, :, None]
    return lanes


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
    out_pointers: Indices,
) -> None:
    """Copy CSC columns as √w (x − shift) / unit. A row goes to its `place`, unless that is −1."""
    count = 0
    for j in range(len(shift)):
        first, scale = count, inverse_unit[j]
        if shift[j]:
            for i in range(len(root)):
                out.rows[first + i], out.values[first + i] = i, -shift[j] * scale * root[i]
            count += len(root)
        for at in range(np.uint64(pointers[j]), np.uint64(pointers[j + 1])):
            i = place[rows[at]]
            if i >= 0 and shift[j]:
                out.values[first + i] = (values[at] - shift[j]) * scale * root[i]
            elif i >= 0:
                out.rows[count], out.values[count] = i, values[at] * scale * root[i]
                count += 1
        out_pointers[j + 1] = count


@kernel()
def products_with(
    columns: CompressedIn, a: VectorIn, b: VectorIn, with_a: Vector, with_b: Vector
) -> None:
    for j in range(len(with_a)):
        first = second = 0.0
        for at in range(np.uint64(columns.starts[j]), np.uint64(columns.stops[j])):
            first += columns.values[at] * a[columns.rows[at]]
            second += columns.values[at] * b[columns.rows[at]]
        with_a[j], with_b[j] = first, second


@step(inline=True)
def column_times(columns: Compressed, j: int, vectors: MatrixIn) -> Any:
    """Return column j's product with the vector in each lane."""
    rows, values, one = columns.rows, columns.values, np.uint64(1)
    at, stop = np.uint64(columns.starts[j]), np.uint64(columns.stops[j])
    even = odd = broadcast(0.0)  # two sums, so that neither waits for the other
    while at + one < stop:
        even = fused(broadcast(values[at]), load(vectors, rows[at], ZERO), even)
        odd = fused(broadcast(values[at + one]), load(vectors, rows[at + one], ZERO), odd)
        at += one + one
    if at < stop:
        even = fused(broadcast(values[at]), load(vectors, rows[at], ZERO), even)
    return plus(even, odd)


@step(inline=True)
def subtract_column(columns: Compressed, j: int, multiples: Any, vectors: Matrix) -> None:
    """Subtract from the vector in each lane its multiple of column j."""
    rows, values = columns.rows, columns.values
    for at in range(np.uint64(columns.starts[j]), np.uint64(columns.stops[j])):
        before = load(vectors, rows[at], ZERO)
        store(vectors, rows[at], ZERO, fused(broadcast(-values[at]), multiples, before))


@kernel()
def find_residuals(
    columns: CompressedIn, coef: MatrixIn, y: VectorIn, ones: VectorIn, out: Matrix
) -> None:
    """Write y − Zb, centred, for the solution in each lane."""
    for i in range(len(y)):
        store(out, i, ZERO, broadcast(y[i]))
    for j in range(len(coef)):
        subtract_column(columns, j, load(coef, j, ZERO), out)
    level = broadcast(0.0)
    for i in range(len(y)):
        level = fused(broadcast(-ones[i]), load(out, i, ZERO), level)
    for i in range(len(y)):
        store(out, i, ZERO, fused(broadcast(ones[i]), level, load(out, i, ZERO)))


@kernel()
def correlate(columns: CompressedIn, vectors: MatrixIn, out: Matrix) -> None:
    """Write each column's products with the first lanes' vectors, a row for each lane."""
    products = np.empty((1, LANES))
    for j in range(out.shape[1]):
        store(products, ZERO, ZERO, column_times(columns, j, vectors))
        for lane in range(len(out)):
            out[lane, j] = products[0, lane]


@kernel()
def _add_products(
    columns: CompressedIn, start: int, stop: int, zeros: Matrix, gram: Matrix
) -> None:
    """Spread a column over each lane of `zeros`, multiply by the others, and clear it again."""
    products = np.empty((1, LANES))
    for first in range(start, stop, LANES):
        last = min(first + LANES, stop)
        for j in range(first, last):
            for at in range(columns.starts[j], columns.stops[j]):
                zeros[columns.rows[at], j - first] = columns.values[at]
        for other in range(last):
            store(products, ZERO, ZERO, column_times(columns, other, zeros))
            for j in range(first, last):
                gram[j, other] += products[0, j - first]
        for j in range(first, last):
            for at in range(columns.starts[j], columns.stops[j]):
                zeros[columns.rows[at], j - first] = 0.0
