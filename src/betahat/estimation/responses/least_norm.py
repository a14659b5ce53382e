"""Of all the coefficients that minimise the squared error, those of least Euclidean norm."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from betahat.array_types import Floats
from betahat.errors import BetahatWarning
from betahat.estimation.ols import lost_in_rounding
from betahat.estimation.ols_record import OlsRecord
from betahat.numerics.least_squares import solve

_MOST_STEPS = 20_000
_CONVERGED = (0, 1, 2, 4, 5)  # LSMR's reasons for stopping


def least_norm(fit: OlsRecord) -> tuple[Floats, int]:
    """Return the intercept and slopes, and the rank of the centred columns.

    Each aliased column gives a direction that changes no fitted value; those are projected out.
    A column that is independent only by float32's rounding errors counts as aliased.
    """
    solution = fit.solution
    beta, lost = solution.coef, np.append(lost_in_rounding(fit.rows, solution), False)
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


def least_norm_by_iteration(beta: Floats, columns: Any, intercept: bool) -> Floats:
    """Keep the part of the slopes that lies in the span of X's rows, for X too large to factor.

    LSMR (Fong and Saunders 2011) reaches the same fitted values without leaving that span.
    """
    from scipy.sparse.linalg import LinearOperator, lsmr

    X, centre = columns.X, columns.mean * intercept
    centred = LinearOperator(
        X.shape, lambda b: X @ b - centre @ b, lambda r: r @ X - centre * r.sum(), dtype=float
    )
    slopes, reason = lsmr(centred, centred @ beta[1:], 0, 1e-14, 1e-14, 0, _MOST_STEPS)[:2]
    if reason in _CONVERGED:
        return np.append(beta[0] + centre @ (beta[1:] - slopes), slopes)
    warnings.warn(
        "The coefficients minimise the squared error, but X is too ill-conditioned to find those "
        "of least norm. Scale its columns, or use Ridge.",
        BetahatWarning,
        stacklevel=2,
    )
    return beta
