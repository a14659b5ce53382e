"""Minimise over the moving coefficients, holding still each one that reaches zero or a bound."""

from typing import Annotated, NamedTuple

import numba
import numpy as np
from numba import types

from betahat.array_types import Floats, Ints
from betahat.numerics import double_double
from betahat.numerics.kernel import ZERO, Matrix, Vector, step
from betahat.numerics.lasso.cholesky import add_multiple, dot, inverse_trace, remove, solve
from betahat.numerics.lasso.variables import VARIABLE, Variable, Variables, clip, larger_size


class Face(NamedTuple):
    """An active set: the k coefficients that move, among the m of a working set."""

    gram: Floats  # (1 or 2, ≥ m, ≥ m), ZᵀZ; a low part asks for double-double arithmetic
    variables: Variables  # (m,)
    moving: Ints  # (m + 2,): the first k name the factor's rows; then, last, `probed` and k
    factor: Floats  # of the moving block of ZᵀZ + diag(factored_ridge)
    listed: Ints  # (m + 3,), scratch
    scratch: Floats  # (7, m + 1); the last row keeps `probed` entries for `inflation`


def _array(of: types.Type, dimensions: int) -> types.Array:
    return types.Array(of, dimensions, "C")


_MEMBERS = (
    *(_array(types.float64, 3), _array(numba.from_dtype(VARIABLE), 1), _array(types.int64, 1)),
    *(_array(types.float64, 1), _array(types.int64, 1), _array(types.float64, 2)),
)
FaceArgument = Annotated[Face, types.NamedTuple(_MEMBERS, Face)]


@step(reorder=True)
def _subtract_plainly(gram: Matrix, x: Vector, out: Vector, listed: Ints) -> None:
    count = 0
    for j in range(len(x) - 1):
        listed[count] = j
        count += x[j] != 0
    for i in range(0, count - 3, 4):  # four rows at a time, to load and store `out` less often
        a, b, c, d = gram[listed[i]], gram[listed[i + 1]], gram[listed[i + 2]], gram[listed[i + 3]]
        xa, xb, xc, xd = x[listed[i]], x[listed[i + 1]], x[listed[i + 2]], x[listed[i + 3]]
        for j in range(len(x) - 1):
            out[j] -= xa * a[j] + xb * b[j] + xc * c[j] + xd * d[j]
    for i in range(count & -4, count):
        add_multiple(out, -x[listed[i]], gram[listed[i]], len(x) - 1)


@step()
def subtract_product(face: Face) -> None:
    """Subtract ZᵀZx from scratch rows 2 and 3, where x is rows 0 and 1 (high and low parts)."""
    gram, work = face.gram, face.scratch
    if len(gram) == 1:
        _subtract_plainly(gram[0], work[0], work[2], face.listed)
        return
    for i in range(len(face.variables)):
        x = (-work[0, i], -work[1, i])
        for j in range(len(face.variables) if x[0] else 0):
            term = double_double.multiply(x, (gram[0, i, j], gram[1, i, j]))
            work[2, j], work[3, j] = double_double.add((work[2, j], work[3, j]), term)


@step()
def inflation(face: Face) -> float:
    """Estimate the sum of the moving columns' variance inflation factors."""
    probed, size = face.moving[-2], face.moving[-1]
    face.moving[-2] = size
    return inverse_trace(face.factor, probed, size, face.scratch[6])


@step()
def residual(v: Variable) -> float:
    """Return the rate of descent as a moving coefficient grows."""
    rate: float = v.gradient - v.side * v.kink - v.ridge * v.coef
    return rate


@step()
def within_reach(v: Variable, target: float) -> float:
    """Return the point nearest `target` that crosses neither a bound nor the kink at zero."""
    return clip(0.0 if v.kink > 0 and target * v.side < 0 else target, v.lower, v.upper)


@step()
def share_within_reach(v: Variable, change: float) -> float:
    """Return how many times `change` can be added before something is crossed."""
    if change == 0:
        return np.inf
    share: float = (within_reach(v, change * np.inf) - v.coef) / change
    return share


@step()
def move(v: Variable, change: float, share: float) -> bool:
    """Add share · change, and say whether that ends on a bound or the kink (exactly, if so)."""
    stopped = share_within_reach(v, change) <= share
    if stopped:
        v.coef, v.coef_low = within_reach(v, change * np.inf), 0.0
    else:
        total, v.coef_low = double_double.two_sum(v.coef, share * change + v.coef_low)
        v.coef = within_reach(v, total)
    return stopped


