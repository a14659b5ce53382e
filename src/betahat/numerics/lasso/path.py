"""Walk down a grid of λ, each solution starting from the one before, and certify each."""

import math
from dataclasses import replace

import numpy as np

from betahat.array_types import Bools, Floats, Ints
from betahat.numerics.columns import Columns
from betahat.numerics.lasso.active_set import ActiveSet
from betahat.numerics.lasso.certificate import LAST_DIGIT, Tolerance
from betahat.numerics.lasso.descent import Descent
from betahat.numerics.lasso.methods import SolvedBatch, WorkingSetSolver
from betahat.numerics.lasso.problems import ColumnProblem, ScaledProblem, problem_of
from betahat.numerics.lasso.screening import Screen
from betahat.numerics.lasso.variables import FORGIVEN
from betahat.numerics.moments import ColumnMoments
from betahat.numerics.penalty import DEFAULT_TOL, ImpreciseError, PathSegment, Penalty, Solutions
from betahat.runtime.blas_threads import single_threaded_blas
from betahat.runtime.parallel import check_cancelled

# Coefficients lose about this factor of float64's precision before double-double takes over.
# Wide paths end near a singular support as a rule, and exact moments cost them far more.
_INFLATION_LIMIT = {ColumnMoments: 1e6, Columns: 3e7}
_LEAST_L1_RATIO = 1e-3
_BATCH = 16  # values of λ that share a pass over X
_CROWDED_BATCH = 12  # looking less far ahead takes on fewer idle columns, which are now dear
_CROWDED = 600
# A rough fit's KKT residuals may be this share of the noise that sampling puts in a gradient.
_ROUGH_SHARE = 3e-3


