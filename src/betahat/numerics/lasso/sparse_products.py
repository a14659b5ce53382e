"""Products with sparse columns, on LANES vectors at once.

Each vector is in one lane of a register, so an entry of X touches one line of the cache, as it
would for a single vector. The loops are in steps, since a kernel would count references at each
use of a tuple's array.
"""

from typing import Annotated, Any, NamedTuple

import numba
import numpy as np

from betahat.array_types import Floats, Ints
from betahat.numerics.kernel import (
    ZERO,
    IndicesIn,
    Matrix,
    MatrixIn,
    Vector,
    VectorIn,
    kernel,
    step,
)
from betahat.numerics.products.gathering import aligned_matrix
from betahat.numerics.products.lanes import (
    LANES,
    Lanes,
    broadcast,
    fused,
    load,
    plus,
    store,
)

_FULLEST_ROWS = 12  # with more entries in a typical row, a sparse ZᵀZ is too dear to form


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


class Sweepable(NamedTuple):
    """What descent works on. With u = base − `writers`·b, column j has the gradient

        constantⱼ + `readers`ⱼᵀu + offsetⱼ (offsetᵀb)

    Either both are the columns Z, and u is the residual; or `readers` is a sparse ZᵀZ and
    `writers` the identity, which is less to read when the rows are many and nearly empty.
    """

    readers: Compressed
    writers: Compressed
    base: Floats
    constant: Floats
    offset: Floats  # each column's part along the intercept's

    def take(self, columns: Ints) -> "Sweepable":
        readers, writers = self.readers.take(columns), self.writers.take(columns)
        return Sweepable(readers, writers, self.base, self.constant[columns], self.offset[columns])

    @property
    def cost(self) -> int:
        """About how many lines of memory a sweep touches."""
        vectors = 3 * len(self.base) + 20 * len(self.offset)
        return self.readers.entries + self.writers.entries + vectors


_EXAMPLE = Compressed.of(np.zeros(2), np.zeros(0), np.zeros(0))
CompressedIn = Annotated[Compressed, numba.typeof(_EXAMPLE)]
SweepableIn = Annotated[Sweepable, numba.typeof(Sweepable(_EXAMPLE, _EXAMPLE, *np.zeros((3, 2))))]


def sparse_gram(columns: Compressed, n: int, most: int) -> Compressed | None:
    """Return ZᵀZ, unless it has over `most` entries or takes too long to form."""
    entries, p = columns.entries, len(columns.starts)
    if entries > _FULLEST_ROWS * n:
        return None
    row_sizes = np.bincount(columns.rows[:entries], minlength=n)
    products = int(row_sizes @ row_sizes)
    if products > _FULLEST_ROWS * entries:
        return None
    room, pointers = min(products, most) + p + 1, np.zeros(p + 1, np.int64)
    gram = Compressed(pointers[:-1], pointers[1:], np.empty(room, np.uint32), np.empty(room))
    if not _multiply(columns, np.append(0, row_sizes.cumsum()), gram):
        return None
    return gram._replace(
        rows=gram.rows[: pointers[-1]].copy(), values=gram.values[: pointers[-1]].copy()
    )


def in_lanes(vectors: Floats) -> Floats:
    """Return up to LANES vectors as the columns of a matrix. The last fills any spare lanes."""
    lanes = aligned_matrix(vectors.shape[1], LANES)
    lanes[:, : len(vectors)], lanes[:, len(vectors) :] = vectors.T, vectors[-1, :, None]
    return lanes


@kernel()
def _multiply(columns: CompressedIn, row_starts: IndicesIn, out: CompressedIn) -> bool:
    """Write ZᵀZ a column at a time (Gustavson 1978), and say whether there was room for it."""
    (starts, stops, rows, values), (out_starts, out_stops, out_rows, out_values) = columns, out
    p, ends = len(starts), row_starts.copy()
    in_row, row_values = np.empty(ends[-1], np.uint32), np.empty(ends[-1])
    for j in range(p):
        for at in range(np.uint64(starts[j]), np.uint64(stops[j])):
            place = np.uint64(ends[rows[at]])
            in_row[place], row_values[place] = j, values[at]
            ends[rows[at]] += 1
    sums, last_seen, count = np.zeros(p), np.full(p, -1), 0
    for j in range(p):
        if count + p >= len(out_values):
            return False
        for at in range(np.uint64(starts[j]), np.uint64(stops[j])):
            row, value = rows[at], values[at]
            for entry in range(np.uint64(row_starts[row]), np.uint64(ends[row])):
                other = in_row[entry]
                sums[other] += value * row_values[entry]
                out_rows[np.uint64(count)] = other
                count += last_seen[other] != j
                last_seen[other] = j
        out_stops[j] = count
        for entry in range(out_starts[j], count):
            out_values[entry], sums[out_rows[entry]] = sums[out_rows[entry]], 0.0
    return True


