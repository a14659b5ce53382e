"""Walk down a grid of λ, each solution starting from the one before, and certify each."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from betahat.array_types import Bools, Floats, Ints
from betahat.numerics.columns import Columns
from betahat.numerics.lasso.active_set import ActiveSet
from betahat.numerics.lasso.certificate import Candidates, Certificate, certify
from betahat.numerics.lasso.descent import Descent
from betahat.numerics.lasso.problems import ColumnProblem, ScaledProblem, problem_of
from betahat.numerics.lasso.screening import Screen
from betahat.numerics.lasso.variables import FORGIVEN
from betahat.numerics.moments import Moments
from betahat.numerics.penalty import ImpreciseError, PathSegment, Penalty, Solutions
from betahat.runtime.blas_threads import single_threaded_blas
from betahat.runtime.parallel import check_cancelled

DEFAULT_TOL = 1e-9
LARGEST_GRAM = 8000  # a working set of more columns is never factored
# Coefficients lose about this factor of float64's precision before double-double takes over.
# Wide paths end near a singular support as a rule, and exact moments cost them far more.
_INFLATION_LIMIT = {Moments: 1e6, Columns: 3e7}
_LEAST_L1_RATIO = 1e-3
_BATCH = 16  # values of λ that share a pass over X
_CROWDED_BATCH = 12  # looking less far ahead takes on fewer idle columns, which are now dear
_CROWDED = 600
_LEAST_SWEPT = 500  # a smaller working set is always factored
_SWEEPS = (500, 20_000)  # the least and the most that descent is allowed


class _Batch(NamedTuple):
    """The solutions at some consecutive values of λ."""

    found: Candidates
    certificate: Certificate

    def take(self, rows: slice | Ints) -> "_Batch":
        found = Candidates._make(each[rows] for each in self.found)
        return _Batch(found, Certificate._make(each[rows] for each in self.certificate))


class _Walk:
    """The way down a falling grid on the scaled problem.

    It starts with the active-set method, turns to descent when that looks cheaper, and turns
    back for good if descent crawls.
    """

    def __init__(self, problem: ScaledProblem, tol: float, exact: bool) -> None:
        self.problem, self._tol, self._exact = problem, tol, exact
        self._screen = Screen(problem) if isinstance(problem, ColumnProblem) else None
        self._start = np.zeros(len(problem.all_cross))
        self.method: ActiveSet | Descent = ActiveSet(problem, exact)
        self._must_factor = exact
        self._batch = 2 * _BATCH  # little happens at first
        l1 = problem.penalty.l1
        with np.errstate(all="ignore"):
            top = (np.abs(problem.all_cross) / l1).max(where=l1 > 0, initial=0.0)
        self._lam = min(float(top), 1e300)  # where the walk stands

    def start_from(self, start: PathSegment) -> None:
        """Stand at the last of these solutions, with the ones before it for the trend."""
        problem, (columns, solutions) = self.problem, start.ending()
        lams, coef = solutions.lams, np.zeros((len(solutions.lams), len(self._start)))
        coef[:, columns] = problem.units.scaled(solutions.coef, columns)
        self._start, self._lam, self._batch = coef[-1].copy(), lams[-1], _CROWDED_BATCH
        if self._screen is not None:
            self._screen.take(np.flatnonzero(coef.any(axis=0)))
            self._screen.count_valid(coef[:, problem.working], lams, np.zeros(len(lams)))

    def solve(self, lams: Floats, refined: bool = False) -> _Batch:
        """Solve at `lams`, in any order, on the working set that they turn out to need.

        With `refined`, a single λ gets all the digits of the active set from descent too.
        """
        grid, places = _with_stepping_stones(self._lam, lams)
        batches = list(self._batches(grid))
        self._lam, method = grid[-1], self.method
        if refined and isinstance(method, Descent):
            return self._refined(method, lams)
        if len(batches) == 1:
            return batches[0].take(places)
        coef, done = np.zeros((len(grid), len(self.problem.working))), 0
        for found, _ in batches:
            coef[done : done + len(found.coef), : found.coef.shape[1]] = found.coef
            done += len(found.coef)
        founds, certificates = zip(*batches, strict=True)
        _, _, *rest = zip(*founds, strict=True)
        found = Candidates(coef, np.zeros((len(grid), 0)), *map(np.concatenate, rest))
        certificate = Certificate._make(map(np.concatenate, zip(*certificates, strict=True)))
        return _Batch(found, certificate).take(places)

    def _batches(self, lams: Floats) -> Iterator[_Batch]:
        screen = self._screen
        if screen is None:
            yield self._on_working_set(lams)
            return
        screen.take_necessary(lams[-1])
        while len(lams):
            check_cancelled()
            some = lams[: self._batch]
            screen.take_likely(some[-1], *self._intake())
            batch = self._on_working_set(some)
            valid = screen.count_valid(batch.found.coef, some, batch.found.noise)
            if valid:
                yield batch.take(slice(valid))
            lams = lams[valid:]
            crowded = len(self.problem.working) > _CROWDED and isinstance(self.method, ActiveSet)
            most = _CROWDED_BATCH if crowded else _BATCH
            self._batch = min(most, 2 * self._batch) if valid else max(1, len(some) // 2)

    def _intake(self) -> tuple[float, int]:
        """Return the score from which a column is worth taking on, and how many at most.

        An idle column costs descent next to nothing, but costs a Gram matrix a row.
        """
        if isinstance(self.problem, ColumnProblem) and self.problem.data.sparse:
            return 0.8, 700 + 4 * self._support()
        return 0.97, 200 + self._support()

    def _support(self) -> int:
        coef = self.method.variables["coef"]
        return int(np.count_nonzero(coef if len(coef) else self._start))

    def _on_working_set(self, lams: Floats) -> _Batch:
        problem = self.problem
        if isinstance(problem, ColumnProblem):
            # Descent cannot tell a dependent column from an idle one, and at λ = 0 that matters.
            self._must_factor |= bool(lams[-1] == 0)
            self._choose_method(problem)
        method = self.method
        new = problem.working[len(method.variables) :]
        method.extend(problem.penalty.variables(new, self._start))
        if isinstance(method, ActiveSet):
            return self._certified(method.solve(lams), lams)
        batch = self._certified(method.solve(lams, self._most_sweeps()), lams)
        if batch.certificate.within(self._tol).all() or len(problem.working) > LARGEST_GRAM:
            return batch
        self._must_factor = True
        return self._on_working_set(lams)

    def _refined(self, descent: Descent, lams: Floats) -> _Batch:
        """Where descent finds many solutions, the active set chooses among them by its rule."""
        found, alone = descent.refine(self._most_sweeps())
        if not alone and len(self.problem.working) <= LARGEST_GRAM:
            self._must_factor = True
            return self.solve(lams)
        return self._certified(found._replace(unique=found.unique & alone), lams)

    def _certified(self, found: Candidates, lams: Floats) -> _Batch:
        problem = self.problem
        return _Batch(
            found, certify(self.method.variables, problem.cross, problem.total, lams, found)
        )

    def _most_sweeps(self) -> int:
        """Return about as many sweeps as cost what a Gram matrix and its factor would."""
        problem, (least, most) = self.problem, _SWEEPS
        assert isinstance(problem, ColumnProblem)
        m = len(problem.working)
        if m > LARGEST_GRAM:
            return most
        factoring = 10 * m**2 + self._support() ** 3 // 20
        return min(max(factoring // (4 * problem.block.entries + 1), least), most)

    def _choose_method(self, problem: ColumnProblem) -> None:
        """A solve costs k², and a sweep the k moving columns' nonzeros."""
        m, descending = len(problem.working), isinstance(self.method, Descent)
        expected = max(self._support(), m // 2 if problem.data.sparse else 0)
        cheaper = m > _LEAST_SWEPT and expected > 4 * problem.block.entries / m
        descend = m > LARGEST_GRAM or ((cheaper or descending) and not self._must_factor)
        if descend != descending:
            coef = self.method.variables["coef"]
            self._start[problem.working[: len(coef)]] = coef
            self.method = (
                Descent(problem, self._tol) if descend else ActiveSet(problem, self._exact)
            )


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
    cross-products. If `data` is moments that lack them, ImpreciseError is raised.
    """

    def __init__(
        self,
        data: Moments | Columns,
        penalty: Penalty,
        tol: float,
        limit: float,
        start: PathSegment | None = None,
    ) -> None:
        self._exact_data = data if isinstance(data, Columns) or data.exact else None
        self._penalty, self._tol, self._limit = penalty, tol, limit
        self._walk = _Walk(problem_of(data, penalty), tol, exact=False)
        if start is not None:
            self._walk.start_from(start)

    @property
    def nbytes(self) -> int:
        return self._walk.problem.nbytes + self._walk.method.nbytes

    def advance(self, lams: Floats) -> PathSegment:
        problem = self._walk.problem
        batch = self._walk.solve(lams, refined=len(lams) == 1 and self._tol <= DEFAULT_TOL)
        segment, doubt = self._segment(problem, batch, lams), self._in_doubt(batch, lams)
        if not doubt.any():
            return segment
        if self._exact_data is None:
            raise ImpreciseError
        again = _Walk(problem_of(self._exact_data, self._penalty), self._tol, exact=True)
        exact = self._segment(again.problem, again.solve(lams[doubt]), lams[doubt])
        return segment.overwritten(doubt, exact)

    def _segment(self, problem: ScaledProblem, batch: _Batch, lams: Floats) -> PathSegment:
        found, proof = batch
        intercept, slopes = problem.units.unscaled(found.coef, problem.working)
        df = np.full(len(lams), np.nan)
        r2 = 1 - proof.rss / (problem.total or np.nan)
        certified = proof.within(self._tol)
        solutions = Solutions(
            lams.copy(), intercept, slopes, r2, df, proof.gap, certified, found.unique
        )
        return PathSegment(problem.working, solutions)

    def _in_doubt(self, batch: _Batch, lams: Floats) -> Bools:
        """Say where float64 cross-products may not have been enough.

        That is where the support is ill-conditioned, and where a column was taken to depend on the
        others while no penalty keeps it from making use of whatever sets it apart.
        """
        problem, (found, proof) = self._walk.problem, batch
        if isinstance(problem, ColumnProblem) and len(problem.working) > LARGEST_GRAM:
            return np.zeros(len(lams), bool)
        doubt = ~((found.inflation <= self._limit) & proof.within(self._tol))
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
    data: Moments | Columns, penalty: Penalty, lams: Floats, tol: float = DEFAULT_TOL
) -> Solutions:
    """Minimise the objective of `numerics.penalty` at each λ, in any order. `df` is left NaN.

    Raises ImpreciseError if that takes exact moments and `data` is rounded ones.
    """
    follower = LassoFollower(data, penalty, tol, _INFLATION_LIMIT[type(data)])
    return follower.advance(np.asarray(lams, np.float64)).widened(len(penalty.factor))


@single_threaded_blas()
def lambda_max(data: Moments | Columns, penalty: Penalty) -> float:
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
        found = _Walk(problem, 1e-12, exact=False).solve(np.zeros(1)).found
        gradient, noise = found.gradient[0], found.noise[0]
        if isinstance(problem, ColumnProblem):
            gradient = problem.all_gradients(found.coef[0])
    room = np.where(gradient > 0, scaled.upper > start, scaled.lower < start)
    pulled = penalised & room & (np.abs(gradient) > noise)
    resistance = (scaled.l1 + scaled.l2 * np.abs(start))[pulled]
    return float(np.max(np.abs(gradient[pulled]) / resistance, initial=0.0))
