"""Certified lasso and elastic-net solutions in the user's units."""

from dataclasses import fields, replace

import numpy as np

from betahat.array_types import Bools, Floats
from betahat.numerics.columns import Columns
from betahat.numerics.lasso.path import in_doubt, walk, with_stepping_stones
from betahat.numerics.lasso.problems import ColumnProblem, GramProblem, Problem, problem_of
from betahat.numerics.lasso.solver import LARGEST_GRAM
from betahat.numerics.lasso.variables import ROUNDING
from betahat.numerics.moments import Moments
from betahat.numerics.penalty import Penalty, Solutions
from betahat.runtime.blas_threads import single_threaded_blas

# Coefficients lose about this factor of float64's precision before double-double takes over.
# Wide paths end near a singular support as a rule, and exact moments cost them far more.
_INFLATION_LIMIT = {Moments: 1e6, Columns: 3e7}
_LEAST_L1_RATIO = 1e-3


@single_threaded_blas()
def solve_path(
    data: Moments | Columns, penalty: Penalty, lams: Floats, tol: float = 1e-9
) -> Solutions:
    """Minimise the objective of `numerics.penalty` at each λ, in any order. `df` is left NaN.

    Solutions that float64 leaves in doubt are found again from double-double cross-products;
    if `data` is moments that lack them, those are uncertified and `needs_exact` is set.
    """
    lams, limit = np.asarray(lams, np.float64), _INFLATION_LIMIT[type(data)]
    solutions, doubt = _solve(problem_of(data, penalty), lams, tol, limit)
    if not doubt.any():
        return solutions
    if isinstance(data, Moments) and not data.exact:
        return replace(solutions, certified=solutions.certified & ~doubt, needs_exact=True)
    precise, _ = _solve(problem_of(data, penalty), lams[doubt], tol, np.inf)
    for name in (each.name for each in fields(Solutions) if each.name != "needs_exact"):
        getattr(solutions, name)[doubt] = getattr(precise, name)
    return solutions


def _solve(problem: Problem, lams: Floats, tol: float, limit: float) -> tuple[Solutions, Bools]:
    """Return the solutions and which are in doubt. No limit to inflation means double-double."""
    grid, places = with_stepping_stones(problem, lams)
    coef = np.zeros((len(lams), len(problem.terms.l1)))
    intercept, r2, gap, df = np.full((4, len(lams)), np.nan)
    certified, unique, doubt = np.zeros((3, len(lams)), bool)
    start = 0
    for stretch in walk(problem, grid, tol, precise=limit == np.inf):
        stop = start + len(stretch.found.coef)
        asked = np.flatnonzero((start <= places) & (places < stop))
        at = places[asked] - start
        intercept[asked], slopes = problem.scaling.unscaled(stretch.found.coef[at], stretch.working)
        coef[asked[:, None], stretch.working] = slopes
        if problem.total > 0:
            r2[asked] = 1 - stretch.certificate.rss[at] / problem.total
        gap[asked], unique[asked] = stretch.certificate.gap[at], stretch.found.unique[at]
        certified[asked] = stretch.certificate.within(tol)[at]
        if isinstance(problem, GramProblem) or len(stretch.working) <= LARGEST_GRAM:
            doubt[asked] = (
                in_doubt(stretch, problem, grid[start:stop], limit)[at] | ~certified[asked]
            )
        start = stop
    solutions = Solutions(lams.copy(), intercept, coef, r2, df, gap, certified, unique)
    return solutions, doubt


@single_threaded_blas()
def lambda_max(data: Moments | Columns, penalty: Penalty) -> float:
    """Return the least λ that holds every penalised coefficient at its feasible value nearest 0.

    That is 0.0 if they stay there at any λ. A smaller α counts as 1e-3, to keep it finite.
    """
    problem = problem_of(data, replace(penalty, l1_ratio=max(penalty.l1_ratio, _LEAST_L1_RATIO)))
    terms = problem.terms
    start, penalised = terms.nearest_zero(), terms.l1 > 0
    gradient, noise = problem.all_cross, 8 * ROUNDING * problem.total**0.5
    if start.any() or (terms.lower < terms.upper)[~penalised].any():
        lower, upper = (np.where(penalised, start, bound) for bound in (terms.lower, terms.upper))
        problem.terms = terms._replace(lower=lower, upper=upper)
        (stretch,) = walk(problem, np.zeros(1), 1e-12, precise=False)
        gradient, noise = stretch.found.gradient[0], stretch.found.noise[0]
        if isinstance(problem, ColumnProblem):
            gradient = problem.block.gradients(stretch.found.coef)[0] * problem.inverse_unit[:-1]
    room = np.where(gradient > 0, terms.upper > start, terms.lower < start)
    pulled = penalised & room & (np.abs(gradient) > noise)
    resistance = (terms.l1 + terms.l2 * np.abs(start))[pulled]
    return float(np.max(np.abs(gradient[pulled]) / resistance, initial=0.0))
