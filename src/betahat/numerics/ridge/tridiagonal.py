"""Solve (A + λI)x = b for many λ at once, from a tridiagonal form of the symmetric A.

Householder's reduction takes a third of the time of an eigendecomposition. Lanczos' iteration
builds the same form a column at a time from products with A, and stops when that is enough.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from betahat.array_types import Floats
from betahat.numerics.kernel import Matrix, VectorIn, kernel
from betahat.numerics.ridge import lapack
from betahat.runtime.parallel import check_cancelled, interruptible

_STEPS_A_CHECK = 4
_MOST_STEPS = 1000
_MOST_VALUES = 2**25  # in Lanczos' basis, beyond its first hundred vectors


class Householder:
    """A = QTQᵀ. The matrix is overwritten."""

    def __init__(self, A: Floats) -> None:
        self._reflections, self._diagonal, self._beside = interruptible(
            len(A), lapack.tridiagonalise, A
        )

    @property
    def nbytes(self) -> int:
        return self._reflections.vectors.nbytes

    def eigenvalues(self) -> Floats:
        return np.asarray(eigvalsh_tridiagonal(self._diagonal, self._beside, lapack_driver="sterf"))

    def is_within(self, condition: float, lam: float, rounding_size: float) -> bool:
        """Whether κ(A + λI) is at most `condition`, taking ‖A‖ as at least `rounding_size`."""
        norm = max(self._diagonal.max() + np.abs(self._beside).max(initial=0), rounding_size)
        shift = np.array([lam * (1 + 1e-9) - norm / condition])
        return _shifted_solves(self._diagonal, self._beside, self._diagonal, shift) is not None

    def solve(self, b: Floats, lams: Floats) -> Floats | None:
        """Return a row for each λ; None if some A + λI is not positive definite."""
        rotated = lapack.reflect(self._reflections, b[None].copy(), transpose=True)[0]
        found = _shifted_solves(self._diagonal, self._beside, rotated, lams)
        return None if found is None else lapack.reflect(self._reflections, found, transpose=False)


class Lanczos:
    """An orthonormal basis of b, Ab, A²b, …, which is the same for A + λI at every λ."""

    def __init__(self, times: Callable[[Floats], Floats], b: Floats) -> None:
        self._times, self._norm = times, float(np.linalg.norm(b))
        self._basis = np.empty((32, len(b)))
        self._basis[0] = b / (self._norm or 1.0)
        self._diagonal: list[float] = []
        self._beside: list[float] = []
        self._most_steps = min(_MOST_STEPS, 100 + _MOST_VALUES // len(b))

    @property
    def nbytes(self) -> int:
        return self._basis.nbytes

    def largest_eigenvalue(self) -> float:
        """Return an estimate from below, from a few steps."""
        self._extend(3 * _STEPS_A_CHECK)
        return float(eigvalsh_tridiagonal(self._diagonal, self._beside[:-1])[-1])

    def solve(self, lams: Floats, tol: float) -> Floats | None:
        """Return a row for each λ > 0, with a relative error under `tol`; None if out of steps."""
        while not self._has_converged(float(lams.min()), tol):
            if len(self._diagonal) >= self._most_steps or self._is_complete:
                return None
            self._extend(_STEPS_A_CHECK)
        found = self._coordinates(lams)
        return None if found is None else found @ self._basis[: len(self._diagonal)]

    @property
    def _is_complete(self) -> bool:
        """Whether A maps the basis into itself, so that the solutions are exact."""
        return bool(self._beside) and not self._beside[-1]

    def _has_converged(self, lam: float, tol: float) -> bool:
        """The residual's norm is β·|last coordinate|, and the error at most that over λ."""
        found = self._coordinates(np.array([lam])) if self._diagonal else None
        if found is None:
            return False
        return bool(self._beside[-1] * abs(found[0, -1]) <= tol * lam * np.linalg.norm(found))

    def _coordinates(self, lams: Floats) -> Floats | None:
        b = np.zeros(len(self._diagonal))
        b[0] = self._norm
        return _shifted_solves(np.array(self._diagonal), np.array(self._beside[:-1]), b, lams)

    def _extend(self, steps: int) -> None:
        check_cancelled()
        for _ in range(steps):
            if self._is_complete:
                return
            known = self._basis[: len(self._diagonal) + 1]
            new = self._times(known[-1])
            along = known[-2:] @ new
            new -= along @ known[-2:]
            new -= (known @ new) @ known  # in exact arithmetic this would change nothing
            norm = float(np.linalg.norm(new))
            self._diagonal.append(float(along[-1]))
            self._beside.append(norm if norm > 1e-15 * max(self._diagonal) else 0.0)
            if len(known) == len(self._basis):
                self._basis = np.vstack((known, np.empty_like(known[: len(known) // 2])))
            self._basis[len(known)] = new / (norm or 1.0)


def _shifted_solves(diagonal: Floats, beside: Floats, b: Floats, shifts: Floats) -> Floats | None:
    """Return a row x with (T + σI)x = b for each σ; None if one is not positive definite."""
    x, inverse_pivots = np.empty((2, len(b), len(shifts)))
    shifts = np.ascontiguousarray(shifts)
    return x.T if _solve_tridiagonal(diagonal, beside, b, shifts, inverse_pivots, x) else None


@kernel()
def _solve_tridiagonal(
    diagonal: VectorIn,
    beside: VectorIn,
    b: VectorIn,
    shifts: VectorIn,
    inverse_pivots: Matrix,
    x: Matrix,
) -> bool:
    """Eliminate for all the shifts side by side, since each one's steps wait on one another."""
    failures = 0
    for i in range(len(b)):
        above = max(i - 1, 0)
        for k in range(len(shifts)):
            pivot, side = diagonal[i] + shifts[k], b[i]
            if i > 0:
                factor = beside[above] * inverse_pivots[above, k]
                pivot, side = pivot - factor * beside[above], side - factor * x[above, k]
            failures += not pivot > 0
            inverse_pivots[i, k], x[i, k] = 1 / pivot, side
    for i in range(len(b) - 1, -1, -1):
        for k in range(len(shifts)):
            below = beside[i] * x[i + 1, k] if i + 1 < len(b) else 0.0
            x[i, k] = (x[i, k] - below) * inverse_pivots[i, k]
    return failures == 0
