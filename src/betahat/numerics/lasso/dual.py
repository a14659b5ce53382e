"""Newton's method on the residual, for an elastic net with many more columns in use than rows.

Given the residual r, each coefficient is its own gradient zᵀr, shrunk and clipped. The dual
problem then asks for r + Zb(r) = y, which is piecewise linear. A step solves
an n × n system, and the last one is exact.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from betahat.array_types import Bools, Floats
from betahat.numerics.lasso.certificate import Candidates
from betahat.numerics.lasso.problems import ColumnProblem
from betahat.numerics.lasso.variables import FORGIVEN, HUGE, VARIABLE, Variables, joined
from betahat.runtime.parallel import check_cancelled, interruptible

_LEAST_RIDGE = 1e-6  # a coefficient is its gradient over its ridge, and so are their errors
_MOST_STEPS = 100


class _Shrinkage(NamedTuple):
    """The map from gradients to coefficients at one λ."""

    kink: Floats
    ridge: Floats
    lower: Floats
    upper: Floats

    def coef(self, gradient: Floats) -> Floats:
        excess = gradient - np.minimum(np.maximum(gradient, -self.kink), self.kink)
        coef: Floats = np.minimum(np.maximum(excess / self.ridge, self.lower), self.upper)
        return coef

    def moving(self, coef: Floats) -> Bools:
        moving: Bools = (self.lower < coef) & (coef < self.upper) & ((coef != 0) | (self.kink == 0))
        return moving


class DualNewton:
    """The solver's state, which carries over from one λ to the next and as columns are added."""

    @staticmethod
    def suits(problem: ColumnProblem, least_lam: float) -> bool:
        if problem.data.sparse:
            return False
        penalty, working = problem.penalty, problem.working
        fixed = penalty.lower[working] == penalty.upper[working]
        return bool((fixed | (penalty.l2[working] > _LEAST_RIDGE / least_lam)).all())

    def __init__(self, problem: ColumnProblem) -> None:
        self._problem = problem
        self.variables: Variables = np.zeros(0, VARIABLE)
        self._moving = np.zeros(0, bool)
        self._kernel = np.zeros((len(problem.y), len(problem.y)))  # Σ zzᵀ/l2 over those moving
        self._residual: Floats | None = None

    @property
    def nbytes(self) -> int:
        return self._kernel.nbytes + self.variables.nbytes

    def extend(self, variables: Variables) -> None:
        self.variables = joined(self.variables, variables)
        self._moving = np.append(self._moving, np.zeros(len(variables), bool))

    def solve(self, lams: Floats) -> Candidates:
        """Solve at each λ in turn."""
        problem, Zt = self._problem, self._problem.block.Zt
        l1, l2, lower, upper = (self.variables[name].copy() for name in problem.penalty._fields)
        l2[lower == upper] = 1.0
        residual = (
            problem.y - self.variables["coef"] @ Zt if self._residual is None else self._residual
        )
        coef, trend = np.empty((len(lams), len(l1))), np.zeros_like(residual)
        for at, lam in enumerate(lams):
            with np.errstate(over="ignore"):
                rule = _Shrinkage(
                    np.minimum(lam * l1, HUGE), np.minimum(lam * l2, HUGE), lower, upper
                )
            before = residual
            residual, coef[at] = self._solve_one(rule, lam, l2, residual + trend)
            if 0 < at < len(lams) - 1:
                trend = (residual - before) * (lams[at + 1] - lam) / (lam - lams[at - 1])
        self._residual, self.variables["coef"] = residual, coef[-1]
        noise = FORGIVEN * (problem.total**0.5 + np.abs(coef).sum(axis=1))
        gradient = (problem.y - coef @ Zt) @ Zt.T
        return Candidates(coef, gradient, noise, np.zeros(len(lams)), np.ones(len(lams), bool))

    def _solve_one(
        self, rule: _Shrinkage, lam: float, l2: Floats, residual: Floats
    ) -> tuple[Floats, Floats]:
        y, Zt = self._problem.y, self._problem.block.Zt
        gradient, last_size = Zt @ residual, np.inf
        coef = rule.coef(gradient)
        for _ in range(_MOST_STEPS):
            check_cancelled()
            shortfall = y - residual - coef @ Zt
            size, changed = np.abs(shortfall).max(), self._follow(rule.moving(coef), l2)
            noise = FORGIVEN / 16 * (self._problem.total**0.5 + np.abs(coef).sum())
            if size <= noise or (not changed and last_size / 2 < size < 1e6 * noise):
                break
            system = self._kernel / lam
            system.flat[:: len(y) + 1] += 1.0
            step = interruptible(len(y), dposv, system.T, shortfall)[1]
            slope = Zt @ step
            share, coef = _line_search(rule, gradient, coef, slope, step @ shortfall, step @ step)
            residual, gradient, last_size = residual + share * step, gradient + share * slope, size
        return residual, coef

    def _follow(self, moving: Bools, l2: Floats) -> bool:
        """Bring the kernel up to date, and say whether it changed."""
        changed = np.flatnonzero(moving != self._moving)
        if len(changed):
            rows, signs = self._problem.block.Zt[changed], np.where(moving[changed], 1.0, -1.0)
            self._kernel += (rows.T * (signs / l2[changed])) @ rows
            self._moving = moving
        return len(changed) > 0


def _line_search(
    rule: _Shrinkage, gradient: Floats, coef: Floats, slope: Floats, rate: float, square: float
) -> tuple[float, Floats]:
    """Return the share of a step to take, and the coefficients there.

    The dual objective is convex. It starts to fall at `rate`, and must not yet be rising steeply.
    """
    share = 1.0
    while True:
        ahead = rule.coef(gradient + share * slope)
        lost = float(share * square + slope @ (ahead - coef))
        if not lost > 1.5 * rate or share < 1e-9:
            return share, ahead
        share *= max(rate / lost, 0.1)
