"""Check a batch of solutions against the columns outside the working set, and choose new ones."""

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.numerics.kernel import Indices, MatrixIn, Vector, VectorIn, kernel
from betahat.numerics.lasso.problems import ColumnProblem
from betahat.numerics.lasso.variables import FORGIVEN, ROUNDING

_TIED = 1 - 1e-9  # a tied column joins too, since it may make the solution non-unique
_MOST_FREE = 2000
_FEW = 200  # so few columns cost less to include than to find out about
_TREND = 4  # the last so many gradients give the trend
_FARTHEST = 10  # times their span, it is extended
_BLURRING_MEAN = 10  # in SDs
_TINY = 1e-300  # keeps a threshold above 0


class Screen:
    """Scores each outside column by its gradient over its threshold, λ·l1ⱼ: above 1 it violates."""

    def __init__(self, problem: ColumnProblem) -> None:
        self._problem, penalty, scale = problem, problem.penalty, problem.block.gradient_scale
        # Xᵀr is taken without centring X, so a large mean blurs it.
        offset = np.abs(problem.units.centre[:-1]) * problem.inverse_unit[:-1]
        blurred = (offset > _BLURRING_MEAN) & (penalty.lower < penalty.upper)
        self._blur = np.where(blurred, ROUNDING * offset, 0.0)
        # What turns a gradient into a pull each way. Both are 0 for a column in the working set.
        self._up = np.where(penalty.upper > 0, scale, 0.0)
        self._down = np.where(penalty.lower < 0, scale, 0.0)
        self._outside = np.ones(len(scale), bool)
        self._score = np.zeros(len(scale))
        self._gradients = problem.all_cross[None] / np.where(scale > 0, scale, 1.0)
        self._lams = np.zeros(1)

    def take(self, columns: Ints) -> None:
        """Move those of these columns that are outside into the working set."""
        new = columns[self._outside[columns]]
        self._outside[new] = False
        self._up[new] = self._down[new] = self._blur[new] = self._score[new] = 0.0
        self._problem.grow(new)

    def take_necessary(self, least_lam: float) -> None:
        """Take the columns that are not 0 even at λ = ∞, or all if there are few.

        A gradient cannot rule out a column that is all but free and nearly depends on others.
        """
        problem, penalty = self._problem, self._problem.penalty
        free = penalty.nearly_free(least_lam, problem.total)
        if np.count_nonzero(free) > _MOST_FREE:
            free &= (penalty.l1 == 0) & (penalty.l2 == 0)
        free &= np.count_nonzero(free) <= len(problem.y) + _MOST_FREE
        forced = (penalty.lower > 0) | (penalty.upper < 0)
        self.take(np.flatnonzero(free | forced | (len(free) <= _FEW)))

    def take_likely(self, far: float, least: float, most: int) -> None:
        """Take the violators, then those expected to score `least` by λ = `far`: `most` in all.

        While the support stays the same a gradient is linear in λ, so extend its trend. Columns
        that tie are taken together.
        """
        lams, gradients = self._lams, self._gradients
        span = lams[0] - lams[-1]
        ahead = min((lams[-1] - far) / span, _FARTHEST) if span else 0.0
        forecast = gradients[-1:] + ahead * (gradients[-1] - gradients[0])
        violates = self._score > _TIED
        noise = FORGIVEN * self._problem.total**0.5
        self._add_scores(forecast, np.array([far]), np.array([noise]))
        likely = np.flatnonzero(self._score > least)
        if len(likely) > most:
            priority = np.log(self._score[likely]) + np.where(violates[likely], 1000.0, 0.0)
            likely = likely[priority >= np.partition(priority, -most)[-most] + np.log(_TIED)]
        self.take(likely)

    def count_valid(self, coef: Floats, lams: Floats, noise: Floats) -> int:
        """Return how many leading solutions no outside column violates. One pass over X."""
        if not (self._up.any() or self._down.any() or self._blur.any()):
            return len(lams)
        gradients = self._problem.block.gradients(coef)
        self._gradients, self._lams = gradients[-_TREND:].copy(), lams[-_TREND:]
        self._score[:] = 0.0
        violated = self._add_scores(gradients, lams, noise) > 0
        return int(violated.argmax()) if violated.any() else len(lams)

    def _add_scores(self, gradients: Floats, lams: Floats, noise: Floats) -> Ints:
        counts, l1 = np.zeros(len(lams), np.int64), self._problem.penalty.l1
        _score(gradients, self._up, self._down, self._blur, l1, lams, noise, self._score, counts)
        return counts


@kernel()
def _score(
    gradients: MatrixIn,
    up: VectorIn,
    down: VectorIn,
    blur: VectorIn,
    l1: VectorIn,
    lams: VectorIn,
    noise: VectorIn,
    highest: Vector,
    violations: Indices,
) -> None:
    for at in range(len(lams)):
        lam, floor, count = lams[at], noise[at] + _TINY, 0
        for j in range(len(l1)):
            rise, fall = gradients[at, j] * up[j], -gradients[at, j] * down[j]
            score = ((rise if rise > fall else fall) + blur[j]) / (lam * l1[j] + floor)
            highest[j] = score if score > highest[j] else highest[j]
            count += score > _TIED
        violations[at] = count
