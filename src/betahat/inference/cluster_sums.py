"""Sums of rows by cluster, in pieces that merge."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.array_types import Ints
from betahat.inference.row_algebra import stacked
from betahat.numerics.grouping import number_keys, sums_by_code


@dataclass(frozen=True)
class ClusterSums:
    """Pieces are pooled only once they outweigh the first, which keeps the total cost linear."""

    pieces: tuple[tuple[Ints, Any], ...]  # distinct keys, and a row of sums for each
    pending: int = 0  # rows in the pieces after the first

    @classmethod
    def of(cls, keys: Ints, *rows: Any) -> "ClusterSums":
        """Sum the rows of these matrices, which stand one above another."""
        codes, distinct, _ = number_keys(keys)
        if isinstance(rows[0], np.ndarray):
            return cls(((distinct, sums_by_code(rows, codes, len(distinct))),))
        from scipy.sparse import csc_array

        n = len(codes)
        members = csc_array((np.ones(n), codes, np.arange(n + 1)), shape=(len(distinct), n))
        return cls(((distinct, members.tocsr() @ stacked(list(rows))),))

    def __add__(self, other: "ClusterSums") -> "ClusterSums":
        pending = self.pending + len(other.pieces[0][0]) + other.pending
        joined = ClusterSums(self.pieces + other.pieces, pending)
        return joined._pooled() if pending > 3 * len(self.pieces[0][0]) else joined

    def sums(self) -> Any:
        """Return a row for each cluster."""
        return self._pooled().pieces[0][1]

    def _pooled(self) -> "ClusterSums":
        if len(self.pieces) == 1:
            return self
        keys, sums = zip(*self.pieces, strict=True)
        return ClusterSums.of(np.concatenate(keys), *sums)


def crossed(first: Ints, second: Ints) -> Ints:
    """Return a 64-bit hash of each pair of keys."""
    mixed = first.view(np.uint64)
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(factor)
    return mixed.view(np.int64) ^ (mixed >> np.uint64(29)).view(np.int64) ^ second
