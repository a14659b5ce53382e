"""What a fit with absorbed effects gives afterwards, and what it refuses."""

import datetime as dt
import json
import pickle
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import betahat as bh
from tests.panels.dummies import on_dummies, panel, without_singletons

FORMULA, DUMMIES = "y ~ x1 + x2 | a + c", "y ~ x1 + x2 + C(a) + C(c)"


@pytest.fixture
def data():
    rows = pl.DataFrame(panel("unbalanced", 0, n=300, levels=(40, 9, 5)))
    return rows.filter(without_singletons([rows[name].to_numpy() for name in "abc"]))


def test_the_effects_are_the_dummies_coefficients(data):
    fit, dummies = bh.ols(FORMULA, data), bh.ols(DUMMIES, data)
    of_a, of_c = fit.absorbed().partition_by("effect")
    assert fit.absorbed().columns == ["effect", "level", "estimate"]
    assert of_a["level"].to_list() == [str(x) for x in sorted(set(data["a"]))]
    split = len(of_a) + 1
    assert_allclose(of_a["estimate"], dummies.intercept + np.append(0, dummies.coef[2:split]))
    assert_allclose(of_c["estimate"], np.append(0, dummies.coef[split:]), atol=1e-12)
    for name in ("adj_r2", "sigma", "aic", "bic"):
        assert_allclose(getattr(fit, name), getattr(dummies, name))
    assert fit.terms == ["x1", "x2"]
    assert dummies.r2_within is None
    with pytest.raises(bh.BetahatError, match="absorbs no effects"):
        dummies.absorbed()


@pytest.mark.parametrize("effects", ["a", "ac", "abc"])
def test_predictions_intervals_and_influence_are_those_of_dummies(data, effects):
    absorbed, factors = " + ".join(effects), " + ".join(f"C({name})" for name in effects)
    new = data.head(40).with_columns(pl.col("x1", "c").reverse())
    fit = bh.ols(f"y ~ x1 + x2 | {absorbed}", data, weights="w")
    dummies = bh.ols(f"y ~ x1 + x2 + {factors}", data, weights="w")
    for kind in ("prediction", "confidence"):
        found, expected = (each.interval(new, kind, weights="w") for each in (fit, dummies))
        assert_allclose(found.to_numpy(), expected.to_numpy(), atol=1e-9)
    added = ["fitted", "residual", "leverage", "student_residual", "cooks_distance"]
    assert_allclose(fit.augment()[added].to_numpy(), dummies.augment()[added].to_numpy(), atol=1e-9)
    assert_allclose(fit.design()["x1"], data["x1"])
    for vcov in ("HC1", "HC2", "HC3"):
        expected = bh.ols(f"y ~ x1 + x2 + {factors}", data, vcov=vcov).se[:2]
        assert_allclose(bh.ols(f"y ~ x1 + x2 | {absorbed}", data, vcov=vcov).se, expected)


def test_intervals_say_why_they_cannot(data):
    with pytest.raises(bh.BetahatError, match="variance of the absorbed effects"):
        bh.ols(FORMULA, data, cluster="a").interval(data)
    with pytest.raises(bh.BetahatError, match="has not been saved"):
        pickle.loads(pickle.dumps(bh.ols(FORMULA, data))).interval(data)


def test_a_prediction_that_the_fit_does_not_determine_is_not_made_up():
    rows = {
        "worker": ["a", "a", "a", "b", "b", "b", "c"],
        "firm": [1, 1, 1, 2, 2, 2, 2],
        "x": [1.0, 2, 4, 1, 3, 4, 2],
        "school": [9.0, 9, 9, 12, 12, 12, 10],
        "y": [1.0, 3, 4, 2, 2, 7, 5],
    }
    fit, new = bh.ols("y ~ x + school | worker + firm", rows), {"x": 1, "school": 9}
    assert (fit.singletons, fit.aliased, fit.df_resid) == (1, ["school"], 3)
    assert_allclose(fit.predict(new | {"worker": "a", "firm": 1.0}), fit.fitted[0])
    for worker, firm in (("a", 2), ("c", 2)):
        with pytest.warns(bh.BetahatWarning, match="singletons"):
            assert np.isnan(fit.predict(new | {"worker": worker, "firm": firm}))
    with pytest.warns(bh.BetahatWarning, match="break the relation that aliases 'school'"):
        fit.predict(new | {"worker": "b", "firm": 2})
    with pytest.raises(bh.BetahatError, match="'worker' has the level 'z' in row 1"):
        fit.predict(new | {"worker": "z", "firm": 2})


@pytest.mark.filterwarnings("ignore:.*singletons")
@pytest.mark.parametrize("method", [bh.ols, bh.ridge, bh.lasso])
def test_the_model_file(method, tmp_path):
    data = pl.DataFrame(panel("disconnected", 1, n=250)).with_columns(
        fixed=pl.col("a") / 3,
        odd=pl.col("x1") > 0,
        day=pl.lit(dt.date(2020, 1, 1)) + pl.duration(days=pl.col("c")),
        a=pl.format("unit {}", "a"),
    )
    options = {"cluster": "c"} if method is bh.ols else {"folds": 3}
    fit = method("y ~ x1 + x2 + fixed | a + b + odd:day", data, **options)
    fit.save(tmp_path / "model.json")
    data.write_csv(tmp_path / "new.csv")
    loaded = bh.load(tmp_path / "model.json")
    assert fit.singletons == loaded.singletons > 0
    assert str(loaded) == str(fit)
    assert loaded.absorbed().equals(fit.absorbed())
    assert_allclose(loaded.predict(tmp_path / "new.csv"), fit.fitted, atol=1e-10)


