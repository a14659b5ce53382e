"""Stata, SPSS and SAS files. pandas writes the Stata ones, and shares no code with the reader."""

import datetime as dt
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from numpy.testing import assert_allclose

import betahat as bh
from betahat.files import statistical_table

SCHOOL = {1: "primary", 2: "high school", 3: "college"}  # not in the order of the alphabet


@pytest.fixture
def survey():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 98, 60),
            "school": rng.integers(1, 4, 60),
            "x": rng.normal(size=60),
        }
    )
    frame.loc[0, "age"] = 97
    return frame.assign(y=frame.x + frame.school + rng.normal(size=60))


def read(path, *columns, **options):
    return pl.concat(bh.File(path, **options).batches(columns))


def write(frame, path, labels=None):
    if path.suffix == ".dta":
        frame.to_stata(path, write_index=False, value_labels=labels, version=118)
    else:
        pyreadstat.write_sav(frame, path, variable_value_labels=labels, compress="z" in path.suffix)
    return path


@pytest.mark.parametrize("suffix", [".dta", ".sav", ".zsav"])
def test_labels_make_a_factor_in_coded_order_but_a_few_do_not(tmp_path, survey, suffix):
    path = write(survey, tmp_path / f"s{suffix}", {"school": SCHOOL, "age": {97: "97 or older"}})
    fit = bh.ols("y ~ age + school", path)
    assert fit.names == ["age", "school[T.high school]", "school[T.college]"]
    assert_allclose(fit.coef, bh.ols("y ~ age + C(school)", survey).coef, rtol=1e-12)


@pytest.mark.parametrize("version", [114, 117, 119])
def test_each_version_of_stata(tmp_path, survey, version):
    survey.to_stata(tmp_path / "s.dta", write_index=False, version=version)
    assert_allclose(bh.ols("y ~ .", tmp_path / "s.dta").coef, bh.ols("y ~ .", survey).coef)


@pytest.mark.parametrize("suffix", ["xpt", "por"])
def test_portable_files(tmp_path, survey, suffix):
    writer = pyreadstat.write_xport if suffix == "xpt" else pyreadstat.write_por
    writer(survey, tmp_path / f"s.{suffix}")
    fit = bh.ols("y ~ x + age", tmp_path / f"s.{suffix}")
    assert_allclose(fit.coef, bh.ols("y ~ x + age", survey).coef)


def test_each_program_s_own_missing_codes(tmp_path):
    labels = {"g": {1: "yes", 2: "no", 9: "refused"}}
    frame = pd.DataFrame({"g": [1.0, 2, 9], "income": [5.0, -8, 7], "town": ["a", "", "b"]})
    ranges = {"g": [9], "income": [{"lo": -9, "hi": -1}]}
    pyreadstat.write_sav(
        frame, tmp_path / "s.sav", variable_value_labels=labels, missing_ranges=ranges
    )
    found = read(tmp_path / "s.sav", "g", "income", "town")
    assert found.rows() == [("yes", 5, "a"), ("no", None, None), (None, 7, "b")]
    tagged = pd.DataFrame({"v": [1.5, "a", 2.5]})
    pyreadstat.write_dta(
        tagged,
        tmp_path / "s.dta",
        missing_user_values={"v": ["a"]},
        variable_value_labels={"v": {"a": "refused"}},
    )
    assert read(tmp_path / "s.dta", "v")["v"].to_list() == [1.5, None, 2.5]


@pytest.mark.parametrize("mark", [9, "refused"])
def test_a_missing_mark_may_be_a_code_or_a_label(tmp_path, mark):
    labels = {"g": {1: "yes", 2: "no", 9: "refused"}}
    path = write(pd.DataFrame({"g": [1, 9, 2]}), tmp_path / "s.dta", labels)
    assert read(path, "g", missing=mark)["g"].to_list() == ["yes", None, "no"]


def test_two_codes_with_one_label_stay_apart(tmp_path):
    labels = {"g": {1: "a", 2: "other", 3: "other"}}
    path = write(pd.DataFrame({"g": [1, 2, 3]}), tmp_path / "s.sav", labels)
    assert read(path, "g")["g"].to_list() == ["a", "other (2)", "other (3)"]


def test_dates_in_any_display_format(tmp_path):
    days = [None, dt.date(2020, 2, 29)]
    frame = pd.DataFrame({"day": days, "at": pd.to_datetime([None, "2021-03-04 05:06"])})
    pyreadstat.write_dta(frame, tmp_path / "s.dta", variable_format={"day": "%tdnn/dd/CCYY"})
    pyreadstat.write_sav(frame, tmp_path / "s.sav")
    for name in ("s.dta", "s.sav"):
        found = read(tmp_path / name, "day", "at")
        assert found.rows() == [(None, None), (days[1], dt.datetime(2021, 3, 4, 5, 6))]


