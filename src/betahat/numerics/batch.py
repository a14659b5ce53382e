"""Many small least-squares problems at once, one in each lane of a vector register.

Each is solved in float64 by the sweep operator (Goodnight 1979), and tested as `LeastSquares`
tests itself. A problem that fails is marked as doubtful, for its caller to solve exactly.

A problem is given by `shift` and `sums`: the weighted cross-products of the m = p + 2 columns
[1, X, y] − shift, as a lower triangle that is packed row after row. `shift[0]` is 0. The rounding
errors scale with the diagonal, so the shift should be near the means. Centred moments are a case
of this, with the means as the shift and zeros in the first column.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from betahat.array_types import Bools, Floats, Ints
from betahat.numerics.kernel import Flags, IndicesIn, Matrix, MatrixIn, Vector, kernel, step
from betahat.numerics.least_squares import GROWTH
from betahat.numerics.products.gathering import aligned_matrix
from betahat.numerics.products.lanes import LANES, broadcast, fused, load, minus, store, times
from betahat.runtime.parallel import for_spans

_SPAN_VALUES = 2**18  # of the sums that a thread takes at a time
_ALIGNED_ROWS = 1250  # `aligned_matrix` leaves fewer unaligned, and the sweep would be far slower
LARGEST_SUM = 2.0**300  # products of sums within this factor of 1 stay in range
# Σ (XᵀX)⁻¹ⱼⱼ·‖xⱼ‖² below this keeps every column far from the rank rule.
_MOST_UNCENTRED_INFLATION = 1e20


class BatchFits(NamedTuple):
    """A row for each problem. Where there are fewer rows than terms, the later ones are aliased."""

    coef: Floats  # (count, p + 1), the intercept first; 0 without one, and NaN where aliased
    unit_errors: Floats  # (count, p + 1): the classical standard errors at σ = 1
    rss: Floats
    tss: Floats  # about the mean, or about 0 without an intercept
    doubtful: Bools  # where 11 digits are not assured, and the other fields mean nothing


def packed_size(m: int) -> int:
    return m * (m + 1) // 2


def solve_batch(n: Ints, shift: Floats, sums: Floats, intercept: bool) -> BatchFits:
    """Solve problems of `n` rows each. Without an intercept the shifts must be 0.

    Args:
        n: (count,), each problem's rows of positive weight.
        shift: (count, m).
        sums: (count, packed_size(m)), and any columns after those are ignored.
    """
    count, m = shift.shape
    coef, errors = np.empty((count, m - 1)), np.empty((count, m - 1))
    fits = BatchFits(coef, errors, np.empty(count), np.empty(count), np.empty(count, np.bool_))

    def solve_span(span: slice) -> None:
        room = aligned_matrix(max(packed_size(m) + m, _ALIGNED_ROWS), LANES)
        swept, column = room[: packed_size(m)], room[-m:]
        results: list[Any] = [field[span] for field in fits]
        _solve(n[span], shift[span], sums[span], intercept, swept, column, *results)

    for_spans(solve_span, count, LANES + _SPAN_VALUES // packed_size(m), threads=True)
    return fits


@step()
def packed(i: int, j: int) -> Any:
    """Return where the product of columns i and j stands, for j ≤ i, as an unsigned index."""
    return np.uint64(i * (i + 1) // 2 + j)


@kernel()
def _solve(
    n: IndicesIn,
    shift: MatrixIn,
    sums: MatrixIn,
    intercept: bool,
    swept: Matrix,
    column: Matrix,
    coef: Matrix,
    errors: Matrix,
    rss: Vector,
    tss: Vector,
    doubtful: Flags,
) -> None:
    """`swept` and `column` are room for the sums and for one of their columns, by lane.

    No row is taken as a view, since counting its references would cost as much as a small solve.
    """
    response, first_term = shift.shape[1] - 1, 0 if intercept else 1
    for first in range(0, len(n), LANES):
        lanes = min(LANES, len(n) - first)
        for lane in range(LANES):
            problem = np.uint64(first + min(lane, lanes - 1))
            doubtful[problem] = False
            for at in range(len(swept)):
                swept[at, lane] = sums[problem, at]
        for k in range(first_term, response):
            for lane in range(lanes):
                # Once n terms are estimated the rest are aliased, and their sweep changes nothing.
                pivot, wanted = swept[packed(k, k), lane], k - first_term < n[first + lane]
                doubtful[first + lane] |= wanted and not pivot > 0
                swept[packed(k, k), lane] = 1 / pivot if wanted else 0.0
            _sweep(swept, k, column)
            if k == 0:  # the means get their shifts back, so the intercept is the fit at 0
                for j in range(1, response + 1):
                    for lane in range(lanes):
                        swept[packed(j, 0), lane] += shift[first + lane, j]
        for lane in range(lanes):
            g = first + lane
            stop = min(response, first_term + n[g])
            coef[g, 0] = errors[g, 0] = 0.0
            for j in range(first_term, response):
                coef[g, j] = swept[packed(response, j), lane] if j < stop else math.nan
                errors[g, j] = math.sqrt(-swept[packed(j, j), lane]) if j < stop else math.nan
            rss[g] = swept[packed(response, response), lane] if n[g] > stop - first_term else 0.0
            tss[g] = sums[g, packed(response, response)]
            if intercept:
                tss[g] -= sums[g, packed(response, 0)] ** 2 / sums[g, 0]
            exact_fit = n[g] == stop - first_term
            unexplained = tss[g] if exact_fit else rss[g]
            doubtful[g] |= not _is_sound(shift, sums, coef, errors, g, stop, unexplained)


@step()
def _sweep(swept: Matrix, k: int, column: Matrix) -> None:
    """Sweep on term k, whose diagonal entry has been replaced by its reciprocal.

    The response's row becomes the swept terms' coefficients. Their block would become minus its
    inverse, but only its diagonal is needed and kept.
    """
    m, zero = len(column), broadcast(0.0)
    negated_inverse = minus(zero, load(swept, packed(k, k), 0))
    for i in range(m):
        store(column, i, 0, load(swept, packed(max(i, k), min(i, k)), 0))
    for i in range(k):
        own, diagonal = load(column, i, 0), load(swept, packed(i, i), 0)
        store(swept, packed(i, i), 0, fused(times(own, negated_inverse), own, diagonal))
    for i in range(k + 1, m):
        negated, row = times(load(column, i, 0), negated_inverse), i * (i + 1) // 2
        for j in range(i + 1):
            store(swept, row + j, 0, fused(negated, load(column, j, 0), load(swept, row + j, 0)))
        store(swept, row + k, 0, minus(zero, negated))
    store(swept, packed(k, k), 0, negated_inverse)


@step()
def _is_sound(
    shift: MatrixIn,
    sums: MatrixIn,
    coef: Matrix,
    errors: Matrix,
    g: int,
    stop: int,
    unexplained: float,
) -> bool:
    """Whether rounding errors grow too little to matter, as in `LeastSquares.suits_float64`."""
    response, weight = coef.shape[1], sums[g, 0]
    cancelled = sums[g, packed(response, response)]
    in_range = _in_range(weight) and _in_range(cancelled)
    largest = inflation = uncentred = 0.0
    for j in range(1, stop):
        squares, variance = sums[g, packed(j, j)], errors[g, j] ** 2
        in_range &= _in_range(squares)
        largest = max(largest, variance * squares)
        inflation += variance * squares
        uncentred += variance * (squares + weight * shift[g, j] ** 2)
        cancelled += coef[g, j] ** 2 * squares
    return (
        in_range
        and largest * inflation <= GROWTH**2
        and uncentred <= _MOST_UNCENTRED_INFLATION
        and cancelled <= GROWTH * unexplained
    )


@step()
def _in_range(value: float) -> bool:
    return 1 / LARGEST_SUM < value < LARGEST_SUM
