"""The pass over whitened rows that every later statistic of least squares is written on."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.errors import BetahatError
from betahat.inference.row_algebra import Rows
from betahat.inference.whitening import Whitening
from betahat.matrices import leading_columns
from betahat.sources.block import Block, Result, Source


class Tile(NamedTuple):
    """Some consecutive rows of a block, as `Whitening.rows` gives them."""

    block: Block
    span: slice
    Z: Rows
    residual: Floats

    def keys(self, role: str) -> Ints:
        kept = self.block.kept
        return self.block.groups[role][self.span if kept is None else kept[self.span]]

    def row_numbers(self) -> Ints:
        return self.block.row_numbers()[self.span]


def tiles(block: Block, whitening: Whitening) -> Iterator[Tile]:
    """Yield at least one tile, each small enough to stay in the cache."""
    block = block.on_host()
    n, X = block.n, leading_columns(block.X, len(whitening.solution.kept) - 1)
    count = max(-(-n // whitening.tile_rows), 1)
    for i in range(count):
        span = slice(n * i // count, n * (i + 1) // count)
        y = None if block.y is None else block.y[span]
        w = None if block.w is None else block.w[span]
        yield Tile(block, span, *whitening.rows(X if count == 1 else X[span], y, w))


def reduce_tiles(
    source: Source,
    whitening: Whitening,
    function: Callable[[Tile], Result],
    merge: Callable[[Result, Result], Result],
) -> Result:
    """Merge `function` of every tile in row order, and check that the data is as it was."""

    def of_tile(tile: Tile) -> Any:
        return function(tile), len(tile.residual), float(tile.residual.dot(tile.residual))

    def pool(a: Any, b: Any) -> Any:
        return merge(a[0], b[0]), a[1] + b[1], a[2] + b[2]

    def of_block(block: Block) -> Any:
        with np.errstate(all="ignore"):  # data that has changed may hold anything
            return functools.reduce(pool, map(of_tile, tiles(block, whitening)))

    result: Result
    result, n, squares = source.reduce(of_block, pool)
    check_residuals(whitening, n, squares)
    return result


def check_residuals(whitening: Whitening, n: int, squares: float) -> None:
    """Check a pass that saw `n` rows, whose tiles' residuals had this sum of squares."""
    solution = whitening.solution
    expected = solution.moments.n, solution.residual_norm
    slack = 0.0 if abs(squares - 1) < 1e-9 else solution.rounding_norm
    check_unchanged((n, math.sqrt(squares) * whitening.unit), expected, slack)


def check_unchanged(found: tuple[int, float], expected: tuple[int, float], slack: float) -> None:
    """Compare a later pass's count of rows and √RSS with the fit's."""
    if found[0] != expected[0] or not abs(found[1] - expected[1]) <= 1e-9 * expected[1] + slack:
        raise BetahatError(
            "The data has changed since the fit: its rows no longer give the same residual sum of "
            "squares. Fit again, or fit a copy of data that will change."
        )
