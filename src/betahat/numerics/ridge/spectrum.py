"""What the two sides of ridge share: one decomposition serves every λ."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from betahat.array_types import Bools, Floats
from betahat.numerics.penalty import Penalty, Solutions
from betahat.runtime.parallel import interruptible

# A float64 Gram matrix keeps 11 digits while κ(G + λI) is below this.
TRUSTED_CONDITION = 1e5
_GRID_POINTS = 100


@dataclass(frozen=True)
class Scaling:
    """Ridge on columns z = (x − centre)·multiplier has the plain penalty λ‖b‖²/2."""

    centre: Floats  # (p,)
    multiplier: Floats  # (p,); 0 for a constant column; a free column is scaled to size 1
    penalised: Bools
    size: Floats  # (p,), the root mean square of z
    y_centre: float
    y_size: float  # the response is divided by this, its root mean square about the centre

    @classmethod
    def of(cls, mean: Floats, sd: Floats, penalty: Penalty) -> "Scaling":
        """`mean` and `sd` are the columns', then the response's."""
        centre = mean if penalty.intercept else np.zeros_like(mean)
        spread = sd if penalty.intercept else np.hypot(mean, sd)
        penalised = penalty.factor > 0
        unit = (sd[:-1] if penalty.standardize else 1.0) * np.sqrt(penalty.factor)
        unit = np.where(penalised, unit, spread[:-1])
        varies = (spread[:-1] > 0) & (unit > 0)
        multiplier = np.divide(1.0, unit, out=np.zeros_like(unit), where=varies)
        size = spread[:-1] * multiplier
        return cls(centre[:-1], multiplier, penalised, size, float(centre[-1]), float(spread[-1]))

    @property
    def free(self) -> Bools:
        return ~self.penalised & (self.multiplier > 0)

    @property
    def graded(self) -> bool:
        """Whether the columns' sizes differ so much that small ones drown in an eigensolver."""
        sizes = self.size[self.penalised & (self.size > 0)]
        return bool(len(sizes) and sizes.max() > 100 * sizes.min())

    def solutions(self, lams: Floats, scaled: Floats, unexplained: Floats, df: Floats) -> Solutions:
        """Return to original units from the coefficients of z and the shares RSS/TSS."""
        coef = scaled * (self.multiplier * self.y_size) + 0.0
        r2 = 1 - unexplained if self.y_size else np.full(len(lams), np.nan)
        sure = np.ones(len(lams), np.bool_)
        intercept = self.y_centre - coef @ self.centre
        return Solutions(lams, intercept, coef, r2, df, np.zeros(len(lams)), sure, sure)


class Spectrum(ABC):
    """The eigenvalues `d` of the penalised columns' Gram matrix, free columns projected out."""

    scaling: Scaling
    d: Floats
    rough: bool  # whether it came from a float64 Gram matrix, and not from an SVD

    @abstractmethod
    def solutions(self, lams: Floats) -> Solutions: ...

    def above_rounding(self) -> Floats:
        """Return the eigenvalues that are more than the rounding errors of the input."""
        return self.d[self.d > 0]

    def floor(self, condition: float = TRUSTED_CONDITION) -> float:
        """Return the smallest λ that keeps κ(G + λI) within `condition`; 0 for an SVD."""
        if not self.rough or not len(self.d):
            return 0.0
        return max(float(self.d.max() / condition - self.d.min()), 0.0)

    def grid(self, condition: float) -> Floats:
        """Return values of λ from full shrinkage down to none, or to the floor."""
        d = self.above_rounding()
        if not len(d):
            return np.geomspace(1e3, 1e-5, _GRID_POINTS)
        smallest = max(1e-5 * d.min(), self.floor(condition), np.finfo(float).tiny)
        return np.geomspace(min(1e3 * float(d.max()), 1e308), smallest, _GRID_POINTS)


def reciprocal(values: Floats) -> Floats:
    """Return 1/values, and 0 for 0: at λ = 0 that picks the solution of least norm."""
    return np.divide(1.0, values, out=np.zeros_like(values), where=values > 0)


def column_space(A: Floats) -> tuple[Floats, Floats, Floats]:
    """Return U, s, V with A = U·diag(s)·Vᵀ to rounding error, for columns of like size."""
    U, s, Vt = np.linalg.svd(A, full_matrices=False)
    kept = s > 1e-13 * s.max(initial=0)
    return U[:, kept], s[kept], Vt[kept].T


def wide_svd(A: Floats, graded: bool) -> tuple[Floats, Floats, Floats]:
    """Return the thin SVD U, s, V of a matrix with no more rows than columns.

    One-sided Jacobi keeps the small singular values of graded columns (Drmač and Veselić 2008).
    """
    if graded and A.size:
        s, V, U, work, _, failed = lapack.dgejsv(A.T, joba=2, jobr=0, jobt=0, jobp=0)
        if not failed:
            return U, s * (work[0] / work[1]), V
    V, s, Ut = interruptible(len(A), np.linalg.svd, A.T, False)
    return Ut.T, s, V
