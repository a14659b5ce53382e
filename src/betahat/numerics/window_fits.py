"""Least squares on some consecutive windows, each by the cheapest way that assures 11 digits.

All are solved in float64 across vector lanes. The doubtful ones are summed and solved again in
double-double, and those whose squares leave float64's range are solved one by one, rescaled.
"""

import math
from typing import NamedTuple

import numpy as np

from betahat.array_types import Bools, Floats, Ints
from betahat.errors import coefficient_overflow
from betahat.numerics import least_squares
from betahat.numerics.batch import LARGEST_SUM, packed, solve_batch
from betahat.numerics.double_double import add, divide, multiply
from betahat.numerics.elimination import ALIASED, eliminate
from betahat.numerics.kernel import Matrix, MatrixIn, Stack, Vector, VectorIn, kernel, step
from betahat.numerics.window_sums import Core, WindowRows, window_moments, window_sums

_OBEYED = 1e-11  # a new row obeys a relation if it misses by this share of the relation's terms


class WindowFits(NamedTuple):
    """A row for each window. The first two are as in `BatchFits`."""

    coef: Floats
    unit_errors: Floats
    residual_norm: Floats
    r2: Floats
    # (count, p, p + 1): for each aliased column a v with [1, X]·v = 0 in the window, and else 0.
    # None if nothing is aliased.
    relations: Floats | None

    def predict(self, windows: Ints, X: Floats) -> Floats:
        """Predict each row from its window. It is NaN if it would depend on an aliased term."""
        coef = self.coef.take(windows, axis=0)
        if self.relations is None:
            return np.asarray(coef[:, 0] + np.einsum("ij,ij->i", coef[:, 1:], X))
        Z, relations = np.column_stack((np.ones(len(X)), X)), self.relations[windows]
        misses = np.abs(np.einsum("ikj,ij->ik", relations, Z))
        sizes = np.einsum("ikj,ij->ik", np.abs(relations), np.abs(Z))
        values = np.einsum("ij,ij->i", np.where(np.isnan(coef), 0.0, coef), Z)
        return np.where((misses <= _OBEYED * sizes).all(axis=1), values, np.nan)


def fit_windows(
    rows: WindowRows, starts: Ints, stops: Ints, core: Core, intercept: bool, wanted: Bools
) -> WindowFits:
    """Fit the windows from each start up to its stop. Only the `wanted` results mean anything."""
    n, p = stops - starts, rows.X.shape[1]
    shift, sums, _ = window_sums(rows, starts, stops, core, intercept, exact=False)
    diagonal = _diagonal(p + 2)[1:-1]
    window, column = np.divmod(np.flatnonzero(sums.take(diagonal, axis=1) == 0), p)
    levels = shift[window, column + 1]
    # A constant column stands aside as one that is unrelated to all the others.
    sums[window, diagonal[column]], shift[window, column + 1] = 1.0, 0.0
    coef, errors, rss, tss, doubtful = solve_batch(n, shift, sums, intercept)
    doubtful |= n < p + intercept  # such a window has relations to find
    doubtful[window] |= n[window] == p + intercept  # it was taken for an exact fit
    again = np.flatnonzero(doubtful & wanted)
    relations = np.zeros((len(n), p, p + 1)) if len(window) or len(again) else None
    fits = WindowFits(coef, errors, np.sqrt(rss), 1 - rss / tss, relations)
    if relations is not None:
        coef[window, column + 1] = errors[window, column + 1] = np.nan
        relations[window, column, 0], relations[window, column, column + 1] = -levels, 1.0
    if len(again):
        exact = _fit_exactly(rows, starts[again], stops[again], core, intercept)
        for field, values in zip(fits, exact, strict=True):
            assert field is not None
            field[again] = values
    return fits


def _diagonal(m: int) -> Ints:
    return np.cumsum(np.arange(1, m + 1)) - 1


