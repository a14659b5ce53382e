"""Check a batch of solutions against the columns outside the working set, and choose new ones."""

import numpy as np

from betahat.array_types import Bools, Floats, Ints
from betahat.numerics.kernel import Indices, MatrixIn, Vector, VectorIn, kernel
from betahat.numerics.lasso.problems import ColumnProblem
from betahat.numerics.lasso.variables import ROUNDING

_TIED = 1 - 1e-9  # a tied column joins too, since it may make the solution non-unique
_MOST_FREE = 2000
_FEW = 200  # so few columns cost less to include than to find out about


class Screen:
    """Scores each outside column by its gradient over its threshold, λ·l1ⱼ: above 1 it violates."""

    def __init__(self, problem: ColumnProblem) -> None:
        self._problem = problem
        terms, inverse_unit = problem.terms, problem.inverse_unit[:-1]
        # Xᵀr is taken without centring X, so a large mean blurs it.
        offset = np.abs(problem.scaling.centre[:-1]) * inverse_unit
        blur = np.where((offset > 10) & (terms.lower < terms.upper), ROUNDING * offset, 0.0)
        self._rates = np.array(
            [inverse_unit * (terms.upper > 0), inverse_unit * (terms.lower < 0), blur]
        )
        self._score = np.zeros(len(blur))
        self._gradients = problem.all_cross[None] * problem.scaling.unit[:-1]
        self._lams = np.zeros(1)

    def first_columns(self, least_lam: float) -> Ints:
        """Return the columns that are not 0 even at λ = ∞, or all if there are few.

        A gradient cannot rule out a column that is all but free and nearly depends on others.
        """
        problem, terms = self._problem, self._problem.terms
        free = terms.nearly_free(least_lam, problem.total)
        if free.sum() > _MOST_FREE:
            free &= (terms.l1 == 0) & (terms.l2 == 0)
        free &= free.sum() <= len(problem.y) + _MOST_FREE
        return self._taken(free | (terms.nearest_zero() != 0) | (len(free) <= _FEW))

    def count_valid(self, coef: Floats, lams: Floats, noise: Floats) -> int:
        """Return how many leading solutions no outside column violates. One pass over X."""
        if not self._rates.any():
            return len(lams)
        self._gradients = self._problem.block.gradients(coef)
        self._lams, self._score[:] = lams, 0.0
        violated = self._add_scores(self._gradients, lams, noise) > 0
        return int(violated.argmax()) if violated.any() else len(lams)

    def next_columns(self, far: float, least: float, most: int) -> Ints:
        """Return the violators, then those expected to score `least` by λ = `far`: `most` in all.

        While the support stays the same a gradient is linear in λ, so extend the last stretch.
        """
        lams, gradients = self._lams[-4:], self._gradients[-4:]
        ahead = (lams[-1] - far) / (lams[0] - lams[-1]) if len(lams) > 1 else 0.0
        forecast = gradients[-1:] + min(ahead, 10) * (gradients[-1] - gradients[0])
        violators = self._score > _TIED
        floor = ROUNDING * self._problem.total**0.5 + 1e-300
        self._add_scores(forecast, np.array([far]), np.array([8 * floor]))
        # Rounded, so that duplicates tie and the earlier one is taken.
        priority = np.log(self._score.clip(1e-9)).astype(np.float32) + 1000 * violators
        likely = np.flatnonzero(self._score > least)
        strongest = np.argsort(-priority[likely], kind="stable")[:most]
        chosen = np.zeros(len(priority), bool)
        chosen[likely[strongest]] = True
        return self._taken(chosen)

    def _taken(self, chosen: Bools) -> Ints:
        columns = np.flatnonzero(chosen)
        self._rates[:, columns] = self._score[columns] = 0.0
        return columns

    def _add_scores(self, gradients: Floats, lams: Floats, noise: Floats) -> Ints:
        counts = np.zeros(len(lams), np.int64)
        _score(gradients, self._rates, self._problem.terms.l1, lams, noise, self._score, counts)
        return counts


@kernel()
def _score(
    gradients: MatrixIn,
    rates: MatrixIn,
    l1: VectorIn,
    lams: VectorIn,
    noise: VectorIn,
    highest: Vector,
    violations: Indices,
) -> None:
    for at in range(len(lams)):
        lam, floor, count = lams[at], noise[at], 0
        for j in range(len(l1)):
            up, down = gradients[at, j] * rates[0, j], -gradients[at, j] * rates[1, j]
            score = ((up if up > down else down) + rates[2, j]) / (lam * l1[j] + floor)
            highest[j] = score if score > highest[j] else highest[j]
            count += score > _TIED
        violations[at] = count
