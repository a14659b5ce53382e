"""Check a batch of solutions against the columns outside the working set, and choose new ones."""

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.numerics.kernel import Flags, MatrixIn, Vector, VectorIn, kernel, step
from betahat.numerics.lasso.problems import ColumnProblem
from betahat.numerics.lasso.variables import FORGIVEN, ROUNDING

_TIED = 1 - 1e-9  # a tied column joins too, since it may make the solution non-unique
_MOST_FREE = 2000
_FEW = 200  # so few columns cost less to include than to find out about
_LONG_GRID = 60  # from so many λ on, that holds for more columns, if their Gram matrix is cheap
_FEW_FOR_A_LONG_GRID = 1200
_CHEAP_GRAM = 2.5e8  # n·p²
_TREND = 4  # the last so many gradients give the trend
_FARTHEST = 10  # times their span, it is extended
_BLURRING_MEAN = 10  # in SDs
_VIOLATOR = 1e30  # times its score is the priority of a column that violates already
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

    @property
    def is_complete(self) -> bool:
        """Whether the working set holds every column."""
        return len(self._problem.working) == len(self._outside)

    def take(self, columns: Ints) -> None:
        """Move those of these columns that are outside into the working set."""
        new = columns[self._outside[columns]]
        self._outside[new] = False
        self._up[new] = self._down[new] = self._blur[new] = self._score[new] = 0.0
        self._problem.grow(new)

    def take_necessary(self, lams: Floats) -> None:
        """Take the columns that are not 0 even at λ = ∞, or all if there are few.

        A gradient cannot rule out a column that is all but free and nearly depends on others.
        """
        problem, penalty = self._problem, self._problem.penalty
        n, p = len(problem.y), len(self._outside)
        cheap = p <= _FEW_FOR_A_LONG_GRID and n * p * p <= _CHEAP_GRAM and not problem.data.sparse
        if p <= _FEW or (cheap and len(lams) > _LONG_GRID):
            self.take(np.arange(p))
        if self.is_complete:
            return
        free = penalty.nearly_free(lams[-1], problem.total)
        if np.count_nonzero(free) > _MOST_FREE:
            free &= (penalty.l1 == 0) & (penalty.l2 == 0)
        free &= np.count_nonzero(free) <= n + _MOST_FREE
        forced = (penalty.lower > 0) | (penalty.upper < 0)
        self.take(np.flatnonzero(free | forced))

    def take_likely(self, far: float, least: float, most: int) -> None:
        """Take the violators, then those expected to score `least` by λ = `far`: `most` in all.

        While the support stays the same a gradient is linear in λ, so extend its trend. Columns
        that tie are taken together.
        """
        if self.is_complete:
            return
        span = self._lams[0] - self._lams[-1]
        ahead = min((self._lams[-1] - far) / span, _FARTHEST) if span else 0.0
        floor, priority = FORGIVEN * self._problem.total**0.5, np.empty(len(self._score))
        likely = _forecast(
            *self._rates,
            self._gradients,
            ahead,
            far,
            floor,
            self._score,
            self._outside,
            least,
            priority,
        )
        if len(likely) > most:
            priority = priority[: len(likely)]
            likely = likely[priority >= _TIED * np.partition(priority, -most)[-most]]
        self.take(likely)

    def count_valid(self, coef: Floats, lams: Floats, noise: Floats) -> int:
        """Return how many leading solutions no outside column violates. One pass over X."""
        if self.is_complete:
            return len(lams)
        gradients = self._problem.block.gradients(coef)
        self._gradients, self._lams = gradients[-_TREND:].copy(), lams[-_TREND:]
        return _count_valid(*self._rates, gradients, lams, noise, self._score)

    @property
    def _rates(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self._up, self._down, self._blur, self._problem.penalty.l1


@step()
def _score_of(gradient: float, up: float, down: float, blur: float, threshold: float) -> float:
    rise, fall = gradient * up, -gradient * down
    return ((rise if rise > fall else fall) + blur) / (threshold + _TINY)


@kernel()
def _count_valid(
    up: VectorIn,
    down: VectorIn,
    blur: VectorIn,
    l1: VectorIn,
    gradients: MatrixIn,
    lams: VectorIn,
    noise: VectorIn,
    highest: Vector,
) -> int:
    """Also write each column's highest score."""
    valid = len(lams)
    for j in range(len(l1)):
        highest[j] = 0.0
    for at in range(len(lams)):
        lam, floor, violations = lams[at], noise[at], 0
        for j in range(len(l1)):
            score = _score_of(gradients[at, j], up[j], down[j], blur[j], lam * l1[j] + floor)
            highest[j] = score if score > highest[j] else highest[j]
            violations += score > _TIED
        if violations:
            valid = min(valid, at)
    return valid


@kernel()
def _forecast(
    up: VectorIn,
    down: VectorIn,
    blur: VectorIn,
    l1: VectorIn,
    gradients: MatrixIn,
    ahead: float,
    lam: float,
    floor: float,
    highest: VectorIn,
    outside: Flags,
    least: float,
    priority: Vector,
) -> Ints:
    """Return the columns that have scored or will score above `least`, and write their priority."""
    likely, count = np.empty(len(l1), np.int64), 0
    for j in range(len(l1)):
        gradient = gradients[-1, j] + ahead * (gradients[-1, j] - gradients[0, j])
        score = max(highest[j], _score_of(gradient, up[j], down[j], blur[j], lam * l1[j] + floor))
        if score > least and outside[j]:
            likely[count] = j
            priority[count] = score * _VIOLATOR if highest[j] > _TIED else score
            count += 1
    return likely[:count]
