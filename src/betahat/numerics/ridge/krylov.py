"""Ridge on large sparse data, from products with X and Xᵀ alone."""

from dataclasses import replace

import numpy as np

from betahat.array_types import Floats
from betahat.numerics.columns import Columns
from betahat.numerics.penalty import Penalty, Solutions
from betahat.numerics.ridge.spectrum import GRID_POINTS, Scaling
from betahat.numerics.ridge.tridiagonal import Lanczos
from betahat.numerics.ridge.wide import WideProblem
from betahat.runtime.blas_threads import single_threaded_blas

LEAST_SIDE = 1000  # with no more rows or columns than this, a decomposition is quick
_MOST_SPREAD = 1e3  # of the largest column over the median one, whose digits it would drown
_MOST_CONDITION = 1e12
_CERTAIN = 1e-9  # the relative error of the coefficients that a returned fit must prove


def pays(n: int, p: int, entries: int) -> bool:
    """Whether some hundred passes over the entries cost less than a decomposition."""
    side = min(n, p)
    return side > LEAST_SIDE and entries < min(side**3 / 1000, 2**32)


def suits(columns: Columns, penalty: Penalty) -> bool:
    """Whether these columns are sparse, large and even enough to be solved by iteration."""
    if not columns.sparse or not pays(columns.n, columns.p, columns.X.nnz):
        return False
    scaling = Scaling.of(np.append(columns.mean, 0.0), np.append(columns.sd, 0.0), penalty)
    sizes = scaling.size[scaling.shrunk]
    return bool(len(sizes) and sizes.max() <= _MOST_SPREAD * np.median(sizes))


class KrylovRidge:
    """Lanczos' iteration on the smaller of ZᵀZ and ZZᵀ, with what is free projected out."""

    @single_threaded_blas()
    def __init__(self, columns: Columns, penalty: Penalty) -> None:
        self._problem = problem = WideProblem.of(columns, penalty)
        self._Z = Z = problem.sparse_columns()
        self._Zt = Zt = Z.T
        self._y = y = problem.projected(problem.y.copy())
        self._by_rows = Z.shape[0] <= Z.shape[1]
        ZtQ = Zt @ problem.Q
        if self._by_rows:
            self._lanczos = Lanczos(Zt, problem.Q.T, (Z @ ZtQ).T, y)
        else:
            self._lanczos = Lanczos(Z.tocsr(), ZtQ.T, ZtQ.T, Zt @ y)

    @property
    def nbytes(self) -> int:
        return self._lanczos.nbytes + 3 * int(self._Z.data.nbytes)

    def grid(self) -> Floats:
        """Return values of λ from full shrinkage to far below the size of a typical column."""
        scaling = self._problem.scaling
        top = max(self._lanczos.largest_eigenvalue(), scaling.largest**2)
        bottom = max(1e-6 * np.median(scaling.size[scaling.shrunk]) ** 2, top / _MOST_CONDITION)
        return np.geomspace(1e3 * top, bottom, GRID_POINTS)

    def rough_solutions(self, lams: Floats, tol: float) -> Solutions | None:
        """Return only the intercepts and coefficients; None if the iteration is too slow."""
        coef = self._solve(lams, tol)
        unknown = np.full(len(lams), np.nan)
        return None if coef is None else self._problem.finished(lams, coef, unknown, unknown)

    @single_threaded_blas()
    def solutions(self, lams: Floats) -> Solutions | None:
        """Return fits whose gradients prove their digits, or None. Their df is left unknown."""
        coef = self._solve(lams, _CERTAIN / 100)
        if coef is None:
            return None
        unexplained, gap = np.empty(len(lams)), np.empty(len(lams))
        for i, (lam, b) in enumerate(zip(lams, coef, strict=True)):
            residuals = self._y - self._problem.projected(self._Z @ b)
            gradient = np.linalg.norm(self._Zt @ residuals - lam * b)
            if not gradient <= _CERTAIN * lam * np.linalg.norm(b):
                return None
            unexplained[i], gap[i] = residuals @ residuals, gradient**2 / lam
        found = self._problem.finished(lams, coef, unexplained, np.full(len(lams), np.nan))
        return replace(found, gap=gap)

    def _solve(self, lams: Floats, tol: float) -> Floats | None:
        if lams.min() * _MOST_CONDITION < self._problem.scaling.largest**2:
            return None
        found = self._lanczos.solve(lams, tol)
        if found is None or not self._by_rows:
            return found
        return np.ascontiguousarray((self._Zt @ self._problem.projected(found).T).T)
