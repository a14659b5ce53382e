"""The normal equations, the plot options and studies of formulas, from the command line."""

from numpy.testing import assert_allclose

import betahat as bh


def test_matrices(betahat):
    arguments = "fit", "homes.csv", "price ~ area", "--matrices"
    matrices = bh.ols("price ~ area", "homes.csv").matrices()
    assert str(matrices) in betahat(*arguments).out
    assert_allclose(betahat(*arguments, "--json").json["matrices"]["inverse"], matrices.inverse)
    singular = betahat("fit", "homes.csv", "price ~ area + I(2 * area)", "--matrices", "--json")
    assert singular.json["matrices"]["inverse"] is None


def test_a_plot_s_terms_and_bands(betahat, folder):
    arguments = "fit", "homes.csv", "price ~ area + age + rooms", "--plot-term", "age"
    assert "needs --plot" in betahat(*arguments).err
    assert betahat(*arguments, "--plot", "p.svg", "--no-bands").status == 0
    drawn = (folder / "p.svg").read_text(encoding="utf-8")
    assert "<!-- age -->" in drawn
    assert "<!-- rooms -->" not in drawn
    assert "LineCollection" not in drawn


def test_a_study_of_formulas(betahat):
    formulas = "--formula", "y ~ x", "--formula", "y ~ ns(x, df=3)"
    risk = betahat("simulate", "--repeats", 20, *formulas, "--json").json["risk"]
    assert [row["df"] for row in risk] == [1, 3]
