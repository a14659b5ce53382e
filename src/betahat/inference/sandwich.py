"""The robust covariances. Each is a function of one pass, and an entry of `KINDS`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from betahat.array_types import Floats
from betahat.errors import BetahatError
from betahat.inference.cluster_sums import CLUSTER_ROLES, ClusterSums, check_cluster_count, crossed
from betahat.inference.covariance import FULL_LEVERAGE, Covariance, rounding_noise
from betahat.inference.row_algebra import PlainRows, gram, plain, quadratic_forms, rows_times
from betahat.inference.serial import Filtered
from betahat.inference.whitening import Tile, Totals, Whitening, sum_tiles
from betahat.sources.block import Source
from betahat.sources.watching import in_order


@dataclass(frozen=True)
class _RowSquares(Totals):
    meat: Floats
    undefined: Floats | float = 0.0  # Σzzᵀ of the rows of leverage 1
    undefined_rows: tuple[int, ...] = ()


def heteroskedastic(source: Source, whitening: Whitening, *, kind: str) -> Covariance:
    """White's estimator, with the corrections of MacKinnon and White (1985)."""
    regression = whitening.regression
    power = {"HC2": 1, "HC3": 2}.get(kind, 0)  # of 1 − h
    if power and regression.absorbed.df and not regression.absorbed.leverage:
        raise BetahatError(
            f"{kind} needs each row's leverage, which these absorbed effects do not give. Use "
            'vcov="HC1" or cluster=, or write the smaller effects as factors, as in C(year).'
        )

    def visit(tile: Tile) -> _RowSquares:
        squares = tile.residual**2
        if not power:
            return _RowSquares(gram(tile.Z, squares))
        room = 1 - tile.leverage(whitening)
        full = np.flatnonzero(room < FULL_LEVERAGE)
        room[full] = np.inf
        meat = gram(tile.Z, squares / room**power)
        if not len(full):
            return _RowSquares(meat)
        return _RowSquares(meat, gram(tile.Z[full]), tuple(tile.row_numbers()[full].tolist()))

    found, df = sum_tiles(source, whitening, visit), regression.df_resid
    # The residuals are over √RSS, so their squares times df are over σ².
    inner = whitening.to_orthonormal(found.meat) * (regression.n if kind == "HC1" else df)
    rows = found.undefined_rows
    undefined = whitening.to_orthonormal(np.asarray(found.undefined)) if rows else None
    noise = rounding_noise(whitening, inner.diagonal())
    return Covariance(kind, df, inner, noise, undefined=undefined, undefined_rows=rows)


@dataclass(frozen=True)
class _TwoWaySums(Totals):
    first: ClusterSums
    second: ClusterSums
    both: ClusterSums


def clustered(source: Source, whitening: Whitening) -> Covariance:
    """Liang and Zeger's estimator; two ways as in Cameron, Gelbach and Miller (2011)."""
    if CLUSTER_ROLES[1] in source.traits.roles:
        return _clustered_two_ways(source, whitening)
    sums = _score_sums(source, whitening, CLUSTER_ROLES[0]).pooled().sums
    inner, count = _one_way(sums, whitening), sums.shape[0]
    noise = rounding_noise(whitening, inner.diagonal())
    return Covariance("cluster", count - 1, inner, noise, (count,))


def _clustered_two_ways(source: Source, whitening: Whitening) -> Covariance:
    def visit(tile: Tile) -> _TwoWaySums:
        first, second = (tile.keys(role) for role in CLUSTER_ROLES)
        ways, scores = (first, second, crossed(first, second)), _scores(tile)
        return _TwoWaySums(*(ClusterSums.of(keys, scores) for keys in ways))

    found = sum_tiles(source, whitening, visit)
    first, second = found.first.pooled().sums, found.second.pooled().sums
    added = _one_way(first, whitening) + _one_way(second, whitening)
    taken = _one_way(found.both.pooled().sums, whitening)
    inner, noise = added - taken, rounding_noise(whitening, added.diagonal() + taken.diagonal())
    T = whitening.solution.whitener
    directions = T / np.maximum(np.abs(T).max(axis=1, initial=0), 1e-300)[:, None]
    repaired = bool((quadratic_forms(directions, inner + np.diag(noise)) < 0).any())
    if repaired:
        values, vectors = np.linalg.eigh(inner)
        inner = (vectors * np.maximum(values, 0.0)) @ vectors.T
        noise = np.full_like(noise, noise.max())  # the coordinates' errors are now mixed
    counts = first.shape[0], second.shape[0]
    return Covariance("cluster", min(counts) - 1, inner, noise, counts, repaired=repaired)


def newey_west(source: Source, whitening: Whitening, lags: int | None = None) -> Covariance:
    """Bartlett's weights 1 − l/(L + 1) are the overlaps of moving sums of L + 1 rows."""
    n, df = whitening.regression.n, whitening.regression.df_resid
    if lags is None:
        lags = min(int(4 * (n / 100) ** (2 / 9)), n - 1)
    if lags >= n:
        raise BetahatError(f"lags must be less than the {n:,} rows that are fitted, not {lags:,}.")
    taps = (1.0,) * (lags + 1)
    source = in_order(source, "The Newey-West covariance")
    moving = sum_tiles(source, whitening, lambda tile: Filtered.of(_scores(tile), taps))
    inner = whitening.to_orthonormal(moving.products) * (df / len(taps))
    return Covariance("HAC", df, inner, rounding_noise(whitening, inner.diagonal()), lags=lags)


def _scores(tile: Tile) -> PlainRows:
    return plain(rows_times(tile.Z, tile.residual))


def _score_sums(source: Source, whitening: Whitening, role: str) -> ClusterSums:
    return sum_tiles(source, whitening, lambda tile: ClusterSums.of(tile.keys(role), _scores(tile)))


def _one_way(sums: PlainRows, whitening: Whitening) -> Floats:
    regression, count = whitening.regression, sums.shape[0]
    check_cluster_count(count)
    scale = count / (count - 1) * regression.cluster_correction * regression.df_resid
    inner: Floats = whitening.to_orthonormal(gram(sums)) * scale
    return inner


@dataclass(frozen=True)
class Kind:
    """How one robust covariance is computed, what it takes, and what a summary calls it."""

    estimate: Callable[..., Covariance]  # of a source and a whitening, and any lags
    description: str  # may name {by}, {clusters}, {lags} and {df}
    roles: tuple[str, ...] = ()  # of the labels that it reads; it needs the first
    takes_lags: bool = False


KINDS = {
    **{
        kind: Kind(partial(heteroskedastic, kind=kind), f"robust to unequal variance ({kind})")
        for kind in ("HC0", "HC1", "HC2", "HC3")
    },
    "HAC": Kind(newey_west, "Newey-West (HAC), with {lags}", takes_lags=True),
    "cluster": Kind(
        clustered,
        "clustered{by}, with {clusters} clusters; tests use {df} of freedom",
        CLUSTER_ROLES,
    ),
}
