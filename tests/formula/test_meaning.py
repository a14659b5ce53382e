"""True and false, float32, dates and quoted values mean what they do in R and NumPy."""

import datetime as dt
import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import betahat as bh
from tests.formula.format_1 import make


def column_of(expression, frame, folder):
    """Return the values of a one-column term, as a saved model computes them."""
    y = np.arange(len(frame)) ** 2.0
    bh.ols(f"y ~ {expression}", frame.with_columns(y=y)).save(folder / "m.json")
    fit = bh.load(folder / "m.json")
    return (fit.predict(frame) - fit.intercept) / fit.coef[0]


@pytest.mark.parametrize("predictors", ["a:{}", "0 + {}", "a * {}", "{} / a", "g:{}", "{}"])
@pytest.mark.parametrize("test", ["I(c > 0)", "I((c > 0) & b > 0)", "I(t)", "I(t == TRUE)"])
def test_a_comparison_is_coded_as_a_true_false_column(survey, predictors, test):
    survey = survey.with_columns(t=pl.col("c") > 0)
    for method in (bh.ols, lambda *given: bh.ridge(*given, lam=0.1)):
        written, stored = (method(f"y ~ {predictors.format(x)}", survey) for x in (test, "t"))
        assert_allclose(written.coef, stored.coef)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("I(dose <= 0.2)", [1, 1, 0, 0]),
        ("I(0.7 == dose)", [0, 0, 0, 1]),
        ("I(dose - 0.2 == 0)", [0, 1, 0, 0]),
        ("I(dose > 1 / 5)", [0, 0, 1, 1]),
        ("floor(10 * dose)", [1, 2, 3, 7]),
        ("C(dose >= 0.7)", [0, 0, 0, 1]),
    ],
)
@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_a_typed_number_equals_the_one_that_a_column_prints(expression, expected, dtype, tmp_path):
    frame = pl.DataFrame({"dose": pl.Series([0.1, 0.2, 0.3, 0.7], dtype=dtype)})
    assert_allclose(column_of(expression, frame, tmp_path), expected, atol=1e-9)


def test_float32_levels_are_named_as_they_print():
    frame = make.rows()
    fit = bh.ols("y ~ C(dose, ref=0.2)", frame)
    assert fit.names == ["C(dose, ref=0.2)[T.0.1]", "C(dose, ref=0.2)[T.0.3]"]
    assert fit.predict({"dose": [0.3]}) == fit.predict(frame[2])
    assert_allclose(fit.predict(frame.cast({"dose": pl.Float64})), fit.predict(frame))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("I(time - day)", [0.25, 0.5, 0, 0.75]),
        ("I(time - day > 0.3)", [0, 1, 0, 1]),
        ("I(time > day)", [1, 1, 0, 1]),
        ("I(time / 86400 - day)", [0.25, 0.5, 0, 0.75]),
        ("I(day + wait - time)", [0.25, 0, 0.5, -0.25]),
        ("I(pmax(day, time) - day)", [0.25, 0.5, 0, 0.75]),
        ("I(day >= '2024-02-01')", [0, 0, 1, 1]),
        ("I(iso >= '2024-02-01')", [0, 0, 1, 1]),
        ("I('2024-01-31' == day)", [0, 1, 0, 0]),
        ("pmax(day - '2024-01-31', 0)", [0, 0, 1, 2]),
        ("I(time < '2024-01-31 12:00')", [1, 0, 0, 0]),
        ("I(local >= '2024-02-01')", [0, 0, 1, 1]),
        ("I(local >= '2024-02-01T00:00Z')", [0, 0, 0, 1]),
        ("I(clock > '09:30')", [0, 1, 0, 1]),
        ("I(flag == True)", [1, 0, 0, 1]),
        ("I(flag != FALSE)", [1, 0, 0, 1]),
        ("I(code == 2)", [0, 1, 1, 0]),
        ("I(code == 2.0 | flag & !flag)", [0, 1, 1, 0]),
        ("I(code == other)", [1, 0, 1, 0]),
        ("I(flag * pi)", [np.pi, 0, 0, np.pi]),
    ],
)
def test_dates_times_and_literals(expression, expected, tmp_path):
    times = [dt.datetime(2024, 1, 30) + dt.timedelta(days) for days in (0.25, 1.5, 2, 3.75)]
    time = pl.col("time")
    frame = pl.DataFrame(
        {
            "time": times,
            "flag": [True, False, False, True],
            "code": ["1", "2", "2", "x"],
            "other": ["1", "x", "2", "2"],
        }
    ).with_columns(
        day=time.dt.date(),
        iso=time.dt.date().cast(str),
        clock=time.dt.time(),
        local=time.dt.replace_time_zone("Asia/Tokyo"),
        wait=dt.timedelta(hours=12),
    )
    assert_allclose(column_of(expression, frame, tmp_path), expected, atol=1e-7)


def test_a_quoted_time_stays_on_the_clock_of_the_training_data():
    tokyo = make.rows().with_columns(pl.col("end").dt.replace_time_zone("Asia/Tokyo"))
    fit = bh.ols("y ~ I(end > '2024-01-03')", tokyo)
    in_utc = tokyo.with_columns(pl.col("end").dt.convert_time_zone("UTC"))
    assert_allclose(fit.predict(in_utc), fit.predict(tokyo))


def test_the_summary_says_when_times_are_taken_as_days():
    assert "I(end - start) is computed in days" in str(bh.ols("y ~ I(end - start)", make.rows()))


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("I(start > '1/2/2024')", "Write a date as '2024-02-01'"),
        ("I(!ifelse(x > 1, 'a', 'b'))", "cannot be used in arithmetic"),
        ("I(x == 'high')", "'x' is not text"),
        ("I(x + '2024-02-01')", "cannot be used in arithmetic"),
    ],
)
def test_a_quoted_value_that_does_not_suit_its_column(expression, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.ols(f"y ~ {expression}", make.rows())


@pytest.mark.parametrize("name", make.FORMULAS)
def test_a_format_1_model_keeps_its_meaning_even_when_saved_again(name, tmp_path):
    expected = json.loads((make.HERE / "answers.json").read_text())[name]
    old = bh.load(make.HERE / f"{name}.json")
    old.save(tmp_path / "again.json")
    for fit in (old, bh.load(tmp_path / "again.json")):
        assert fit.names == expected["names"]
        assert_allclose(fit.predict(make.rows()), expected["predictions"], rtol=1e-12)
