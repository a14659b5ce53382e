"""Data cut into training and test sets, as moments or as rows.

Each test set is a fold, and its training set is all the other folds, unless `trains` are given.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.numerics import least_squares
from betahat.numerics.columns import Columns
from betahat.numerics.moments import ColumnMoments, no_rows
from betahat.runtime.caching import cached_property

_CANCELLED = 1e-7  # a sum of squares this small beside its terms has lost too many digits


@dataclass(frozen=True)
class FoldMoments:
    """Each fold's moments and first input row, by key. They add and re-order as moments do."""

    folds: dict[int, tuple[ColumnMoments, int]]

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
    """`parts` are the test sets. With `trains` they may overlap, so `whole` is needed too."""

    keys: Sequence[int]
    parts: Sequence[ColumnMoments]
    trains: Sequence[ColumnMoments] | None = None
    whole: ColumnMoments | None = None

    @cached_property
    def data(self) -> ColumnMoments:
        return self.whole or _total(self.parts)

    @property
    def weights(self) -> Floats:
        return np.array([part.weight for part in self.parts])

    @property
    def nbytes(self) -> int:
        return sum(part.cross.nbytes for part in self.parts)

    def take(self, columns: Ints) -> "MomentSplits":
        return self.mapped(lambda moments: moments.take(columns))

    def mapped(self, change: Callable[[Any], ColumnMoments]) -> "MomentSplits":
        """Return the same splits, with `change` made to each of their moments."""
        parts, trains = (
            list(map(change, self.parts)),
            self.trains and list(map(change, self.trains)),
        )
        return MomentSplits(self.keys, parts, trains, self.whole and change(self.whole))

    def training_sets(self) -> Iterator[ColumnMoments]:
        """Sum the other folds by halves. Subtracting from the total would lose digits."""
        return iter(self.trains) if self.trains else _all_but_each(self.parts, None)

    def deferred_training_sets(self) -> Iterator[Callable[[], ColumnMoments]]:
        return (functools.partial(_total, [training]) for training in self.training_sets())

    def deferred_sets_without_pairs(self) -> Iterator[Callable[[], ColumnMoments]]:
        """Yield the sum of all the folds but i and j, for each i < j in order."""
        parts, nothing = self.parts, no_rows(self.parts[0].width)
        after = list(itertools.accumulate(parts[:1:-1], initial=nothing))[::-1]
        before_i = nothing
        for i, part in enumerate(parts[:-1]):
            before_j = before_i
            for j in range(i + 1, len(parts)):
                yield functools.partial(operator.add, before_j, after[j - 1])
                before_j = before_j + parts[j]
            before_i = before_i + part

    def score(self, k: int, intercept: Floats, coef: Floats, columns: Ints | None = None) -> Floats:
        """Return test set k's mean squared error for each row of `coef`, which is of `columns`."""
        part, nonzero = self.parts[k], np.flatnonzero(coef.any(axis=0))
        used, coef = nonzero if columns is None else columns[nonzero], coef[:, nonzero]
        if not np.array_equal(used, np.arange(part.width - 1)):
            part = part.take(np.append(used, part.width - 1))
        mean, weight = part.mean, part.head[0, 0]
        steps = np.column_stack((coef, np.full(len(coef), -1.0)))
        steps = np.ldexp(steps, part.exponent[1:])
        spread = np.einsum("ij,ij->i", steps @ part.cross[0], steps)
        if part.exact and (spread < _CANCELLED * (steps**2 @ part.cross[0].diagonal())).any():
            # The quadratic form has cancelled; the triangular factor loses half as many digits.
            rotated = steps @ least_squares.solve(part, intercept=True).root.T
            spread = np.einsum("ij,ij->i", rotated, rotated)
        offset = mean[-1] - intercept - coef @ mean[:-1]
        errors: Floats = np.maximum(spread, 0.0) / weight + offset**2
        return errors


def _total(parts: Sequence[ColumnMoments]) -> ColumnMoments:
    return functools.reduce(operator.add, parts)


def _all_but_each(
    parts: Sequence[ColumnMoments], outside: ColumnMoments | None
) -> Iterator[ColumnMoments]:
    if outside is not None and len(parts) == 1:
        yield outside
        return
    left, right = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    for own, others in ((left, right), (right, left)):
        yield from _all_but_each(own, _total([*others, outside] if outside else others))


@dataclass(frozen=True)
class RowSplits:
    """A training set is the same X with other weights. A row counts as often as it is named."""

    data: Columns
    keys: Sequence[int]
    tests: Sequence[Ints]
    trains: Sequence[Ints] | None = None

    @property
    def weights(self) -> Floats:
        return np.array([self._row_weights[rows].sum() for rows in self.tests])

    @property
    def nbytes(self) -> int:
        return self.data.nbytes

    def training_set(self, k: int) -> Columns:
        weights = self._row_weights.copy()
        if self.trains is None:
            weights[self.tests[k]] = 0.0
        else:
            weights *= np.bincount(self.trains[k], minlength=len(weights))
        return self.data.reweighted(weights)

    def training_sets(self) -> Iterator[Columns]:
        return map(self.training_set, range(len(self.tests)))

    def deferred_training_sets(self) -> Iterator[Callable[[], Columns]]:
        """Leave each one's pass over X to the thread that needs it."""
        return (functools.partial(self.training_set, k) for k in range(len(self.tests)))

    def deferred_sets_without_pairs(self) -> Iterator[Callable[[], Columns]]:
        """Yield the rows of all the folds but i and j, for each i < j in order."""

        def without(pair: tuple[Ints, Ints]) -> Columns:
            weights = self._row_weights.copy()
            weights[np.concatenate(pair)] = 0.0
            return self.data.reweighted(weights)

        return (functools.partial(without, pair) for pair in itertools.combinations(self.tests, 2))

    def score(self, k: int, intercept: Floats, coef: Floats, columns: Ints | None = None) -> Floats:
        """Return test set k's mean squared error for each row of `coef`, which is of `columns`."""
        rows = self.tests[k]
        if columns is not None and np.array_equal(columns, np.arange(self.data.p)):
            columns = None  # which spares a copy
        if self.data.sparse:
            X = self._sparse_tests[k] if columns is None else self._sparse_tests[k][:, columns]
        else:
            X = self.data.X[rows] if columns is None else self.data.X[np.ix_(rows, columns)]
        fitted = X @ coef.T
        fitted += intercept
        return self.score_fitted(k, fitted)

    def score_fitted(self, k: int, fitted: Floats) -> Floats:
        """Return the mean squared error of each column of test set k's fits, overwriting them."""
        rows, residuals = self.tests[k], fitted
        residuals -= self.data.y[rows, None]
        residuals *= residuals
        w = self._row_weights[rows]
        errors: Floats = (w / w.sum()) @ residuals
        return errors

    @cached_property
    def _row_weights(self) -> Floats:
        weights = self.data.weights
        return np.ones(len(self.data.y)) if weights is None else weights

    @cached_property
    def _sparse_tests(self) -> list[Any]:
        by_rows = self.data.X.tocsr()
        return [by_rows[rows] for rows in self.tests]


Splits = MomentSplits | RowSplits
