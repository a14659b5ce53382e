"""Simulated inputs of the kinds that cost digits or confuse the rank, against mpmath."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import betahat as bh
from tests.exact import Exact, estimates, std_errors
from tests.reference.layouts import LAYOUTS, inputs_in

N = 30


def hard_designs():
    """Return, by name, some columns and the names of those that earlier ones determine."""
    rng = np.random.default_rng(3)
    a, b, steps = rng.normal(size=N), rng.normal(size=N), np.arange(N)
    year, level = 1990 + steps, steps % 3
    net, tax = rng.uniform(10, 900, (2, N)).round(2)
    single = {"north": 52 + a / 100, "pressure": 101_000 + 5 * b}
    large = rng.integers(50_000, 2_000_000_000, (2, N), np.int32)
    x = np.linspace(-9, -3, N)
    return {
        "unlike_scales": ({"turnover": 4e8 * (3 + a), "share": 1e-5 * b}, []),
        "timestamps": ({"second": 1_800_000_000 + 2 * steps}, []),
        "powers_of_years": ({f"year{k}": year**k for k in (1, 2, 3)}, []),
        "tenth_degree": ({f"x{k}": x**k for k in range(1, 11)}, []),
        "float32_far_from_zero": ({k: v.astype(np.float32) for k, v in single.items()}, []),
        "int32_near_its_limit": ({"a": large[0], "b": large[1]}, []),
        "every_dummy": ({f"d{k}": 1.0 * (level == k) for k in range(3)} | {"a": a}, ["d2"]),
        "constant": ({"a": a, "rate": np.full(N, 0.7), "b": b}, ["rate"]),
        "decimal_total": ({"net": net, "tax": tax, "all": (net + tax).round(2), "a": a}, ["all"]),
        "one_row_dummy": ({"a": a, "once": 1.0 * (steps == 7)}, []),
    }


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", hard_designs())
def test_least_squares_keeps_its_digits_and_its_columns(name, layout, rng):
    columns, aliased = hard_designs()[name]
    X = np.column_stack([x.astype(float) for key, x in columns.items() if key not in aliased])
    y = 50 + (X - X.mean(axis=0)) @ (1 / X.std(axis=0)) + rng.normal(size=N)
    inputs, new = inputs_in(layout, pl.DataFrame(columns | {"y": y}), list(columns), "y")
    fit, exact = bh.ols(*inputs), Exact(X, y)
    kept = np.array([True, *(key not in aliased for key in columns)])
    assert np.isnan(estimates(fit)).tolist() == (~kept).tolist()
    assert_allclose(estimates(fit)[kept], exact.coef, rtol=1e-10)
    assert_allclose(std_errors(fit)[kept], exact.se, rtol=1e-10)
    assert_allclose(fit.predict(new), y - np.array(exact.r.tolist(), float).ravel(), rtol=1e-6)


@pytest.mark.parametrize("name", ["unlike_scales", "timestamps", "powers_of_years"])
def test_leverage_and_robust_errors_keep_their_digits(name, rng):
    X, y = np.column_stack(list(hard_designs()[name][0].values())), rng.normal(size=N)
    exact = Exact(X, y)
    assert_allclose(bh.ols(X, y).augment()["leverage"], exact.leverage, rtol=1e-8)
    for power, kind in enumerate(["HC0", "HC2", "HC3"]):
        assert_allclose(std_errors(bh.ols(X, y, vcov=kind)), exact.robust_se(power), rtol=1e-8)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("lam", [1e-13, 0.3])
def test_ridge_on_raw_powers(layout, lam, rng):
    X, y = np.vander(np.linspace(0, 1, N), 8, increasing=True)[:, 1:], rng.normal(size=N)
    names, w = list("abcdefg"), rng.integers(1, 5, N)
    inputs, _ = inputs_in(layout, pl.DataFrame(X, names).with_columns(y=y), names, "y")
    fit = bh.ridge(*inputs, weights=w, lam=lam, loss="sum", standardize=False)
    assert_allclose([fit.intercept, *fit.coef], Exact(X, y, w, ridge=[lam] * 7).coef, rtol=1e-8)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_fits_that_leave_nothing_to_estimate(layout, rng):
    frame = pl.DataFrame(rng.integers(-9, 10, (N, 8)), list("abcdefgh"))

    def fit(y, predictors, rows=N):
        return bh.ols(*inputs_in(layout, frame.with_columns(y=y)[:rows], predictors, "y")[0])

    perfect = fit(1 + 3 * pl.col("a") - pl.col("b"), ["a", "b", "c"])
    assert (perfect.sigma, perfect.r2) == (0, 1)
    assert_allclose(estimates(perfect), [1, 3, -1, 0], atol=1e-14)
    assert np.isnan(fit(pl.lit(0.1), ["a", "b"]).r2)
    saturated = fit(pl.col("h"), list("abcdefg"), rows=5)
    assert (saturated.rank, saturated.df_resid) == (5, 0)
    assert np.isnan(saturated.se).all()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_infinite_value_and_a_negative_weight_are_refused(layout, rng):
    frame = pl.DataFrame(rng.normal(size=(N, 3)), ["x1", "x2", "y"])
    with pytest.raises(bh.BetahatError, match="weight"):
        bh.lasso(*inputs_in(layout, frame, ["x1", "x2"], "y")[0], weights=frame["y"], lam=0.1)
    frame[4, "x2"] = -np.inf
    with pytest.raises(bh.BetahatError, match=r"'x2'.*row 5"):
        bh.ols(*inputs_in(layout, frame, ["x1", "x2"], "y")[0])


def test_weights_give_the_grid_of_repeated_rows(rng):
    X, y, w = rng.normal(size=(N, 3)), rng.normal(size=N), rng.integers(1, 5, N)
    repeated = bh.lasso_path(X.repeat(w, axis=0), y.repeat(w))
    assert_allclose(bh.lasso_path(X, y, weights=w).lams, repeated.lams, rtol=1e-12)
