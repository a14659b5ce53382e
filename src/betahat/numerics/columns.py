"""X and y as they stand, for solvers that cannot afford the p × p moments.

A solver takes a few columns at a time and multiplies by Xᵀ. It centres and scales implicitly.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.matrices import Mixed
from betahat.numerics.kernel import Matrix, MatrixIn, VectorIn, kernel
from betahat.numerics.moments import CONSTANT, ColumnMoments
from betahat.numerics.products import moments_of

_BLOCK_ENTRIES = 1 << 20


@dataclass(frozen=True)
class Columns:
    """The data, with each column's weighted mean and SD (divisor Σw; exactly 0 if constant)."""

    X: Any  # a contiguous array, or a SciPy CSC array without duplicates
    y: Floats  # with a column for each response, if there are several
    weights: Floats | None
    mean: Floats
    sd: Floats

    @property
    def n(self) -> int:
        """The rows of positive weight."""
        return len(self.y) if self.weights is None else int(np.count_nonzero(self.weights))

    @property
    def weight(self) -> float:
        return float(len(self.y) if self.weights is None else self.weights.sum())

    @property
    def p(self) -> int:
        return len(self.mean)

    @property
    def sparse(self) -> bool:
        return not isinstance(self.X, np.ndarray)

    @property
    def nbytes(self) -> int:
        X = self.X
        return int(X.data.nbytes + X.indices.nbytes if self.sparse else X.nbytes)

    def reweighted(self, weights: Floats | None) -> "Columns":
        return _described(self.X, self.y, weights)

    def take(self, columns: Ints) -> Any:
        """Return a copy of these columns, dense or sparse as X is."""
        return _take(self.X, columns)

    def moments(self, columns: Ints, exact: bool) -> ColumnMoments:
        """Return the moments of these columns and y."""
        X = self.take(columns)
        if self.sparse:  # only dense columns are shifted, and one with a large mean has few zeros
            offset = np.abs(self.mean[columns]) > 2 * self.sd[columns]
            dense_at, sparse_at = np.flatnonzero(offset), np.flatnonzero(~offset)
            X = Mixed(X[:, dense_at].toarray(), X[:, sparse_at].tocsr(), dense_at, sparse_at)
        rows = None if self.weights is None else np.flatnonzero(self.weights)
        return moments_of(X, self.y, self.weights, exact, rows)


def columns_of(X: Any, y: Floats, weights: Floats | None = None) -> Columns:
    """Describe X in one pass. A NaN or an infinity shows in its column's mean or SD."""
    if isinstance(X, np.ndarray):
        return _described(X if X.flags.forc else X.copy(order="K"), y, weights)
    import scipy.sparse

    X = scipy.sparse.csc_array(X, dtype=np.float64)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return _described(X, y, weights)


def scaled_weights(weights: Floats | None, rows: int) -> Floats:
    """Return the weights times the power of two that brings their sum into [1/2, 1)."""
    scaled = np.ones(rows) if weights is None else np.ldexp(weights, -np.frexp(weights.max())[1])
    np.ldexp(scaled, -np.frexp(scaled.sum())[1], out=scaled)
    return scaled


def mean_and_sd(block: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Return what `Columns` holds, by the corrected two-pass method, at any scale or offset."""
    block, shares = block[shares > 0], shares[shares > 0]
    exponent = np.frexp(np.abs(block).max(axis=0))[1]
    block = np.ldexp(block, -exponent)
    rough = shares @ block
    block -= rough
    error = shares @ block
    mean, sd = rough + error, np.sqrt(shares @ (block - error) ** 2)
    sd[sd <= CONSTANT * np.abs(mean)] = 0.0
    return np.ldexp(mean, exponent), np.ldexp(sd, exponent)


def dense(block: Any) -> Floats:
    array: Floats = block if isinstance(block, np.ndarray) else block.toarray()
    return array


def _take(X: Any, columns: Ints) -> Any:
    by_rows = isinstance(X, np.ndarray) and X.flags.c_contiguous
    return X.take(columns, axis=1) if by_rows else X[:, columns]


def _described(X: Any, y: Floats, weights: Floats | None) -> Columns:
    shares = scaled_weights(weights, len(y))
    shares /= shares.sum()
    with np.errstate(all="ignore"):
        shift, first, second = _shifted_sums(X, shares)
        variance = second - first * first
        mean, sd = shift + first, np.sqrt(variance)
        sound = (second < 100 * variance) & (np.abs(np.log10(second)) < 250)
        sd[sd <= CONSTANT * np.abs(mean)] = 0.0
        doubtful = np.flatnonzero(~sound & np.isfinite(first) & ((first != 0) | (second != 0)))
        width = 1 + _BLOCK_ENTRIES // len(y)
        for start in range(0, len(doubtful), width):
            some = doubtful[start : start + width]
            mean[some], sd[some] = mean_and_sd(dense(_take(X, some)), shares)
    return Columns(X, y, weights, mean, sd)


def _shifted_sums(X: Any, shares: Floats) -> tuple[Floats, Floats, Floats]:
    """Return a shift for each column, and the mean and mean square about it."""
    if not isinstance(X, np.ndarray):
        squares = type(X)((X.data * X.data, X.indices, X.indptr), shape=X.shape)
        return np.zeros(X.shape[1]), shares @ X, shares @ squares
    shift, sums = X[shares.argmax()].copy(), np.zeros((2, X.shape[1]))
    if X.flags.c_contiguous:
        _sum_by_rows(X, shares, shift, sums)
    else:
        _sum_by_columns(X.T, shares, shift, sums)
    return shift, sums[0], sums[1]


@kernel(reorder=True)
def _sum_by_rows(X: MatrixIn, shares: VectorIn, shift: VectorIn, sums: Matrix) -> None:
    for i in range(len(X)):
        share = shares[i]
        for j in range(len(shift)):
            deviation = X[i, j] - shift[j]
            sums[0, j] += share * deviation
            sums[1, j] += share * deviation * deviation


@kernel(reorder=True)
def _sum_by_columns(Xt: MatrixIn, shares: VectorIn, shift: VectorIn, sums: Matrix) -> None:
    for j in range(len(Xt)):
        first = second = 0.0
        for i in range(len(shares)):
            deviation = Xt[j, i] - shift[j]
            first += shares[i] * deviation
            second += shares[i] * deviation * deviation
        sums[0, j], sums[1, j] = first, second