def _fit_exactly(
    rows: WindowRows, starts: Ints, stops: Ints, core: Core, intercept: bool
) -> WindowFits:
    shift, high, low = window_sums(rows, starts, stops, core, intercept, exact=True)
    count, m = shift.shape
    coef, errors, norms = np.zeros((3, count, m - 1))
    residual_norm, r2, relations = np.empty(count), np.empty(count), np.zeros((count, m - 2, m - 1))
    _solve_exactly(shift, high, low, intercept, coef, errors, norms, residual_norm, r2, relations)

    squares = high[:, _diagonal(m)]
    in_range = (squares > 1 / LARGEST_SUM) & (squares < LARGEST_SUM)
    in_range[:, 1:] |= squares[:, 1:] == 0
    in_range[:, 1:] &= np.abs(shift[:, 1:]) < LARGEST_SUM
    extreme = np.flatnonzero(~in_range.all(axis=1))
    each_moments = window_moments(rows, starts[extreme], stops[extreme])
    for k, moments in zip(extreme, each_moments, strict=True):
        solved = least_squares.solve(moments, intercept)
        if solved.overflows:
            raise coefficient_overflow()
        aliased = np.flatnonzero(~solved.kept[:-1])
        coef[k], errors[k], norms[k] = solved.coef, solved.std_errors(1.0), solved.column_norms
        coef[k, 1 + aliased] = errors[k, 1 + aliased] = np.nan
        residual_norm[k], r2[k] = solved.residual_norm, solved.r2
        relations[k], relations[k, aliased] = 0.0, solved.relations.T

    if relations.any():  # a column whose part is only rounding error takes none
        parts = np.abs(relations) * norms[:, None]
        relations[parts < ALIASED * parts.sum(axis=2, keepdims=True)] = 0.0
    return WindowFits(coef, errors, residual_norm, r2, relations)


@kernel()
def _solve_exactly(
    shift: MatrixIn,
    high_sums: MatrixIn,
    low_sums: MatrixIn,
    intercept: bool,
    coef: Matrix,
    errors: Matrix,
    norms: Matrix,
    residual_norm: Vector,
    r2: Vector,
    relations: Stack,
) -> None:
    """Eliminate as `ols` does, under the same rank rule. `norms` are the columns', uncentred."""
    m = shift.shape[1] - 1
    head, cross, noise = np.empty((2, m + 1)), np.empty((2, m, m)), np.empty(m)
    basis, low = np.zeros((m + 1, m + 1)), np.zeros((m + 1, m + 1))
    root, kept = np.empty((m, m)), np.empty(m, np.bool_)
    for k in range(len(shift)):
        _centre(shift[k], high_sums[k], low_sums[k], intercept, head, cross, noise)
        basis[:], low[:], root[:] = 0.0, 0.0, 0.0
        eliminate(head, cross, noise, basis, low, root, kept)
        norms[k, 0], explained = math.sqrt(head[0, 0]), 0.0
        errors[k, 0] = 1 / head[0, 0] if intercept else 0.0
        for j in range(1, m):
            norms[k, j] = math.sqrt(abs(cross[0, j - 1, j - 1]) + head[0, 0] * head[0, j] ** 2)
            explained += root[j - 1, m - 1] ** 2
            for i in range(j + 1):
                if kept[j - 1]:
                    errors[k, i] += (basis[j, i] / root[j - 1, j - 1]) ** 2
                else:
                    relations[k, j - 1, i] = basis[j, i]
        for j in range(m):
            aliased = j > 0 and not kept[j - 1]
            coef[k, j] = math.nan if aliased else 0.0 - basis[m, j]
            errors[k, j] = math.nan if aliased else math.sqrt(errors[k, j])
        residual_norm[k] = root[m - 1, m - 1]
        r2[k] = explained / (explained + residual_norm[k] ** 2)


@step()
def _centre(
    shift: VectorIn,
    high: VectorIn,
    low: VectorIn,
    intercept: bool,
    head: Matrix,
    cross: Stack,
    noise: Vector,
) -> None:
    """Turn a window's sums into the fields of `Moments`, about zero if there is no intercept."""
    head[0, 0], head[1, 0] = high[0], low[0]
    for i in range(1, len(shift)):
        total = (high[packed(i, 0)], low[packed(i, 0)]) if intercept else (0.0, 0.0)
        mean = divide(total, (high[0], low[0]))
        head[0, i], head[1, i] = add(mean, (shift[i], 0.0))
        noise[i - 1] = high[packed(i, i)]
        for j in range(1, i + 1):
            of_means = multiply(mean, (-high[packed(j, 0)], -low[packed(j, 0)]))
            centred = add((high[packed(i, j)], low[packed(i, j)]), of_means)
            cross[0, j - 1, i - 1], cross[1, j - 1, i - 1] = centred
            cross[0, i - 1, j - 1], cross[1, i - 1, j - 1] = centred
