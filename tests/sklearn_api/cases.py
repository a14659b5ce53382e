"""Small problems, and scikit-learn's estimators at a tolerance that makes them an oracle."""

import numpy as np
from numpy.testing import assert_allclose
from sklearn import linear_model

from betahat import sklearn as ours

TALL, WIDE = (60, 8), (30, 450)  # 450 columns take every solver to its wide route
TIGHT = {"tol": 1e-13, "max_iter": 1_000_000}


def draw(shape=TALL, responses=None, seed=0):
    """Return X, half zeros and of unequal scales; y; and weights, of which some are 0."""
    rng = np.random.default_rng(seed)
    n, p = shape
    X = (rng.normal(1, 1, shape) * rng.uniform(0.5, 3, p)) * (rng.random(shape) < 0.5)
    Y = 2 + X[:, :4] @ rng.normal(0, 2, (4, responses or 1)) + rng.normal(size=(n, responses or 1))
    weights = rng.uniform(0.2, 3, n) * (np.arange(n) % 11 != 3)
    return X, Y if responses else Y[:, 0], weights


def pair(name, **options):
    """Return our estimator at its default tolerance, and scikit-learn's at a tight one."""
    tight = {"LinearRegression": {"tol": 1e-13}, "RidgeCV": {}}.get(name, TIGHT)
    return getattr(ours, name)(**options), getattr(linear_model, name)(**options, **tight)


def assert_same(mine, theirs, *attributes, tolerance=1e-6):
    for attribute in ("coef_", "intercept_", *attributes):
        found, expected = getattr(mine, attribute), getattr(theirs, attribute)
        assert np.shape(found) == np.shape(expected), attribute
        assert_allclose(found, expected, rtol=tolerance, atol=tolerance, err_msg=attribute)
