"""Decide, in this one place, whether a problem is solved from its moments or from its columns."""

from typing import Literal

from betahat.numerics.ridge import krylov
from betahat.numerics.solver import LARGEST_SPARSE_SPECTRUM
from betahat.sources.block import Source

# "tall" works on the p × p moments. "wide" and "sparse" work on the columns, held in memory.
Route = Literal["tall", "wide", "sparse"]

_FEW_COLUMNS = 300  # the moments of so few are cheap, however few rows there are
_ROWS_A_LEVEL = 20  # with this many, a factor's moments are cheaper than its sparse columns


def least_squares_route(source: Source) -> Route:
    """Go wide when most columns must be aliased, so that their products are never needed."""
    n, p = source.traits.rows_in_memory, source.coding.width
    if source.coding.absorbed:
        return "tall"
    return "tall" if n is None or p <= max(2 * n, _FEW_COLUMNS) else "wide"


def penalised_route(source: Source, closed_form: bool, may_iterate: bool = False) -> Route:
    """Return the route of ridge, which has a closed form, or else of the lasso.

    Ridge `may_iterate` on sparse columns where least squares is not wanted of the same sample.
    """
    n, p, entries = source.traits.rows_in_memory, source.coding.width, source.traits.entries
    if not n or not p or source.coding.absorbed:
        return "tall"
    by_columns: Route = "wide" if entries is None else "sparse"
    if closed_form:
        if entries is not None and may_iterate and krylov.pays(n, p, entries):
            return "sparse"
        large_and_sparse = entries is not None and p > LARGEST_SPARSE_SPECTRUM
        return by_columns if p >= n or large_and_sparse else "tall"
    from betahat.numerics.lasso import prefers_columns

    if source.coding.formula and n > _ROWS_A_LEVEL * p:
        entries = None
    return by_columns if prefers_columns(n, p, entries) else "tall"


def smaller_side(n: int, p: int) -> Route:
    """Return the route with the smaller matrix, for work that decomposes it whatever X is like."""
    return "wide" if p >= n else "tall"
