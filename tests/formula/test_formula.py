import datetime as dt

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import betahat as bh
from tests.exact import estimates

SHARED_WITH_FORMULAIC = [
    *(
        "a + b - 1",
        "0 + g + h",
        "a * g",
        "g * h * a",
        "g:h",
        "0 + g:h",
        "a:g",
        "g / a",
        "a + a:g:h",
    ),
    *("(a + b + g)**2", "(a + b + c)**3 - a:b", "(g + h):a", "(a + b) / c", "b:a + a", "shop * a"),
    *("shop:h", "np.log(b) + np.sqrt(b) + exp(c)", "I(a**2) + I(a / b - 1)", "C(year) + c"),
    *("poly(a, 3) * h", "poly(a, 2, raw=True)", "scale(a) + center(b):g", "poly(a, 2):shop"),
    "C(g, contr.treatment('south'))",
    "C(g, levels=['west', 'south', 'north'])",
]


@pytest.mark.parametrize("predictors", SHARED_WITH_FORMULAIC)
@pytest.mark.parametrize("split", [False, True])
def test_names_and_columns_are_formulaics(survey, predictors, split, small_blocks):
    if split:
        small_blocks()
        survey = survey.sort("shop", "g", descending=True)
    y, X = formulaic.model_matrix(f"y ~ {predictors}", survey.to_pandas())
    fit = bh.ols(f"y ~ {predictors}", survey)
    assert fit.table()["term"].to_list() == list(X.columns)
    expected = np.linalg.lstsq(X, y.to_numpy().ravel())[0]
    assert_allclose(estimates(fit), expected, rtol=1e-8)
    assert_allclose(fit.predict(survey[7]), X.to_numpy()[7] @ expected)


@pytest.mark.parametrize(
    ("expression", "values"),
    [
        ("I((a + 1)^2)", lambda a, b, g: (a + 1) ** 2),
        ("I(-a**2 + 2^-b)", lambda a, b, g: -(a**2) + 2**-b),
        ("I(a - b - 1 / b / 2 * a)", lambda a, b, g: a - b - a / b / 2),
        ("I(b^b^0.5)", lambda a, b, g: b ** (b**0.5)),
        ("log(b, 10)", lambda a, b, g: np.log10(b)),
        ("np.sin(2 * np.pi * a)", lambda a, b, g: np.sin(2 * np.pi * a)),
        ("pmax(a - 5, 0)", lambda a, b, g: np.maximum(a - 5, 0)),
        ("I(a > 5 & g != 'west')", lambda a, b, g: (a > 5) & (g != "west")),
        ("C(a > 5)", lambda a, b, g: a > 5),
        ("I(scale(log(b))^2)", lambda a, b, g: ((x := np.log(b)) - x.mean()) ** 2 / x.var(ddof=1)),
        (
            "scale(center(a)^2)",
            lambda a, b, g: ((x := (a - a.mean()) ** 2) - x.mean()) / x.std(ddof=1),
        ),
    ],
)
def test_arithmetic(survey, expression, values):
    x = values(*(survey[name].to_numpy() for name in "abg"))
    assert_allclose(
        estimates(bh.ols(f"y ~ {expression}", survey)), estimates(bh.ols(x, survey["y"].to_numpy()))
    )


@pytest.mark.parametrize(
    "factor",
    [
        'C(g, ref="south")',
        "factor(g, reference='south')",
        "C(g, Treatment(reference='south'))",
        "relevel(factor(g), ref='south')",
    ],
)
def test_ways_to_name_a_reference_level(survey, factor):
    fit = bh.ols(f"y ~ {factor}", survey)
    assert fit.intercept == pytest.approx(survey.filter(g="south")["y"].mean())


def test_odd_names_and_the_dot(survey):
    names = {
        "a": "Sepal.Length",
        "b": "net cost (€)",
        "c": "^x.*$",
        "year": "",
        "firm": "it`s",
        "h": "größe",
    }
    frame = survey["year", "a", "b", "c", "h", "w", "firm", "y"].rename(names)
    fit = bh.ols("log(abs(y)) ~ . - `it``s` + `net cost (€)`:Sepal.Length", frame, weights="w")
    assert fit.names == [
        "Sepal.Length",
        "net cost (€)",
        "^x.*$",
        "größe[T.yes]",
        "net cost (€):Sepal.Length",
    ]
    same = bh.ols("log(abs(y)) ~ a + b + c + h + b:a", survey, weights="w")
    assert_allclose(fit.coef, same.coef)


