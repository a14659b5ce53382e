"""Ridge's leave-one-out error for a whole grid, from rᵢ/(1 − hᵢ).

The columns' scales and n·λ stay as they are in the full fit. Where 1 − hᵢ is too small to have
any digits, the fit without row i is made in earnest.
"""

from typing import Any, NamedTuple

import numpy as np

from betahat.array_types import Bools, Floats, Ints
from betahat.errors import BetahatError
from betahat.matrices import Mixed
from betahat.numerics.columns import dense
from betahat.numerics.moments import ColumnMoments
from betahat.numerics.products import moments_of
from betahat.numerics.ridge import uneven, wide
from betahat.numerics.ridge.spectrum import reciprocal
from betahat.numerics.ridge.stack import Stack
from betahat.numerics.ridge.tall import ColumnSpectrum
from betahat.numerics.ridge.wide import RowSpectrum
from betahat.sources.block import Block, Source
from betahat.tuning.curve import Curve

_TILE_VALUES = 2**16
_OWN_FIT = 1e-11  # a row with 1 − h below this at full shrinkage has a free column to itself
_LEAST_ROOM = 1e-11  # 1 − h keeps five digits down to this
_FEW_REFITS = 10
_MOST_REFIT_WORK = 3e10  # rows to refit, times the cube of the size of a decomposition


class _LeftOut(NamedTuple):
    """The residuals of n rows, each from the fit without it, in the responses' scaled units."""

    residuals: Floats  # (n, k, L)
    scorable: Bools  # False for a row that a free column fits by itself
    doubtful: Bools  # scorable, but the formula has lost its digits


class Leverages(NamedTuple):
    """What the formula needs of n rows, whatever the response."""

    scores: Floats  # (n, directions)
    filters: Floats  # (directions, L): how each λ weighs the response's part in each direction
    room: Floats  # (n, L): 1 − h
    scorable: Bools
    doubtful: Bools


def tall_leverages(spectrum: ColumnSpectrum, inverse: Floats, X: Any, w: Floats) -> Leverages:
    """`inverse` is the spectrum's, transposed, and `w` has the rows' shares of the total weight."""
    scores = spectrum.scores(X)
    squares = scores * scores
    beside_ones = 1 - w * spectrum.scaling.intercept
    room = squares @ inverse
    room *= -w[:, None]
    room += beside_ones[:, None]
    scorable = beside_ones - w * squares[:, : spectrum.free].sum(axis=1) > _OWN_FIT
    lost = room[:, inverse.sum(axis=0).argmax()] < _LEAST_ROOM  # at the least λ
    room[lost] = np.maximum(room[lost], 1e-60)
    return Leverages(scores, inverse, room, scorable, scorable & lost)


def wide_leverages(spectrum: RowSpectrum, lams: Floats) -> Leverages:
    """Sum what stays in the residual, which loses no digits as the fit nears interpolation."""
    U, null = spectrum.U, spectrum.d == 0
    # At λ = 0 the ratio has a limit, which a tiny λ gives.
    tiny = 1e-20 * spectrum.d[~null].min(initial=1.0)
    left = spectrum.left_over(np.maximum(lams, tiny)).T
    squares = U * U
    # A row that takes no part in the dependencies among rows has only rounding errors in them.
    apart = squares[:, null].sum(axis=1) < 1e-20
    if null.any():
        U = np.where(np.outer(apart, null), 0.0, U)
        squares = U * U
    room, scorable = squares @ left, squares.sum(axis=1) > _OWN_FIT
    lost = (room < _LEAST_ROOM * left[~null].max(axis=0, initial=0)).any(axis=1)
    return Leverages(U, left, room, scorable, scorable & lost)


def from_rows(spectrum: RowSpectrum, lams: Floats) -> Curve:
    """Return the curve of wide data."""
    found, w = _of_wide(spectrum, lams), spectrum.problem.w
    sums = _error_sums(found.residuals[:, 0], w * found.scorable)
    return curve_of_sums(lams, sums, len(w), spectrum.scaling.y_size)


