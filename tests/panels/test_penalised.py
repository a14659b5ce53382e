"""Ridge and the lasso with absorbed effects, against the same fits with unpenalised dummies."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import betahat as bh
from tests.panels.dummies import panel, without_singletons

ABSORBED, DUMMIES = "y ~ x1 + x2 + x3 | a + c", "y ~ x1 + x2 + x3 + C(a) + C(c)"
FREE = {"penalty_factor": {"C(a)": 0, "C(c)": 0}, "standardize": False}


@pytest.fixture
def data():
    data = panel("chain", 0, n=400, levels=(15, 5, 4))
    assert without_singletons([data["a"], data["c"]]).all()
    return data | {"x3": np.random.default_rng(1).normal(size=400), "fold": np.arange(400) % 4}


@pytest.mark.parametrize("method", [bh.ridge, bh.lasso])
def test_the_effects_are_not_penalised(method, data):
    fit = method(ABSORBED, data, lam=0.3, weights="w", standardize=False)
    expected = method(DUMMIES, data, lam=0.3, weights="w", **FREE)
    assert fit.terms == ["x1", "x2", "x3"]
    assert_allclose(fit.coef, expected.coef[:3], atol=1e-8)
    assert_allclose(fit.predict(data), expected.predict(data), atol=1e-7)
    assert_allclose(fit.fitted, expected.fitted, atol=1e-7)
    assert_allclose(fit.r2, expected.r2)


def test_columns_are_standardised_within_the_effects(data):
    plain = bh.ols(ABSORBED, data)
    within = [bh.ols(f"{name} ~ 1 | a + c", data).residuals for name in ("x1", "x2", "x3", "y")]
    expected = bh.lasso(np.column_stack(within[:3]), within[3], lam=0.2)
    assert_allclose(bh.lasso(ABSORBED, data, lam=0.2).coef, expected.coef, atol=1e-9)
    assert_allclose(bh.lasso(ABSORBED, data, lam=0).coef, plain.coef)
    assert_allclose(bh.lasso(ABSORBED, data, lam=0.2).debias().se, plain.se)


@pytest.mark.parametrize("method", [bh.ridge, bh.lasso])
def test_each_training_set_estimates_its_own_effects(method, data):
    options = {"lams": [1.0, 0.1, 0.01], "folds": "fold", "weights": "w"}
    fit = method(ABSORBED, data, standardize=False, **options)
    assert_allclose(fit.cv.mean, method(DUMMIES, data, **options, **FREE).cv.mean, rtol=1e-6)


def test_two_periods_of_noise_do_not_look_like_signal():
    rng = np.random.default_rng(0)
    data = {f"x{j}": rng.normal(size=200) for j in range(60)}
    data |= {"y": rng.normal(size=200), "unit": np.arange(200) // 2}
    fit = bh.lasso("y ~ . | unit", data, rule="1se")
    assert not fit.coef.any()
    assert fit.cv.mean.min() > 1.4  # a partner's error adds to a row's own; demeaned, it is 0.5
    assert bh.ridge("y ~ . | unit", data).df < 10


def test_folds_of_whole_levels_score_the_variation_within_them(data):
    fit = bh.lasso("y ~ x1 + x2 | a", data, folds=data["a"] % 3, lams=[1e6])
    within = bh.ols("y ~ 1 | a", data).residuals
    assert_allclose(fit.cv.mean, np.mean(within**2))
    one_row_a_level = {"y": data["y"], "x": data["x1"], "unit": np.arange(400) // 4}
    with pytest.raises(bh.BetahatError, match="cannot be scored"):
        bh.lasso("y ~ x | unit + t", one_row_a_level | {"t": data["fold"]}, folds="t")


def test_compare_scores_least_squares_as_dummies_would(data):
    found = bh.compare(ABSORBED, data, folds="fold").table()
    expected = bh.compare(DUMMIES, data, folds="fold").table()
    assert_allclose(found["mse"][0], expected["mse"][0])
    assert_allclose(found["mse"], found["mse"][0], rtol=0.05)


def test_prediction_intervals_cover_new_rows():
    rows = panel("chain", 3, n=3000, levels=(150, 5, 4))
    train, new = ({name: x[half::2] for name, x in rows.items()} for half in (0, 1))
    limits = bh.ridge("y ~ x1 + x2 | a + b + c", train, lam=0.01).interval(new, level=0.9)
    covered = (limits["low"].to_numpy() < new["y"]) & (new["y"] < limits["high"].to_numpy())
    assert 0.87 < covered.mean() < 0.94
