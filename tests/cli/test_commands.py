"""Each command and option gives what the library does."""

import io
import shlex
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import betahat as bh
from betahat.cli.fit import PlotKind
from betahat.views.fits import KINDS
from tests import shared

MODEL = "price ~ area + age + district"
FIT = ("fit", "homes.csv", MODEL)
COMMANDS = ["fit", "predict", "compare", "simulate", "table", "demo"]


def same(records, table):
    assert_frame_equal(pl.DataFrame(records), table, check_dtypes=False, rel_tol=1e-12)


def test_fit_prints_the_summary_and_nothing_else(betahat):
    assert betahat(*FIT) == (0, f"{bh.ols(MODEL, 'homes.csv')}\n", "")


def test_the_textbook_s_first_fit(betahat):
    out = betahat("fit", shared.data("Advertising.csv"), "Sales ~ TV").out
    assert all(figure in out for figure in ("7.0326", "0.04754", "0.4578", "0.00269"))


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--weights area --vcov HC3", {"weights": "area", "vcov": "HC3"}),
        ("--vcov HAC --lags 2", {"vcov": "HAC", "lags": 2}),
        ("--cluster floor --cluster rooms", {"cluster": ["floor", "rooms"]}),
        ("--method ridge", {}),
        ("--method ridge --lam 9 --loss sum", {"lam": 9, "loss": "sum"}),
        ("--method ridge --no-standardize --folds floor", {"standardize": False, "folds": "floor"}),
        ("--method lasso --folds 4 --rule 1se --seed 3", {"folds": 4, "rule": "1se", "seed": 3}),
        ("--method lasso --lam 2 --l1-ratio 0.5", {"lam": 2, "l1_ratio": 0.5}),
        ("--method lasso --l1-ratio 0.1 --l1-ratio 0.9", {"l1_ratio": [0.1, 0.9]}),
        ("--method lasso --relax --adaptive", {"relax": True, "adaptive": True}),
        ("--method lasso --lam 9 --penalty-factor age=0", {"lam": 9, "penalty_factor": {"age": 0}}),
        ("--method lasso --lam 1 --lower 0 --upper area=1", {"lam": 1, "bounds": (0, {"area": 1})}),
    ],
)
def test_fit_s_options_reach_the_fit(betahat, flags, options):
    content = betahat(*FIT, *flags.split(), "--json").json
    fit = getattr(bh, content["method"])(MODEL, "homes.csv", **options)
    assert content["method"] == (flags.split()[1] if "--method" in flags else "ols")
    assert (content["n"], content["r2"]) == (200, fit.r2)
    same(content["terms"], fit.table())


def test_more_statistics(betahat):
    flags = "--anova 2 --test area=2 --vif --checks --findings --bootstrap 50 --seed 4"
    arguments = "fit", "homes.csv", "I(price^3) ~ area + age", *flags.split()
    content, fit = betahat(*arguments, "--json").json, bh.ols(arguments[2], "homes.csv")
    same(content["anova"], fit.anova(type=2))
    same(content["vif"], fit.vif())
    same(content["bootstrap"], fit.bootstrap(50, seed=4).table())
    assert content["tests"][0]["p_value"] == fit.test("area = 2").p_value
    assert content["checks"]["durbin_watson"]["statistic"] == fit.durbin_watson().statistic
    assert [x["title"] for x in content["findings"]] == [x.title for x in fit.findings()] != []
    text = betahat(*arguments).out
    assert all(x in text for x in ("type II", "(G)VIF", "Durbin-Watson", "Next step", "Bootstrap"))
    assert max(map(len, text.splitlines())) <= 80
    debiased = betahat(*FIT, "--method", "lasso", "--debias", "--json").json["debiased"]
    same(debiased, bh.lasso(MODEL, "homes.csv").debias().table())


def test_few_clusters_and_periods(betahat):
    flags = "--vcov CR2 --cluster floor --test area=2 --test-bootstrap 999 --seed 3 --json"
    content = betahat(*FIT, *flags.split()).json
    fit = bh.ols(MODEL, "homes.csv", vcov="CR2", cluster="floor")
    same(content["terms"], fit.table())
    same(content["tests"][0]["terms"], fit.test("area = 2", bootstrap=999, seed=3).table())
    content = betahat(*FIT, "--vcov", "DK", "--time", "age", "--json").json
    same(content["terms"], bh.ols(MODEL, "homes.csv", vcov="DK", time="age").table())


