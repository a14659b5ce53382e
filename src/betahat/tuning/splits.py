"""Data cut into folds, as moments or as rows: fit on all folds but one, and score on that one."""

import functools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.numerics import least_squares
from betahat.numerics.columns import Columns
from betahat.numerics.moments import Moments
from betahat.numerics.solver import TUNING_CONDITION, Solver
from betahat.runtime.caching import cached_property
from betahat.runtime.parallel import map_in_order

# Below this many columns a fold is solved sooner than it is handed to a thread.
_THREADED_COLUMNS = 48


@dataclass(frozen=True)
class FoldMoments:
    """Each fold's moments and first input row, by key. They add and re-order as moments do."""

    folds: dict[int, tuple[Moments, int]]

    def __add__(self, other: "FoldMoments") -> "FoldMoments":
        folds = dict(self.folds)
        for key, (moments, first) in other.folds.items():
            folds[key] = (
                (folds[key][0] + moments, folds[key][1]) if key in folds else (moments, first)
            )
        return FoldMoments(folds)

    def take(self, columns: Ints) -> "FoldMoments":
        return FoldMoments({key: (m.take(columns), row) for key, (m, row) in self.folds.items()})


@dataclass(frozen=True)
class MomentSplits:
    keys: Sequence[int]
    parts: Sequence[Moments]

    @cached_property
    def data(self) -> Moments:
        return _total(self.parts)

    @property
    def weights(self) -> Floats:
        return np.array([part.weight for part in self.parts])

    def take(self, columns: Ints) -> "MomentSplits":
        return MomentSplits(self.keys, [part.take(columns) for part in self.parts])

    def without(self, k: int) -> "MomentSplits":
        return MomentSplits(_omit(self.keys, k), _omit(self.parts, k))

    def training_sets(self) -> Iterator[Moments]:
        """Sum the other folds by halves. Subtracting from the total would lose digits."""
        return _all_but_each(self.parts, None)

    def errors(self, solver: Solver, lams: Floats) -> Floats:
        """Return (K, L): each fold's mean squared error when it is held out."""

        def held_out(fold: tuple[int, Moments]) -> Floats:
            solutions = solver.path(fold[1], lams, TUNING_CONDITION)
            return self.score(fold[0], solutions.intercept, solutions.coef)

        each = map_in_order if self.parts[0].width >= _THREADED_COLUMNS else map
        return np.array(list(each(held_out, enumerate(self.training_sets()))))

    def score(self, k: int, intercept: Floats, coef: Floats) -> Floats:
        part = self.parts[k]
        mean, weight = part.mean, part.head[0, 0]
        used = np.append(np.flatnonzero(coef.any(axis=0)), coef.shape[1])
        if len(used) < part.width:
            part = part.take(used)
        steps = np.column_stack((coef[:, used[:-1]], np.full(len(coef), -1.0)))
        steps = np.ldexp(steps, part.exponent[1:])
        spread = np.einsum("ij,ij->i", steps @ part.cross[0], steps)
        if part.exact and (spread < 1e-7 * (steps**2 @ part.cross[0].diagonal())).any():
            # The quadratic form has cancelled; the triangular factor loses half as many digits.
            rotated = steps @ least_squares.solve(part, intercept=True).root.T
            spread = np.einsum("ij,ij->i", rotated, rotated)
        offset = mean[-1] - intercept - coef @ mean[:-1]
        errors: Floats = np.maximum(spread, 0.0) / weight + offset**2
        return errors


def _omit(items: Sequence[Any], k: int) -> list[Any]:
    return [*items[:k], *items[k + 1 :]]


def _total(parts: Sequence[Moments]) -> Moments:
    return functools.reduce(operator.add, parts)


def _all_but_each(parts: Sequence[Moments], outside: Moments | None) -> Iterator[Moments]:
    if outside is not None and len(parts) == 1:
        yield outside
        return
    left, right = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    for own, others in ((left, right), (right, left)):
        yield from _all_but_each(own, _total([*others, outside] if outside else others))


@dataclass(frozen=True)
class RowSplits:
    data: Columns
    keys: Sequence[int]
    tests: Sequence[Ints]

    @property
    def weights(self) -> Floats:
        w = self._row_weights()
        return np.array([w[rows].sum() for rows in self.tests])

    def without(self, k: int) -> "RowSplits":
        w = self._row_weights()
        w[self.tests[k]] = 0.0
        return RowSplits(self.data.reweighted(w), _omit(self.keys, k), _omit(self.tests, k))

    def training_sets(self) -> Iterator[Columns]:
        return (self.without(k).data for k in range(len(self.tests)))

    def errors(self, solver: Solver, lams: Floats) -> Floats:
        if not solver.in_closed_form(self.data):
            from betahat.numerics import lasso

            return lasso.held_out_errors(
                self.data, solver.penalty, lams, self.tests, tol=solver.tol
            )

        def held_out(k: int) -> Floats:
            solutions = solver.path(self.without(k).data, lams, TUNING_CONDITION)
            return self.score(k, solutions.intercept, solutions.coef)

        return np.array(list(map_in_order(held_out, range(len(self.tests)))))

    def score(self, k: int, intercept: Floats, coef: Floats) -> Floats:
        rows = self.tests[k]
        w = self._row_weights()[rows]
        residuals = self.data.X[rows] @ coef.T + intercept - self.data.y[rows, None]
        errors: Floats = w @ residuals**2 / w.sum()
        return errors

    def _row_weights(self) -> Floats:
        weights = self.data.weights
        return np.ones(len(self.data.y)) if weights is None else np.array(weights)


Splits = MomentSplits | RowSplits
