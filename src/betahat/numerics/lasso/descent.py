"""Coordinate descent with momentum, for supports too large to factor.

A sweep costs the working set's nonzeros. Momentum is dropped whenever it points uphill
(O'Donoghue and Candès 2015). The number of sweeps grows with the support's condition number.
"""

from typing import NamedTuple

import numpy as np

from betahat.numerics.kernel import (
    Bools,
    Flags,
    Floats,
    Indices,
    IndicesIn,
    Ints,
    Matrix,
    MatrixIn,
    ShortIndicesIn,
    Vector,
    VectorIn,
    kernel,
)
from betahat.numerics.lasso.active_set import Candidates
from betahat.numerics.lasso.certificate import certify
from betahat.numerics.lasso.compiling import lean_step
from betahat.numerics.lasso.problems import ColumnProblem
from betahat.numerics.lasso.variables import (
    ROUNDING,
    Variables,
    clip,
    joined,
    larger_size,
    pull,
    set_lambda,
)
from betahat.numerics.lasso.watch import check_cancelled

_ENTRIES_PER_CALL = 5e7  # then Python gets to see a Ctrl-C
_MOST_MOMENTUM = 0.65  # a sweep is not symmetric, and more than this sets it oscillating


class _Packed(NamedTuple):
    """The working set's columns, compressed."""

    starts: Ints
    rows: ShortIndicesIn
    values: Floats
    sizes: Floats  # (2, m): the part of each column along the intercept's, and the rest's ‖·‖²


class Descent:
    """The solver's state, which carries over from one λ to the next and as columns are added."""

    def __init__(self, problem: ColumnProblem, variables: Variables, tol: float) -> None:
        self._problem, self.variables, self._tol = problem, variables, tol
        self._lam, self._slope = np.inf, np.zeros(0)
        self._goal = tol * problem.total**0.5  # the step size that was last small enough

    def extend(self, variables: Variables) -> None:
        variables["gradient"] = np.inf  # not known yet, so worth a look
        self.variables = joined(self.variables, variables)
        self._slope = np.pad(self._slope, (0, len(self.variables) - len(self._slope)))

    def solve(self, lams: Floats, most_sweeps: int) -> Candidates:
        """Solve at each λ in turn, but stop after one that takes `most_sweeps`."""
        packed = _pack(self._problem)
        twin = _earlier_twins(self._problem, self.variables, packed)
        found = []
        for lam in lams:
            before, goal = self.variables["coef"].copy(), self._goal
            if 0.5 * self._lam < lam < self._lam:
                _extrapolate(self.variables, self._slope * (lam - self._lam))
            one, certified = self._converge(packed, lam, twin < 0, most_sweeps)
            if 0.5 * self._lam < lam < self._lam:
                self._slope = (one.coef[0] - before) / (lam - self._lam)
            self._lam = lam
            one.unique[0] = not one.coef[0, twin[twin >= 0]].any()
            found.append(one)
            if not certified:
                self._goal = goal
                break
        return Candidates._make(map(np.concatenate, zip(*found, strict=True)))

    def _converge(
        self, packed: _Packed, lam: float, eligible: Bools, most_sweeps: int
    ) -> tuple[Candidates, bool]:
        problem, variables, sweeps = self._problem, self.variables, 0
        per_call = int(min(_ENTRIES_PER_CALL / (len(packed.values) + 1), 200)) + 5
        residual, listed = np.empty((2, len(problem.y))), np.empty(len(variables), np.int64)
        _refresh(*packed, problem.y, variables, residual[0], False)
        while True:
            check_cancelled()
            count = _list_likely(variables, lam, eligible, listed)
            made = _sweep(*packed, variables, listed[:count], residual, self._goal, per_call)
            _refresh(*packed, problem.y, variables, residual[0], True)
            coef, gradient = variables["coef"][None].copy(), variables["gradient"][None].copy()
            noise = 8 * ROUNDING * (problem.total**0.5 + np.abs(coef).sum(axis=1))
            one = Candidates(coef, gradient, noise, np.zeros(1), np.ones(1, bool))
            proof = certify(variables, problem.cross, problem.total, np.array([lam]), one)
            excess, sweeps = max(proof.gap[0], proof.kkt[0]) / self._tol, sweeps + made + 2
            if made < per_call:  # aim a little inside the tolerance, here or at the next λ
                self._goal = max(self._goal / np.clip(2 * excess, 0.5, 30), noise[0] / 100)
            if excess <= 1 or sweeps >= most_sweeps:
                return one, bool(excess <= 1)


def _pack(problem: ColumnProblem) -> _Packed:
    import scipy.sparse

    Zt = scipy.sparse.csr_array(problem.block.Zt)
    sizes = np.array([problem.offset, Zt.power(2).sum(axis=1) - problem.offset**2])
    return _Packed(Zt.indptr.astype(np.int64), Zt.indices.astype(np.uint32), Zt.data, sizes)


