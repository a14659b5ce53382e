"""NIST's Statistical Reference Datasets for linear least squares."""

import numpy as np
import polars as pl
import pytest

import betahat as bh
from tests import shared
from tests.exact import Exact, estimates, std_errors

SETS = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
SETS += [f"Wampler{i}" for i in range(1, 6)]


def problem(name):
    case = shared.load("reference/nist/certified.json")["sets"][name]
    frame = pl.read_csv(shared.path(f"reference/nist/{name}.csv"), infer_schema=False).cast(float)
    model = case["model"]
    powers = range(1, model["degree"] + 1)
    X = np.column_stack([frame[x].to_numpy() ** k for x in model["predictors"] for k in powers])
    return case, X, frame["y"].to_numpy()


def digits(found, certified):
    certified = np.array(certified, float)
    error = np.abs(found - certified) / np.where(certified == 0, 1, np.abs(certified))
    return -np.log10(max(error.max(), 1e-15))


@pytest.mark.parametrize("name", SETS)
def test_reaches_the_limit_of_float64(name):
    case, X, y = problem(name)
    fit = bh.ols(X, y, intercept=case["model"]["intercept"])
    limit = case["float64_limit"]["rounded_powers"] - 0.5
    assert digits(estimates(fit), case["coef"]) >= limit
    assert digits(std_errors(fit), case["coef_sd"]) >= min(limit, 13)
    assert digits(fit.sigma, case["residual_sd"]) >= min(limit, 13)
    assert digits(fit.r2, case["r2"]) >= limit


def test_filip_by_formula_keeps_every_term():
    case, _, _ = problem("Filip")
    fit = bh.ols("y ~ poly(x, 10, raw=True)", shared.path("reference/nist/Filip.csv"))
    assert digits(estimates(fit), case["coef"]) >= 7.1


@pytest.mark.parametrize("name", ["Longley", "Wampler5"])
def test_leverage_and_robust_errors_keep_their_digits(name):
    _, X, y = problem(name)
    exact = Exact(X, y)
    np.testing.assert_allclose(bh.ols(X, y).augment()["leverage"], exact.leverage, rtol=1e-12)
    for power, kind in enumerate(["HC0", "HC2", "HC3"]):
        found = std_errors(bh.ols(X, y, vcov=kind))
        np.testing.assert_allclose(found, exact.robust_se(power), rtol=1e-11)
