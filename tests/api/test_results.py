"""What a fit hands back: rows by name, values by row, and tables that print whole."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import betahat as bh

FITS = {
    "ols": bh.ols,
    "ridge": lambda *rows, **options: bh.ridge(*rows, lam=0.1, **options),
    "lasso": lambda *rows, **options: bh.lasso(*rows, lam=0.1, **options),
}


@pytest.fixture
def filtered(survey):
    frame = survey.to_pandas()
    frame.loc[[5, 50], "a"] = np.nan
    frame.loc[[7, 70], "y"] = np.nan
    frame.loc[9, "w"] = 0.0
    return frame.sample(frac=0.9, random_state=1).query("year > 2001").copy()


@pytest.mark.parametrize("method", FITS)
def test_residuals_can_be_assigned_to_a_filtered_frame_with_gaps(filtered, method, small_blocks):
    small_blocks()
    fit = FITS[method]("y ~ a + b", filtered, weights="w")
    filtered["r"], filtered["f"] = fit.residuals, fit.fitted
    line = fit.intercept + filtered[["a", "b"]] @ fit.coef
    line = line.where(filtered["y"].notna() & (filtered["w"] > 0))
    assert line.isna().any()
    assert_allclose(filtered["f"], line)
    assert_allclose(filtered["r"], filtered["y"] - line, atol=1e-12)
    assert_array_equal(fit.predict(), fit.fitted)


def test_a_pickle_holds_no_values_by_row(survey):
    fit = bh.ols("y ~ a", survey)
    size = len(pickle.dumps(fit))
    assert len(fit.residuals) == len(survey)
    assert len(pickle.dumps(fit)) < size + 1000
    with pytest.raises(bh.BetahatError, match="needs the training rows"):
        pickle.loads(pickle.dumps(fit)).fitted  # noqa: B018


def test_the_model_matrix_gives_the_fit_again(filtered):
    fit = bh.ols("y ~ a * g + shop", filtered)
    X = fit.design()
    assert X.columns == fit.terms == fit.table()["term"].to_list()
    y = filtered["y"][~np.isnan(fit.fitted)]
    assert_allclose(np.linalg.lstsq(X.to_numpy(), y)[0], fit.table()["estimate"], atol=1e-10)
    new = bh.ols("y ~ 0 + a + h", filtered).design({"a": [2.0, None], "h": ["yes", "no"]})
    assert new.rows() == [(2.0, 0.0, 1.0), (None, None, None)]


def test_a_row_of_the_table_by_any_spelling(survey):
    fit = bh.ols("y ~ a * b + I(c^2)", survey, vcov="HC1")
    assert vars(fit["b:a"]) == fit.table().row(-1, named=True)
    assert fit["I(c**2)"].estimate == fit.coef[2]
    assert "b:a" in fit
    assert "c" not in fit
    assert np.isnan(bh.ridge("y ~ a", survey)["a"].p_value)
    with pytest.raises(bh.BetahatError, match="Did you mean 'Intercept'"):
        fit["intercept"]


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [("params", "coef"), ("pvalues", "p_value"), ("coef_", "coef"), ("conf_int", "conf_low")],
)
def test_another_tool_s_member_names_ours(survey, theirs, ours):
    fit = bh.ols("y ~ a", survey)
    assert not hasattr(fit, theirs)
    with pytest.raises(AttributeError, match=ours):
        getattr(fit, theirs)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [("alpha", "lam="), ("cv", "folds="), ("subset", "where="), ("weight", "'weights'")],
)
def test_another_tool_s_option_names_ours(survey, theirs, ours):
    with pytest.raises(TypeError, match=ours):
        bh.lasso("y ~ a", survey, **{theirs: 1})


@pytest.mark.parametrize("function", [bh.ols, bh.ridge, bh.lasso, bh.ridge_path, bh.lasso_path])
def test_the_formula_may_be_a_keyword(survey, function):
    assert_array_equal(function(formula="y ~ a", data=survey).coef, function("y ~ a", survey).coef)
    with pytest.raises(bh.BetahatError, match="not both"):
        function("y ~ b", formula="y ~ a", data=survey)


def test_tables_are_polars_frames_that_print_whole(rng):
    names = [f"a rather long name for column {j}" for j in range(40)]
    fit = bh.ols(pd.DataFrame(rng.normal(size=(99, 40)), columns=names), rng.normal(size=99))
    for table in (fit.vif(), fit.table(), fit.anova(), pickle.loads(pickle.dumps(fit.vif()))):
        assert isinstance(table, pl.DataFrame)
        for shown in (str(table), repr(table), table._repr_html_()):
            assert all(name in shown for name in names)
    assert fit.vif().filter(pl.col("vif") > 1).height == 40
    assert "vif" in str(fit.vif().select("vif").head(0))


@pytest.mark.parametrize("method", FITS)
def test_a_summary_folds_a_factor_of_many_levels(rng, method):
    data = {"x": rng.normal(size=600), "id": np.arange(600) % 100}
    data["y"] = 9 * data["x"] + data["id"] + rng.normal(size=600)
    text = str(FITS[method]("y ~ x + C(id)", data))
    assert "C(id): " in text
    assert "\nC(id)[" not in text
    assert "\nx " in text


def test_a_wide_summary_shows_the_largest_terms_first(rng):
    X = rng.normal(size=(80, 300))
    X[:, 250] *= 1e6
    text = str(bh.ridge(X, X[:, 250] / 1e5 + 5 * X[:, 200], lam=0.1))
    rows = [line.split()[0] for line in text.splitlines() if line.startswith("x")]
    assert rows[:2] == ["x251", "x201"]
    assert "30 largest of 300 terms" in text


def test_a_summary_of_few_clusters_points_to_their_correction(survey):
    assert "CR2" in str(bh.ols("y ~ a", survey, cluster="year"))
    assert "CR2" not in str(bh.ols("y ~ a", survey, cluster=np.arange(400) % 40))