def from_source(
    spectrum: ColumnSpectrum, lams: Floats, source: Source, n: int, weight: float
) -> Curve:
    """Return the curve of tall data from one pass, with three matrix products for all λ."""
    scaling = spectrum.scaling
    stack = Stack(spectrum, np.array([scaling.y_centre]), np.array([scaling.y_size]))
    formula = _TallFormula(stack, lams, weight)
    height = max(_TILE_VALUES // max(len(spectrum.c), len(lams)), 512)

    def visit(block: Block) -> tuple[Floats, list[int]]:
        block, sums = block.on_host(), np.zeros((3, len(lams)))
        doubtful = np.zeros(block.n, np.bool_)
        for start in range(0, block.n, height):
            span = slice(start, start + height)
            found, w = formula.of(block, span)
            sums += _error_sums(found.residuals[:, 0], w * (found.scorable & ~found.doubtful))
            doubtful[span] = found.doubtful
        return sums, block.row_numbers()[doubtful].tolist()

    sums, doubtful = source.reduce(visit, lambda a, b: (a[0] + b[0], a[1] + b[1]))
    if doubtful:
        residuals, w = _refit_tall(stack, lams, source, np.array(doubtful))
        sums += _error_sums(residuals[:, 0] / scaling.y_size, w / weight)
    return curve_of_sums(lams, sums, n, scaling.y_size)


def residuals_of_rows(stack: Stack, lams: Floats, source: Source, weight: float) -> Floats:
    """Return (L, k, n): each row's residual from the fit without it; 0 for a row of weight 0."""
    size = stack.size[:, None]
    if isinstance(stack.spectrum, RowSpectrum):
        return _aligned(_of_wide(stack.spectrum, lams).residuals * size, source.whole()).T
    formula = _TallFormula(stack, lams, weight)

    def visit(block: Block) -> tuple[Floats, Ints]:
        found, _ = formula.of(block.on_host(), slice(None))
        return _aligned(found.residuals * size, block), block.row_numbers()[found.doubtful]

    residuals, doubtful = map(np.concatenate, zip(*source.stream(visit), strict=True))
    if len(doubtful):
        residuals[doubtful], _ = _refit_tall(stack, lams, source, doubtful)
    return np.asarray(residuals.T)


class _TallFormula:
    """rᵢ/(1 − hᵢ) for any rows, from the scores of a spectrum of all of them."""

    def __init__(self, stack: Stack, lams: Floats, weight: float) -> None:
        assert isinstance(stack.spectrum, ColumnSpectrum)
        self._stack, self._spectrum, self._weight = stack, stack.spectrum, weight
        self._inverse = stack.spectrum.inverse(lams).T
        along = np.atleast_2d(stack.spectrum.c).T[:, :, None] * self._inverse[:, None]
        self._along = along.reshape(len(along), len(stack.size) * len(lams))

    def of(self, block: Block, span: slice) -> tuple[_LeftOut, Floats]:
        """Return the residuals of these rows of a block, and their shares of the total weight."""
        stack, X = self._stack, block.X[span]
        n = X.shape[0]
        w = (np.ones(n) if block.w is None else block.w[span]) / self._weight
        found = tall_leverages(self._spectrum, self._inverse, X, w)
        Y = (block.y[span].reshape(n, len(stack.size)) - stack.centre) * reciprocal(stack.size)
        residuals = (found.scores @ self._along).reshape(*Y.shape, self._inverse.shape[1])
        np.subtract(Y[:, :, None], residuals, out=residuals)
        residuals /= found.room[:, None]
        return _LeftOut(residuals, found.scorable, found.doubtful & stack.size.any()), w


def _of_wide(spectrum: RowSpectrum, lams: Floats) -> _LeftOut:
    problem, found = spectrum.problem, wide_leverages(spectrum, lams)
    along = np.atleast_2d(problem.y @ spectrum.U).T[:, :, None] * found.filters[:, None]
    residuals = np.tensordot(found.scores, along, 1)
    residuals /= (np.maximum(found.room, 1e-300) * problem.root_w[:, None])[:, None]
    if found.doubtful.any():
        residuals[found.doubtful] = _refit_wide(spectrum, lams, np.flatnonzero(found.doubtful))
    return _LeftOut(residuals, found.scorable, np.zeros_like(found.doubtful))


def _refit_wide(spectrum: RowSpectrum, lams: Floats, rows: Ints) -> Floats:
    """Return (rows, k, L): the scaled residuals of these rows, from a new fit without each."""
    problem, scaling = spectrum.problem, spectrum.scaling
    _check_refits(len(rows), len(problem.w))
    Y, residuals = (np.atleast_2d(problem.y) / problem.root_w).T, []
    for i in rows:
        kept = np.arange(len(Y)) != i
        w = np.zeros(len(problem.columns.y))
        w[problem.rows] = problem.w * kept
        others = wide.WideProblem.of(problem.columns.reweighted(w), scaling)
        stack = Stack.of_rows(uneven.by_singular_values(others), Y[kept], scaling.intercept)
        x = dense(problem.X[[i]])[0]
        residuals.append(_residuals_at(stack, lams / problem.w[kept].sum(), x, Y[i]))
    return np.array(residuals)


def _refit_tall(stack: Stack, lams: Floats, source: Source, rows: Ints) -> tuple[Floats, Floats]:
    """Return (rows, k, L) residuals from a new fit without each of these rows, and their weights.

    It takes a pass for the moments of the other rows: subtracting would lose the same digits.
    """
    scaling = stack.spectrum.scaling
    p = len(scaling.centre)
    _check_refits(len(rows), p)

    def visit(block: Block) -> tuple[ColumnMoments, list[Floats]]:
        block = block.on_host()
        apart = np.isin(block.row_numbers(), rows)
        own = np.flatnonzero(apart)
        X = block.X[own].to_sparse().toarray() if isinstance(block.X, Mixed) else block.X[own]
        w = np.ones(len(own)) if block.w is None else block.w[own]
        others = moments_of(block.X, block.y, block.w, True, np.flatnonzero(~apart))
        return others, [np.column_stack((X, block.y[own], w))]

    others, tables = source.reduce(visit, lambda a, b: (a[0] + b[0], a[1] + b[1]))
    table = np.vstack(tables)
    X, Y, w = table[:, :p], table[:, p:-1], table[:, -1].copy()
    residuals = []
    for i in range(len(rows)):
        moments = others + moments_of(X, Y, w, True, np.delete(np.arange(len(rows)), i))
        held = lams * (1 + w[i] / moments.weight)
        residuals.append(
            _residuals_at(Stack.of_exact_moments([moments], scaling), held, X[i], Y[i])
        )
    return np.array(residuals), w


def _residuals_at(stack: Stack, lams: Floats, x: Floats, y: Floats) -> Floats:
    """Return (k, L): one row's residuals from a stack's fits."""
    fits = (stack.solutions(np.full(len(y), lam)) for lam in lams)
    return np.column_stack([y - fit.intercept - fit.coef @ x for fit in fits])


def _check_refits(count: int, size: int) -> None:
    if count > _FEW_REFITS and count * size**3 > _MOST_REFIT_WORK:
        raise BetahatError(
            f"At the smallest λ, each of {count:,} rows is fitted by columns of its own so closely "
            "that its leave-one-out error is lost to rounding. Leave out the smallest values of "
            "λ, or tune on folds, as with folds=10."
        )


def _aligned(residuals: Floats, block: Block) -> Floats:
    return residuals if block.kept is None else np.nan_to_num(block.aligned(residuals))


def _error_sums(residuals: Floats, w: Floats) -> Floats:
    """Return Σw, Σwe² and Σwe⁴ for (n, L) residuals e, which are overwritten."""
    residuals[w == 0] = 0.0
    residuals *= residuals
    squares = w @ residuals
    residuals *= residuals
    return np.array([np.full(len(squares), w.sum()), squares, w @ residuals])


def curve_of_sums(lams: Floats, sums: Floats, n: int, y_size: float) -> Curve:
    """`sums` are Σw, Σwe² and Σwe⁴ at each λ, for errors e in units of `y_size`."""
    if n < 2 or not sums[0, 0]:
        raise BetahatError("There are too few rows to choose λ by leaving one out. Give lam.")
    mean, fourth = sums[1:] / sums[0]
    se = np.sqrt(np.maximum(fourth - mean**2, 0.0) / (n - 1))
    return Curve(lams, mean * y_size * y_size, se * y_size * y_size, None)
