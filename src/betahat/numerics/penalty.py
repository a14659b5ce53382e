"""The one objective of every penalised fit, and what its solvers return.

    Σwᵢrᵢ² / (2Σw) + λ Σ vⱼ [ α|sⱼbⱼ| + (1−α)(sⱼbⱼ)²/2 ],   lowerⱼ ≤ bⱼ ≤ upperⱼ

The intercept is free. sⱼ is column j's weighted SD about its mean (divisor Σw), or 1.
"""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Protocol

import numpy as np

from betahat.array_types import Bools, Floats, Ints

DEFAULT_TOL = 1e-9  # of the duality gap, over the null loss


class ImpreciseError(ArithmeticError):
    """float64 moments are too coarse for this problem: take exact ones and try again."""


@dataclass(frozen=True)
class Penalty:
    """Everything in the objective but λ and the data."""

    l1_ratio: float  # α
    factor: Floats  # v, (p,); 0 leaves a column free
    standardize: bool
    intercept: bool
    lower: Floats | None = None  # (p,), in original units; both bounds are given or neither
    upper: Floats | None = None


@dataclass(frozen=True)
class Solutions:
    """The minimisers at L values of λ, in original units and in the order asked for."""

    lams: Floats  # (L,)
    intercept: Floats  # (L,)
    coef: Floats  # (L, p)
    r2: Floats  # (L,), uncentred without an intercept; NaN for a constant response
    df: Floats  # (L,), the trace of the hat matrix, without the intercept; NaN if not asked for
    gap: Floats  # (L,), the duality gap over the null loss
    certified: Bools  # (L,), whether the gap and the KKT residuals are within the tolerance
    unique: Bools  # (L,), False where other coefficients give the same minimum


class PathSegment(NamedTuple):
    """Solutions whose `coef` holds only some columns. All others' coefficients are 0."""

    columns: Ints
    solutions: Solutions

    def widened(self, p: int) -> Solutions:
        """Return the solutions with a coefficient for each of p columns."""
        coef = np.zeros((len(self.solutions.lams), p))
        coef[:, self.columns] = self.solutions.coef
        return replace(self.solutions, coef=coef)

    def ending(self) -> "PathSegment":
        """Return the solutions at the four smallest λ, falling: enough to go on with the path."""
        rows = np.argsort(-self.solutions.lams)[-4:]
        parts = (getattr(self.solutions, field.name)[rows] for field in fields(Solutions))
        return PathSegment(self.columns, Solutions(*parts))

    def overwritten(self, rows: Bools, better: "PathSegment") -> "PathSegment":
        """Return this segment with the solutions of `better` in these rows."""
        p = 1 + max(self.columns.max(initial=-1), better.columns.max(initial=-1))
        solutions, new = self.widened(p), better.widened(p)
        for field in fields(Solutions):
            getattr(solutions, field.name)[rows] = getattr(new, field.name)
        return PathSegment(np.arange(p), solutions)


class FittedRows(NamedTuple):
    """What a follower gives in place of coefficients, where predictions come cheaper."""

    values: Floats  # (n, L), for every row of the data, those of weight 0 included


class PathFollower(Protocol):
    """A path on one set of data, solved some values of λ at a time."""

    @property
    def nbytes(self) -> int:
        """The memory that it keeps between calls."""

    def advance(self, lams: Floats) -> PathSegment | FittedRows:
        """Solve at `lams`, which costs least when they go on down from the last ones."""
