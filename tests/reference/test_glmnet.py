"""Paths and cross-validation stored from glmnet, and the knots of lars."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import betahat as bh
from tests import shared
from tests.reference.answers import cases

PATHS, TUNED = cases("glmnet.json", "paths"), cases("glmnet.json", "cv")


def where(parameters, condition):
    return [each for each in parameters if condition(*each.values)]


def arrays(case):
    frame = pl.read_csv(case["data"], null_values="NA", infer_schema_length=None)
    frame = frame.drop_nulls()
    indicator = lambda name: frame[name[:-1]] == name[-1]  # noqa: E731
    X = np.column_stack([frame[x] if x in frame else indicator(x) for x in case["x"]])
    return X.astype(float), frame[case["y"]].to_numpy()


def our_terms(case, s_y):
    """glmnet divides the ridge part by the SD of y, and rescales the factors to sum to p."""
    l1, l2 = case["alpha"], (1 - case["alpha"]) / s_y
    factor = np.array(case["penalty_factor"] or [1.0] * len(case["x"]))
    return {
        "lams": np.array(case["lambda"]) * (l1 + l2),
        "l1_ratio": l1 / (l1 + l2),
        "penalty_factor": factor / factor.mean(),
        "weights": case["weights"],
        "bounds": (case["lower"], case["upper"]),
        "standardize": case["standardize"],
        "intercept": case["fit_intercept"],
    }


@pytest.mark.parametrize("layout", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("case", PATHS)
def test_paths(case, layout):
    X, y = arrays(case)
    path = bh.lasso_path(layout(X), y, **our_terms(case, case["s_y"]))
    expected = np.array(case["coef"])
    np.testing.assert_allclose(path.coef, expected, atol=1e-9 * abs(expected).max())
    np.testing.assert_array_equal(path.coef == 0, expected == 0)
    np.testing.assert_allclose(path.intercept, case["intercept"], rtol=1e-7)
    np.testing.assert_allclose(path.r2, case["dev_ratio"], atol=1e-9)


@pytest.mark.parametrize("case", where(PATHS, lambda x: x["alpha"] == 1 and x["lower"] is None))
def test_the_grid_starts_at_glmnets_lambda_max(case):
    path = bh.lasso_path(*arrays(case), **our_terms(case, 1.0) | {"lams": None})
    assert path.lams[0] == pytest.approx(case["lambda_max"], rel=1e-9)


@pytest.mark.parametrize("case", where(TUNED, lambda x: x["alpha"] == 1))
def test_cross_validated_lasso(case):
    for rule in ("min", "1se"):
        fit = bh.lasso(*arrays(case), folds=case["foldid"], rule=rule, **our_terms(case, 1.0))
        np.testing.assert_allclose(fit.cv.mean, case["cvm"], rtol=1e-9)
        np.testing.assert_allclose(fit.cv.se, case["cvsd"], rtol=1e-8)
        assert fit.lam == case[f"lambda_{rule}"]
        np.testing.assert_allclose(fit.coef, case[f"at_{rule}"]["coef"], rtol=1e-7)


@pytest.mark.parametrize("case", where(TUNED, lambda x: x["alpha"] < 1))
def test_cross_validated_elastic_net(case):
    """glmnet's λ means another penalty in each fold, so the folds are fitted one by one."""
    (X, y), fold = arrays(case), np.array(case["foldid"])
    squares = np.empty((len(y), len(case["lambda"])))
    for k in set(fold):
        held = fold == k
        path = bh.lasso_path(X[~held], y[~held], **our_terms(case, y[~held].std()))
        squares[held] = (X[held] @ path.coef.T + path.intercept - y[held, None]) ** 2
    np.testing.assert_allclose(squares.mean(axis=0), case["cvm"], rtol=1e-9)


def test_the_knots_of_lars():
    case = shared.load("reference/expected/lars.json")["lasso"]
    knots = case["knots_glmnet_scale"]
    path = bh.lasso_path("y ~ .", shared.data("diabetes.csv"), lams=knots)
    np.testing.assert_allclose(path.coef, case["coef"], atol=1e-9 * np.abs(case["coef"]).max())
    for knot, action in zip(knots, case["actions"], strict=False):
        above, below = (path.at(knot * factor).coef != 0 for factor in (1 + 1e-8, 1 - 1e-8))
        (changed,) = np.flatnonzero(above != below)
        assert ("+" if below[changed] else "-") + path.names[changed] == action
