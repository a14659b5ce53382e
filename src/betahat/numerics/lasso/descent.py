"""Coordinate descent with momentum, for supports too large to factor.

A sweep costs the working set's nonzeros. Momentum is cut whenever it points uphill
(after O'Donoghue and Candès 2015). The number of sweeps grows with the support's condition number.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.numerics.kernel import (
    Indices,
    IndicesIn,
    Matrix,
    MatrixIn,
    ShortIndicesIn,
    Vector,
    VectorIn,
    kernel,
    step,
)
from betahat.numerics.lasso.active_set import Candidates
from betahat.numerics.lasso.certificate import certify
from betahat.numerics.lasso.problems import ColumnProblem
from betahat.numerics.lasso.sparse_block import compressed
from betahat.numerics.lasso.twins import Twins, free_to_move
from betahat.numerics.lasso.variables import (
    ROUNDING,
    Variables,
    clip,
    joined,
    larger_size,
    set_lambda,
)
from betahat.runtime.parallel import check_cancelled, map_watched

_ENTRIES_PER_CALL = 5e7  # then Python gets to see a Ctrl-C
_MOST_MOMENTUM = 0.8  # a sweep is not symmetric, and more than this sets it oscillating


class _Packed(NamedTuple):
    """The working set's columns, compressed."""

    starts: Ints
    rows: ShortIndicesIn
    values: Floats
    sizes: Floats  # (2, m): the part of each column along the intercept's, and the rest's ‖·‖²


