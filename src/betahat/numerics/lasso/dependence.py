"""Columns that depend on the moving ones, or nearly do. Compiled only once one turns up."""

import math

from betahat.numerics.kernel import kernel, step
from betahat.numerics.lasso.cholesky import add_multiple, dot, row_start, solve
from betahat.numerics.lasso.entry import enter, side_to_move_on
from betahat.numerics.lasso.face import (
    Face,
    FaceArgument,
    advance,
    move,
    residual,
    share_within_reach,
    subtract_product,
)
from betahat.numerics.lasso.variables import pull


@step()
def _regress_on_moving(face: Face, j: int) -> tuple[float, float]:
    """Return column j's squared pivot, and the size below which that is rounding error.

    Leaves in scratch row 4 the change of the moving coefficients that best cancels a unit of
    column j. The pivot is that direction's curvature, so its error is of second order.
    """
    work, moving, size = face.scratch, face.moving, face.moving[-1]
    direction, change, correction = work[0], work[4], work[5]
    for i in range(len(direction)):
        direction[i] = work[1, i] = change[i] = 0.0
    direction[j] = 1.0
    refinements = 1 if len(face.gram) == 1 else 5
    for refinement in range(refinements + 1):
        for i in range(len(face.variables)):
            work[2, i], work[3, i] = -face.variables[i].factored_ridge * direction[i], 0.0
        subtract_product(face)
        if refinement < refinements:
            for i in range(size):
                correction[i] = work[2, moving[i]]
            solve(face.factor, 0, size, correction)
            for i in range(size):
                direction[moving[i]] = change[i] = change[i] + correction[i]
    rounding = (1e-14 if len(face.gram) == 1 else 1e-26) * (1 + dot(change, change, size))
    return -dot(direction, work[2], len(face.variables)), rounding


@step()
def _exchange(face: Face, j: int, curvature: float, noise: float) -> bool:
    """Trade column j against the moving ones that it depends on, until one of them stops.

    The fit does not change along that direction, so the objective falls at a constant rate.
    Return whether column j has taken another's place.
    """
    entrant, change, size = face.variables[j], face.scratch[4], face.moving[-1]
    entrant.side = side_to_move_on(entrant)
    sign = math.copysign(1.0, pull(entrant, 0.0))
    rate, share = sign * residual(entrant), share_within_reach(entrant, sign)
    for i in range(size):
        v = face.variables[face.moving[i]]
        change[i] *= sign
        rate += change[i] * residual(v)
        reach = share_within_reach(v, change[i])
        share = reach if reach < share else share
    replaced = False
    if rate > noise * math.sqrt(1 + dot(change, change, size)) and share * curvature < rate:
        replaced = not move(entrant, sign, share)
        advance(face, change, share)
    else:
        entrant.barred = 1.0
    entrant.side = 0.0
    return replaced


@kernel()
def enter_carefully(face: FaceArgument, j: int, noise: float) -> None:
    """Add column j, in exchange for a moving one if it depends on them."""
    squared_pivot, rounding = _regress_on_moving(face, j)
    if not squared_pivot > rounding:
        if not _exchange(face, j, rounding, noise):
            return
        squared_pivot, rounding = _regress_on_moving(face, j)
    if squared_pivot > rounding:
        size = face.moving[-1]
        row = face.factor[row_start(size) :]
        for i in range(size):  # −Lᵀ·change, which has no cancellation to speak of
            row[i] = 0.0
            add_multiple(row, -face.scratch[4, i], face.factor[row_start(i) :], i + 1)
        enter(face, j, squared_pivot)


@kernel()
def is_dependent(face: FaceArgument, j: int) -> bool:
    """Say whether the moving columns can take column j's place, in the fit and in the ridge."""
    squared_pivot, rounding = _regress_on_moving(face, j)
    return squared_pivot <= rounding and face.variables[j].ridge == 0
