"""t and F tests of least-squares estimates, under whichever covariance was chosen."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from betahat.array_types import Floats
from betahat.errors import BetahatError
from betahat.inference.covariance import Covariance

Table = dict[str, Any]


def check_level(level: Any) -> float:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise BetahatError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
    return float(level)


def critical_value(df: Any, level: float) -> Any:
    tail = (1 - check_level(level)) / 2
    return -special.stdtrit(np.where(df > 0, df, np.nan), tail)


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


def f_statistic(Q: Floats | None, distance: Floats, covariance: Covariance, sigma: float) -> float:
    """Return Wald's F for a `distance` from the null along the orthonormal columns Q.

    It is NaN when the covariance is singular along Q, as with more restrictions than clusters.
    """
    if not len(distance) or math.isnan(sigma):
        return math.nan
    if sigma == 0:
        return math.inf if distance.any() else math.nan
    distance = distance / sigma
    if covariance.inner is None or Q is None:
        return float(distance @ distance) / len(distance)
    values, vectors = np.linalg.eigh(Q.T @ covariance.inner @ Q)
    if values[0] <= 1e-12 * values[-1] or np.isnan(covariance.norms(Q.T)).any():
        return math.nan
    return float((distance @ vectors) ** 2 @ (1 / values)) / len(distance)


def f_p_value(statistic: Any, df1: Any, df2: int) -> Any:
    return special.fdtrc(np.where(df1, df1, np.nan), df2 or math.nan, statistic)
