"""Of all the coefficients that minimise the squared error, scikit-learn gives those of least norm.

betahat's own fits leave out the later of some collinear columns instead.
"""

from dataclasses import replace

import numpy as np

from betahat.array_types import Floats
from betahat.errors import warn
from betahat.estimation.fits import MemberEstimates
from betahat.estimation.ols import lost_in_rounding
from betahat.estimation.ols_record import OlsRecord
from betahat.estimation.penalised_record import PenalisedRecord
from betahat.numerics.columns import Columns
from betahat.numerics.least_squares import solve

_MOST_STEPS = 20_000
_CONVERGED = (0, 1, 2, 4, 5)  # LSMR's reasons for stopping


def with_least_norm(estimates: MemberEstimates) -> MemberEstimates:
    """Return penalised estimates with the least norm wherever λ is 0."""
    beta = estimates.beta.copy()
    for j, fit in estimates.made.items():
        assert isinstance(fit, PenalisedRecord)
        if fit.unpenalised is not None:
            beta[j] = least_norm(fit.unpenalised)
        elif fit.lam == 0 and fit.objective.method == "ridge" and fit.sample is not None:
            data, penalty = fit.sample.data, fit.objective.penalty
            if penalty.lower is None and not fit.objective.solver.in_closed_form(data):
                assert isinstance(data, Columns)
                beta[j] = _by_iteration(fit.beta, data, penalty.intercept)
    return replace(estimates, beta=beta)


def rank_of_columns(fit: OlsRecord) -> int:
    """Return the rank of the centred columns.

    A column that is independent only by float32's rounding errors counts as aliased.
    """
    lost = lost_in_rounding(fit.rows, fit.solution)
    return int(np.count_nonzero(fit.solution.kept[:-1] & ~lost))


def least_norm(fit: OlsRecord) -> Floats:
    """Project out the direction that each aliased column gives, which changes no fitted value."""
    solution = fit.solution
    beta, lost = solution.coef, np.append(lost_in_rounding(fit.rows, solution), False)
    if lost.any():
        others = np.where(lost, -1, np.arange(len(lost)))
        beta = solve(solution.moments.take(others), solution.intercept).coef
        solution = replace(solution, kept=solution.kept & ~lost)
    if solution.kept[:-1].all():
        return beta
    Q, R = np.linalg.qr(solution.relations[1:])
    return beta - solution.relations @ np.linalg.solve(R, beta[1:] @ Q)


def _by_iteration(beta: Floats, columns: Columns, intercept: bool) -> Floats:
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
    warn(
        "The coefficients minimise the squared error, but X is too ill-conditioned to find those "
        "of least norm. Scale its columns, or use Ridge."
    )
    return beta
