"""Tests of the errors' assumptions: equal variance, and no serial correlation."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from betahat.inference.row_algebra import plain
from betahat.inference.serial import Filtered
from betahat.inference.tiles import Tile, reduce_tiles
from betahat.inference.whitening import Whitening
from betahat.numerics import least_squares
from betahat.numerics.moments import Moments
from betahat.numerics.products import moments_of
from betahat.sources.block import Source


class Outcome(NamedTuple):
    statistic: float
    df: int | None
    p_value: float


def breusch_pagan(source: Source, whitening: Whitening, studentize: bool) -> Outcome:
    """Regress the squared residuals, each times its weight, on the model's columns."""
    exact = whitening.solution.exact

    def visit(tile: Tile) -> Moments:
        return moments_of(tile.block.X[tile.span], tile.residual**2, None, exact)

    moments = reduce_tiles(source, whitening, visit, operator.add)
    auxiliary, n = least_squares.solve(moments, intercept=True), moments.n
    statistic = n * auxiliary.r2 if studentize else (n * auxiliary.explained_norm) ** 2 / 2
    df = auxiliary.rank - 1
    return Outcome(statistic, df, float(special.chdtrc(df or math.nan, statistic)))


def durbin_watson(source: Source, whitening: Whitening) -> Outcome:
    """Return Σ(rₜ − rₜ₋₁)²/Σrₜ², and a two-sided p-value from its exact mean and variance.

    Those are in Durbin and Watson (1950), in terms of A, the matrix of the numerator.
    """

    def visit(tile: Tile) -> tuple[Filtered, ...]:
        Z, step, bend = plain(tile.Z), (1.0, -1.0), (1.0, -2.0, 1.0)
        return Filtered.of(tile.residual[:, None], step), Filtered.of(Z, step), Filtered.of(Z, bend)

    residuals, steps, bends = reduce_tiles(
        source, whitening, visit, lambda a, b: tuple(map(operator.add, a, b))
    )
    ends = residuals.head[0, 0] ** 2 + residuals.tail[0, 0] ** 2
    statistic = float(residuals.products[0, 0] - ends)
    n = whitening.solution.moments.n
    df = n - whitening.solution.rank
    if df < 2:
        return Outcome(statistic, None, math.nan)
    ZAZ, ZAAZ = steps.products, bends.products
    for outer, inner in (_dense(bends.head), _dense(bends.tail)[::-1]):  # undo the zero padding
        ZAZ = ZAZ - np.outer(outer, outer)
        ZAAZ = ZAAZ - 4 * np.outer(outer, outer) + np.outer(outer, inner) + np.outer(inner, outer)
    ZAZ, ZAAZ = whitening.to_orthonormal(ZAZ), whitening.to_orthonormal(ZAAZ)
    first = 2 * (n - 1) - np.trace(ZAZ)
    second = 2 * (3 * n - 4) - 2 * np.trace(ZAAZ) + np.sum(ZAZ * ZAZ)
    sd = math.sqrt(max(2 * (second - first**2 / df) / (df * (df + 2)), 1e-300))
    return Outcome(statistic, None, 2 * float(special.ndtr(-abs(statistic - first / df) / sd)))


def _dense(rows: Any) -> Any:
    return rows if isinstance(rows, np.ndarray) else rows.toarray()
