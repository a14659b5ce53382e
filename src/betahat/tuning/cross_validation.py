"""The K-fold error curve, on a grid that is long enough to hold its minimum."""

import numpy as np

from betahat.array_types import Floats
from betahat.numerics.solver import TUNING_CONDITION, Solver, is_tall
from betahat.tuning.curve import Curve
from betahat.tuning.splits import Splits

_STILL_FALLING = 0.999  # the last step of the grid cut the error by more than this factor
_EXTRA_POINTS = 50
_MOST_POINTS = 300


def cross_validate(splits: Splits, solver: Solver, lams: Floats | None) -> Curve:
    """Score `lams`, or else the solver's grid, which grows while the error falls at its end."""
    may_grow = lams is None and is_tall(splits.data) and not solver.in_closed_form(splits.data)
    if lams is None:
        lams = solver.grid(splits.data, TUNING_CONDITION)
    errors = splits.errors(solver, lams)
    curve = Curve.of_folds(lams, errors, splits.weights)
    while may_grow and len(lams) < _MOST_POINTS:
        if curve.mean[-1] >= _STILL_FALLING * curve.mean[:-1].min():
            break
        more = lams[-1] * (lams[-1] / lams[-2]) ** np.arange(1, _EXTRA_POINTS + 1)
        lams, errors = np.append(lams, more), np.hstack((errors, splits.errors(solver, more)))
        curve = Curve.of_folds(lams, errors, splits.weights)
    return curve
