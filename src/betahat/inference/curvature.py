"""Whether the square of a column, or of the fitted values (Tukey, 1949), would add to a fit."""

import operator
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from betahat.array_types import Floats, Ints
from betahat.inference.row_algebra import gram, plain
from betahat.inference.tiles import Tile, reduce_tiles
from betahat.inference.whitening import Whitening
from betahat.matrices import leading_columns
from betahat.sources.block import Source


class Bends(NamedTuple):
    """One entry for each column that was asked about, and a last for the fitted values."""

    share: Floats  # of the RSS, that the square would remove
    p_value: Floats  # of the t test of the square
    robust_p_value: Floats  # of Wooldridge's (1990) score test, which allows unequal variances


def curvature(source: Source, whitening: Whitening, columns: Ints) -> Bends:
    """Test each square on its own, all in one pass that costs about two of the fit's."""
    solution = whitening.solution
    moments, width = solution.moments, len(solution.kept) - 1
    directions = np.zeros((width, len(columns) + 1))
    directions[columns, np.arange(len(columns))] = 1 / moments.sd[columns]
    directions[:, -1] = solution.coef[1:] / moments.sd[-1]
    centres = moments.mean[:-1] @ directions

    def visit(tile: Tile) -> tuple[Any, ...]:
        X, w, r = leading_columns(tile.block.X[tile.span], width), tile.block.w, tile.residual
        Q = (X @ directions - centres) ** 2
        Q = Q if w is None else Q * np.sqrt(w[tile.span, None])
        Z, scores = plain(tile.Z), Q * r[:, None]
        return (
            scores.sum(axis=0),
            (Q * Q).sum(axis=0),
            Z.T @ Q,
            (scores * scores).sum(axis=0),
            Z.T @ (scores * r[:, None]),
            gram(tile.Z, r * r),
        )

    score, size, ZQ, spread, ZRQ, meat = reduce_tiles(
        source, whitening, visit, lambda a, b: tuple(map(operator.add, a, b))
    )
    # Only the part of a square that the model's columns do not span can add to it.
    to_z = whitening.finish_times(np.eye(solution.rank))
    spanned = to_z @ (to_z.T @ ZQ)
    new = size - (spanned * ZQ).sum(axis=0)
    spread = spread + (spanned * (meat @ spanned - 2 * ZRQ)).sum(axis=0)
    df = moments.n - solution.rank - 1
    with np.errstate(all="ignore"):
        share = np.where(new > 1e-9 * size, np.minimum(score**2 / new, 1.0), 0.0)
        p_value = special.fdtrc(1, df, df * share / (1 - share))
        return Bends(share, p_value, special.chdtrc(1, np.where(share, score**2 / spread, 0.0)))
