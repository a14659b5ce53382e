"""Estimates of single coefficients that are unbiased enough to test, with more columns than rows.

For column j, take a score z that is nearly orthogonal to the other columns. Then
b̂ⱼ + zᵀr / zᵀxⱼ is close to normal, with SD σ‖z‖ / |zᵀxⱼ| (Zhang and Zhang 2014; van de Geer,
Bühlmann, Ritov and Dezeure 2014). Here z is xⱼ's least-squares residual on the columns that a
lasso selects for y or for xⱼ, which removes the shrinkage of those altogether (Belloni,
Chernozhukov and Hansen 2014).
"""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from betahat.numerics import lasso, least_squares
from betahat.numerics.columns import Columns
from betahat.numerics.kernel import Bools, Floats, Ints
from betahat.numerics.penalty import Penalty
from betahat.parallel import map_in_order
from betahat.progress import tracked


def debiased(
    columns: Columns, free: Bools, intercept: bool, wanted: Ints
) -> tuple[Floats, Floats, Floats]:
    """Return the wanted columns' estimates, standard errors and degrees of freedom."""
    plain = Penalty(1.0, np.where(free, 0.0, 1.0), True, intercept)
    controls = np.flatnonzero(free | _select(columns, plain))

    def one(j: int) -> tuple[float, float, int]:
        held = np.where(np.arange(columns.p) == j, 0.0, np.inf)
        x = columns.take(np.array([j]))
        x = np.ravel(x.toarray() if columns.sparse else x)
        neighbours = _select(replace(columns, y=x), replace(plain, lower=-held, upper=held))
        others = np.setdiff1d(np.union1d(controls, np.flatnonzero(neighbours)), [j])
        fit = least_squares.solve(columns.moments(np.append(others, j), True), intercept)
        df = columns.n - fit.rank
        if df < 1 or not fit.kept[-2]:
            return math.nan, math.nan, df
        return fit.coef[-1], fit.std_errors(fit.residual_norm / math.sqrt(df))[-1], df

    results = tracked(map_in_order(one, wanted.tolist()), "terms", len(wanted), lambda _: 1)
    estimate, se, df = np.array(list(results)).reshape(-1, 3).T
    return estimate, se, df


def _select(columns: Columns, penalty: Penalty) -> Bools:
    """Return the support of the scaled lasso (Sun and Zhang 2012), which needs no noise level.

    Its λ is σ times about the largest correlation that chance gives one of p columns, and σ is
    estimated from the fit at that λ.
    """
    n, p = columns.n, columns.p
    chance = -special.ndtri(0.25 / max(p, 2)) / math.sqrt(n)
    response = columns.moments(np.arange(0), True)
    sigma = size = math.hypot(response.sd[0], 0.0 if penalty.intercept else response.mean[0])
    support = np.zeros(p, np.bool_)
    for _ in range(10):
        if sigma <= 1e-4 * size:
            break
        coef = lasso.solve_path(columns, penalty, np.array([chance * sigma])).coef[0]
        if 2 * np.count_nonzero(coef) > n:
            break
        support = coef != 0
        refit = least_squares.solve(columns.moments(np.flatnonzero(coef), True), penalty.intercept)
        left = (
            refit.residual_norm / math.sqrt(response.weight) * math.sqrt(n / max(n - refit.rank, 1))
        )
        if left > 0.97 * sigma:
            break
        sigma = left
    return support
