"""Choose the held coefficients that should move, and add them to the active set."""

import math

import numpy as np

from betahat.numerics.kernel import step
from betahat.numerics.lasso.cholesky import add_multiple, dot, forward, forward_four, row_of, solve
from betahat.numerics.lasso.face import (
    Face,
    advance,
    move,
    residual,
    share_within_reach,
    subtract_product,
)
from betahat.numerics.lasso.variables import Variable, pull

_SAFE_PIVOT = 1e-9  # a squared pivot this large is not rounding error
_TIE = 1e-9  # pulls this close are equal, and the earlier column goes first


@step()
def list_entrants(face: Face, noise: float) -> int:
    """List the strongest violators of the KKT conditions, in order, and return their number."""
    listed, strength = face.listed, face.scratch[0]
    count, most = 0, 4 + (face.moving[-1] >> 4 << 2)
    for j in range(len(face.variables)):
        v = face.variables[j]
        size = abs(pull(v, 0.0)) if v.side == 0 and v.barred == 0 else 0.0
        if size > noise + 4e-15 * v.kink:
            if v.kink == 0 and v.lower < v.coef < v.upper:
                size = np.inf  # nothing will stop it, so take these in column order
            place = count
            while place > 0 and size > strength[place - 1] * (1 + _TIE) + noise:
                listed[place], strength[place] = listed[place - 1], strength[place - 1]
                place -= 1
            listed[place], strength[place] = j, size
            count += count < most
    return count


@step()
def _side_to_move_on(v: Variable) -> float:
    return math.copysign(1.0, v.coef if v.coef != 0 else v.gradient)


@step()
def _enter(face: Face, j: int, squared_pivot: float) -> None:
    size = face.moving[-1]
    row_of(face.factor, size)[size] = math.sqrt(squared_pivot)
    face.variables[j].side = _side_to_move_on(face.variables[j])
    face.moving[size], face.moving[-1] = j, size + 1


@step()
def enter_listed(face: Face, count: int) -> None:
    """Add those of the first `count` listed columns that are clearly independent, in O(k²) each."""
    gram, moving, block = face.gram[0], face.moving, face.scratch
    for first in range(0, count, 4):
        shared = moving[-1]
        for lane in range(4):
            column = gram[face.listed[first + lane if first + lane < count else first]]
            for i in range(shared):
                block[lane, i] = column[moving[i]]
        forward_four(face.factor, shared, block)
        for lane in range(4 if first + 4 < count else count - first):
            j, size = face.listed[first + lane], moving[-1]
            row = row_of(face.factor, size)
            for i in range(size):
                row[i] = block[lane, i] if i < shared else gram[j, moving[i]]
            forward(face.factor, shared, size, row)
            squared_pivot = gram[j, j] + face.variables[j].factored_ridge - dot(row, row, size)
            if squared_pivot > _SAFE_PIVOT:
                _enter(face, j, squared_pivot)


@step()
def regress_on_moving(face: Face, j: int) -> tuple[float, float]:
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
            solve(face.factor, size, correction)
            for i in range(size):
                direction[moving[i]] = change[i] = change[i] + correction[i]
    rounding = (1e-14 if len(face.gram) == 1 else 1e-26) * (1 + dot(change, change, size))
    return -dot(direction, work[2], len(face.variables)), rounding


@step()
def _exchange(face: Face, j: int, curvature: float, noise: float) -> None:
    """Trade column j against the moving ones that it depends on, until one of them stops.

    The fit does not change along that direction, so the objective falls at a constant rate.
    """
    entrant, change, size = face.variables[j], face.scratch[4], face.moving[-1]
    entrant.side = _side_to_move_on(entrant)
    sign = math.copysign(1.0, pull(entrant, 0.0))
    rate, share = sign * residual(entrant), share_within_reach(entrant, sign)
    for i in range(size):
        v = face.variables[face.moving[i]]
        change[i] *= sign
        rate += change[i] * residual(v)
        reach = share_within_reach(v, change[i])
        share = reach if reach < share else share
    if rate > noise * math.sqrt(1 + dot(change, change, size)) and share * curvature < rate:
        move(entrant, sign, share)
        advance(face, change, share)
    else:
        entrant.barred = 1.0
    entrant.side = 0.0


@step()
def enter_carefully(face: Face, j: int, noise: float) -> None:
    """Add a column that may depend on the moving ones, in exchange for one of them if it does."""
    squared_pivot, rounding = regress_on_moving(face, j)
    if not squared_pivot > rounding:
        _exchange(face, j, rounding, noise)
        if face.variables[j].barred or face.variables[j].coef == 0:
            return
        squared_pivot, rounding = regress_on_moving(face, j)
    v = face.variables[j]
    if squared_pivot > rounding and (v.lower < v.coef < v.upper or pull(v, 0.0) != 0):
        size = face.moving[-1]
        row = row_of(face.factor, size)
        for i in range(size):  # −Lᵀ·change, which has no cancellation to speak of
            row[i] = 0.0
            add_multiple(row, -face.scratch[4, i], row_of(face.factor, i), i + 1)
        _enter(face, j, squared_pivot)


@step()
def has_rival(face: Face, noise: float) -> bool:
    """Say whether a held column could take over from the moving ones at no cost."""
    tried = 0
    for j in range(len(face.variables)):
        v = face.variables[j]
        if v.side == 0 and v.ridge == 0 and tried < 16 and pull(v, noise + _TIE * v.kink) != 0:
            squared_pivot, rounding = regress_on_moving(face, j)
            if squared_pivot <= rounding:
                return True
            tried += 1
    return False