def _earlier_twins(problem: ColumnProblem, variables: Variables, packed: _Packed) -> Ints:
    """Return for each column an earlier one that is the same to the objective, or else −1.

    Twins are proportional, with penalties in proportion, and have the same bounds if any. They
    are found by their products with a random vector, and must then agree on a second.
    """
    probes = np.random.default_rng(0).standard_normal((len(problem.y), 2))
    products = problem.block.Zt @ probes - np.outer(problem.offset, problem.ones @ probes)
    lower, upper = variables["lower"], variables["upper"]
    open_ended = np.isin(lower, (0, -np.inf)) & np.isin(upper, (0, np.inf))
    fit = np.flatnonzero(open_ended & (variables["l2"] == 0) & (variables["l1"] > 0))
    fit = fit[(packed.sizes[1, fit] > 0) & (lower[fit] < upper[fit])]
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


def _extrapolate(variables: Variables, change: Floats) -> None:
    """Carry on along the path, which is linear in λ while the support stays the same."""
    coef = variables["coef"]
    ahead = np.where(coef * (coef + change) > 0, coef + change, 0.0)
    variables["coef"] = np.clip(ahead, variables["lower"], variables["upper"])


@kernel()
def _list_likely(variables: Variables, lam: float, eligible: Flags, listed: Indices) -> int:
    """List the columns that are nonzero, or that were close to entering when last seen."""
    count = 0
    for j in range(len(variables)):
        v = variables[j]
        set_lambda(v, lam)
        listed[count] = j
        unseen = v.gradient == np.inf
        count += eligible[j] and (v.coef != 0 or unseen or pull(v, 0.01 * v.kink) != 0)
    return count


@lean_step()
def _gather(rows: ShortIndicesIn, values: VectorIn, start: int, stop: int, x: Vector) -> float:
    even = odd = 0.0
    for entry in range(start, stop - 1, 2):
        at, after = np.uint64(entry), np.uint64(entry + 1)
        even += values[at] * x[rows[at]]
        odd += values[after] * x[rows[after]]
    if (stop - start) & 1:
        even += values[stop - 1] * x[rows[stop - 1]]
    return even + odd


@lean_step(reorder=True)
def _scatter(
    rows: ShortIndicesIn, values: VectorIn, start: int, stop: int, x: Vector, multiple: float
) -> None:
    for at in range(np.uint64(start), np.uint64(stop)):
        x[rows[at]] -= multiple * values[at]


@kernel()
def _refresh(
    starts: IndicesIn,
    rows: ShortIndicesIn,
    values: VectorIn,
    sizes: MatrixIn,
    y: VectorIn,
    variables: Variables,
    residual: Vector,
    with_gradients: bool,
) -> None:
    """Recompute the uncentred y − Zb and, if asked, the gradient of the centred problem."""
    for i in range(len(y)):
        residual[i] = y[i]
    level = 0.0
    for j in range(len(variables)):
        if variables[j].coef:
            _scatter(rows, values, starts[j], starts[j + 1], residual, variables[j].coef)
            level += sizes[0, j] * variables[j].coef
    for j in range(len(variables) if with_gradients else 0):
        product = _gather(rows, values, starts[j], starts[j + 1], residual)
        variables[j].gradient = product + sizes[0, j] * level


@kernel()
def _sweep(
    starts: IndicesIn,
    rows: ShortIndicesIn,
    values: VectorIn,
    sizes: MatrixIn,
    variables: Variables,
    listed: IndicesIn,
    residuals: Matrix,
    goal: float,
    most: int,
) -> int:
    """Sweep the listed columns until no step exceeds `goal`, and return the number of sweeps.

    `coef_low` holds each coefficient as the sweep before left it, and `residuals[1]` the residual.
    """
    residual, earlier, run = residuals[0], residuals[1], 0
    for sweep in range(1, most + 1):
        momentum, level = clip((run - 1) / (run + 2), 0.0, _MOST_MOMENTUM), 0.0
        for i in range(len(residual)):
            now = residual[i]
            residual[i], earlier[i] = now + momentum * (now - earlier[i]) if run else now, now
        for j in listed:
            v = variables[j]
            v.coef, v.coef_low = v.coef + momentum * (v.coef - v.coef_low), v.coef
            level += sizes[0, j] * v.coef
        largest = uphill = 0.0
        for j in listed:
            v, start, stop = variables[j], starts[j], starts[j + 1]
            target = _gather(rows, values, start, stop, residual) + sizes[0, j] * level
            target += sizes[1, j] * v.coef
            excess = target - clip(target, -v.kink, v.kink)
            best = clip(excess / (sizes[1, j] + v.ridge) if excess else 0.0, v.lower, v.upper)
            step = best - v.coef
            if step:
                _scatter(rows, values, start, stop, residual, step)
                level, uphill = level + sizes[0, j] * step, uphill - step * (best - v.coef_low)
                largest = larger_size(largest, step * (sizes[1, j] + v.ridge))
                v.coef = best
        if not largest > goal:
            return sweep - 1
        run = 1 if uphill > 0 else run + 1
    return most
