"""t and F tests of least-squares estimates, under whichever covariance was chosen."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from betahat.array_types import Floats
from betahat.errors import BetahatError
from betahat.inference.covariance import Covariance
from betahat.inference.regression import Regression

Table = dict[str, Any]

_FEW_QUANTILES = 20


def check_level(level: Any) -> float:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise BetahatError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
    return float(level)


def critical_value(df: Any, level: float) -> Any:
    tail = (1 - check_level(level)) / 2
    if np.size(df) <= _FEW_QUANTILES:
        return -special.stdtrit(np.where(df > 0, df, np.nan), tail)
    distinct, places = np.unique(df, return_inverse=True)  # many fits have few different sizes
    return -special.stdtrit(np.where(distinct > 0, distinct, np.nan), tail)[places]


def t_table(
    terms: Sequence[str], estimate: Floats, se: Floats, df: Any, level: float, null: Any = 0.0
) -> Table:
    with np.errstate(all="ignore"):
        statistic = (estimate - null) / se
    margin = critical_value(df, level) * se
    return {
        "term": list(terms),
        "estimate": estimate,
        "std_error": se,
        "statistic": statistic,
        "p_value": 2 * special.stdtr(np.where(df > 0, df, np.nan), -np.abs(statistic)),
        "conf_low": estimate - margin,
        "conf_high": estimate + margin,
    }


class Combinations(NamedTuple):
    """The estimates of some linear combinations of the coefficients."""

    estimate: Floats
    std_error: Floats  # NaN where it is undefined
    df: int | Floats  # of their t tests
    directions: Floats  # in the fit's orthonormal coordinates


def combine(regression: Regression, covariance: Covariance, L: Floats) -> Combinations:
    """Estimate Lb. L has p + 1 columns, the intercept's first; aliased coefficients count as 0."""
    solution = regression.solution
    L = L[:, : len(solution.coef)]  # a wide fit never looked at the later columns
    directions = L @ solution.whitener
    se = covariance.norms(directions) * regression.sigma
    return Combinations(L @ solution.coef, se, covariance.degrees(directions), directions)


class FTest(NamedTuple):
    statistic: float
    df1: int
    df2: float

    @property
    def p_value(self) -> float:
        if not self.df1 or not self.df2 > 0:
            return math.nan
        return float(special.fdtrc(self.df1, self.df2, self.statistic))


def f_test(Q: Floats | None, distance: Floats, covariance: Covariance, sigma: float) -> FTest:
    """Return Wald's F for a `distance` from the null along the orthonormal columns Q.

    It is NaN if the covariance is singular along Q, as with more restrictions than clusters. A
    classical covariance needs no Q.
    """
    count, df = len(distance), covariance.df
    if not count or math.isnan(sigma):
        return FTest(math.nan, count, df)
    if covariance.inner is None or Q is None:
        with np.errstate(all="ignore"):  # a perfect fit has σ = 0
            ratio = float(np.divide(math.hypot(*distance), sigma))
        return FTest(ratio * ratio / count, count, df)
    inner = covariance.within(Q)
    if inner is None:
        return FTest(math.nan, count, df)
    distance = distance / sigma
    statistic = float(distance @ np.linalg.solve(inner, distance)) / count
    if covariance.satterthwaite is None:
        return FTest(statistic, count, df)
    # Hotelling's T², which is clubSandwich's test "HTZ".
    wishart = float(covariance.satterthwaite.degrees(Q[None])[0])
    left = wishart - count + 1
    return FTest(statistic * left / wishart if left > 0 else math.nan, count, left)
