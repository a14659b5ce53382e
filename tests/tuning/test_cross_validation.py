"""Cross-validation against refits on each training set's own rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from betahat.numerics.lasso import solve_path
from betahat.numerics.solver import Solver
from betahat.tuning.cross_validation import fold_errors
from betahat.tuning.splits import MomentSplits, RowSplits
from tests.numerics.test_lasso import DESIGNS, ROUTES, as_moments, penalty_of, response


def splits_of(route, X, y, weights, tests, trains=None):
    keys = range(len(tests))
    if route != "moments":
        return RowSplits(ROUTES[route](X, y, weights), keys, tests, trains)

    def moments(row_sets):
        return [as_moments(X[r], y[r], None if weights is None else weights[r]) for r in row_sets]

    if trains is None:
        return MomentSplits(keys, moments(tests))
    return MomentSplits(keys, moments(tests), moments(trains), as_moments(X, y, weights))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("explicit", [False, True])
def test_held_out_errors_are_those_of_refits(route, explicit):
    random = np.random.default_rng(11)
    X = DESIGNS["wide"](random)
    y, weights = response(X, random), random.integers(0, 5, 25) / 2
    penalty, lams = penalty_of(X, 0.8), np.array([0.1, 2, 0.5])
    tests = [np.arange(fold, 25, 3) for fold in range(3)]
    trains = [np.setdiff1d(np.arange(4 * explicit, 25), test) for test in tests]
    splits = splits_of(route, X, y, weights, tests, trains if explicit else None)
    errors = fold_errors(splits, Solver(penalty), lams)
    for got, test, train in zip(errors, tests, trains, strict=True):
        refit = solve_path(as_moments(X[train], y[train], weights[train]), penalty, lams)
        residuals = y[test] - refit.intercept[:, None] - refit.coef @ X[test].T
        assert_allclose(got, np.average(residuals**2, axis=1, weights=weights[test]), rtol=1e-10)
