"""Analysis of variance and variance inflation, from the triangular factor alone."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from betahat.array_types import Floats, Ints
from betahat.errors import listing, warn
from betahat.formula.design import TermColumns
from betahat.inference.covariance import Covariance
from betahat.inference.identification import exact_relations, open_parts
from betahat.inference.regression import Regression
from betahat.inference.wald import FTest, Table, f_test
from betahat.numerics.least_squares import LeastSquares


class _Addition(NamedTuple):
    """What a term adds to a model, as orthonormal columns in the fit's coordinates."""

    label: str
    own: Floats
    containing: Floats  # what the terms that contain it add afterwards


def anova(
    regression: Regression, terms: Sequence[TermColumns], covariance: Covariance, kind: int
) -> Table:
    """Test each term after those before it (1), or after all that do not contain it (2)."""
    find_additions = _in_order if kind == 1 else _after_others
    return _table(regression, covariance, list(find_additions(regression.solution, terms)))


def anova_of_hypotheses(
    regression: Regression, hypotheses: Iterable[tuple[str, Floats]], covariance: Covariance
) -> Table:
    """Test Lb = 0 for each label and L, or as much of that as the data identify."""
    solution, additions, narrowed = regression.solution, [], []
    for label, L in hypotheses:
        identified = _identified_part(solution, L)
        Q = np.linalg.qr((identified @ solution.whitener).T).Q
        additions.append(_Addition(label, Q, Q[:, :0]))
        if len(identified) < len(L):
            narrowed.append(label)
    if narrowed:
        warn(
            f"The data identify only a part of the type III hypothesis of {listing(narrowed)}, "
            "since some cell is empty or some column is aliased. That part is tested, with fewer "
            "degrees of freedom; with 0 there is no test."
        )
    return _table(regression, covariance, additions)


def _identified_part(solution: LeastSquares, L: Floats) -> Floats:
    """Return independent combinations of L's rows that span all those which are identified."""
    parts, L = open_parts(solution, L), L[:, : len(solution.coef)]
    if not parts.any():
        return L
    parts = parts[:, parts.any(axis=0)]
    combinations = null_space((parts / np.abs(parts).max(axis=0)).T, rcond=1e-9)
    return np.asarray(combinations.T @ L)


def _table(regression: Regression, covariance: Covariance, additions: list[_Addition]) -> Table:
    solution = regression.solution
    effects = solution.all_effects.copy()
    effects[: solution.intercept] = 0.0  # no term involves the mean, which may dwarf the rest
    tests = [_test(each, effects, covariance, regression.sigma) for each in additions]
    norms = [math.hypot(*(effects @ each.own)) if each.own.size else math.nan for each in additions]
    df = np.array([*(test.df1 for test in tests), regression.df_resid])
    squares = np.array([norm * norm for norm in (*norms, regression.residual_norm)])
    return {
        "term": [*(each.label for each in additions), "Residuals"],
        "df": df,
        "sum_sq": squares,
        "mean_sq": squares / np.where(df, df, np.nan),
        "statistic": np.array([*(test.statistic for test in tests), math.nan]),
        "p_value": np.array([*(test.p_value for test in tests), math.nan]),
    }


def _in_order(solution: LeastSquares, terms: Sequence[TermColumns]) -> Iterator[_Addition]:
    """As in R, a term whose columns are all aliased has no row."""
    axes, position = np.eye(solution.rank), np.cumsum(solution.estimated) - 1
    for term in terms:
        own = _estimated(solution, term)
        if len(own):
            yield _Addition(term.label, axes[:, position[own]], axes[:, :0])


def _after_others(solution: LeastSquares, terms: Sequence[TermColumns]) -> Iterator[_Addition]:
    """As in car, a term that the others determine has a row, with 0 degrees of freedom."""
    T, norms = solution.whitener, solution.column_norms
    norms = np.where(norms, norms, 1.0)
    relations = exact_relations(solution) * norms[:, None]

    def added_last(some: Sequence[TermColumns]) -> Floats:
        """Return the directions of these terms' identified contrasts."""
        at = np.array([1 + j for term in some for j in term.columns if 1 + j < len(T)], np.int64)
        if not (relations.size and relations[at].any()):
            return T[at].T
        involved = relations[at][:, relations[at].any(axis=0)]
        contrasts = null_space((involved / np.abs(involved).max(axis=0)).T, rcond=1e-9)
        return np.asarray((T[at].T * norms[at]) @ contrasts)

    for term in terms:
        larger = [other for other in terms if other.variables > term.variables]
        both = np.linalg.qr(added_last([*larger, term])).Q
        if not larger:
            yield _Addition(term.label, both, both[:, :0])
            continue
        containing = np.linalg.qr(added_last(larger)).Q
        # `containing` lies within `both`, whose remaining directions are the term's.
        turn = np.linalg.qr(both.T @ containing, mode="complete").Q
        yield _Addition(term.label, both @ turn[:, containing.shape[1] :], containing)


def _test(addition: _Addition, effects: Floats, covariance: Covariance, sigma: float) -> FTest:
    """As in car::Anova, test the contrasts that are uncorrelated with the containing terms'."""
    Q, containing = addition.own, addition.containing
    if covariance.inner is not None and containing.size:
        within = covariance.within(containing)
        if within is None:
            return FTest(math.nan, Q.shape[1], covariance.df)
        shared = np.linalg.solve(within, containing.T @ covariance.inner @ Q)
        Q = np.linalg.qr(Q - containing @ shared).Q
    return f_test(Q, effects @ Q, covariance, sigma)


def variance_inflation(solution: LeastSquares, terms: Sequence[TermColumns]) -> Table:
    """Return Fox and Monette's (1992) generalised VIF, which for one column is 1/(1 − R²ⱼ).

    Aliased columns count as absent, and so does a term that has no others.
    """
    columns = {term.label: own for term in terms if len(own := _estimated(solution, term))}
    df = np.array([len(own) for own in columns.values()], np.int64)
    logs = np.array(
        [
            _log_volume(solution.coordinates[:, own - 1]) + _log_volume(solution.whitener[own].T)
            for own in columns.values()
        ]
    )
    return {"term": list(columns), "vif": np.exp(2 * logs), "df": df, "adjusted": np.exp(logs / df)}


def _estimated(solution: LeastSquares, term: TermColumns) -> Ints:
    """Return where the term's estimated coefficients stand, the intercept being 0."""
    start, stop = 1 + term.columns.start, 1 + term.columns.stop
    return start + np.flatnonzero(solution.estimated[start:stop])


def _log_volume(columns: Floats) -> float:
    return float(np.log(np.abs(np.linalg.qr(columns).R.diagonal())).sum())