@pytest.mark.parametrize("suffix", [".dta", ".zsav"])
def test_batches_agree_on_types_that_only_late_rows_show(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(statistical_table, "BATCH_CELLS", 9)
    frame = pd.DataFrame(
        {
            "g": [1] * 11 + [2],
            "n": [1] * 11 + [5],
            "t": pd.to_datetime([None] * 11 + ["2020-01-01"]),
        }
    )
    path = write(frame, tmp_path / f"s{suffix}", {"g": {1: "b", 2: "a"}, "n": {1: "one"}})
    found = read(path, "g", "n", "t")
    assert found["g"].dtype == pl.Enum(["b", "a"])
    assert found.row(-1) == ("a", 5, dt.datetime(2020, 1, 1))
    assert len(found) == 12


def test_files_of_a_glob_must_agree_on_their_labels(tmp_path):
    write(pd.DataFrame({"g": [1]}), tmp_path / "1.dta", {"g": {1: "a"}})
    write(pd.DataFrame({"g": [2]}), tmp_path / "2.dta", {"g": {2: "b"}})
    assert read(tmp_path / "*.dta", "g")["g"].to_list() == ["a", "b"]
    write(pd.DataFrame({"g": [1]}), tmp_path / "3.dta", {"g": {1: "c"}})
    with pytest.raises(bh.BetahatError, match="the code 1 means 'c'"):
        read(tmp_path / "*.dta", "g")


def test_sas_takes_labels_from_the_catalog_beside_it(tmp_path, monkeypatch):
    """No free library writes these two formats, so the readers are stood in for."""
    path = write(pd.DataFrame({"g": [2, 1]}), tmp_path / "s.sav")

    def read_data(_, **arguments):
        columns, described = pyreadstat.read_sav(path, **arguments)
        described.variable_to_label = {"g": "SIZE"}
        return columns, described

    catalog = SimpleNamespace(value_labels={"SIZE": {1.0: "small", 2.0: "large"}})
    monkeypatch.setattr(pyreadstat, "read_sas7bdat", read_data)
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda *_, **__: ({}, catalog))
    for name in ("s.sas7bdat", "formats.sas7bcat"):
        (tmp_path / name).write_bytes(b"stand-in")
    assert read(tmp_path / "s.sas7bdat", "g")["g"].to_list() == ["large", "small"]


@pytest.mark.parametrize("suffix", [".dta", ".sav", ".xpt"])
def test_a_file_cut_short_is_refused(tmp_path, survey, suffix):
    path = tmp_path / f"s{suffix}"
    if suffix == ".xpt":
        pyreadstat.write_xport(survey, path)
    else:
        write(survey, path)
    path.write_bytes(path.read_bytes()[:-333])
    with pytest.raises(bh.BetahatError, match="damaged or incomplete"):
        bh.ols("y ~ x", path)


def test_options_for_text_are_refused(tmp_path, survey):
    with pytest.raises(bh.BetahatError, match="does not apply to Stata"):
        read(write(survey, tmp_path / "s.dta"), "x", sep=";")


def test_codes_serve_where_only_a_number_will_do(tmp_path, survey):
    survey["union"] = (survey.y > 2).astype(int)
    path = write(survey, tmp_path / "s.dta", {"school": SCHOOL, "union": {0: "no", 1: "yes"}})
    for formula, where in [("union ~ log(school)", None), ("y ~ x", "union == 1")]:
        fit, expected = (bh.ols(formula, data, where=where) for data in (path, survey))
        assert_allclose(fit.coef, expected.coef)
        assert fit.score(path).rmse == pytest.approx(expected.score(survey).rmse)
    assert bh.ols("y ~ x", path, where="union == 'yes'").n == survey.union.sum()
    with pytest.raises(bh.BetahatError, match="holds labels"):
        bh.ols("y ~ school", path, where="school == 1")


def test_a_number_stays_one_when_all_new_values_have_labels(tmp_path, survey):
    labels = {"age": {97: "97 or older"}}
    fit = bh.ols("y ~ age", write(survey, tmp_path / "s.dta", labels))
    found = fit.predict(write(survey[:1], tmp_path / "new.dta", labels))
    assert_allclose(found, fit.fitted[:1])