class Descent:
    """The solver's state, which carries over from one batch of λ to the next."""

    def __init__(self, problem: ColumnProblem, variables: Variables, tol: float) -> None:
        self._problem, self._twins = problem, Twins(problem)
        self._chain = _Chain(problem, variables, tol)

    @property
    def variables(self) -> Variables:
        return self._chain.variables

    @property
    def entries(self) -> int:
        return int(self._problem.block.Zt.size)

    def extend(self, variables: Variables) -> None:
        self._chain.variables = joined(self.variables, variables)

    def solve(self, lams: Floats, most_sweeps: int) -> Candidates:
        """Solve at each λ, but stop after one that takes `most_sweeps`.

        Two threads take alternate values: a step twice as long costs few more sweeps.
        """
        packed = _pack(self._problem)
        twin = self._twins.earlier(self.variables, packed.sizes[1] > 0)
        chains = [self._chain, self._chain.fork()]

        def follow(lane: int) -> list[Candidates]:
            return list(chains[lane].follow(packed, lams[lane::2], twin, most_sweeps))

        even, odd = map_watched(follow, range(2))
        count = min(2 * len(even), 2 * len(odd) + 1)
        self._chain = chains[(count - 1) % 2]
        found = [(odd if at % 2 else even)[at // 2] for at in range(count)]
        return Candidates._make(map(np.concatenate, zip(*found, strict=True)))


@dataclass
class _Chain:
    """Solutions that each start from the one before, carried on along the path."""

    problem: ColumnProblem
    variables: Variables
    tol: float
    lam: float = np.inf
    slope: Floats = field(default_factory=lambda: np.zeros(0))  # of the coefficients, in λ
    goal: float = 0.1  # the step size, over tol · ‖y‖, that was last small enough

    def fork(self) -> "_Chain":
        return replace(self, variables=joined(self.variables))

    def follow(
        self, packed: _Packed, lams: Floats, twin: Ints, most_sweeps: int
    ) -> Iterator[Candidates]:
        self.slope = np.pad(self.slope, (0, len(twin) - len(self.slope)))
        for lam in lams:
            before, near = self.variables["coef"].copy(), 0.5 * self.lam < lam < self.lam
            if near:
                _extrapolate(self.variables, self.slope * (lam - self.lam))
            one, certified = self._converge(packed, lam, twin, most_sweeps)
            if near:
                self.slope = (one.coef[0] - before) / (lam - self.lam)
            self.lam, one.unique[0] = lam, not one.coef[0, twin[twin >= 0]].any()
            yield one
            if not certified:
                return

    def _converge(
        self, packed: _Packed, lam: float, twin: Ints, most_sweeps: int
    ) -> tuple[Candidates, bool]:
        problem, variables, sweeps = self.problem, self.variables, 0
        per_call = int(min(_ENTRIES_PER_CALL / (len(packed.values) + 1), 500)) + 20
        residual = np.empty((2, len(problem.y)))
        _refresh(*packed, problem.y, variables, residual[0], False)
        while True:
            check_cancelled()
            goal = max(self.goal * self.tol, ROUNDING / 10) * problem.total**0.5
            listed = free_to_move(variables, twin)
            made = _sweep(*packed, variables, listed, residual, lam, goal, per_call)
            _refresh(*packed, problem.y, variables, residual[0], True)
            coef, gradient = variables["coef"][None].copy(), variables["gradient"][None].copy()
            noise = 8 * ROUNDING * (problem.total**0.5 + np.abs(coef).sum(axis=1))
            one = Candidates(coef, gradient, noise, np.zeros(1), np.ones(1, bool))
            proof = certify(variables, problem.cross, problem.total, np.array([lam]), one)
            excess, sweeps = max(proof.gap[0], proof.kkt[0]) / self.tol, sweeps + made + 2
            if made < per_call:  # aim a little inside the tolerance, here or at the next λ
                self.goal = max(self.goal / min(max(2 * excess, 0.5), 30), 1e-7)
            if excess <= 1 or sweeps >= most_sweeps:
                return one, bool(excess <= 1)


def _pack(problem: ColumnProblem) -> _Packed:
    import scipy.sparse

    Zt = scipy.sparse.csr_array(problem.block.Zt)
    sizes = np.array([problem.offset, Zt.power(2).sum(axis=1) - problem.offset**2])
    return _Packed(*compressed(Zt), sizes)


def _extrapolate(variables: Variables, change: Floats) -> None:
    """Carry on along the path, which is linear in λ while the support stays the same."""
    coef = variables["coef"]
    ahead = np.where(coef * (coef + change) > 0, coef + change, 0.0)
    variables["coef"] = np.clip(ahead, variables["lower"], variables["upper"])


@step()
def _gather(rows: ShortIndicesIn, values: VectorIn, start: int, stop: int, x: Vector) -> float:
    even = odd = 0.0
    for entry in range(start, stop - 1, 2):
        at, after = np.uint64(entry), np.uint64(entry + 1)
        even += values[at] * x[rows[at]]
        odd += values[after] * x[rows[after]]
    if (stop - start) & 1:
        even += values[stop - 1] * x[rows[stop - 1]]
    return even + odd


@step(reorder=True)
def _scatter(
    rows: ShortIndicesIn, values: VectorIn, start: int, stop: int, x: Vector, multiple: float
) -> None:
    for at in range(np.uint64(start), np.uint64(stop)):
        x[rows[at]] -= multiple * values[at]


@step()
def _retuned(momentum: float, decay: float) -> float:
    """Move towards the best momentum, given the last sweep's ratio of squared step lengths.

    At its best, that ratio equals the momentum. A slower decay reveals the plain sweep's rate.
    """
    if decay >= 1:
        return 0.9 * momentum
    if decay <= momentum:
        return momentum
    rate = decay / ((1 + momentum) * math.sqrt(decay) - momentum)
    root = math.sqrt(1 - rate)
    return clip((momentum + (1 - root) / (1 + root)) / 2, 0.0, _MOST_MOMENTUM)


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
    listed: Indices,
    residuals: Matrix,
    lam: float,
    goal: float,
    most: int,
) -> int:
    """Sweep the listed columns until no step exceeds `goal`, and return the number of sweeps.

    Those that stay well short of entering leave the list.
    `coef_low` holds each coefficient as the sweep before left it, and `residuals[1]` the residual.
    """
    residual, earlier, momentum, last_energy = residuals[0], residuals[1], 0.0, np.inf
    for j in listed:
        set_lambda(variables[j], lam)
    for sweep in range(1, most + 1):
        level = 0.0
        for i in range(len(residual)):
            now = residual[i]
            residual[i], earlier[i] = now + momentum * (now - earlier[i]) if momentum else now, now
        for j in listed:
            v = variables[j]
            v.coef, v.coef_low = v.coef + momentum * (v.coef - v.coef_low), v.coef
            level += sizes[0, j] * v.coef
        largest, uphill, energy, kept = 0.0, 0.0, 0.0, 0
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
                v.coef, energy = best, energy + step * step
            idle = v.coef == v.coef_low == 0 and abs(target) < (0.99 - 0.3 / sweep) * v.kink
            listed[kept] = j
            kept += not (idle and sweep > 1)
        listed = listed[:kept]
        if not largest > goal:
            return sweep - 1
        momentum = momentum / 2 if uphill > 0 else _retuned(momentum, energy / last_energy)
        last_energy = energy
    return most
