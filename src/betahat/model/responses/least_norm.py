"""Of all the coefficients that minimise the squared error, those of least Euclidean norm."""

from dataclasses import replace

import numpy as np

from betahat.model.ols import lost_in_rounding
from betahat.model.ols_fit import OlsFit
from betahat.numerics.kernel import Floats
from betahat.numerics.least_squares import solve


def least_norm(fit: OlsFit) -> tuple[Floats, int]:
    """Return the intercept and slopes, and the rank of the centred columns.

    Each aliased column gives a direction that changes no fitted value; those are projected out.
    A column that is independent only by float32's rounding errors counts as aliased.
    """
    solution = fit._solution
    beta, lost = solution.coef, np.append(lost_in_rounding(fit._rows, solution), False)
    if lost.any():
        others = np.where(lost, -1, np.arange(len(lost)))
        beta = solve(solution.moments.take(others), solution.intercept).coef
        solution = replace(solution, kept=solution.kept & ~lost)
    rank = solution.rank - solution.intercept
    if rank < len(beta) - 1:
        relations = solution.relations
        Q, R = np.linalg.qr(relations[1:])
        beta = beta - relations @ np.linalg.solve(R, beta[1:] @ Q)
    return beta, rank