@step()
def advance(face: Face, change: Vector, share: float) -> int:
    """Move along `change`, hold still whatever stops, and return how many did."""
    variables, moving = face.variables, face.moving
    before = moving[-1]
    for i in range(before - 1, -1, -1):
        v = variables[moving[i]]
        unstopped = v.coef + share * change[i]
        if move(v, change[i], share):
            v.side = 0.0
            row = face.gram[0, moving[i]]
            remove(face.factor, moving[-1], i, face.scratch)
            moving[-1] -= 1
            moving[-2] = i if i < moving[-2] else moving[-2]
            for later in range(i, moving[-1]):
                moving[later] = moving[later + 1]
            shortfall = unstopped - v.coef
            for j in range(len(variables)):
                variables[j].gradient += shortfall * row[j]
                variables[j].barred = 0.0
    stopped: int = before - moving[-1]
    return stopped


@step()
def _newton_step(face: Face, accuracy: float, floor: float) -> int:
    """Leave the step in scratch row 4 and its residual in row 5. Return the solves it took.

    The factor is exact for the lasso. For the elastic net it holds an earlier λ's ridge, and
    preconditions conjugate gradients; the two matrices differ by a diagonal, so no product with
    ZᵀZ is needed.
    """
    size, work = face.moving[-1], face.scratch
    solved, search, image, excess, change, left = (
        work[0], work[1], work[2], work[3], work[4], work[5]
    )  # fmt: skip
    worst = stale = 0.0
    for i in range(size):
        v = face.variables[face.moving[i]]
        left[i], excess[i] = residual(v), v.ridge - v.factored_ridge
        change[i] = search[i] = image[i] = 0.0
        worst, stale = larger_size(worst, left[i]), larger_size(stale, excess[i])
    goal, previous, solves = larger_size(floor, accuracy * worst), np.inf, 0
    while worst > goal and solves < 50:
        settled = ZERO  # after an entry only the last few rows have a residual to speak of
        for i in range(size):
            settled += settled == i and abs(left[i]) <= floor / 16
            solved[i] = left[i] if i >= settled else 0.0
        solve(face.factor, settled, size, solved)
        solves += 1
        energy, curvature = dot(left, solved, size), 0.0
        for i in range(size):
            search[i] = solved[i] + energy / previous * search[i]
            used = left[i] if i >= settled else 0.0
            image[i] = used + excess[i] * solved[i] + energy / previous * image[i]
            curvature += search[i] * image[i]
        length = energy / curvature if stale > 0 and curvature > 0 else 1.0
        previous, worst = energy, 0.0
        for i in range(size):
            change[i] += length * search[i]
            left[i] -= length * image[i]
            worst = larger_size(worst, left[i])
    return solves


@step()
def _share_to_take(face: Face, change: Vector, floor: float) -> float:
    """Return 1 if the whole step, cut back where it crosses, descends; else the first crossing.

    Cutting back by c costs cᵀAc/2 of the step's gain. It can drop many coefficients at once.
    """
    cuts, cut = face.scratch[0], face.listed
    first, gain, cost, count = 1.0, 0.0, 0.0, 0
    for i in range(face.moving[-1]):
        j = face.moving[i]
        v = face.variables[j]
        if v.kink > 0 and abs(v.coef + change[i]) * (1 + v.ridge) < 2 * floor:
            change[i] = -v.coef  # at a knot of the path, rounding must not leave a speck
        gain += change[i] * residual(v)
        share = share_within_reach(v, change[i])
        if share < 1:
            first = share if share < first else first
            cut[count], cuts[count] = j, (1 - share) * change[i]
            cost += cuts[count] * cuts[count] * (face.gram[0, j, j] + v.ridge)
            for other in range(count):
                cost += 2 * cuts[count] * cuts[other] * face.gram[0, j, cut[other]]
            count += 1
    return 1.0 if cost < 0.9 * gain and len(face.gram) == 1 else first


@step(inline=True)
def descend(face: Face, accuracy: float, floor: float) -> int:
    """Reach the minimum of this face or of one that bounds it. Return the solves lost to CG.

    Keeps the moving coefficients' gradients current, and no others.
    """
    change, left = face.scratch[4], face.scratch[5]
    lost = 0
    while True:
        solves = _newton_step(face, accuracy, floor)
        lost += solves - (solves > 0)
        share = _share_to_take(face, change, floor)
        for i in range(face.moving[-1]):
            v = face.variables[face.moving[i]]
            v.gradient -= share * (residual(v) - left[i] - v.ridge * change[i])
        if not advance(face, change, share):
            return lost
