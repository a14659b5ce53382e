"""Solve on a working set by whichever method suits its size, and certify the result."""

from typing import NamedTuple

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.numerics.lasso.active_set import ActiveSet, Candidates
from betahat.numerics.lasso.certificate import Certificate, certify
from betahat.numerics.lasso.descent import Descent
from betahat.numerics.lasso.problems import ColumnProblem, Problem

LARGEST_GRAM = 8000  # a working set of more columns is never factored
_MOST_SWEEPS = 20_000


class Stretch(NamedTuple):
    """The solutions at some consecutive values of λ."""

    working: Ints  # every other column's coefficient is 0
    found: Candidates
    certificate: Certificate

    def first(self, count: int) -> "Stretch":
        found = Candidates._make(each[:count] for each in self.found)
        certificate = Certificate._make(each[:count] for each in self.certificate)
        return Stretch(self.working, found, certificate)


class Solver:
    """Starts with the active-set method, turns to descent when that looks cheaper, and turns back
    for good if descent crawls.
    """

    def __init__(self, problem: Problem, tol: float, precise: bool) -> None:
        self._problem, self._tol, self._precise = problem, tol, precise
        # Bounds can force a residual on a response that has none of its own.
        self._size = problem.total**0.5 or float(np.abs(problem.terms.nearest_zero()).sum())
        self._method: ActiveSet | Descent = ActiveSet(self._size)
        self._must_factor = precise

    def appetite(self) -> tuple[float, int]:
        """Return the score from which a column is worth taking on, and how many at most.

        An idle column costs descent next to nothing, but costs a Gram matrix a row.
        """
        support = int(np.count_nonzero(self._method.variables["coef"]))
        if isinstance(self._problem, ColumnProblem) and self._problem.data.sparse:
            return 0.8, 700 + 4 * support
        return 0.97, 200 + support

    def solve(self, lams: Floats) -> Stretch:
        """Solve at the first λ and as many more as go smoothly."""
        problem = self._problem
        if isinstance(problem, ColumnProblem):
            # Descent cannot tell a dependent column from an idle one, and at λ = 0 that matters.
            self._must_factor |= bool(lams[-1] == 0)
            self._choose_method(problem)
        method = self._method
        method.extend(problem.terms.variables(problem.working[len(method.variables) :]))
        factorable = len(problem.working) <= LARGEST_GRAM
        if isinstance(method, ActiveSet):
            found = method.solve(*problem.normal_equations(self._precise), lams)
        else:
            found = method.solve(
                lams, self._sweeps_worth_a_factor(method) if factorable else _MOST_SWEEPS
            )
        solved = lams[: len(found.coef)]
        certificate = certify(method.variables, problem.cross, problem.total, solved, found)
        if isinstance(method, Descent) and factorable and not certificate.within(self._tol).all():
            self._must_factor = True
            return self.solve(lams)
        return Stretch(problem.working, found, certificate)

    def _sweeps_worth_a_factor(self, descent: Descent) -> int:
        m, support = len(descent.variables), int(np.count_nonzero(descent.variables["coef"]))
        cost = (10 * m**2 + support**3 // 20) // (4 * descent.entries + 1)
        return min(max(cost, 500), _MOST_SWEEPS)

    def _choose_method(self, problem: ColumnProblem) -> None:
        """A solve costs k², and a sweep the k moving columns' nonzeros."""
        variables, m = self._method.variables, len(problem.working)
        support = int(np.count_nonzero(variables["coef"]))
        expected = max(support, m // 2 * problem.data.sparse)
        crowded = m > 500 and expected > 4 * problem.block.Zt.size / m
        descending = isinstance(self._method, Descent)
        if m > LARGEST_GRAM or ((crowded or descending) and not self._must_factor):
            if not descending:
                self._method = Descent(problem, variables, self._tol)
        elif descending:
            variables["side"] = variables["coef_low"] = 0.0
            self._method = ActiveSet(self._size)
            self._method.extend(variables)