def test_tests_and_anova(data):
    fit, dummies = bh.ols(FORMULA, data), bh.ols(DUMMIES, data)
    assert_allclose(fit.test("x1 = 1, x2 = -2").p_value, dummies.test("x1 = 1, x2 = -2").p_value)
    assert_allclose(fit.anova(type=2)["p_value"][:2], dummies.anova(type=2)["p_value"][:2])
    for absorbed, written in [
        ("y ~ x1 | a + c", "y ~ x1 + C(a) + C(c)"),
        ("y ~ x1 + x2 | a", "y ~ x1 + x2 + C(a)"),
        ("y ~ x1 + x2", "y ~ x1 + x2"),
    ]:
        found, expected = fit.anova(bh.ols(absorbed, data)), dummies.anova(bh.ols(written, data))
        assert_allclose(found["statistic"][1], expected["statistic"][1])
        assert found["df"][1] == expected["df"][1]


@pytest.mark.parametrize("kind", ["pairs", "residual", "wild"])
def test_the_bootstrap_allows_for_the_effects(kind):
    rng, unit = np.random.default_rng(0), np.arange(1500) // 3
    rows = {"unit": unit, "x": rng.normal(size=1500), "y": rng.normal(size=1500) + unit}
    fit = bh.ols("y ~ x | unit", rows)
    assert_allclose(fit.bootstrap(kind=kind).se, fit.se, rtol=0.1)  # demeaned rows give 0.82 of it
    if kind != "residual":
        clustered = bh.ols("y ~ x | unit", rows, cluster="unit")
        assert_allclose(fit.bootstrap(kind=kind, cluster="unit").se, clustered.se, rtol=0.07)


def test_a_penalised_bootstrap_needs_whole_levels(data):
    fit = bh.lasso(FORMULA, data, lam=0.1)
    with pytest.raises(bh.BetahatError, match="estimated again"):
        fit.bootstrap()
    assert np.isfinite(fit.bootstrap(20, cluster="a").se).all()


def test_factors_as_regressors_and_crossed_effects(data):
    rows = {name: data[name].to_numpy() for name in data.columns}
    rows |= {"cell": rows["g"] * 10 + rows["c"], "odd": rows["b"] % 2 * 1.0}
    fit = bh.ols("y ~ x1 + C(odd) | a + g:c", rows)
    expected = on_dummies(rows, ["a", "cell"], ["x1", "odd"])
    assert (fit.terms, fit.df_resid) == (["x1", "C(odd)[T.1]"], expected.df_resid)
    assert_allclose(fit.se, expected.se)
    many = bh.ols("y ~ x1 + C(a) | c", data)
    assert_allclose(many.coef[0], bh.ols("y ~ x1 | a + c", data).coef[0])


def test_the_summary_plots_and_findings(data, tmp_path):
    fit = bh.ols("y ~ x1 | a + c", data.vstack(data.head(1).with_columns(a=pl.lit(99, pl.Int64))))
    for words in ("Absorbs the effects of a (", "Dropped 1 singleton", "Within R²"):
        assert words in str(fit)
    assert "Intercept" not in str(fit)
    assert "not checked" in str(fit.findings())
    fit.report(tmp_path / "report.html")
    with pytest.raises(bh.BetahatError, match="added_variable"):
        fit.plot("line")


def test_many_levels_get_a_hint_to_absorb():
    data = panel("chain", 0, n=900, levels=(200, 5, 5))
    assert "'y ~ x | a'" in " ".join(str(bh.ols("y ~ x1 + C(a)", data)).split())
    assert "absorb" not in str(bh.ols("y ~ x1 + C(c)", data))


def test_an_instrument_after_the_bar_gets_the_spelling_of_iv(data):
    for z in (data["x2"], data["x2"].round(3), (data["x2"] * 1e5).cast(int)):
        with pytest.raises(bh.BetahatError, match=r"bh.iv\('y ~ x \| price ~ z'"):
            bh.ols("y ~ x1 | z", data.with_columns(z=z))
    with pytest.raises(bh.BetahatError, match=r"none is left.*coarser"):
        bh.ols("y ~ x1 | z", data.with_columns(z=pl.format("row {}", pl.int_range(pl.len()))))


def test_moments_say_why_they_cannot(data):
    with pytest.raises(bh.BetahatError, match="would not add"):
        bh.moments(FORMULA, data)


def test_float32_cannot_tell_a_column_from_the_effects(data):
    age = (pl.col("c") / 3 + 1980 - pl.col("a") / 7).cast(pl.Float32)
    with pytest.warns(bh.BetahatWarning, match=r"float32.*'age'"):
        bh.ols("y ~ x1 + age | a + c", data.with_columns(age=age + 60))


def test_the_command_line(data, tmp_path):
    data.write_csv(tmp_path / "panel.csv")
    command = [sys.executable, "-m", "betahat", "fit", "panel.csv", FORMULA, "--json"]
    printed = subprocess.check_output([*command, "--absorbed", "levels.csv"], cwd=tmp_path)
    fit = bh.ols(FORMULA, data)
    assert_allclose(json.loads(printed)["r2_within"], fit.r2_within)
    levels = pl.read_csv(tmp_path / "levels.csv")
    assert_allclose(levels["estimate"], fit.absorbed()["estimate"], atol=1e-12)
