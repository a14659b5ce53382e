"""Small inputs of kinds on which regression software has gone wrong."""

import numpy as np
import polars as pl
import pytest

import betahat as bh
from tests import shared
from tests.reference.layouts import LAYOUTS, inputs_in


def table(name):
    return pl.read_csv(shared.path(f"traps/{name}.csv"), infer_schema=False).cast(float)


def fit_case(case, layout):
    frame = table(case["name"])
    dtype = getattr(pl, case["dtype"].capitalize())
    frame = frame.with_columns(pl.col(case["y"], *case["x"]).cast(dtype))
    options = {
        "intercept": case["intercept"],
        "weights": case["weights"] and frame[case["weights"]],
    }
    if case["method"] != "ols":
        options |= {"lam": case["lam"], "standardize": False}
    inputs, new = inputs_in(layout, frame, case["x"], case["y"])
    return (
        getattr(bh, case["method"])(*inputs, **options),
        new,
        np.abs(frame[case["y"]].to_numpy()).max(),
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_cases(layout):
    for case in shared.load("traps/cases.json"):
        check_case(case, layout)


def check_case(case, layout):
    expect, rtol = case["expect"], case["rtol"]
    if "error" in expect:
        named = layout in ("polars", "pandas", "formula") or expect["error"] == "weight"
        with pytest.raises(bh.BetahatError, match=expect["error"] if named else "Column 'x"):
            fit_case(case, layout)
        return
    fit, new, size = fit_case(case, layout)
    found = {"intercept": fit.intercept, "coef": fit.coef, "fitted_head": fit.predict(new)[:5]}
    if case["method"] == "ols":
        found["se"] = [fit.intercept_se, *fit.se]
        assert fit.df_resid == expect["df_resid"]
    for key in found.keys() & expect.keys():
        got, want = np.atleast_1d(found[key]), np.array(expect[key], float, ndmin=1)
        np.testing.assert_allclose(got[want != 0], want[want != 0], rtol=rtol, err_msg=case["name"])
        assert (np.abs(got[want == 0]) <= (case["method"] != "lasso") * rtol * size).all()
    if "r2" in expect:
        np.testing.assert_allclose(fit.r2, np.array(expect["r2"], float), rtol=0, atol=rtol)


def test_a_formula_squares_integers_in_float64():
    fit = bh.ols("y ~ area + I(area^2) + volume", table("int32_products").cast(pl.Int32))
    np.testing.assert_allclose(fit.coef, [3.472544053, 2.218124574e-06, 0.5873804676], rtol=1e-9)


@pytest.mark.parametrize("kind", ["HC2", "HC3"])
def test_a_row_of_leverage_one_leaves_its_coefficient_without_an_error(kind):
    frame = table("singleton_dummy")
    with pytest.warns(bh.BetahatWarning, match="row 4,"):
        fit = bh.ols("y ~ a + rare", frame, vcov=kind)
    with pytest.warns(bh.BetahatWarning, match=f"row {len(frame) - 3},"):
        backwards = bh.ols("y ~ a + rare", frame.reverse(), vcov=kind)
    assert np.isnan(fit.se).tolist() == [False, True]
    np.testing.assert_allclose(fit.se, backwards.se, rtol=1e-12)


def test_leave_one_out_at_a_tiny_penalty():
    fit = bh.ridge("y ~ .", table("ridge_tiny_lambda"), lams=[1e-12], standardize=False)
    assert fit.cv.mean[0] == pytest.approx(0.004247882, rel=1e-6)
