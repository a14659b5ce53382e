"""Cross-validation against refits on each training set's own rows."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import betahat as bh
from betahat.numerics.lasso import LassoFollower, solve_path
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


def words(random, n, p):
    """Rare and common words, of which a few matter."""
    present = random.random((n, p)) < 2 / np.arange(8, p + 8) ** 0.75
    X = scipy.sparse.csr_array(present * random.random((n, p)))
    return X, X[:, :200] @ random.normal(size=200) + random.normal(size=n)


def test_the_grid_ends_once_the_error_has_clearly_risen():
    X, y = words(np.random.default_rng(0), 1500, 1200)
    fit = bh.lasso(X, y)
    whole = bh.lasso(X, y, lams=bh.lasso_path(X, y).lams)
    count, best = len(fit.cv.lams), fit.cv.mean.argmin()
    assert count < len(whole.cv.lams) == 100
    assert fit.cv.mean[-1] > fit.cv.mean[best] + fit.cv.se[best]
    assert_allclose(fit.lam, whole.lam, rtol=1e-12)
    assert_allclose(fit.cv.mean, whole.cv.mean[:count], rtol=1e-3)


@pytest.mark.parametrize("shape", [(100, 600), (320, 600), (400, 20)])
def test_the_grid_goes_on_while_the_error_falls(shape):
    random = np.random.default_rng(1)
    X = random.normal(size=shape)
    fit = bh.lasso(X, 5000 * X[:, 0] + X[:, 1] + 0.3 * random.normal(size=len(X)))
    assert len(fit.cv.lams) > 100
    assert fit.cv.mean.min() < 2 * 0.3**2


@pytest.mark.parametrize("l1_ratio", [1, 0.5])
@pytest.mark.parametrize("rule", ["min", "1se"])
def test_rough_folds_choose_the_lambda_of_exact_ones(l1_ratio, rule):
    X, y = words(np.random.default_rng(2), 1500, 2500)
    rough, exact = (bh.lasso(X, y, l1_ratio=l1_ratio, rule=rule, tol=tol) for tol in (1e-9, 1e-10))
    assert rough.lam == exact.lam
    assert 1e-10 < np.abs(rough.cv.mean / exact.cv.mean - 1).max() < 1e-3  # they were rough
    assert rough.gap <= 1e-12


@pytest.mark.parametrize("sparse", [False, True])
def test_paths_that_are_dropped_for_memory_give_the_same_curve(sparse, monkeypatch):
    X, y = words(np.random.default_rng(3), 320, 700)
    X = X if sparse else X.toarray()
    kept = bh.lasso(X, y, tol=1e-10)
    monkeypatch.setattr(LassoFollower, "nbytes", np.inf)
    dropped = bh.lasso(X, y, tol=1e-10)
    assert len(dropped.cv.lams) > 48
    assert_allclose(dropped.cv.mean, kept.cv.mean, rtol=1e-7)
