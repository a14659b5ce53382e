"""What the data leave open when columns are aliased, and which columns nearly are."""

from typing import NamedTuple

import numpy as np

from betahat.array_types import Bools, Floats
from betahat.inference.row_algebra import scaled_norms
from betahat.numerics.elimination import ALIASED
from betahat.numerics.least_squares import LeastSquares

_NEARLY = 1e-4  # a relation is nearly exact if it misses by this share of its terms' spread
_TAKES_PART = 3  # and a column is in it if its standard error grows by this much


def exact_relations(solution: LeastSquares) -> Floats:
    """Return `solution.relations`, with exact zeros for the columns that take no part.

    A column takes part if the relation would fail the rank rule without it.
    """
    if solution.kept[:-1].all():
        return np.empty((len(solution.kept), 0))
    relations = solution.relations
    sizes = solution.column_norms @ np.abs(relations)
    # A row of the whitener has the inverse norm of what all other columns leave of that one.
    inverse_norms = scaled_norms(solution.whitener, None)
    takes_part = np.abs(relations) > 2 * ALIASED * np.outer(inverse_norms, sizes)
    takes_part[0] &= solution.intercept
    return np.where(takes_part, relations, 0.0)


def is_identified(solution: LeastSquares, L: Floats | None = None) -> Bools:
    """Mark the rows of L for which Lb is the same whichever aliased columns are left out.

    L has p + 1 columns, the intercept's first. None stands for each coefficient by itself.
    """
    if L is None:
        return np.asarray(~exact_relations(solution).any(axis=1))
    return np.asarray(~open_parts(solution, L).any(axis=1))


def open_parts(solution: LeastSquares, L: Floats) -> Floats:
    """Return (rows of L, aliased columns): how Lb would move with each aliased coefficient."""
    seen = len(solution.coef)  # a wide fit never looked at the later columns
    if solution.kept[:-1].all():
        return L[:, seen:]
    relations = exact_relations(solution)
    parts = L[:, :seen] @ relations
    parts[np.abs(parts) <= 1e-8 * (np.abs(L[:, :seen]) @ np.abs(relations))] = 0.0
    return np.hstack((parts, L[:, seen:]))


class NearRelation(NamedTuple):
    """[1, X]·multipliers is nearly 0. The last column in it has the multiplier 1."""

    multipliers: Floats
    miss: float  # its root mean square


def near_relations(solution: LeastSquares) -> list[NearRelation]:
    """Return a relation for each kept column that earlier ones all but determine."""
    T, moments = solution.whitener, solution.moments
    root_weight = np.sqrt(moments.weight)
    # Column k of T turns [1, X] into what is new in the k-th estimated column, with norm 1.
    spreads = (moments.sd[:-1] * root_weight) @ np.abs(T[1:])
    estimated, found = np.flatnonzero(solution.estimated), []
    for k in np.flatnonzero(spreads > 1 / _NEARLY):
        takes_part = np.abs(T[:, k]) > _TAKES_PART * scaled_norms(T[:, :k], None)
        own = T[estimated[k], k]
        multipliers = np.where(takes_part, T[:, k] / own, 0.0)
        found.append(NearRelation(multipliers, 1 / (own * root_weight)))
    return found
