"""Walk down a grid of λ, each solution starting from the one before."""

import math
from collections.abc import Iterator

import numpy as np

from betahat.array_types import Bools, Floats, Ints
from betahat.numerics.lasso.problems import ColumnProblem, Problem
from betahat.numerics.lasso.screening import Screen
from betahat.numerics.lasso.solver import Solver, Stretch
from betahat.runtime.parallel import check_cancelled

_BATCH = 16  # values of λ that share a pass over X
_CROWDED_BATCH = 12  # looking less far ahead takes on fewer idle columns, which are now dear
_CROWDED = 600


def walk(problem: Problem, lams: Floats, tol: float, precise: bool) -> Iterator[Stretch]:
    """Yield the solutions at a strictly falling grid, a stretch at a time."""
    solver = Solver(problem, tol, precise)
    if not isinstance(problem, ColumnProblem):
        yield solver.solve(lams)
        return
    screen = Screen(problem)
    problem.grow(screen.first_columns(lams[-1]))
    size = 2 * _BATCH  # little happens at first
    while len(lams):
        check_cancelled()
        problem.grow(screen.next_columns(lams[:size][-1], *solver.appetite()))
        stretch = solver.solve(lams[:size])
        coef, noise = stretch.found.coef, stretch.found.noise + 1e-300
        if valid := screen.count_valid(coef, lams[: len(coef)], noise):
            yield stretch.first(valid)
        lams = lams[valid:]
        most = _CROWDED_BATCH if len(problem.working) > _CROWDED else _BATCH
        size = min(most, 2 * size) if valid else max(1, size // 2)


def with_stepping_stones(problem: Problem, lams: Floats) -> tuple[Floats, Ints]:
    """Return a falling grid that holds `lams` and makes no long jump, and their places in it."""
    l1 = problem.terms.l1
    with np.errstate(all="ignore"):
        top = (np.abs(problem.all_cross) / l1).max(where=l1 > 0, initial=0.0)
    if lams[0] >= top / 2 and ((lams[1:] < lams[:-1]) & (lams[1:] >= lams[:-1] / 2)).all():
        return lams.copy(), np.arange(len(lams))
    grid: list[float] = []
    places, above = {}, min(float(top), 1e300)
    for lam in sorted(set(lams.tolist()), reverse=True):
        if 0 < lam < 0.5 * above:
            count = min(int(2 * (math.log2(above) - math.log2(lam))), 20)
            ratio = max(lam / above, 1e-5) ** (1 / count)
            grid += [above * ratio**k for k in range(1, count)]
        places[lam], above = len(grid), min(lam, above)
        grid.append(lam)
    return np.array(grid), np.array([places[lam] for lam in lams.tolist()])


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
