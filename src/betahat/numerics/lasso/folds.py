"""Cross-validation on columns. A fold is the same X with its test rows' weights set to 0."""

from collections.abc import Sequence

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.numerics.columns import Columns, scaled_weights
from betahat.numerics.lasso.path import walk, with_stepping_stones
from betahat.numerics.lasso.problems import ColumnProblem
from betahat.numerics.penalty import Penalty
from betahat.runtime.parallel import map_watched


def held_out_errors(
    columns: Columns,
    penalty: Penalty,
    lams: Floats,
    test_rows: Sequence[Ints],
    train_rows: Sequence[Ints] | None = None,
    tol: float = 1e-9,
) -> Floats:
    """Return each fold's weighted mean squared test error at each λ, as (K, L).

    A fold is fitted, and standardised, on its `train_rows`, or else on all but its test rows.
    """
    weights = scaled_weights(columns.weights, len(columns.y))

    def errors_of(fold: int) -> Floats:
        if train_rows is None:
            uses = np.bincount(test_rows[fold], minlength=len(weights)) == 0
        else:
            uses = np.bincount(train_rows[fold], minlength=len(weights))
        test = test_rows[fold][weights[test_rows[fold]] > 0]
        residuals = _test_residuals(columns.reweighted(weights * uses), penalty, lams, test, tol)
        errors: Floats = residuals**2 @ (weights[test] / weights[test].sum())
        return errors

    return np.array(map_watched(errors_of, range(len(test_rows))))


def _test_residuals(
    training: Columns, penalty: Penalty, lams: Floats, test: Ints, tol: float
) -> Floats:
    problem = ColumnProblem(training, penalty)
    grid, places = with_stepping_stones(problem, np.asarray(lams, np.float64))
    X_test, residuals = training.X[test], []
    for stretch in walk(problem, grid, tol, precise=False):
        intercept, slopes = problem.scaling.unscaled(stretch.found.coef, stretch.working)
        fitted = intercept[:, None] + slopes @ X_test[:, stretch.working].T
        residuals.append(training.y[test] - fitted)
    return np.concatenate(residuals)[places]
