"""The transforms center(), scale() and poly(), which are learnt from moments in one pass.

A Gauss rule of d + 1 points has the same first 2d + 1 moments as the column. So each block is
shrunk to such a rule, and rules are pooled and shrunk again (Golub and Welsch 1969).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from betahat import limits
from betahat.array_types import Floats
from betahat.errors import BetahatError
from betahat.formula.syntax import Node
from betahat.formula.variables import Arguments, Constants, Variable


@dataclass(frozen=True)
class GaussRule:
    """Weighted points that stand for a column in any sum of polynomials."""

    degree: int
    origin: float
    points: Floats  # measured from the origin, which keeps the digits of timestamps
    weights: Floats

    @classmethod
    def of(cls, values: Floats, degree: int) -> "GaussRule":
        values = values[np.isfinite(values)]
        origin = float(values[0]) if len(values) else 0.0
        return cls.shrunk(degree, origin, values - origin, np.ones(len(values)))

    @classmethod
    def shrunk(cls, degree: int, origin: float, points: Floats, weights: Floats) -> "GaussRule":
        rule = cls(degree, origin, points, weights)
        if len(points) <= degree + 1:
            return rule
        centres, spreads = rule.recurrence()
        points, vectors = np.linalg.eigh(np.diag(centres) + np.diag(spreads, -1))
        return cls(degree, origin, points, weights.sum() * vectors[0] ** 2)

    def __add__(self, other: "GaussRule") -> "GaussRule":
        if not len(self.points):
            return other
        points = np.concatenate((self.points, other.points + (other.origin - self.origin)))
        weights = np.concatenate((self.weights, other.weights))
        return GaussRule.shrunk(self.degree, self.origin, points, weights)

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


@dataclass(frozen=True)
class Center(Variable):
    """center(x). Its constants are the mean, and 1 to divide by."""

    constant_count = 2

    def learn(self, x: Floats, hint: None) -> GaussRule:
        return GaussRule.of(x, 1)

    def conclude(self, rule: GaussRule) -> Constants:
        return rule.origin + (rule.recurrence()[0][0] if rule.count else 0.0), 1.0

    def apply(self, x: Floats, constants: Constants) -> Floats:
        mean, sd = constants
        return (x - mean) / sd

    def derivative(self, x: Floats, constants: Constants) -> float:
        _, sd = constants
        return 1 / sd


@dataclass(frozen=True)
class Scale(Center):
    """scale(x). Its constants are the mean and the SD."""

    def conclude(self, rule: GaussRule) -> Constants:
        centres, spreads = _full_recurrence(rule, self.node)
        return rule.origin + centres[0], spreads[0] * (rule.count / (rule.count - 1)) ** 0.5


@dataclass(frozen=True)
class Polynomial(Variable):
    """poly(x, degree). R's orthonormal basis has the constants [n, origin, a₀, b₁, a₁, b₂, …]."""

    degree: int = 1
    raw: bool = False
    kind = "basis"

    @classmethod
    def read(cls, node: Node) -> Self:
        usage = f"poly(x, 3) or poly(x, 3, raw=True), with a degree from 1 to {limits.POLY_DEGREE}"
        given = Arguments(node, ["x", "degree", "raw"], usage)
        degree = given.whole_number("degree", 1, range(1, limits.POLY_DEGREE + 1))
        return cls(node, given["x"], degree, given.flag("raw", False))

    @property
    def constant_count(self) -> int:
        return 0 if self.raw else 2 + 2 * self.degree

    @property
    def parts(self) -> tuple[str, ...]:
        first = 0 if self.raw else 1  # as formulaic numbers them
        return tuple(str(first + j) for j in range(self.degree))

    def learn(self, x: Floats, hint: None) -> GaussRule:
        return GaussRule.of(x, self.degree)

    def conclude(self, rule: GaussRule) -> Constants:
        steps = zip(*_full_recurrence(rule, self.node), strict=False)
        return float(rule.count), rule.origin, *(value for pair in steps for value in pair)

    def could_have_learnt(self, constants: Constants) -> bool:
        return constants[0] > 0

    def apply(self, x: Floats, constants: Constants) -> list[Floats]:
        if self.raw:
            return [x**degree for degree in range(1, self.degree + 1)]
        n, origin, *steps = constants
        x = x - origin
        columns, before = [np.zeros(1), np.array([n**-0.5])], 0.0
        for centre, spread in zip(steps[::2], steps[1::2], strict=True):
            columns.append(((x - centre) * columns[-1] - before * columns[-2]) / spread)
            before = spread
        return columns[2:]

    def derivative(self, x: Floats, constants: Constants) -> Floats:
        if self.raw:
            return np.array([degree * x ** (degree - 1) for degree in range(1, self.degree + 1)])
        n, origin, *steps = constants
        columns = [np.full(len(x), n**-0.5), *self.apply(x, constants)]
        x = x - origin
        slopes, before = [np.zeros(1), np.zeros(1)], 0.0
        for column, centre, spread in zip(columns, steps[::2], steps[1::2], strict=False):
            slopes.append((column + (x - centre) * slopes[-1] - before * slopes[-2]) / spread)
            before = spread
        return np.array(slopes[2:])


def _full_recurrence(rule: GaussRule, node: Node) -> tuple[list[float], list[float]]:
    centres, spreads = rule.recurrence() if rule.count else ([], [])
    if len(spreads) < rule.degree:
        raise BetahatError(
            f"{node.text[:60]} needs at least {rule.degree + 1} distinct values, but there are "
            f"{len(centres)}. Lower the degree or leave it out."
        )
    return centres, spreads
