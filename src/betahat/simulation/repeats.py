"""Draw many training sets from a population, and fit each."""

from typing import Any

import numpy as np

from betahat import arguments
from betahat.array_types import Floats
from betahat.errors import BetahatError, check_choice
from betahat.estimation.objective import read_lams
from betahat.estimation.route import simulation_route
from betahat.estimation.sample import solve_rows
from betahat.inference.resampling import CHUNK_VALUES, repeated
from betahat.numerics.penalty import Penalty
from betahat.numerics.solver import Solver
from betahat.numerics.stacked import solve_stack
from betahat.simulation.population import LinearPopulation, Population
from betahat.simulation.study import Study
from betahat.tuning.folds import check_seed

_GRID_STEP = 4  # of the 100 values of a fit's own grid


def simulate(
    world: Population,
    *,
    n: int,
    repeats: int = 1000,
    method: str = "ols",
    lams: Any = None,
    standardize: bool = True,
    seed: int = 0,
) -> Study:
    """Fit `repeats` samples of `n` rows by "ols", or by "ridge" or the "lasso" at each of `lams`.

    Least squares is fitted beside a penalised method wherever there are rows enough for it.
    """
    if not isinstance(world, Population):
        raise BetahatError("simulate takes a Population, such as Population.linear().")
    check_choice("method", method, ("ols", "ridge", "lasso"))
    n, repeats = arguments.whole_number("n", n, 2), arguments.whole_number("repeats", repeats, 2)
    seed, projection = check_seed(seed), world._projection
    size = len(projection.coef)
    if method == "ols" and (lams is not None or n <= size):
        cause = f"needs n above its {size} coefficients" if lams is None else "takes no lams"
        raise BetahatError(f'Least squares {cause}. Change that, or use method="ridge" or "lasso".')
    arguments.check_size(size * max(n, repeats * (1 if method == "ols" else 25)), "n or repeats")
    route = simulation_route(n, size - 1)
    penalty = Penalty(
        float(method == "lasso"),
        np.ones(size - 1),
        arguments.flag("standardize", standardize),
        True,
    )
    solver = Solver(penalty)
    if method == "ols":
        grid = np.empty(0)
    elif lams is None:
        grid = solve_rows(solver.grid, *world.sample(n, seed), None, route)[::_GRID_STEP]
    else:
        grid = read_lams(lams)
    to_x = np.linalg.inv(projection.whitener)

    def penalised(sample: Floats) -> Floats:
        ones_and_x = sample[:-1].T @ to_x
        X, y = np.ascontiguousarray(ones_and_x[:, 1:]), sample[-1] + ones_and_x @ projection.coef
        path = solve_rows(lambda data: solver.path(data, grid), X, y, None, route)
        return np.column_stack((path.intercept, path.coef))

    def fit_chunk(rng: np.random.Generator, count: int) -> tuple[Floats, ...]:
        stack = world._stack(rng, count, n)
        paths = (
            np.array([penalised(each) for each in stack])
            if len(grid)
            else np.empty((count, 0, size))
        )
        if n <= size:
            return paths, np.empty((0, size)), np.empty((0, size))
        change, variance, residual = solve_stack(stack @ stack.mT / n, projection.whitener)
        return paths, projection.coef + change, np.sqrt(variance * (residual / (n - size))[:, None])

    chunk = max(2 * CHUNK_VALUES // (n * (size + 1)), 1)
    # A user's functions need not be safe on threads.
    chunks = repeated(
        fit_chunk, repeats, min(chunk, 250), seed, isinstance(world, LinearPopulation)
    )
    paths, estimates, errors = map(np.concatenate, zip(*chunks, strict=True))
    return Study(world, n, method, grid, paths, estimates, errors, standardize)
