"""Analysis of variance and variance inflation, from the triangular factor alone."""

import math
from collections.abc import Sequence

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.formula.design import TermColumns
from betahat.inference.covariance import Covariance
from betahat.inference.wald import Table, f_p_value, f_statistic
from betahat.numerics.least_squares import LeastSquares


def anova(
    solution: LeastSquares,
    terms: Sequence[TermColumns],
    covariance: Covariance,
    sigma: float,
    kind: int,
) -> Table:
    """Test each term after those before it (1), or after all that do not contain it (2)."""
    estimated = _estimated(solution, terms)
    effects = solution.all_effects.copy()
    effects[: solution.intercept] = 0.0  # no term involves the mean, which may dwarf the rest
    position = np.cumsum(solution.estimated)[1:] - 1
    rows = []
    for term, own in estimated:
        if kind == 1:
            Q = np.zeros((len(effects), len(own)))
            Q[position[own], np.arange(len(own))] = 1.0
        else:
            containing = [
                columns for other, columns in estimated if other.variables > term.variables
            ]
            directions = solution.whitener[1 + np.concatenate((*containing, own))]
            Q = np.linalg.qr(directions.T).Q[:, -len(own) :]
        distance = effects @ Q
        norm = math.hypot(*distance)
        rows.append(
            (term.label, len(own), norm * norm, f_statistic(Q, distance, covariance, sigma))
        )
    residual_df, norm = solution.moments.n - solution.rank, solution.residual_norm
    labels, df, squares, statistic = zip(
        *rows, ("Residuals", residual_df, norm * norm, math.nan), strict=True
    )
    return {
        "term": list(labels),
        "df": np.array(df),
        "sum_sq": np.array(squares),
        "mean_sq": np.array(squares) / np.where(df, df, np.nan),
        "statistic": np.array(statistic),
        "p_value": f_p_value(np.array(statistic), np.array(df), covariance.df),
    }


def variance_inflation(solution: LeastSquares, terms: Sequence[TermColumns]) -> Table:
    """Return Fox and Monette's (1992) generalised VIF, which for one column is 1/(1 − R²ⱼ)."""
    estimated = _estimated(solution, terms)
    df = np.array([len(own) for _, own in estimated], np.int64)
    logs = np.array(
        [
            _log_volume(solution.coordinates[:, own]) + _log_volume(solution.whitener[1 + own].T)
            for _, own in estimated
        ]
    )
    labels = [term.label for term, _ in estimated]
    return {"term": labels, "vif": np.exp(2 * logs), "df": df, "adjusted": np.exp(logs / df)}


def _estimated(
    solution: LeastSquares, terms: Sequence[TermColumns]
) -> list[tuple[TermColumns, Ints]]:
    """Aliased columns count as absent, and so does a term that has no others."""
    found = []
    for term in terms:
        own = np.flatnonzero(solution.kept[:-1][term.columns.start : term.columns.stop])
        if len(own):
            found.append((term, term.columns.start + own))
    return found


def _log_volume(columns: Floats) -> float:
    return float(np.log(np.abs(np.linalg.qr(columns).R.diagonal())).sum())
