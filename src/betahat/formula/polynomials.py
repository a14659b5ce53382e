"""Orthogonal polynomials of a column, learnt in one pass.

A Gauss rule of d + 1 points has the same first 2d + 1 moments as the column. So each block is
shrunk to such a rule, and rules are pooled and shrunk again (Golub and Welsch 1969).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.array_types import Floats


@dataclass(frozen=True)
class GaussRule:
    degree: int
    origin: float
    points: Floats  # measured from the origin, which keeps the digits of timestamps
    weights: Floats

    @classmethod
    def of(cls, values: Floats, degree: int) -> "GaussRule":
        values = values[np.isfinite(values)]
        origin = float(values[0]) if len(values) else 0.0
        return cls(degree, origin, values - origin, np.ones(len(values)))._shrunk()

    def __add__(self, other: "GaussRule") -> "GaussRule":
        if not len(self.points):
            return other
        points = np.concatenate((self.points, other.points + (other.origin - self.origin)))
        weights = np.concatenate((self.weights, other.weights))
        return GaussRule(self.degree, self.origin, points, weights)._shrunk()

    @property
    def count(self) -> int:
        return round(float(self.weights.sum()))

    def recurrence(self) -> tuple[list[float], list[float]]:
        """Return a and b of b₊p₊ = (x − origin − a)p − b·p₋, by the Lanczos process.

        Both stop short where the column has too few distinct values.
        """
        size = np.abs(self.points).max() or 1.0
        points = self.points / size
        basis = [np.sqrt(self.weights / self.weights.sum())]
        centres: list[float] = []
        spreads: list[float] = []
        while True:
            following = points * basis[-1]
            centres.append(float(size * np.einsum("i,i", following, basis[-1])))
            if len(centres) > self.degree:
                return centres, spreads
            for earlier in reversed(basis):
                following -= np.einsum("i,i", following, earlier) * earlier
            norm = np.einsum("i,i", following, following) ** 0.5
            if norm < 1e-12:
                return centres, spreads
            spreads.append(float(size * norm))
            basis.append(following / norm)

    def _shrunk(self) -> "GaussRule":
        if len(self.points) <= self.degree + 1:
            return self
        centres, spreads = self.recurrence()
        points, vectors = np.linalg.eigh(np.diag(centres) + np.diag(spreads, -1))
        return GaussRule(self.degree, self.origin, points, self.weights.sum() * vectors[0] ** 2)


def orthogonal(x: Floats, constants: Sequence[float]) -> list[Floats]:
    """Return the columns of R's poly(), given [n, origin, a₀, b₁, a₁, b₂, …]."""
    n, origin, *steps = constants
    x = x - origin
    columns: list[Any] = [0.0, n**-0.5]
    before = 0.0
    for centre, spread in zip(steps[::2], steps[1::2], strict=True):
        columns.append(((x - centre) * columns[-1] - before * columns[-2]) / spread)
        before = spread
    return columns[2:]
