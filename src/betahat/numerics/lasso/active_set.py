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

from betahat.array_types import Bools, Floats
from betahat.numerics.kernel import ZERO, Matrix, Stack, VectorIn, kernel, step
from betahat.numerics.lasso.cholesky import dot
from betahat.numerics.lasso.dependence import enter_carefully, is_dependent
from betahat.numerics.lasso.entry import enter_listed, list_entrants, withdraw_to
from betahat.numerics.lasso.face import (
    Face,
    FaceArgument,
    descend,
    inflation,
    residual,
    subtract_product,
)
from betahat.numerics.lasso.variables import (
    ROUNDING,
    VARIABLE,
    Variables,
    joined,
    larger_size,
    set_lambda,
)
from betahat.numerics.products.skinny import few_times
from betahat.runtime.parallel import check_cancelled, interruptible

_PROGRESS = np.dtype(
    [
        *((name, np.int64) for name in ("solved", "rounds", "listed", "lost_solves", "tracked")),
        *((name, np.float64) for name in ("factored_lam", "y_norm", "noise", "allowance")),
    ]
)
_Progress = Annotated[NDArray[Any], types.Array(numba.from_dtype(_PROGRESS), 1, "C")]
_WORK_PER_CALL = 1e8  # entries of the Gram matrix read; then Python gets to see a Ctrl-C
_FINISHED, _PAUSED, _DOUBTFUL_ENTRANT, _DOUBTFUL_TIES = range(4)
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
        self._moving = np.zeros(2, np.int64)
        self._factor = np.zeros(0)
        self._progress = np.zeros(1, _PROGRESS)
        self._progress["y_norm"] = y_norm

    def extend(self, variables: Variables) -> None:
        size = self._moving[-1]
        self.variables = joined(self.variables, variables)
        m = len(self.variables)
        self._moving = np.concatenate(
            (self._moving[:size], np.zeros(m + 1 - size, np.int64), [size])
        )
        if len(self._factor) < (m + 1) * (m + 2) // 2:
            used = self._factor[: size * (size + 1) // 2]
            self._factor = np.empty((m + 1) * (m + 2))
            self._factor[: len(used)] = used

    def solve(self, gram: Floats, cross: Floats, lams: Floats) -> Candidates:
        """Solve at each λ in turn, given ZᵀZ and Zᵀy as stacks of high and low parts."""
        m = len(self.variables)
        listed, scratch = np.empty(m + 3, np.int64), np.empty((7, m + 1))
        face = Face(gram, self.variables, self._moving, self._factor, listed, scratch)
        found, notes = np.empty((2, len(lams), m)), np.empty((2, len(lams)))
        unique, progress = np.ones(len(lams), bool), self._progress[0]
        progress["solved"] = progress["tracked"] = self._moving[-2] = 0
        arguments = face, cross, lams, self._progress, found, notes
        while (reason := interruptible(m // 2, _walk, *arguments)) != _FINISHED:
            check_cancelled()
            if reason == _DOUBTFUL_ENTRANT:
                enter_carefully(face, listed[0], progress["allowance"])
            elif reason == _DOUBTFUL_TIES:
                ties = listed[: min(progress["listed"], 16)].tolist()
                unique[progress["solved"] - 1] = not any(is_dependent(face, j) for j in ties)
        if len(gram) == 1 and progress["tracked"]:  # certify from fresh gradients
            np.subtract(cross, few_times(found[0], gram[0, :m, :m].T), out=found[1])
        return Candidates(found[0], found[1], notes[0], notes[1], unique)


@step(inline=True)
def _refresh_gradient(face: Face, cross: Matrix, held_only: bool) -> tuple[float, float]:
    """Recompute Zᵀy − ZᵀZb. Return ‖b‖₁ and the largest residual of a moving coefficient."""
    work = face.scratch
    for j in range(len(face.variables)):
        work[0, j], work[1, j] = face.variables[j].coef, face.variables[j].coef_low
        work[2, j], work[3, j] = cross[0, j], cross[-1, j]
    if not held_only:
        subtract_product(face)
    norm = worst = 0.0
    for j in range(len(face.variables)):
        v = face.variables[j]
        if not held_only:
            v.gradient = work[2, j]
        elif not v.side:
            v.gradient = work[2, j] - dot(face.gram[0, j], work[0], len(face.variables))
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
    withdraw_to(face, ZERO)
    return size


@step()
def _admit(face: Face, count: int) -> int:
    """Let in the listed columns that float64 can vouch for, and return how many that is."""
    if count == 0:
        return 0
    size, first = face.moving[-1], face.listed[0]
    enter_listed(face, count)
    if len(face.gram) == 2 and inflation(face) > 1e11:
        withdraw_to(face, size)
        face.listed[0] = first
    entered: int = face.moving[-1] - size
    return entered


@step(inline=True)
def _settle(face: Face, cross: Matrix, progress: Any) -> float:
    """Minimise over the moving coefficients, recompute the gradient, and return their residual.

    In double-double that is repeated while it helps, as iterative refinement.
    """
    precise, worst = len(face.gram) == 2, np.inf
    accuracy = 1e-3 if progress.listed or progress.rounds == 0 else 1e-12
    while True:
        progress.lost_solves += descend(face, accuracy, 0.0 if precise else progress.noise / 4)
        # When most coefficients move, it pays to trust the gradients that `descend` tracks.
        held_only = not precise and 2 * face.moving[-1] > len(face.variables) > 100
        held_only &= progress.rounds > 0 or progress.solved % 16 > 0
        progress.tracked |= held_only
        before, (norm, worst) = worst, _refresh_gradient(face, cross, held_only)
        if not (precise and 0 < worst < before / 4):
            break
    progress.noise = progress.allowance = ROUNDING * (progress.y_norm + norm)
    if precise:
        progress.allowance = _DEPENDENT * (progress.y_norm + 1e-15 * norm)
    return worst


@step()
def _list_expected(face: Face, lams: VectorIn, gradients: Matrix, at: int) -> int:
    """List the columns that will violate at this λ if the last two gradients' trend goes on."""
    ahead = (lams[at - 1] - lams[at]) / (lams[at - 2] - lams[at - 1])
    if not 0 < ahead < 2:
        return 0
    last, before = gradients[at - 1], gradients[at - 2]
    for j in range(len(face.variables)):
        face.variables[j].gradient = last[j] + ahead * (last[j] - before[j])
    count = list_entrants(face, 1e-9, 0.0)
    for j in range(len(face.variables)):
        face.variables[j].gradient = last[j]
    return count


@kernel()
def _walk(
    face: FaceArgument, cross: Matrix, lams: VectorIn, state: _Progress, found: Stack, notes: Matrix
) -> int:
    """Work on the unsolved λ until there is a reason to return to Python."""
    progress, m, work = state[0], len(face.variables), 0.0
    while progress.solved < len(lams):
        if work > _WORK_PER_CALL:
            return _PAUSED
        at = progress.solved
        count = _begin(face, lams[at], progress) if progress.rounds == 0 else 0
        _admit(face, count)
        if progress.rounds == 0 and at > 1 and m > 100:
            _admit(face, _list_expected(face, lams, found[1], at))
        worst = _settle(face, cross, progress)
        noise = 2 * worst + progress.noise * (1.0 if len(face.gram) == 1 else 1e-15)
        progress.listed, progress.rounds = list_entrants(face, noise, 0.0), progress.rounds + 1
        size = face.moving[-1]
        work += (size + 1) * (m + size * progress.listed / 4) * len(face.gram) ** 5
        if (progress.listed or worst > progress.noise) and progress.rounds < 200 + 10 * m:
            if progress.listed and not _admit(face, progress.listed):
                return _DOUBTFUL_ENTRANT
            continue
        for j in range(m):
            found[0, at, j], found[1, at, j] = face.variables[j].coef, face.variables[j].gradient
        notes[0, at] = 8 * progress.allowance
        notes[1, at] = inflation(face)
        progress.solved, progress.rounds = at + 1, 0
        progress.listed = list_entrants(face, 0.0, progress.allowance)
        independent = _admit(face, progress.listed)
        withdraw_to(face, size)
        if independent < progress.listed:
            list_entrants(face, 0.0, progress.allowance)
            return _DOUBTFUL_TIES
    return _FINISHED
