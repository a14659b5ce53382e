"""Columns that are the same to the objective, between which descent would wander or creep."""

import numpy as np

from betahat.array_types import Bools, Floats, Ints
from betahat.numerics.lasso.blocks import centred
from betahat.numerics.lasso.problems import ColumnProblem
from betahat.numerics.lasso.sparse_products import products_with
from betahat.numerics.lasso.variables import Variables, joined

_SAME = 1e-10  # twins' products with a random vector agree to this


class Twins:
    """Twins are proportional, with penalties in proportion, and may move to the same sides.

    Only one of a group, its leader, is swept. In the lasso the others stay at 0 until it reaches
    a bound. With a ridge, they take equal shares of what it finds.
    """

    def __init__(self, problem: ColumnProblem) -> None:
        noise = np.random.default_rng(0).uniform(-1, 1, (2, len(problem.y)))
        self._problem, self._probes = problem, centred(noise, problem.ones)
        self.nbytes = self._probes.nbytes
        self._count = 0  # of the working set's columns that have been examined
        # For each column that is not a leader: its place, its leader's, its size over the
        # leader's, and whether it has a ridge.
        self._follower, self._leader = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self._ratio, self._shares = np.zeros(0), np.zeros(0, bool)

    def extend(self, variables: Variables) -> None:
        """Find the twins among new columns, by their products with two random vectors."""
        old, self._count = self._count, self._count + len(variables)
        lower, upper, l1, l2 = (variables[name] for name in ("lower", "upper", "l1", "l2"))
        unbounded = (np.isinf(lower) | (lower == 0)) & (np.isinf(upper) | (upper == 0))
        from_zero = (lower <= 0) & (upper >= 0) & (lower < upper)
        varying = self._problem.squares[self._problem.working[old:]] > 0
        plain = np.flatnonzero(from_zero & varying & (l1 > 0) & (unbounded | (l2 == 0)))
        if len(plain) < 2:
            return
        products = np.empty((2, len(plain)))
        products_with(self._problem.block.compressed().take(old + plain), *self._probes, *products)
        side = (lower[plain] == 0).astype(float) - (upper[plain] == 0)
        keys = np.sign(products[0]) * np.vstack((products / l1[plain], side))
        keys = np.vstack((keys, np.sqrt(l2[plain]) / l1[plain]))
        order = np.argsort(keys[0] * (1 + 0.1 * keys[2]))
        differs = np.abs(np.diff(keys[:, order])) > _SAME * np.abs(keys[:, order[1:]])
        opens_group = np.append(True, differs.any(axis=0))
        # The earliest leads, unless the lasso is using another already.
        held = ((variables["coef"] == 0) | (l2 > 0))[plain[order]]
        rank = order + np.where(held, len(plain), 0)
        leaders = np.minimum.reduceat(rank, np.flatnonzero(opens_group)) % len(plain)
        leader = leaders[opens_group.cumsum() - 1]
        follows = held & (leader != order)
        follower, leader = order[follows], leader[follows]
        self._follower = np.append(self._follower, old + plain[follower])
        self._leader = np.append(self._leader, old + plain[leader])
        self._ratio = np.append(self._ratio, products[0, follower] / products[0, leader])
        self._shares = np.append(self._shares, l2[plain[follower]] > 0)

    def movable(self, coef: Floats) -> Bools:
        """Say which columns to sweep, from any of these solutions."""
        penalty, working = self._problem.penalty, self._problem.working
        lower, upper = penalty.lower[working], penalty.upper[working]
        movable: Bools = (lower < upper) & (self._problem.squares[working] > 0)
        led = coef[:, self._leader]
        full = (led != 0) & ((led == lower[self._leader]) | (led == upper[self._leader]))
        movable[self._follower] &= (full | (coef[:, self._follower] != 0)).any(axis=0)
        return movable

    def unique(self, coef: Floats) -> Bools:
        unique: Bools = np.count_nonzero(coef[:, self._leader[~self._shares]], axis=1) == 0
        return unique

    def merged_variables(self, variables: Variables) -> Variables:
        """Shared between c columns, a coefficient meets 1/c of the ridge."""
        if not self._shares.any():
            return variables
        merged = joined(variables)
        merged["l2"] /= self._group_sizes()
        return merged

    def merged(self, coef: Floats) -> Floats:
        """Hand each group's shares to its leader, in place."""
        follower, leader = self._follower[self._shares], self._leader[self._shares]
        np.add.at(coef.T, leader, (coef[:, follower] * self._ratio[self._shares]).T)
        coef[:, follower] = 0.0
        return coef

    def shared(self, coef: Floats) -> Floats:
        """Undo `merged`, in place."""
        if self._shares.any():
            follower, leader = self._follower[self._shares], self._leader[self._shares]
            coef /= self._group_sizes()
            coef[:, follower] = coef[:, leader] / self._ratio[self._shares]
        return coef

    def _group_sizes(self) -> Ints:
        return 1 + np.bincount(self._leader[self._shares], minlength=self._count)
