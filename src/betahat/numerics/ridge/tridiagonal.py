"""Solve (A + λI)x = b for many λ at once, from a tridiagonal form of the symmetric A.

Householder's reduction takes a third of the time of an eigendecomposition. Lanczos' iteration
builds the same form a column at a time from products with A, and stops when that is enough.
"""

import math
from typing import Any

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from betahat.array_types import Floats
from betahat.numerics.kernel import Matrix, MatrixIn, ShortIndicesIn, Vector, VectorIn, kernel, step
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
    """An orthonormal basis of b, Ab, A²b, …, which is the same for A + λI at every λ.

    A is SᵀS − leftᵀ·right, for a CSR matrix S and two dense ones of few rows.
    """

    def __init__(self, S: Any, left: Floats, right: Floats, b: Floats) -> None:
        # With rows of equal length together, the processor foresees where each loop ends.
        S = S[np.argsort(np.diff(S.indptr).astype(np.uint16), kind="stable")]
        self._operator = (
            S.indptr.astype(np.uint32),
            S.indices.astype(np.uint32),
            S.data,
            np.ascontiguousarray(left),
            np.ascontiguousarray(right),
        )
        self._norm = float(np.linalg.norm(b))
        self._basis = np.empty((24, len(b)))
        self._basis[0] = b / (self._norm or 1.0)
        self._diagonal: list[float] = []
        self._beside: list[float] = []
        self._most_steps = min(_MOST_STEPS, 100 + _MOST_VALUES // len(b))

    @property
    def nbytes(self) -> int:
        return self._basis.nbytes + sum(part.nbytes for part in self._operator)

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
        done = len(self._diagonal)
        if done + steps >= len(self._basis):
            grown = np.empty((2 * len(self._basis), self._basis.shape[1]))
            grown[: done + 1] = self._basis[: done + 1]
            self._basis = grown
        diagonal, beside = np.empty(steps), np.empty(steps)
        count = _take_steps(*self._operator, self._basis, done, diagonal, beside)
        self._diagonal += diagonal[:count].tolist()
        self._beside += beside[:count].tolist()


@kernel()
def _take_steps(
    starts: ShortIndicesIn,
    columns: ShortIndicesIn,
    values: VectorIn,
    left: MatrixIn,
    right: MatrixIn,
    basis: Matrix,
    done: int,
    diagonal: Vector,
    beside: Vector,
) -> int:
    """Add a vector to the basis for each entry of `diagonal`, or fewer if it is complete."""
    for taken in range(len(diagonal)):
        last = done + taken
        v, new = basis[last], basis[last + 1]
        _gram_times(starts, columns, values, v, new)
        for k in range(len(left)):
            _subtract(new, _dot(right[k], v), left[k])
        diagonal[taken] = _dot(v, new)
        _subtract(new, diagonal[taken], v)
        if last:
            _subtract(new, _dot(basis[last - 1], new), basis[last - 1])
        for k in range(last + 1):  # in exact arithmetic this would change nothing
            _subtract(new, _dot(basis[k], new), basis[k])
        beside[taken] = math.sqrt(_dot(new, new))
        if not beside[taken] > 1e-15 * abs(diagonal[taken]):
            beside[taken] = 0.0
            return taken + 1
        for j in range(len(new)):
            new[j] /= beside[taken]
    return len(diagonal)


@step()
def _gram_times(
    starts: ShortIndicesIn, columns: ShortIndicesIn, values: VectorIn, v: VectorIn, out: Vector
) -> None:
    """Form SᵀSv, making both products with a row of S while it is in the cache."""
    for j in range(len(out)):
        out[j] = 0.0
    for i in range(len(starts) - 1):
        start, end, product = starts[i], starts[i + 1], 0.0
        for entry in range(start, end):
            product += values[entry] * v[columns[entry]]
        for entry in range(start, end):
            out[columns[entry]] += product * values[entry]


@step(reorder=True)
def _dot(a: VectorIn, b: VectorIn) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@step(reorder=True)
def _subtract(target: Vector, factor: float, other: VectorIn) -> None:
    for j in range(len(target)):
        target[j] -= factor * other[j]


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