@kernel()
def products_with(
    columns: CompressedIn, a: VectorIn, b: VectorIn, with_a: Vector, with_b: Vector
) -> None:
    starts, stops, rows, values = columns
    for j in range(len(with_a)):
        first = second = 0.0
        for at in range(np.uint64(starts[j]), np.uint64(stops[j])):
            first += values[at] * a[rows[at]]
            second += values[at] * b[rows[at]]
        with_a[j], with_b[j] = first, second


@step(inline=True)
def column_times(columns: Compressed, j: int, vectors: MatrixIn) -> Lanes:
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
def subtract_column(columns: Compressed, j: int, multiples: Lanes, vectors: Matrix) -> None:
    """Subtract from the vector in each lane its multiple of column j."""
    rows, values = columns.rows, columns.values
    for at in range(np.uint64(columns.starts[j]), np.uint64(columns.stops[j])):
        before = load(vectors, rows[at], ZERO)
        store(vectors, rows[at], ZERO, fused(broadcast(-values[at]), multiples, before))


@kernel()
def find_state(columns: SweepableIn, coef: MatrixIn, state: Matrix) -> None:
    """Write u, and in a last row offsetᵀb, for the solution in each lane."""
    _find_state(columns, coef, state)


@step()
def _find_state(columns: Sweepable, coef: MatrixIn, state: Matrix) -> None:
    for i in range(len(columns.base)):
        store(state, i, ZERO, broadcast(columns.base[i]))
    level = broadcast(0.0)
    for j in range(len(coef)):
        subtract_column(columns.writers, j, load(coef, j, ZERO), state)
        level = fused(broadcast(columns.offset[j]), load(coef, j, ZERO), level)
    store(state, len(columns.base), ZERO, level)


@step(inline=True)
def gradient_of(columns: Sweepable, j: int, state: MatrixIn, level: Lanes) -> Lanes:
    product = plus(broadcast(columns.constant[j]), column_times(columns.readers, j, state))
    return fused(broadcast(columns.offset[j]), level, product)


@kernel()
def find_gradients(columns: SweepableIn, state: MatrixIn, out: Matrix) -> None:
    """Write the gradients of the first lanes' solutions, a row for each."""
    _find_gradients(columns, state, np.empty((1, LANES)), out)


@step()
def _find_gradients(columns: Sweepable, state: MatrixIn, gradient: Matrix, out: Matrix) -> None:
    level = load(state, len(columns.base), ZERO)
    for j in range(out.shape[1]):
        store(gradient, ZERO, ZERO, gradient_of(columns, j, state, level))
        for lane in range(len(out)):
            out[lane, j] = gradient[0, lane]


@kernel()
def write_gram(
    columns: SweepableIn, left: int, right: int, start: int, zeros: Matrix, gram: Matrix
) -> None:
    """Write the products of the columns from `left` to `right` with those from `start` on."""
    _write_in_lanes(columns, left, right, start, zeros, np.empty((1, LANES)), gram)


@step()
def _write_in_lanes(
    columns: Sweepable, left: int, right: int, start: int, zeros: Matrix, sums: Matrix, gram: Matrix
) -> None:
    """Spread a column over each lane of `zeros`, multiply by the others, and clear it again."""
    starts, stops, rows, values = columns.writers
    for first in range(left, right, LANES):
        last = min(first + LANES, right)
        for j in range(first, last):
            for at in range(np.uint64(starts[j]), np.uint64(stops[j])):
                zeros[rows[at], j - first] = values[at]
        for other in range(max(first, start), len(starts)):
            store(sums, ZERO, ZERO, column_times(columns.readers, other, zeros))
            for j in range(first, last):
                gram[other, j] = sums[0, j - first]
        for j in range(first, last):
            for at in range(np.uint64(starts[j]), np.uint64(stops[j])):
                zeros[rows[at], j - first] = 0.0
