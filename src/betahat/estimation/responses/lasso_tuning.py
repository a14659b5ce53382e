"""Cross-validate the elastic net on any pairs of training and test rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from betahat.array_types import Bools, Floats, Ints
from betahat.estimation.objective import Objective
from betahat.estimation.penalised import fit_at, warn_if_uncertified
from betahat.estimation.penalised_record import PathRecord, PenalisedRecord
from betahat.estimation.responses.penalised import null_loss
from betahat.estimation.responses.problem import Problem
from betahat.estimation.sample import Sample, take_moments
from betahat.numerics import lasso
from betahat.numerics.columns import Columns
from betahat.numerics.moments import Moments
from betahat.numerics.penalty import ImpreciseError
from betahat.tuning.cross_validation import fold_errors
from betahat.tuning.curve import Curve
from betahat.tuning.folds import ROLE, Folds
from betahat.tuning.splits import MomentSplits, RowSplits


class Split(NamedTuple):
    train: Ints
    test: Ints


class LassoGrid:
    """The first response's sample, for any mix of penalties. Given splits, it is cut by them."""

    def __init__(self, problem: Problem, positive: bool, splits: Sequence[Split] = ()) -> None:
        self._problem, self._positive, self._splits = problem, positive, splits
        self._take(exact=False)

    def largest_lam(self) -> float:
        """Return the least λ at which the lasso selects nothing."""
        return lasso.lambda_max(self._sample.data, self._objective(1.0).penalty)

    def errors(self, l1_ratio: float, lams: Floats) -> Floats:
        """Return (K, L): the weighted mean squared error on each split's test rows."""
        solver = self._objective(l1_ratio).solver
        if self._cut is None:
            trains, tests = zip(*self._splits, strict=True)
            columns = cast(Columns, self._sample.data)
            if self._problem.weights is not None:  # the columns lack the rows of weight 0
                trains, tests = (
                    _among(each, self._problem.weights > 0) for each in (trains, tests)
                )
            return fold_errors(RowSplits(columns, range(len(tests)), tests, trains), solver, lams)
        try:
            return fold_errors(self._cut, solver, lams)
        except ImpreciseError:
            self._take(exact=True)
            return fold_errors(self._cut, solver, lams)

    def fit(self, l1_ratio: float, lams: Floats, errors: Floats, lam: float) -> PenalisedRecord:
        """Fit all the rows at `lam`, and attach the curve on which each split counts the same."""
        with np.errstate(invalid="ignore"):  # one split has no standard error
            curve = Curve.of_folds(lams.copy(), errors, np.ones(len(errors)))
        fit = fit_at(self._sample, self._objective(l1_ratio), lam)
        return replace(fit, curve=curve)

    def path(self, l1_ratio: float, lams: Floats) -> tuple[Floats, Floats]:
        """Return the (L, p) slopes, and the duality gaps in the units of the objective."""
        path = PathRecord.solve(self._sample, self._objective(l1_ratio), lams.copy())
        warn_if_uncertified(path.solutions, path.objective)
        return path.solutions.coef, path.solutions.gap * null_loss(self._sample)

    def _objective(self, l1_ratio: float) -> Objective:
        return self._problem.request("lasso", l1_ratio, self._positive).objective(self._sample)

    def _take(self, exact: bool) -> None:
        problem, splits = self._problem, self._splits
        samples = problem.sampled(problem.request("lasso", 1.0, self._positive))
        self._cut: MomentSplits | None = None
        if samples.wide or not splits:
            self._sample = samples.first
        elif (labels := _fold_of_each_row(splits, len(problem.Y))) is not None:
            source = replace(problem.source(0), groups={ROLE: labels})
            sample = take_moments(source, problem.weights is not None, Folds(None), exact)
            folds = cast(MomentSplits, sample.splits)
            parts = dict(zip(folds.keys, folds.parts, strict=True))
            self._cut = MomentSplits(range(len(splits)), [parts[k] for k in range(len(splits))])
            self._sample = Sample(sample.rows, sample.data)
        else:
            tests = [_moments_of_rows(problem, test, exact) for _, test in splits]
            trains = [_moments_of_rows(problem, train, exact) for train, _ in splits]
            self._sample = samples.first
            self._cut = MomentSplits(range(len(splits)), tests, trains, self._sample.moments)


def _moments_of_rows(problem: Problem, rows: Ints, exact: bool) -> Moments:
    return take_moments(problem.using(rows).source(0), True, exact=exact).moments


def _fold_of_each_row(splits: Sequence[Split], n: int) -> Ints | None:
    """Return None unless each row is tested once, and trained on in every other split."""
    if sum(len(test) for _, test in splits) != n:
        return None
    labels = np.full(n, -1)
    for fold, (train, test) in enumerate(splits):
        seen = np.zeros(n, np.bool_)
        seen[train] = seen[test] = True
        if len(train) + len(test) != n or not seen.all():
            return None
        labels[test] = fold
    return labels if labels.min() >= 0 else None


def _among(row_sets: Sequence[Ints], present: Bools) -> tuple[Ints, ...]:
    place = np.cumsum(present) - 1
    return tuple(place[rows[present[rows]]] for rows in row_sets)
