import io

import polars as pl
import pytest
from numpy.testing import assert_allclose

import betahat as bh

COMMAND = "rolling", "homes.csv", "price ~ area", "--window", "30"


def test_it_writes_and_prints_the_fit_of_each_row(betahat, folder):
    expected = bh.rolling("price ~ area", "homes.csv", window=30, by="district", time="age").coef
    command = *COMMAND, "--by", "district", "--time", "age"
    ran = betahat(*command, "-o", "fits.csv", "--plot", "slope.png")
    assert "Windows of 30 rows, in the order of age, within district." in ran.out
    assert (folder / "slope.png").exists()
    for table in (
        pl.read_csv("fits.csv", infer_schema_length=None),
        pl.read_csv(io.StringIO(betahat(*command, "-o", "-").out), infer_schema_length=None),
        pl.DataFrame(betahat(*command, "--json").json["windows"], infer_schema_length=None),
    ):
        assert_allclose(table["coef_area"].to_numpy(), expected[:, 0], rtol=1e-14)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--save", "model.json"], "no model file"),
        (["--report", "page.html"], "Use --plot"),
        (["--impute"], "see the future"),
        (["-o", "homes.csv"], "homes.csv"),
    ],
)
def test_refusals(betahat, options, message):
    ran = betahat(*COMMAND, *options)
    assert (ran.status, ran.out) == (2, "")
    assert message in ran.err
