"""Absorbed effects and two stages inherit every covariance from the one input of inference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from betahat.inference.regression import AbsorbedEffects, FirstStage, Regression
from betahat.inference.sandwich import KINDS
from betahat.inference.wald import combine
from betahat.inference.whitening import Whitening
from betahat.numerics.least_squares import solve
from betahat.numerics.products import moments_of
from betahat.sources.opening import open_source

N = 120
FIRM = np.arange(N) // 8


def errors(regression, X, y, kind):
    """Return the slopes' standard errors."""
    source = open_source(X, y, None, regression.solution.intercept, {"cluster": FIRM})
    covariance = KINDS[kind].estimate(source, Whitening(regression))
    return combine(regression, covariance, np.eye(len(regression.solution.coef))[1:]).std_error


def solved(X, y, intercept=True):
    return solve(moments_of(X, y, None, True), intercept)


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3", "HAC", "cluster"])
def test_absorbed_effects_give_the_errors_of_dummies(rng, kind):
    X, y, dummies = rng.normal(size=(N, 2)), rng.normal(size=N), np.eye(15)[FIRM]
    within = np.eye(N) - dummies @ dummies.T / 8
    effects = AbsorbedEffects(15, 1, lambda block, span: np.full(block.n, 1 / 8)[span])
    absorbed = Regression(solved(within @ X, within @ y, intercept=False), effects)
    full = np.c_[X, dummies[:, 1:]]
    expected = errors(Regression(solved(full, y)), full, y, kind)[:2]
    if kind == "cluster":  # the firms' own effects are not counted
        expected *= np.sqrt((N - 17) / (N - 3))
    assert absorbed.df_resid == N - 17
    assert_allclose(errors(absorbed, within @ X, within @ y, kind), expected)


@pytest.mark.parametrize("kind", ["HC0", "cluster"])
def test_two_stages_take_scores_from_the_fitted_columns_and_residuals_from_the_real(rng, kind):
    control, z1, z2, error = rng.normal(3, 1, size=(4, N))
    price = z1 - z2 + error + rng.normal(size=N)
    y, columns = price + control + error, np.c_[control, price, z1, z2]
    X, Z = np.c_[np.ones(N), control, price], np.c_[np.ones(N), control, z1, z2]
    stage = np.linalg.lstsq(Z, X)[0]
    fitted = Z @ stage
    coef = np.linalg.lstsq(fitted, y)[0]
    residual = y - X @ coef
    to_fitted = np.insert(stage[1:, 1:], 1, 0.0, axis=0)
    means = moments_of(columns, y, None, True).mean_parts
    first = FirstStage(means, to_fitted, np.r_[-coef[1:], 0, 0, 1], np.linalg.norm(residual))
    regression = Regression(solved(fitted[:, 1:], y), first_stage=first)

    scores = fitted * residual[:, None] @ np.linalg.inv(fitted.T @ fitted)
    if kind == "cluster":
        scores = np.eye(15)[FIRM].T @ scores * np.sqrt(15 / 14 * (N - 1) / (N - 3))
    assert_allclose(errors(regression, columns, y, kind), np.linalg.norm(scores, axis=0)[1:])
