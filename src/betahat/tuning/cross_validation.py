"""The K-fold error curve, on a grid that is long enough to hold its minimum."""

import itertools
from collections.abc import Callable

import numpy as np

from betahat.array_types import Floats
from betahat.numerics.penalty import PathFollower, PathSegment
from betahat.numerics.solver import TUNING_CONDITION, Data, Solver, is_tall
from betahat.runtime.blas_threads import single_threaded_blas
from betahat.runtime.parallel import map_watched
from betahat.tuning.curve import Curve
from betahat.tuning.splits import Splits

_THREADED_COLUMNS = 48  # with fewer, a fold is solved sooner than it is handed to a thread
_SPARE_BYTES = 2**26
_STILL_FALLING = 0.999  # the last step of the grid cut the error by more than this factor
_EXTRA_POINTS = 50
_MOST_POINTS = 300


def cross_validate(splits: Splits, solver: Solver, lams: Floats | None) -> Curve:
    """Score `lams`, or else the solver's grid, which grows while the error falls at its end."""
    may_grow = lams is None and is_tall(splits.data) and not solver.in_closed_form(splits.data)
    if lams is None:
        lams = solver.grid(splits.data, TUNING_CONDITION)
    paths = _FoldPaths(splits, solver)
    errors = paths.errors(lams)
    curve = Curve.of_folds(lams, errors, splits.weights)
    while may_grow and len(lams) < _MOST_POINTS:
        if curve.mean[-1] >= _STILL_FALLING * curve.mean[:-1].min():
            break
        more = lams[-1] * (lams[-1] / lams[-2]) ** np.arange(1, _EXTRA_POINTS + 1)
        lams, errors = np.append(lams, more), np.hstack((errors, paths.errors(more)))
        curve = Curve.of_folds(lams, errors, splits.weights)
    return curve


def fold_errors(splits: Splits, solver: Solver, lams: Floats) -> Floats:
    """Return (K, L): the weighted mean squared error on each test set, at each λ."""
    return _FoldPaths(splits, solver).errors(lams, last=True)


class _FoldPaths:
    """A path on each training set. Each call goes on from where the last one stopped.

    A path that would take more than its share of memory is dropped between calls, and is begun
    again from its last solutions.
    """

    def __init__(self, splits: Splits, solver: Solver) -> None:
        self._splits, self._solver = splits, solver
        self._share = (2 * splits.nbytes + _SPARE_BYTES) // len(splits.keys)
        self._followers: dict[int, PathFollower] = {}
        self._starts: dict[int, PathSegment] = {}

    @single_threaded_blas()
    def errors(self, lams: Floats, last: bool = False) -> Floats:
        """Return each test set's errors at `lams`. After the `last` call, nothing is kept."""
        splits, count = self._splits, len(self._splits.keys)

        def held_out(fold: tuple[int, Callable[[], Data] | None]) -> Floats:
            k, training_set = fold
            follower = self._followers.pop(k, None)
            if follower is None:
                assert training_set is not None
                follower = self._solver.follow(training_set(), self._starts.pop(k, None))
            segment = follower.advance(lams)
            if not last and follower.nbytes <= self._share:
                self._followers[k] = follower
            elif not last:
                self._starts[k] = segment.ending()
            found = segment.solutions
            return splits.score(k, found.intercept, found.coef, segment.columns)

        all_kept = len(self._followers) == count
        training_sets = (
            itertools.repeat(None, count) if all_kept else splits.deferred_training_sets()
        )
        each = map_watched if len(self._solver.penalty.factor) >= _THREADED_COLUMNS else map
        return np.array(list(each(held_out, enumerate(training_sets))))
