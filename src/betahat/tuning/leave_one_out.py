"""Ridge's leave-one-out error for a whole grid, from rᵢ/(1 − hᵢ).

The columns' scales and n·λ stay as they are in the full fit.
"""

import operator

import numpy as np

from betahat.array_types import Floats
from betahat.errors import BetahatError
from betahat.numerics.ridge.stack import Stack
from betahat.numerics.ridge.tall import ColumnSpectrum
from betahat.numerics.ridge.wide import RowSpectrum
from betahat.sources.block import Block, Source
from betahat.tuning.curve import Curve

_TILE_VALUES = 2**16
_OWN_FIT = 1e-11  # a row with 1 − h below this at full shrinkage has a free column to itself


def from_rows(spectrum: RowSpectrum, lams: Floats) -> Curve:
    """Sum what stays in the residual, which loses no digits as the fit nears interpolation."""
    problem, U, left = spectrum.problem, spectrum.U, _left_over(spectrum, lams)
    residuals = U @ (left * (problem.y @ U)).T / problem.root_w[:, None]
    squares = U * U
    w = problem.w * (squares.sum(axis=1) > _OWN_FIT)
    sums = _error_sums(residuals, squares @ left.T, w)
    return _curve(lams, sums, len(w), spectrum.scaling.y_size)


def from_source(
    spectrum: ColumnSpectrum, lams: Floats, source: Source, n: int, weight: float
) -> Curve:
    """Make one pass, with two matrix products for all of the grid."""
    scaling, intercept = spectrum.scaling, source.coding.intercept
    inverse = spectrum.inverse(lams).T
    along = inverse * spectrum.c[:, None]
    height = max(_TILE_VALUES // max(len(inverse), len(lams)), 512)

    def visit(block: Block) -> Floats:
        block, sums = block.on_host(), np.zeros((3, len(lams)))
        for start in range(0, block.n, height):
            span = slice(start, start + height)
            scores = spectrum.scores(block.X[span])
            w = (np.ones(len(scores)) if block.w is None else block.w[span]) / weight
            residuals = scores @ along
            residuals -= (block.y[span, None] - scaling.y_centre) / (scaling.y_size or np.inf)
            scores *= scores
            scorable = 1 - w * (intercept + scores[:, : spectrum.free].sum(axis=1)) > _OWN_FIT
            sums += _error_sums(residuals, _room(scores, inverse, w, intercept), w * scorable)
        return sums

    return _curve(lams, source.reduce(visit, operator.add), n, scaling.y_size)


def residuals_of_rows(stack: Stack, lams: Floats, source: Source, weight: float) -> Floats:
    """Return (L, k, n): each row's residual from the fit without it; 0 for a row of weight 0."""
    spectrum, size = stack.spectrum, stack.size[:, None]
    if isinstance(spectrum, RowSpectrum):
        problem, U, left = spectrum.problem, spectrum.U, _left_over(spectrum, lams)
        residuals = (left[:, None] * (problem.y @ U)) @ U.T * size
        residuals /= (np.maximum(left @ (U * U).T, 1e-60) * problem.root_w)[:, None]
        return _aligned(residuals, source.whole())
    assert isinstance(spectrum, ColumnSpectrum)
    inverse = spectrum.inverse(lams)
    along = (inverse[:, None] * spectrum.c * size).reshape(len(lams) * len(size), -1)

    def visit(block: Block) -> Floats:
        block = block.on_host()
        scores = spectrum.scores(block.X)
        residuals = (along @ scores.T).reshape(len(lams), len(size), block.n)
        np.subtract((block.y - stack.centre).T, residuals, out=residuals)
        scores *= scores
        w = (np.ones(block.n) if block.w is None else block.w) / weight
        room = _room(scores, inverse.T, w, source.coding.intercept)
        residuals /= np.maximum(room, 1e-60).T[:, None]
        return _aligned(residuals, block)

    return np.concatenate(list(source.stream(visit)), axis=2)


def _aligned(residuals: Floats, block: Block) -> Floats:
    return residuals if block.kept is None else np.nan_to_num(block.aligned(residuals.T).T)


def _left_over(spectrum: RowSpectrum, lams: Floats) -> Floats:
    # At λ = 0 the ratio has a limit, which a tiny λ gives.
    return spectrum.left_over(np.maximum(lams, 1e-30 * spectrum.d.max(initial=0)))


def _room(squared_scores: Floats, inverse: Floats, w: Floats, intercept: bool) -> Floats:
    """Return 1 − h for each row and λ."""
    room = squared_scores @ inverse
    room *= -w[:, None]
    room += (1 - w * intercept)[:, None]
    return room


def _error_sums(residuals: Floats, room: Floats, w: Floats) -> Floats:
    """Return Σw, Σwe² and Σwe⁴ for e = r/(1 − h), overwriting the first two arguments."""
    residuals /= np.maximum(room, 1e-60, out=room)
    residuals *= residuals
    squares = w @ residuals
    residuals *= residuals
    return np.array([np.full(len(squares), w.sum()), squares, w @ residuals])


def _curve(lams: Floats, sums: Floats, n: int, y_size: float) -> Curve:
    if n < 2 or not sums[0, 0]:
        raise BetahatError("There are too few rows to choose λ by leaving one out. Give lam.")
    mean, fourth = sums[1:] / sums[0]
    se = np.sqrt(np.maximum(fourth - mean**2, 0.0) / (n - 1))
    return Curve(lams, mean * y_size * y_size, se * y_size * y_size, None)
