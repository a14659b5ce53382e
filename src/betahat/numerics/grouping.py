"""Group rows by integer keys in linear time."""

from collections.abc import Sequence

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.numerics.kernel import Indices, IndicesIn, Matrix, StridedMatrixIn, kernel
from betahat.numerics.products.lanes import prefetch


def number_keys(keys: Ints) -> tuple[Ints, Ints, Ints]:
    """Return each row's code, the distinct keys as they appear, and the first row of each."""
    keys = np.ascontiguousarray(keys)
    codes, firsts = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
    bits = (2 * len(keys) + 1).bit_length()
    count = _number(keys, np.zeros(2**bits, np.int64), bits, codes, firsts)
    return codes, keys[firsts[:count]], firsts[:count]


def rows_by_code(codes: Ints, count: int) -> list[Ints]:
    """Return the rows that have each code, in their order."""
    small = codes.astype(np.uint16) if count <= 2**16 else codes  # these are sorted by radix
    ends = np.bincount(codes, minlength=count).cumsum().tolist()
    order = np.argsort(small, kind="stable")
    return [order[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def sums_by_code(parts: Sequence[Floats], codes: Ints, count: int) -> Floats:
    """Sum the rows of matrices that stand one above another."""
    sums, start = np.zeros((count, parts[0].shape[1])), 0
    for values in parts:
        _add_rows(values, codes[start : start + len(values)], sums)
        start += len(values)
    return sums


@kernel()
def _number(keys: IndicesIn, table: Indices, bits: int, codes: Indices, firsts: Indices) -> int:
    """Fill a hash table, whose slots hold a code plus 1, by linear probing."""
    count = 0
    for row in range(len(keys)):
        # Fibonacci hashing: the top bits of the key times 2⁶⁴ over the golden ratio.
        spread = np.uint64(keys[row] ^ (keys[row] >> 32)) * np.uint64(0x9E3779B97F4A7C15)
        slot = np.int64(spread >> np.uint64(64 - bits))
        while table[slot] and keys[firsts[table[slot] - 1]] != keys[row]:
            slot = (slot + 1) & (len(table) - 1)
        if not table[slot]:
            firsts[count] = row
            count += 1
            table[slot] = count
        codes[row] = table[slot] - 1
    return count


@kernel()
def _add_rows(values: StridedMatrixIn, codes: IndicesIn, sums: Matrix) -> None:
    for row in range(len(codes)):
        code = np.uint64(codes[row])
        if row + 16 < len(codes):
            for j in range(0, sums.shape[1], 8):  # once for each line of the cache
                prefetch(sums, codes[row + 16], j)
        for j in range(sums.shape[1]):
            sums[code, j] += values[row, j]