def test_json_has_null_for_what_is_undefined(betahat):
    Path("flat.csv").write_text("y,x,z\n1,1,2\n1,2,4\n1,3,6\n,4,8\n")
    content = betahat("fit", "flat.csv", "y ~ x + z", "--json").json
    assert (content["r2"], content["log_likelihood"], content["terms"][2]["estimate"]) == (
        None,
    ) * 3
    assert (content["aliased"], content["dropped"]) == (["z"], {"y": 1})


def test_reading_options(betahat):
    rows = ["a title;;", "y;día;g", "1,5;01/02/2024;NA", "-;02/02/2024;NA", "2,5;03/02/2024;NA"]
    rows += ["4;04/02/2024;EU", "3;05/02/2024;EU", "the end"]
    Path("odd.txt").write_bytes("\n".join(rows).encode("cp1252"))
    flags = "--sep ; --decimal , --encoding cp1252 --missing - --not-missing NA --date-order dmy"
    flags += " --skip-rows 1 --skip-footer 1 --json"
    content = betahat("fit", "odd.txt", "y ~ día + g", *flags.split()).json
    assert content["n"] == 4
    assert content["terms"][1]["estimate"] == pytest.approx(0.2)
    totalled = pl.DataFrame(
        {"name": ["a", "b", "c", "Total"], "y": [1, 2, 4, 7], "x": [1, 3, 2, 6]}
    )
    totalled.write_excel("book.xlsx", "rows")
    arguments = "fit", "book.xlsx", "y ~ x", "--json", "--sheet"
    assert betahat(*arguments, "rows").status == 2
    assert betahat(*arguments, "rows", "--keep-last-row").json["n"] == 4
    assert betahat(*arguments, "other", "--keep-last-row").status == 2


@pytest.mark.parametrize("format", ["markdown", "latex", "csv"])
def test_formats(betahat, format):
    large, small = bh.ols(MODEL, "homes.csv"), bh.ols("price ~ area", "homes.csv")
    out = betahat(*FIT, "--format", format, "--save", "large.json").out
    assert out == bh.coefficient_table(large, format)
    small.save("small.json")
    out = betahat("table", "small.json", "large.json", "--format", format).out
    assert out == bh.coefficient_table({"small": small, "large": large}, format)
    out = betahat("compare", "homes.csv", MODEL, "--folds", 3, "--format", format).out
    assert out == bh.coefficient_table(bh.compare(MODEL, "homes.csv", folds=3), format)


def test_rows_are_written(betahat):
    assert betahat(*FIT, "--rows", "rows.csv").status == 0
    assert_frame_equal(
        pl.read_csv("rows.csv"), bh.ols(MODEL, "homes.csv").augment(), check_dtypes=False
    )


@pytest.mark.parametrize(
    ("arguments", "name", "opening"),
    [
        (("fit", "homes.csv", "price ~ area", "--plot-kind", "qq"), "p.svg", b"<?xml"),
        (("compare", "homes.csv", "price ~ area", "--folds", 3), "p.PNG", b"\x89PNG"),
        (("simulate", "--repeats", 20), "p.pdf", b"%PDF"),
    ],
)
def test_plots_and_reports_are_written(betahat, arguments, name, opening):
    ran = betahat(*arguments, "--plot", name, "--report", "r.html")
    assert (ran.status, ran.err) == (0, "")
    assert Path(name).read_bytes().startswith(opening)
    assert (b"Normal Q-Q" in Path(name).read_bytes()) == ("qq" in arguments)
    assert f"<small>{ran.out.partition(':')[0]}</small>" in Path("r.html").read_text("utf-8")


def test_every_kind_of_plot_is_offered():
    assert get_args(PlotKind) == tuple(KINDS)


def test_predict_appends_to_the_rows_as_written(betahat):
    betahat("fit", "homes.csv", "price ~ area", "--save", "m.json")
    Path("new.csv").write_text("id,area,note\n007,100,=1+1\n008,,<b>\n")
    at_100 = bh.load("m.json").predict({"area": [100]})[0]
    assert betahat("predict", "m.json", "new.csv") == (
        0,
        f"id,area,note,prediction\n007,100,'=1+1,{at_100}\n008,,<b>,\n",
        "Warning: 1 of 2 rows got no prediction, for a missing value in 'area' (1). A fit with "
        "impute=True (--impute) fills the gaps in its predictors.\n",
    )


@pytest.mark.parametrize(("flag", "weights"), [("area", "area"), ("80", 80.0)])
def test_predict_s_intervals(betahat, flag, weights):
    betahat(*FIT, "--weights", "area", "--save", "m.json")
    flags = "--interval", "prediction", "--level", 0.8, "--weights", flag, "-o", "out.csv"
    assert betahat("predict", "m.json", "homes.csv", *flags) == (0, "", "")
    expected = bh.load("m.json").interval("homes.csv", level=0.8, weights=weights)
    np.testing.assert_allclose(pl.read_csv("out.csv")[:, -3:], expected)


