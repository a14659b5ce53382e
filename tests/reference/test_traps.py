"""Small inputs of kinds on which regression software has gone wrong."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import betahat as bh
from tests import shared


def table(name):
    return pl.read_csv(shared.path(f"traps/{name}.csv"), infer_schema=False).cast(float)


def read_only_strided(X):
    wide = np.repeat(X.to_numpy(), 2, axis=1)[::-1]
    wide.flags.writeable = False
    return wide[::-1, ::2]


LAYOUTS = {
    "polars": lambda X: X,
    "pandas": lambda X: X.to_pandas(),
    "c": lambda X: X.to_numpy(order="c"),
    "fortran": lambda X: X.to_numpy(order="fortran"),
    "strided": read_only_strided,
    "sparse": lambda X: sparse.csr_matrix(X.to_numpy()),
    "formula": None,
}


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
    if layout == "formula":
        inputs, new = (f"{case['y']} ~ {' + '.join(case['x'])}", frame), frame
    else:
        new = LAYOUTS[layout](frame[case["x"]])
        inputs = new, frame[case["y"]].to_numpy()
    return (
        getattr(bh, case["method"])(*inputs, **options),
        new,
        np.abs(frame[case["y"]].to_numpy()).max(),
    )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("index", range(22))
def test_case(index, layout):
    case = shared.load("traps/cases.json")[index]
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
        np.testing.assert_allclose(got[want != 0], want[want != 0], rtol=rtol)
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


def test_weights_give_the_grid_of_repeated_rows():
    frame = table("ridge_count_weights")
    repeated = frame[np.repeat(np.arange(len(frame)), frame["w"].cast(int))].drop("w")
    weighted = bh.lasso_path("y ~ .", frame, weights="w")
    np.testing.assert_allclose(weighted.lams, bh.lasso_path("y ~ .", repeated).lams, rtol=1e-12)