class _Walk:
    """The way down a falling grid on the scaled problem, a batch of λ at a time."""

    def __init__(self, problem: ScaledProblem, exact: bool = False, factor: bool = False) -> None:
        self.problem, self.solver = problem, WorkingSetSolver(problem, exact, factor)
        self._screen = Screen(problem) if isinstance(problem, ColumnProblem) else None
        self._batch = 2 * _BATCH  # little happens at first
        l1 = problem.penalty.l1
        with np.errstate(all="ignore"):
            top = (np.abs(problem.all_cross) / l1).max(where=l1 > 0, initial=0.0)
        self._lam = min(float(top), 1e300)  # where the walk stands

    def start_from(self, start: PathSegment) -> None:
        """Stand at the last of these solutions, with the ones before it for the trend."""
        problem, (columns, solutions) = self.problem, start.ending()
        lams, coef = solutions.lams, np.zeros((len(solutions.lams), len(problem.all_cross)))
        coef[:, columns] = problem.units.scaled(solutions.coef, columns)
        self.solver.start, self._lam, self._batch = coef[-1].copy(), lams[-1], _CROWDED_BATCH
        if self._screen is not None:
            self._screen.take(np.flatnonzero(coef.any(axis=0)))
            self._screen.count_valid(coef[:, problem.working], lams, np.zeros(len(lams)))

    def solve(self, lams: Floats, tolerance: Tolerance, seek_ties: bool = True) -> SolvedBatch:
        """Solve at `lams`, in any order, on the working set that they turn out to need."""
        grid, places = _with_stepping_stones(self._lam, lams)
        screen, self._lam, batches = self._screen, grid[-1], []
        if screen is not None:
            screen.take_necessary(grid)
        if screen is None or (screen.is_complete and self.solver.stays_factored):
            return self.solver.solve(grid, tolerance, seek_ties).take(places)
        while len(grid):
            check_cancelled()
            some = grid[: self._batch]
            screen.take_likely(some[-1], *self.solver.intake())
            batch = self.solver.solve(some, tolerance, seek_ties)
            valid = screen.count_valid(batch.found.coef, some, batch.found.noise)
            batches.append(batch.take(slice(valid)))
            grid, self._batch = grid[valid:], self._next_batch(len(some), valid)
        return SolvedBatch.joined(batches).take(places)

    def _next_batch(self, tried: int, valid: int) -> int:
        if not isinstance(self.solver.method, ActiveSet):
            return _BATCH
        most = _CROWDED_BATCH if len(self.problem.working) > _CROWDED else _BATCH
        return min(most, 2 * self._batch) if valid else max(1, tried // 2)


def _with_stepping_stones(top: float, lams: Floats) -> tuple[Floats, Ints]:
    """Return a grid that falls from `top` through `lams` with no long jump, and their places."""
    if lams[0] >= top / 2 and ((lams[1:] < lams[:-1]) & (lams[1:] >= lams[:-1] / 2)).all():
        return lams.copy(), np.arange(len(lams))
    grid: list[float] = []
    places, above = {}, top
    for lam in sorted(set(lams.tolist()), reverse=True):
        if 0 < lam < 0.5 * above:  # two stones for each halving, over five decades at most
            count = min(int(2 * (math.log2(above) - math.log2(lam))), 20)
            ratio = max(lam / above, 1e-5) ** (1 / count)
            grid += [above * ratio**k for k in range(1, count)]
        places[lam], above = len(grid), min(lam, above)
        grid.append(lam)
    return np.array(grid), np.array([places[lam] for lam in lams.tolist()])


class LassoFollower:
    """A path that is solved some values of λ at a time, each call going on from the last.

    Solutions whose support's inflation passes `limit` are found again from double-double
    cross-products. If `data` is moments that lack them, ImpreciseError is raised. With `rough`,
    descent stops once its error is slight beside the noise of sampling.
    """

    def __init__(
        self,
        data: ColumnMoments | Columns,
        penalty: Penalty,
        tol: float,
        limit: float,
        start: PathSegment | None = None,
        rough: bool = False,
    ) -> None:
        self._exact_data = data if isinstance(data, Columns) or data.exact else None
        self._penalty, self._limit, self._is_rough = penalty, limit, rough
        self._rough = Tolerance(tol, _ROUGH_SHARE / data.n**0.5)
        self._tolerance = self._rough if rough else Tolerance(tol)
        self._walk = _Walk(problem_of(data, penalty))
        if start is not None:
            self._walk.start_from(start)

    @property
    def nbytes(self) -> int:
        return self._walk.problem.nbytes + self._walk.solver.method.nbytes

    def advance(self, lams: Floats) -> PathSegment:
        problem = self._walk.problem
        if self._is_rough:  # a tie then matters only as a sign that float64 is too coarse
            seek_ties = bool(problem.penalty.nearly_free(lams.min(), problem.total).any())
            batch = self._walk.solve(lams, self._rough, seek_ties)
        elif len(lams) == 1 and self._tolerance.tol <= DEFAULT_TOL:
            batch = self._single_fit(lams)
        else:
            batch = self._walk.solve(lams, self._tolerance)
        segment, doubt = self._segment(self._walk, batch, lams), self._in_doubt(batch, lams)
        if not doubt.any():
            return segment
        if self._exact_data is None:
            raise ImpreciseError
        again = _Walk(problem_of(self._exact_data, self._penalty), exact=True)
        exact = self._segment(again, again.solve(lams[doubt], self._tolerance), lams[doubt])
        return segment.overwritten(doubt, exact)

    def _single_fit(self, lam: Floats) -> SolvedBatch:
        """Descent comes roughly, and goes on to the last digit. The other methods are exact.

        If descent finds many solutions, the active set has the rule to choose by.
        """
        batch, solver = self._walk.solve(lam, self._rough), self._walk.solver
        if isinstance(solver.method, Descent):
            batch = self._walk.solve(lam, LAST_DIGIT)
        if isinstance(solver.method, Descent) and solver.method.found_many and solver.can_factor:
            assert self._exact_data is not None
            self._walk = _Walk(problem_of(self._exact_data, self._penalty), factor=True)
            batch = self._walk.solve(lam, self._tolerance)
        return batch

    def _segment(self, walk: _Walk, batch: SolvedBatch, lams: Floats) -> PathSegment:
        problem, (found, proof) = walk.problem, batch
        intercept, slopes = problem.units.unscaled(found.coef, problem.working)
        solutions = Solutions(
            lams=lams.copy(),
            intercept=intercept,
            coef=slopes,
            r2=1 - proof.rss / (problem.total or np.nan),
            df=np.full(len(lams), np.nan),
            gap=proof.gap,
            certified=self._tolerance.accepts(proof, problem.total),
            unique=found.unique,
        )
        return PathSegment(problem.working, solutions)

    def _in_doubt(self, batch: SolvedBatch, lams: Floats) -> Bools:
        """Say where float64 cross-products may not have been enough.

        That is where the support is ill-conditioned, and where a column was taken to depend on the
        others while no penalty keeps it from making use of whatever sets it apart.
        """
        problem, (found, proof) = self._walk.problem, batch
        if not self._walk.solver.can_factor:
            return np.zeros(len(lams), bool)
        doubt = ~((found.inflation <= self._limit) & self._tolerance.accepts(proof, problem.total))
        tied = np.flatnonzero(~found.unique & (proof.rss > 1e-12 * problem.total))
        penalty, working = problem.penalty, problem.working
        for at in tied[np.argsort(lams[tied])]:
            free, coef = penalty.nearly_free(lams[at], problem.total)[working], found.coef[at]
            if not free.any():
                break
            held = (coef == 0) | (coef == penalty.lower[working]) | (coef == penalty.upper[working])
            doubt[at] |= (free & held).any()
        return doubt


@single_threaded_blas()
def solve_path(
    data: ColumnMoments | Columns, penalty: Penalty, lams: Floats, tol: float = DEFAULT_TOL
) -> Solutions:
    """Minimise the objective of `numerics.penalty` at each λ, in any order. `df` is left NaN.

    Raises ImpreciseError if that takes exact moments and `data` is rounded ones.
    """
    follower = LassoFollower(data, penalty, tol, _INFLATION_LIMIT[type(data)])
    return follower.advance(np.asarray(lams, np.float64)).widened(len(penalty.factor))


@single_threaded_blas()
def lambda_max(data: ColumnMoments | Columns, penalty: Penalty) -> float:
    """Return the least λ that holds every penalised coefficient at its feasible value nearest 0.

    That is 0.0 if they stay there at any λ. A smaller α counts as 1e-3, to keep it finite.
    """
    problem = problem_of(data, replace(penalty, l1_ratio=max(penalty.l1_ratio, _LEAST_L1_RATIO)))
    scaled = problem.penalty
    start, penalised = scaled.nearest_zero(), scaled.l1 > 0
    gradient, noise = problem.all_cross, FORGIVEN * problem.total**0.5
    if start.any() or (scaled.lower < scaled.upper)[~penalised].any():
        lower, upper = (np.where(penalised, start, bound) for bound in (scaled.lower, scaled.upper))
        problem.penalty = scaled._replace(lower=lower, upper=upper)
        found = _Walk(problem).solve(np.zeros(1), Tolerance(1e-12)).found
        gradient, noise = found.gradient[0], found.noise[0]
        if isinstance(problem, ColumnProblem):
            gradient = problem.all_gradients(found.coef[0])
    room = np.where(gradient > 0, scaled.upper > start, scaled.lower < start)
    pulled = penalised & room & (np.abs(gradient) > noise)
    resistance = (scaled.l1 + scaled.l2 * np.abs(start))[pulled]
    return float(np.max(np.abs(gradient[pulled]) / resistance, initial=0.0))
