"""Choose the held coefficients that should move, and add them to the active set."""

import math

import numpy as np

from betahat.numerics.kernel import step
from betahat.numerics.lasso.cholesky import dot, forward, forward_four, row_start
from betahat.numerics.lasso.face import Face
from betahat.numerics.lasso.variables import Variable, pull

_SAFE_PIVOT = 1e-9  # a squared pivot this large is not rounding error
_TIE = 1e-9  # pulls this close are equal, and the earlier column goes first


@step()
def list_entrants(face: Face, noise: float, slack: float) -> int:
    """List the strongest violators of the KKT conditions, in order, and return their number.

    With `slack`, those that tie to within it count too.
    """
    listed, strength = face.listed, face.scratch[0]
    count, most = 0, 4 + (face.moving[-1] >> 4 << 2)
    for j in range(len(face.variables)):
        v = face.variables[j]
        if v.side or (v.barred and not slack):
            continue
        size = abs(pull(v, slack + _TIE * v.kink if slack else 0.0))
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
def side_to_move_on(v: Variable) -> float:
    return math.copysign(1.0, v.coef if v.coef != 0 else v.gradient)


@step()
def enter(face: Face, j: int, squared_pivot: float) -> None:
    """Finish the row of the factor that has been begun for column j."""
    size = face.moving[-1]
    face.factor[row_start(size) + size] = math.sqrt(squared_pivot)
    face.variables[j].side = side_to_move_on(face.variables[j])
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
            row = face.factor[row_start(size) :]
            for i in range(size):
                row[i] = block[lane, i] if i < shared else gram[j, moving[i]]
            forward(face.factor, shared, size, row)
            squared_pivot = gram[j, j] + face.variables[j].factored_ridge - dot(row, row, size)
            if squared_pivot > _SAFE_PIVOT:
                enter(face, j, squared_pivot)


@step()
def withdraw_to(face: Face, size: int) -> None:
    """Hold still again all but the first `size` to enter, and list them."""
    for i in range(size, face.moving[-1]):
        face.listed[i - size] = face.moving[i]
        face.variables[face.moving[i]].side = 0.0
    face.moving[-1], face.moving[-2] = size, size if size < face.moving[-2] else face.moving[-2]
