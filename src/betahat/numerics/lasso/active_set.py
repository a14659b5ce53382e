"""A primal active-set method on the Gram matrix (after Osborne, Presnell and Turlach 2000).

A round minimises over the moving coefficients, recomputes the gradient and lets the strongest
violators in. It costs O(km), every step lowers the objective, and the last one is exact.
"""

import math
from typing import Annotated, Any, NamedTuple

import numba
import numpy as np
from numba import types
from numpy.typing import NDArray

from betahat.numerics.kernel import Bools, Floats, Matrix, Stack, VectorIn, kernel, step
from betahat.numerics.lasso.cholesky import inverse_trace
from betahat.numerics.lasso.entry import enter_carefully, enter_listed, has_rival, list_entrants
from betahat.numerics.lasso.face import Face, FaceArgument, descend, residual, subtract_product
from betahat.numerics.lasso.variables import ROUNDING, VARIABLE, Variables, larger_size, set_lambda
from betahat.numerics.lasso.watch import check_cancelled

_PROGRESS = np.dtype(
    [
        *((name, np.int64) for name in ("solved", "rounds", "entrants", "lost_solves")),
        *((name, np.float64) for name in ("factored_lam", "y_norm")),
    ]
)
_Progress = Annotated[NDArray[Any], types.Array(numba.from_dtype(_PROGRESS), 1, "C")]
_WORK_PER_CALL = 1e8  # entries of the Gram matrix read; then Python gets to see a Ctrl-C
_DEPENDENT = 1e-13  # the rank rule: what a dependent column can still add to a gradient


class Candidates(NamedTuple):
    """Minimisers over a working set of m columns, at L values of λ."""

    coef: Floats  # (L, m)
    gradient: Floats  # (L, m)
    noise: Floats  # (L,), the rounding error that the gradient may hold
    inflation: Floats  # (L,), about the sum of the support's variance inflation factors
    unique: Bools  # (L,)


class ActiveSet:
    """The solver's state, which carries over from one λ to the next and as columns are added."""

    def __init__(self, y_norm: float) -> None:
        self.variables = np.zeros(0, VARIABLE)
        self._moving = np.zeros(1, np.int64)
        self._factor = np.zeros(0)
        self._progress = np.zeros(1, _PROGRESS)
        self._progress["y_norm"] = y_norm

    def extend(self, variables: Variables) -> None:
        size = self._moving[-1]
        self.variables = np.frombuffer(bytearray(self.variables) + variables.tobytes(), VARIABLE)
        m = len(self.variables)
        self._moving = np.concatenate((self._moving[:size], np.full(m + 1 - size, size)))
        if len(self._factor) < (m + 1) * (m + 2) // 2:
            used = self._factor[: size * (size + 1) // 2]
            self._factor = np.empty((m + 1) * (m + 2))
            self._factor[: len(used)] = used

    def solve(self, gram: Floats, cross: Floats, lams: Floats) -> Candidates:
        """Solve at each λ in turn, given ZᵀZ and Zᵀy with a leading axis of high and low parts."""
        m = len(self.variables)
        listed, scratch = np.empty(m + 3, np.int64), np.empty((6, m + 1))
        face = Face(gram, self.variables, self._moving, self._factor, listed, scratch)
        found, notes = np.empty((2, len(lams), m)), np.empty((3, len(lams)))
        self._progress["solved"] = 0
        while not _walk(face, cross, lams, self._progress, found, notes):
            check_cancelled()
        return Candidates(found[0], found[1], notes[0], notes[1], notes[2] == 0)


@step()
def _refresh_gradient(face: Face, cross: Matrix) -> tuple[float, float]:
    """Recompute Zᵀy − ZᵀZb. Return ‖b‖₁ and the largest residual of a moving coefficient."""
    work = face.scratch
    for j in range(len(face.variables)):
        work[0, j], work[1, j] = face.variables[j].coef, face.variables[j].coef_low
        work[2, j], work[3, j] = cross[0, j], cross[-1, j]
    subtract_product(face)
    norm = worst = 0.0
    for j in range(len(face.variables)):
        v = face.variables[j]
        v.gradient = work[2, j]
        norm += abs(v.coef)
        worst = larger_size(worst, residual(v) if v.side else 0.0)
    return norm, worst


@step()
def _begin(face: Face, lam: float, progress: Any) -> int:
    """Change λ. If the factor's ridge has gone too stale, empty it and list what it held."""
    size: int = face.moving[-1]
    near = 0.5 * progress.factored_lam < lam < 2 * progress.factored_lam
    renew = not near or progress.lost_solves > (size >> 3) - 4
    if renew:
        progress.factored_lam, progress.lost_solves = lam, 0
    changed = False
    for j in range(len(face.variables)):
        v = face.variables[j]
        set_lambda(v, progress.factored_lam)
        changed |= v.side != 0 and v.factored_ridge != v.ridge
        v.factored_ridge, v.barred = v.ridge, 0.0
        set_lambda(v, lam)
        if v.side and v.coef:
            v.side = math.copysign(1.0, v.coef)  # it may have crossed zero while λ was 0
    if not changed:
        return 0
    for i in range(size):
        face.listed[i] = face.moving[i]
        face.variables[face.moving[i]].side = 0.0
    face.moving[-1] = 0
    return size


@kernel()
def _walk(
    face: FaceArgument,
    cross: Matrix,
    lams: VectorIn,
    progresses: _Progress,
    found: Stack,
    notes: Matrix,
) -> bool:
    """Work on the unsolved λ for a while, and say whether all are solved."""
    progress, m, precise = progresses[0], len(face.variables), len(face.gram) == 2
    work, noise = 0.0, ROUNDING * progress.y_norm
    while progress.solved < len(lams) and work < _WORK_PER_CALL:
        at, size = progress.solved, face.moving[-1]
        count = _begin(face, lams[at], progress) if progress.rounds == 0 else 0
        if count and not precise:
            enter_listed(face, count)
        accuracy = 1e-3 if progress.entrants or progress.rounds == 0 else 1e-12
        norm = worst = 0.0
        for _ in range(5 if precise else 1):  # iterative refinement
            progress.lost_solves += descend(face, accuracy, 0.0 if precise else noise / 4)
            norm, worst = _refresh_gradient(face, cross)
        noise = ROUNDING * (progress.y_norm + norm)
        size = face.moving[-1]
        count = list_entrants(face, 2 * worst + (1e-15 * noise if precise else noise))
        allowance = _DEPENDENT * (progress.y_norm + 1e-15 * norm) if precise else noise
        if not precise:
            enter_listed(face, count)
        if count and face.moving[-1] == size:
            enter_carefully(face, face.listed[0], allowance)
            _refresh_gradient(face, cross)
        progress.entrants, progress.rounds = count, progress.rounds + 1
        work += (size + 1) * (m + size * count / 4) * (50 if precise else 2)
        if (count == 0 and not worst > noise) or progress.rounds > 200 + 10 * m:
            for j in range(m):
                found[0, at, j], found[1, at, j] = (
                    face.variables[j].coef,
                    face.variables[j].gradient,
                )
            notes[0, at] = 8 * allowance
            notes[1, at] = inverse_trace(face.factor, face.moving[-1], face.scratch[0])
            notes[2, at] = has_rival(face, allowance)
            progress.solved, progress.rounds = at + 1, 0
    finished: bool = progress.solved == len(lams)
    return finished