@pytest.mark.filterwarnings("ignore:.*got no prediction")
def test_every_kind_of_frame_gives_one_answer(survey, tmp_path):
    survey = survey.with_columns(
        pl.when(pl.col("firm") > 0).then(pl.col("g")),
        pl.when(pl.col("firm") != 1).then(pl.col("year")),
    )
    survey.write_csv(tmp_path / "s.csv")
    survey.write_parquet(tmp_path / "s.parquet")
    frame, formula = survey.to_pandas(), "y ~ a * g + C(year)"
    expected = bh.ols(formula, survey)
    for data in (
        *(frame, frame.convert_dtypes(), frame.convert_dtypes(dtype_backend="pyarrow")),
        *(frame.astype({"g": object}), frame.astype({"g": "category"}), frame.set_index("shop")),
        *(pa.table(survey), survey.lazy(), survey.cast({"g": pl.Categorical})),
        *(survey.to_dict(as_series=False), dict(frame), survey.to_dicts()),
        *(tmp_path / "s.csv", str(tmp_path / "s.parquet")),
    ):
        fit = bh.ols(formula, data=data)
        assert (fit.names, fit.dropped) == (expected.names, expected.dropped)
        assert_allclose(fit.coef, expected.coef, rtol=1e-13)
        assert_allclose(expected.predict(data), expected.predict(survey), rtol=1e-13)


def test_a_frame_with_text_can_be_x(survey):
    fit = bh.ols(survey["a", "g"].to_pandas(), survey["y"])
    assert_allclose(fit.predict(survey), bh.ols("y ~ a + g", survey).predict(survey))


def test_a_columns_type_can_order_its_levels(survey, small_blocks):
    small_blocks()
    order = ["west", "unused", "south", "north"]
    ordered = survey.to_pandas().astype({"g": pd.CategoricalDtype(order, ordered=True)})
    for data in (ordered, survey.sort("g").cast({"g": pl.Enum(order)})):
        assert bh.ols("y ~ g", data).names == ["g[T.south]", "g[T.north]"]
    assert bh.ols("y ~ C(firm)", survey).names[8:10] == ["C(firm)[T.9]", "C(firm)[T.10]"]


@pytest.mark.filterwarnings("ignore:.*got no prediction")
def test_missing_rows_are_dropped_counted_and_kept_in_place(survey, small_blocks):
    small_blocks()
    gaps = survey.with_columns(
        survey["a"].clone().scatter([0, 1], np.nan),
        survey["y"].clone().scatter([1, 5], None),
        survey["g"].clone().scatter([5, 6], "rare"),
        survey["w"].clone().scatter([6, 7], 0),
        survey["c"].clone().scatter(range(100), None),
    )
    fit = bh.ols("y ~ a + g", gaps, weights="w")
    kept = np.setdiff1d(np.arange(400), [0, 1, 5, 6, 7])
    clean = bh.ols("y ~ a + g", gaps[kept], weights="w")
    assert (fit.n, fit.dropped, fit.names) == (395, {"y": 2, "a": 2}, clean.names)
    rows = fit.augment()
    assert_allclose(rows["cooks_distance"][kept], clean.augment()["cooks_distance"])
    assert rows["fitted"].is_null().arg_true().to_list() == [0, 1, 5, 6]
    assert np.isnan(fit.predict(gaps[:3])).tolist() == [True, True, False]


def test_dates_and_times_are_numbers_in_a_stated_unit():
    days = np.array([0, 1, 3, 7.0])
    dates = [dt.date(2020, 1, 1) + dt.timedelta(each) for each in days]
    frame = pl.DataFrame({"y": 2 * days, "date": dates}).with_columns(
        time=pl.col("date").cast(pl.Datetime)
    )
    by_date = bh.ols("y ~ date", frame)
    assert by_date.coef[0] == pytest.approx(2)
    assert "days since 1970" in str(by_date)
    assert bh.ols("y ~ time", frame.to_pandas()).coef[0] == pytest.approx(2 / 86_400)
    assert by_date.predict({"date": [dt.datetime(2020, 1, 2, 12)]})[0] == pytest.approx(3)
    with pytest.raises(bh.BetahatError, match="must hold dates"):
        by_date.predict({"date": [3]})


def test_polynomials_of_timestamps_are_orthonormal(rng, small_blocks):
    small_blocks()
    frame = {"t": 1.7e9 + np.sort(rng.uniform(0, 100, 300)), "y": rng.normal(size=300)}
    fit = bh.ols("y ~ poly(t, 8)", frame)
    assert_allclose(fit.cov[1:, 1:] / fit.sigma**2, np.eye(8), atol=1e-11)


def test_an_unseen_level_is_never_the_baseline(survey):
    fit = bh.ols("y ~ g + C(year)", survey)
    with pytest.raises(bh.BetahatError, match=r"'g' has the level 'east' in row 2.*'north'"):
        fit.predict({"g": ["west", "east"], "year": [2001, 2001]})
    assert fit.predict({"g": " west", "year": "2001.0"}) == fit.predict({"g": "west", "year": 2001})


