"""Rows in coordinates where the design is orthonormal.

With T the fit's whitener, a row x of weight w becomes z = √w·[1, x]·T. Its leverage is ‖z‖², and
a sandwich covariance is T·(Σ rᵢ²zᵢzᵢᵀ)·Tᵀ. Errors grow like κ(X), where XᵀX would square it.
"""

import math
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from betahat.array_types import Floats, Ints
from betahat.inference.row_algebra import Rows, quadratic_forms, rows_times
from betahat.matrices import Mixed
from betahat.numerics.kernel import Matrix, StridedMatrixIn, VectorIn, kernel
from betahat.numerics.least_squares import LeastSquares
from betahat.numerics.products.gathering import centre_and_transpose
from betahat.runtime.caching import cached_property

_TILE_VALUES = 2**16
# Sparse columns skip the whitening, which squares their share of κ; past this they are not spared.
_SPARSE_INFLATION = 1e6


class Whitening:
    """Turns rows into z, and into √w times their residuals over `unit`."""

    def __init__(self, solution: LeastSquares) -> None:
        self.solution = solution
        self.unit = solution.residual_norm or 1.0
        self._mean, self._mean_low = solution.moments.mean_parts

    @property
    def tile_rows(self) -> int:
        return max(_TILE_VALUES // len(self._mean), 512)

    def rows(self, X: Any, y: Floats | None, w: Floats | None) -> tuple[Rows, Floats]:
        dense = X.to_sparse().toarray() if isinstance(X, Mixed) else X
        found = self._product.dot(self._centred(dense, self._mean[:-1], y))
        if w is not None:
            found *= np.sqrt(w)
        return found[:-1].T, found[-1]

    def leverage(self, Z: Rows) -> Floats:
        return quadratic_forms(Z, None)

    def from_orthonormal(self, inner: Floats) -> Floats:
        """Return the matrix whose quadratic form in `rows` is that of `inner` in z."""
        return inner

    def to_orthonormal(self, products: Floats) -> Floats:
        """Turn cross-products of `rows` into those of z."""
        return products

    def finish_times(self, matrix: Floats) -> Floats:
        """Return the matrix that gives from `rows` what `matrix` gives from z."""
        return matrix

    @cached_property
    def _product(self) -> Floats:
        return self._product_of(slice(len(self._mean) - 1), self.solution.whitener[1:])

    def _centred(self, X: Floats, mean: Floats, y: Floats | None) -> Floats:
        centred = np.empty((len(mean) + 2, len(X)))
        centred[0] = 1.0
        centre_and_transpose(X, mean, centred[1:-1])
        np.subtract(self._mean[-1] if y is None else y, self._mean[-1], out=centred[-1])
        return centred

    def _product_of(self, columns: Any, slopes: Floats) -> Floats:
        """Return what turns centred [1, columns, y] into coordinates, then the residual."""
        solution, low = self.solution, self._mean_low
        product = np.zeros((slopes.shape[1] + 1, len(slopes) + 2))
        of_ones = solution.intercept / math.sqrt(solution.moments.weight)
        coef = solution.coef[1:][columns]
        _fill_product(slopes, coef, low[columns], low[-1], of_ones, self.unit, product)
        return product


class SparseWhitening(Whitening):
    """Whitens the dense columns among themselves and only rescales the sparse ones.

    Its rows stay sparse, and one p × p matrix, `finish`, takes sums of them the rest of the way.
    """

    def __init__(self, solution: LeastSquares, dense_at: Ints, sparse_at: Ints) -> None:
        super().__init__(solution)
        T, kept, first = solution.whitener[1:], solution.kept[:-1], int(solution.intercept)
        self._dense_at = dense_at
        self._sparse_kept = np.flatnonzero(kept[sparse_at])
        self._sparse_coef = solution.coef[1:][sparse_at] / self.unit
        dense, sparse = dense_at[kept[dense_at]], sparse_at[self._sparse_kept]
        self._sparse_norms = solution.column_norms[1:][sparse]

        R = np.linalg.qr(solution.coordinates[first:, dense], mode="r")
        slopes = np.zeros((len(dense_at), first + len(dense)))
        slopes[kept[dense_at], first:] = solve_triangular(R, np.eye(len(R)))
        self._product = self._product_of(dense_at, slopes)
        self._product[-1, 0] += self._mean[sparse_at] @ self._sparse_coef

        of_ones = -(self._mean[sparse] @ T[sparse]) * math.sqrt(solution.moments.weight)
        of_ones[:first] = 1.0
        of_sparse = T[sparse] * self._sparse_norms[:, None]
        self.finish = np.vstack((of_ones[None][:first], R @ T[dense], of_sparse))
        self.inflation = np.einsum("ij,ij->i", of_sparse, of_sparse).max(initial=0)

    @property
    def tile_rows(self) -> int:
        return 2**62  # a tile's p × p result is dear, and its rows are cheap

    def rows(self, X: Any, y: Floats | None, w: Floats | None) -> tuple[Rows, Floats]:
        found = self._product @ self._centred(X.dense, self._mean[self._dense_at], y)
        residual = found[-1] - X.sparse @ self._sparse_coef
        sparse = X.sparse[:, self._sparse_kept]
        sparse.data = sparse.data / self._sparse_norms[sparse.indices]
        width = len(found) - 1
        Z = Mixed(found[:-1].T, sparse, np.arange(width), width + np.arange(sparse.shape[1]))
        return (Z, residual) if w is None else (rows_times(Z, np.sqrt(w)), residual * np.sqrt(w))

    def leverage(self, Z: Rows) -> Floats:
        return quadratic_forms(Z, self._inverse_gram)

    def from_orthonormal(self, inner: Floats) -> Floats:
        return self.finish @ inner @ self.finish.T

    def to_orthonormal(self, products: Floats) -> Floats:
        return self.finish.T @ products @ self.finish

    def finish_times(self, matrix: Floats) -> Floats:
        return self.finish @ matrix

    @cached_property
    def _inverse_gram(self) -> Floats:
        return self.finish @ self.finish.T


@kernel()
def _fill_product(
    slopes: StridedMatrixIn,
    coef: VectorIn,
    mean_low: VectorIn,
    y_low: float,
    of_ones: float,
    unit: float,
    product: Matrix,
) -> None:
    """With an intercept, the ones also take off the low parts of the means."""
    last = len(product) - 1
    for i in range(last + 1):
        for j in range(len(coef)):
            product[i, 1 + j] = slopes[j, i] if i < last else -coef[j] / unit
            product[i, 0] -= product[i, 1 + j] * mean_low[j] if of_ones else 0.0
    product[last, -1] = 1 / unit
    if of_ones:
        product[0, 0] = of_ones
        product[last, 0] -= y_low / unit


def whitening_for(solution: LeastSquares, layout: tuple[Ints, Ints] | None) -> Whitening:
    """`layout` is where the dense and the sparse columns stand, or None if all are dense."""
    if layout is not None:
        p = len(solution.kept) - 1
        sparse = SparseWhitening(solution, *(at[at < p] for at in layout))
        if sparse.inflation <= _SPARSE_INFLATION:
            return sparse
    return Whitening(solution)
