"""The relaxed lasso: least squares on each solution's support (Meinshausen 2007, with φ = 0)."""

import math
from dataclasses import dataclass, replace

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.errors import BetahatError
from betahat.limits import MOMENT_COLUMNS
from betahat.numerics import least_squares
from betahat.numerics.columns import Columns
from betahat.numerics.kernel import ZERO, Matrix, MatrixIn, Vector, VectorIn, kernel
from betahat.numerics.lasso import cholesky
from betahat.numerics.lasso.problems import ColumnProblem, problem_of
from betahat.numerics.least_squares import LeastSquares
from betahat.numerics.moments import ColumnMoments
from betahat.numerics.penalty import ImpreciseError, PathFollower, PathSegment, Penalty, Solutions
from betahat.numerics.ridge.spectrum import TUNING_CONDITION
from betahat.runtime.blas_threads import single_threaded_blas

_PATH_INFLATION = 1e6  # a path's coefficients may lose this factor of float64's precision
_DEPENDENT = 1e-12  # a column with no more of its sum of squares left adds nothing to the others
_CHEAP_COLUMNS = 150  # among so few, the rank rule of least squares itself decides dependence


@dataclass(frozen=True)
class RelaxedFollower:
    """Follows the lasso's path, and gives least squares on each support in its place."""

    lasso: PathFollower
    data: ColumnMoments | Columns
    penalty: Penalty

    @property
    def nbytes(self) -> int:
        kept = self.data.cross.nbytes if isinstance(self.data, ColumnMoments) else 0
        return self.lasso.nbytes + kept

    def advance(self, lams: Floats) -> PathSegment:
        segment = self.lasso.advance(lams)
        assert isinstance(segment, PathSegment)
        return _refitted(self.data, self.penalty, segment, TUNING_CONDITION)


@single_threaded_blas()
def refit(data: ColumnMoments | Columns, penalty: Penalty, lasso: Solutions) -> Solutions:
    """Return least squares on the support of each of the lasso's solutions, with its certificate.

    A single one is as accurate as any least-squares fit. A column that depends on the others of
    its support gets 0. Raises ImpreciseError if this takes exact moments.
    """
    p = len(penalty.factor)
    limit = _PATH_INFLATION if len(lasso.lams) > 1 else 0.0
    return _refitted(data, penalty, PathSegment(np.arange(p), lasso), limit).widened(p)


def _refitted(
    data: ColumnMoments | Columns, penalty: Penalty, segment: PathSegment, limit: float
) -> PathSegment:
    """Solve from float64 cross-products, and again wherever their inflation passes `limit`."""
    lasso, problem = segment.solutions, problem_of(data, penalty)
    used = np.flatnonzero(lasso.coef.any(axis=0))
    if len(used) > MOMENT_COLUMNS:
        raise BetahatError(
            f"The lasso selects {len(used):,} columns, and relax=True can refit at most "
            f"{MOMENT_COLUMNS:,}. Give a larger lam, or lams that stop sooner."
        )
    if isinstance(problem, ColumnProblem):
        problem.grow(segment.columns[used])
        places = np.arange(len(used))
    else:
        places = segment.columns[used]
    coef = np.zeros((len(lasso.lams), len(problem.working)))
    coef[:, places] = lasso.coef[:, used]
    supports, sizes = coef != 0, np.count_nonzero(coef, axis=1)
    gram, cross = problem.normal_equations(exact=False)
    most = min(int(sizes.max()), data.n - penalty.intercept)
    inflation = np.zeros(len(coef))
    _solve_each(gram[0], cross[0], most, coef, inflation)
    r2 = np.minimum(coef @ cross[0] / (problem.total or np.nan), 1.0)
    intercept, coef = problem.units.unscaled(coef, problem.working)

    has_dependent = np.count_nonzero(coef, axis=1) < sizes
    solved: dict[bytes, LeastSquares] = {}
    for at in np.flatnonzero(~(inflation <= limit) | (has_dependent & (sizes <= _CHEAP_COLUMNS))):
        support, key = np.flatnonzero(supports[at]), supports[at].tobytes()
        support = support[np.argsort(problem.working[support])]
        if key not in solved:  # only the last is kept, since each holds its moments
            solved = {key: _accurately(data, problem.working[support], penalty.intercept)}
        fit = solved[key]
        intercept[at], coef[at, support], r2[at] = fit.coef[0], fit.coef[1:], fit.r2
    df = np.count_nonzero(coef, axis=1).astype(np.float64)
    unique = lasso.unique & (df == sizes)
    solutions = replace(lasso, intercept=intercept, coef=coef, r2=r2, df=df, unique=unique)
    return PathSegment(problem.working, solutions)


def _accurately(data: ColumnMoments | Columns, support: Ints, intercept: bool) -> LeastSquares:
    if isinstance(data, Columns):
        return least_squares.solve(data.moments(support, exact=True), intercept)
    fit = least_squares.solve(data.take(np.append(support, data.width - 1)), intercept)
    if not (data.exact or (fit.kept.all() and fit.is_accurate())):
        raise ImpreciseError
    return fit


@kernel()
def _solve_each(
    gram: MatrixIn, cross: VectorIn, most: int, coef: Matrix, inflation: Vector
) -> None:
    """Overwrite each row of `coef` with least squares on its nonzero entries, of rank ≤ `most`.

    Neighbouring supports differ little, so one Cholesky factor gains and loses columns, at a cost
    of O(k²) for each. `inflation` gets an estimate of the trace of each inverse.
    """
    factor, order = np.empty(cholesky.row_start(most)), np.empty(most, np.int64)
    first, second = np.empty(most), np.empty(most)
    is_factored = np.zeros(len(cross), np.bool_)
    size = ZERO
    for at in range(len(coef)):
        row = coef[at]
        for position in range(size - 1, -1, -1):
            if row[order[position]] == 0:
                cholesky.remove(factor, size, position, first, second)
                is_factored[order[position]] = False
                size -= 1
                for i in range(position, size):
                    order[i] = order[i + 1]
        for j in range(len(row)):
            if row[j] != 0 and not is_factored[j] and size < most:
                new = factor[cholesky.row_start(size) :]
                for i in range(size):
                    new[i] = gram[j, order[i]]
                cholesky.forward(factor, ZERO, size, new)
                left = gram[j, j] - cholesky.dot(new, new, size)
                if left > _DEPENDENT * gram[j, j]:
                    new[size], order[size], is_factored[j] = math.sqrt(left), j, True
                    size += 1
            row[j] = 0.0
        for i in range(size):
            first[i] = cross[order[i]]
        cholesky.solve(factor, ZERO, size, first)
        for i in range(size):
            row[order[i]] = first[i]
        inflation[at] = cholesky.inverse_trace(factor, ZERO, size, second)