def test_predict_says_on_standard_error_what_the_reader_should_know(betahat):
    Path("twice.csv").write_text("y,a,b\n1,1,2\n3,2,4\n4,3,6\n")
    Path("new.csv").write_text("a,b\n1,5\n")
    betahat("fit", "twice.csv", "log(y) ~ a + b", "--save", "m.json")
    ran = betahat("predict", "m.json", "new.csv")
    assert pl.read_csv(io.StringIO(ran.out)).shape == (1, 3)
    warning, scale = ran.err.splitlines()
    assert warning.startswith("Warning: The fit does not determine")
    assert scale == "Predictions are on the scale of log(y). For y itself, add --back-transform."


def test_compare(betahat):
    arguments = "compare", "homes.csv", MODEL, "--folds", 4, "--seed", 2, "--weights", "area"
    comparison = bh.compare(MODEL, "homes.csv", folds=4, seed=2, weights="area")
    content = betahat(*arguments, "--json").json
    same(content["methods"], comparison.table())
    same(content["terms"], comparison.coefficients())
    assert betahat(*arguments).out == f"{comparison}\n"


@pytest.mark.parametrize("folds", ["loo", "time"])
def test_compare_several_formulas(betahat, folds):
    formulas = ["price ~ area", MODEL]
    out = betahat("compare", "homes.csv", *formulas, "--folds", folds).out
    assert out == f"{bh.compare(formulas, 'homes.csv', folds=folds)}\n"


def test_simulate(betahat):
    flags = "--intercept 1 --coef 2,0 --noise-sd 3 --correlation 0.5 -n 20 --repeats 30 --seed 5"
    arguments = "simulate", *flags.split(), "--method", "lasso", "--lam", 1, "--lam", 0.1
    world = bh.Population.linear(1, [2, 0], 3, 0.5)
    study = bh.simulate(world, n=20, repeats=30, method="lasso", lams=[1, 0.1], seed=5)
    same(betahat(*arguments, "--json").json["risk"], study.risk())
    assert betahat(*arguments).out == f"{study}\n"


def test_the_demo_s_intervals_and_its_data(betahat):
    assert str(bh.ols(MODEL, "homes.csv")) in betahat("demo").out
    assert betahat("demo", "--save-data", "copy.csv").out == ""
    assert Path("copy.csv").read_bytes() == Path("homes.csv").read_bytes()


def test_version(betahat):
    assert betahat("--version") == (0, f"betahat {bh.__version__}\n", "")


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_help_fits_80_columns_and_its_examples_run(betahat, command):
    status, text, _ = betahat(*command, "--help")
    assert status == 0
    assert max(map(len, text.splitlines())) <= 80
    examples = [shlex.split(line) for line in text.splitlines() if line.startswith("    betahat")]
    assert examples
    for _, *arguments in examples:
        assert betahat(*arguments).status == 0, arguments


def test_no_arguments_show_the_help(betahat):
    assert betahat() == betahat("-h")


def test_a_report_holds_the_statistics_asked_for(betahat, folder):
    betahat("fit", "homes.csv", "price ~ area + age", "--anova", "2", "--report", "r.html")
    assert "Analysis of variance, type II" in (folder / "r.html").read_text()


def test_predicting_on_a_grid_that_adds_up_into_tabs(betahat, folder):
    betahat("fit", "homes.csv", "price ~ area", "--save", "m.json")
    (folder / "grid.csv").write_text("area\n10\n20\n30\n40\n100\n")
    assert betahat("predict", "m.json", "grid.csv", "-o", "out.tsv").status == 0
    assert (folder / "out.tsv").read_text().splitlines()[-1].startswith("100\t")


def test_table_fits_formulas_to_a_file_in_one_command(betahat, folder):
    formulas = ["price ~ area", "price ~ area + age"]
    options = "--cluster floor --stars --digits 2 --drop Intercept --label area=Size -o t.tex"
    assert betahat("table", "homes.csv", *formulas, *options.split()).status == 0
    fits = [bh.ols(formula, "homes.csv", cluster="floor") for formula in formulas]
    assert (folder / "t.tex").read_text() == bh.coefficient_table(
        fits, "latex", stars=True, digits=2, drop="Intercept", labels={"area": "Size"}
    )
    assert "is an input" in betahat("table", "homes.csv", *formulas, "-o", "homes.csv").err
