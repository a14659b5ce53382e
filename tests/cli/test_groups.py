"""betahat fit --by and several responses, and predictions from such a model."""

import io

import polars as pl
import pytest
from numpy.testing import assert_allclose

import betahat as bh


@pytest.mark.parametrize("options", [[], ["--vcov", "HC1"], ["--method", "lasso", "--folds", "3"]])
def test_groups_are_saved_and_predict(betahat, options):
    ran = betahat("fit", "homes.csv", "price ~ area", "--by", "floor", "--save", "m.json", *options)
    assert " by floor: price ~ area" in ran.out
    written = pl.read_csv(io.StringIO(betahat("predict", "m.json", "homes.csv").out))
    third = written.filter(floor=3)
    assert_allclose(third["prediction"], bh.load("m.json")[3].predict(third))
    assert (
        "a single fit" in betahat("predict", "m.json", "homes.csv", "--interval", "prediction").err
    )


def test_several_responses_by_two_columns(betahat, folder):
    fit = "fit", "homes.csv", "cbind(price, rooms) ~ area", "--by", "district", "--by", "floor"
    expected = bh.ols(fit[2], "homes.csv", by=["district", "floor"])
    table = pl.read_csv(io.StringIO(betahat(*fit, "--format", "csv").out))
    assert_allclose(table["std_error"], expected.table()["std_error"])
    content = betahat(*fit, "--json", "--save", "m.json", "--plot", "p.png").json
    assert content["fits"] == expected.statistics().to_dicts()
    assert (folder / "p.png").stat().st_size
    written = pl.read_csv(io.StringIO(betahat("predict", "m.json", "homes.csv").out))
    assert_allclose(written["prediction_price", "prediction_rooms"], expected.predict("homes.csv"))


def test_saved_groups_make_a_table_side_by_side(betahat):
    betahat("fit", "homes.csv", "price ~ area", "--by", "district", "--save", "m.json")
    assert "Harbour" in betahat("table", "m.json").out.splitlines()[0]


@pytest.mark.parametrize("option", [["--vif"], ["--rows", "rows.csv"]])
def test_options_of_a_single_fit_are_refused(betahat, option, folder):
    ran = betahat("fit", "homes.csv", "price ~ area", "--by", "floor", *option)
    assert (ran.status, "is for a single fit" in ran.err) == (2, True)
    assert not (folder / "rows.csv").exists()