def test_a_lone_level_is_reported_as_aliased(survey):
    assert bh.ols("y ~ a + g", survey.filter(g="west")).aliased == ["g[west]"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a^2", r"write I\(a \^ 2\)"),
        ("y ~ (a)**2", r"write I\("),
        ("y ~ 2 * a", r"write I\(2 \* a\)"),
        ("y ~ shopp", "Did you mean 'shop'"),
        ("y ~ . - yaer - id", "Did you mean 'year'"),
        ("y ~ .", r"'id' looks like an identifier.*\. - id"),
        ("y ~ cased", r"'No' and 'no'.*C\(cased\)"),
        ("y ~ dirty", r"'4.5 mg' among numbers"),
        ("y ~ log(g)", "'g' must hold numbers.*row 1"),
        ("g ~ a", "'g' must hold numbers"),
        ("y ~ log(c)", r"log\(c\) is undefined in row \d+, where c = -"),
        ("y ~ I(log(c) > 0)", "undefined"),
        ("y ~ I(1 / firm)", "infinite"),
        ("y ~ lgo(a)", "no function 'lgo'.*'log'"),
        ("y ~ __import__('os')", "no function"),
        ("y ~ a + y", "both sides"),
        ("y + a ~ b", "one response"),
        ("y ~ a | b", r"bh\.iv"),
        ("y ~ a +", "ends too early"),
        ("y ~ a b", "character 7.*backticks"),
        ("y = a", "no ~"),
        ("y ~ C(g, ref='est')", "Did you mean 'west'"),
        ("y ~ C(g, Sum)", "treatment contrasts"),
        ("y ~ C(g, levels=['west'])", "leaves out"),
        ("y ~ poly(year, 12)", "at least 13 distinct"),
        ("y ~ poly(a, 0)", "degree from 1"),
        ("y ~ log(C(g))", "of its own"),
        ("y ~ I(2)", "uses no column"),
        ("y ~ I(a * scale(2))", "uses no column"),
        ("y ~ empty", "No row is left.*'empty'"),
    ],
)
def test_errors_name_the_remedy(survey, formula, message):
    frame = survey.with_columns(
        id=pl.Series([f"r{i}" for i in range(400)]),
        cased=survey["h"].clone().scatter(0, "No"),
        dirty=survey["firm"].cast(str).scatter(9, "4.5 mg"),
    )
    frame = frame.with_columns(empty=None) if "empty" in formula else frame
    frame = frame.drop("cased", "dirty") if formula == "y ~ ." else frame
    with pytest.raises(bh.BetahatError, match=message):
        bh.ols(formula, frame)


def test_any_formula_gives_a_fit_or_a_clear_error(survey):
    rng = np.random.default_rng(0)
    words = "a b g h year . 0 1 2 + + + - * : / ^ ( ) ( ) , I( C( log( poly( scale( "
    words += "== > 'west' raw= True `a` [ ]"
    frame, fits = survey["y", "a", "b", "g", "h", "year"].head(40), 0
    for _ in range(3000):
        try:
            fit = bh.ols("y ~ " + " ".join(rng.choice(words.split(), rng.integers(1, 7))), frame)
        except bh.BetahatError:
            continue
        assert_allclose(((frame["y"] - fit.predict(frame)) ** 2).sum(), fit.rss, rtol=1e-8)
        fits += 1
    assert fits > 100


def test_a_true_false_column_has_both_levels_where_it_needs_them(rng, tmp_path):
    a, flag = rng.normal(size=50), rng.random(50) < 0.5
    frame = pl.DataFrame({"a": a, "t": flag, "y": a * np.where(flag, 1, 3) + 2 * flag + 1})
    assert bh.ols("y ~ a * t", frame).names == ["a", "t", "a:t"]
    frame.write_csv(tmp_path / "d.csv")
    for data in (frame, frame.to_pandas(), tmp_path / "d.csv"):
        bh.ols("y ~ 0 + t + a:t", data).save(tmp_path / "m.json")
        fit = bh.load(tmp_path / "m.json")
        np.testing.assert_allclose(fit.coef, [1, 3, 3, 1])
        for new in (frame, tmp_path / "d.csv"):
            np.testing.assert_allclose(fit.predict(new), frame["y"])


@pytest.mark.parametrize("twin", ["Mill.", "Ｍｉｌｌ"])
def test_a_level_spelt_two_ways(twin):
    with pytest.raises(bh.BetahatError, match="differ only in"):
        bh.ols("y ~ g", {"y": [1, 2, 3, 4], "g": ["Mill", "Dock", twin, "Dock"]})
