"""Columns that are the same to the objective, between which descent could not choose."""

import numpy as np

from betahat.array_types import Bools, Ints
from betahat.numerics.lasso.problems import ColumnProblem
from betahat.numerics.lasso.scaling import centred
from betahat.numerics.lasso.variables import Variables


class Twins:
    """Twins are proportional, with penalties in proportion, and may move to the same sides.

    They are found by their products with a random vector, and must then agree on a second.
    """

    def __init__(self, problem: ColumnProblem) -> None:
        probes = np.random.default_rng(0).uniform(-1, 1, (2, len(problem.y)))
        self._block, self._probes = problem.block, centred(probes, problem.ones).T.copy()
        self._products = np.zeros((0, 2))

    def earlier(self, variables: Variables, varying: Bools) -> Ints:
        """Return for each column of the working set an earlier twin, or else −1."""
        added = self._block.Zt[len(self._products) :] @ self._probes
        products = self._products = np.concatenate((self._products, added))
        lower, upper = variables["lower"], variables["upper"]
        plain = (variables["l2"] == 0) & (variables["l1"] > 0) & (lower < upper)
        fit = np.flatnonzero(plain & varying & (lower <= 0) & (upper >= 0))
        sign = np.sign(products[fit, :1])
        direction = (lower[fit] == 0) * 1.0 - (upper[fit] == 0)
        keys = sign * np.column_stack((products[fit] / variables["l1"][fit, None], direction))
        order = np.argsort(keys[:, 0] * (1 + 0.1 * keys[:, 2]))
        fit, keys = fit[order], keys[order]
        opens_group = np.ones(len(fit), bool)
        opens_group[1:] = ~np.isclose(keys[1:], keys[:-1], rtol=1e-11, atol=0).all(axis=1)
        first = np.minimum.reduceat(fit, np.flatnonzero(opens_group))[opens_group.cumsum() - 1]
        twin = np.full(len(variables), -1)
        twin[fit] = np.where((first < fit) & (variables["coef"][fit] == 0), first, -1)
        return twin


def free_to_move(variables: Variables, twin: Ints) -> Ints:
    """A later twin stays at 0 until the earlier one can take no more."""
    coef = variables["coef"]
    full = (coef != 0) & ((coef == variables["lower"]) | (coef == variables["upper"]))
    return np.flatnonzero((twin < 0) | (coef != 0) | full[twin])
