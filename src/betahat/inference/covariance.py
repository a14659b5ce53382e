"""The covariance of least-squares estimates: classical, robust, clustered or Newey-West."""

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.array_types import Floats
from betahat.errors import BetahatError
from betahat.inference.cluster_sums import ClusterSums, crossed
from betahat.inference.row_algebra import gram, plain, rows_times, scaled_norms
from betahat.inference.serial import Filtered
from betahat.inference.tiles import Tile, reduce_tiles
from betahat.inference.whitening import Whitening
from betahat.sources.block import Source

HETEROSKEDASTIC = ("HC0", "HC1", "HC2", "HC3")
CLUSTER_ROLES = ("cluster", "second cluster")
FULL_LEVERAGE = 1e-10  # 1 − h below this is rounding error


@dataclass(frozen=True)
class Covariance:
    """Cov(b) = σ²·T·inner·Tᵀ, where T is the fit's whitener."""

    kind: str  # "classical", "HC0" to "HC3", "cluster" or "HAC"
    df: int  # of the t and F tests
    inner: Floats | None = None  # None for the identity
    clusters: tuple[int, ...] = ()
    lags: int | None = None
    # Under HC2 and HC3, rows of leverage 1 leave the variance along Σzzᵀ of those rows undefined.
    undefined: Floats | None = None
    undefined_rows: tuple[int, ...] = ()
    repaired: bool = False  # negative eigenvalues of a two-way estimate were set to zero

    def norms(self, directions: Floats) -> Floats:
        """Return the standard error, over σ, of the estimate along each row of `directions`."""
        norms = scaled_norms(directions, self.inner)
        if self.undefined is not None:
            along = scaled_norms(directions, self.undefined)
            norms[along > 1e-6 * scaled_norms(directions, None)] = np.nan
        return norms


def heteroskedastic(source: Source, whitening: Whitening, kind: str, df: int) -> Covariance:
    """White's estimator, with the corrections of MacKinnon and White (1985)."""

    def visit(tile: Tile) -> tuple[Any, ...]:
        if kind in ("HC0", "HC1"):
            return gram(tile.Z, tile.residual**2), 0.0, ()
        room = 1 - whitening.leverage(tile.Z)
        undefined: Any = 0.0
        rows = []
        if room.min(initial=1) < FULL_LEVERAGE:
            full = np.flatnonzero(room < FULL_LEVERAGE)
            undefined, rows, room[full] = (
                gram(tile.Z[full]),
                tile.row_numbers()[full].tolist(),
                np.inf,
            )
        adjusted = tile.residual**2 / (room if kind == "HC2" else room * room)
        return gram(tile.Z, adjusted), undefined, tuple(rows)

    meat, undefined, rows = reduce_tiles(source, whitening, visit, _add_each)
    inner = whitening.to_orthonormal(meat) * (whitening.solution.moments.n if kind == "HC1" else df)
    undefined = whitening.to_orthonormal(undefined) if rows else None
    return Covariance(kind, df, inner, undefined=undefined, undefined_rows=rows)


def clustered(source: Source, whitening: Whitening, ways: int) -> Covariance:
    """Liang and Zeger's estimator; two ways as in Cameron, Gelbach and Miller (2011)."""

    def visit(tile: Tile) -> tuple[ClusterSums, ...]:
        keys = [tile.keys(role) for role in CLUSTER_ROLES[:ways]]
        scores = plain(rows_times(tile.Z, tile.residual))
        if ways == 2:
            keys.append(crossed(*keys))
        return tuple(ClusterSums.of(each, scores) for each in keys)

    sums = [each.sums() for each in reduce_tiles(source, whitening, visit, _add_each)]
    counts = tuple(each.shape[0] for each in sums[:ways])
    if min(counts) < 2:
        raise BetahatError("All the rows are in one cluster. Clustered errors need at least 2.")
    parts = [gram(each) * (each.shape[0] / (each.shape[0] - 1)) for each in sums]
    meat = parts[0] if ways == 1 else parts[0] + parts[1] - parts[2]
    inner = whitening.to_orthonormal(meat) * (whitening.solution.moments.n - 1)
    repaired = False
    if ways == 2:
        T = whitening.solution.whitener
        units = T / np.maximum(np.abs(T).max(axis=1, initial=0), 1e-300)[:, None]
        if repaired := bool((np.einsum("ij,ij->i", units @ inner, units) < 0).any()):
            values, vectors = np.linalg.eigh(inner)
            inner = (vectors * np.maximum(values, 0.0)) @ vectors.T
    return Covariance("cluster", min(counts) - 1, inner, counts, repaired=repaired)


def newey_west(source: Source, whitening: Whitening, lags: int | None, df: int) -> Covariance:
    """Bartlett's weights 1 − l/(L + 1) are the overlaps of moving sums of L + 1 rows."""
    n = whitening.solution.moments.n
    if lags is None:
        lags = min(int(4 * (n / 100) ** (2 / 9)), n - 1)
    if lags >= n:
        raise BetahatError(f"lags must be less than the {n:,} rows that are fitted, not {lags:,}.")
    taps = (1.0,) * (lags + 1)

    def visit(tile: Tile) -> Filtered:
        return Filtered.of(plain(rows_times(tile.Z, tile.residual)), taps)

    meat = reduce_tiles(source, whitening, visit, operator.add).products / (lags + 1)
    return Covariance("HAC", df, whitening.to_orthonormal(meat) * df, lags=lags)


def _add_each(a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(operator.add, a, b))
