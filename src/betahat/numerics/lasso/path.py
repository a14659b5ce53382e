"""Walk down a grid of λ, each solution starting from the one before."""

from collections.abc import Iterator

import numpy as np

from betahat.numerics.kernel import Bools, Floats, Ints
from betahat.numerics.lasso.problems import ColumnProblem, Problem
from betahat.numerics.lasso.screening import Screen
from betahat.numerics.lasso.solver import Solver, Stretch
from betahat.numerics.lasso.watch import check_cancelled

_BATCH = 12  # values of λ that share a pass over X


def walk(problem: Problem, lams: Floats, tol: float, precise: bool) -> Iterator[Stretch]:
    """Yield the solutions at a strictly falling grid, a stretch at a time."""
    solver = Solver(problem, tol, precise)
    if not isinstance(problem, ColumnProblem):
        yield solver.solve(lams)
        return
    screen = Screen(problem)
    problem.grow(screen.first_columns(lams[-1]))
    size = 3 * _BATCH // 2  # little happens at first
    while len(lams):
        check_cancelled()
        problem.grow(screen.next_columns(lams[:size][-1], *solver.appetite()))
        stretch = solver.solve(lams[:size])
        coef, noise = stretch.found.coef, stretch.found.noise + 1e-300
        if valid := screen.count_valid(coef, lams[: len(coef)], noise):
            yield stretch.first(valid)
        lams = lams[valid:]
        size = min(_BATCH, 2 * size) if valid else max(1, size // 2)


def with_stepping_stones(problem: Problem, lams: Floats) -> tuple[Floats, Ints]:
    """Return a falling grid that holds `lams` and makes no long jump, and their places in it."""
    l1 = problem.terms.l1
    with np.errstate(all="ignore"):
        top = np.max(np.abs(problem.all_cross) / l1, where=l1 > 0, initial=0.0)
    grid = np.unique(lams)
    above = np.minimum(np.append(grid[1:], top), min(top, 1e300))
    jumps = np.flatnonzero((grid > 0) & (grid < 0.5 * above))
    if len(jumps):
        counts = np.minimum(2 * (np.log2(above[jumps]) - np.log2(grid[jumps])), 20).astype(int)
        ends = zip(grid[jumps], above[jumps], counts, strict=True)
        stones = [np.geomspace(max(low, 1e-5 * high), high, n + 1)[1:-1] for low, high, n in ends]
        grid = np.unique(np.concatenate((grid, *stones)))
    return grid[::-1].copy(), len(grid) - 1 - grid.searchsorted(lams)


def in_doubt(stretch: Stretch, problem: Problem, lams: Floats, limit: float) -> Bools:
    """Say where float64 cross-products may not have been enough.

    That is where the support is ill-conditioned, and where a column was taken to depend on the
    others while no penalty keeps it from making use of whatever sets it apart.
    """
    doubt = ~(stretch.found.inflation <= limit)
    unexplained = stretch.certificate.rss > 1e-12 * problem.total
    for at in np.flatnonzero(~stretch.found.unique & unexplained):
        doubt[at] |= problem.terms.nearly_free(lams[at], problem.total).any()
    return doubt
