"""Values stored from R's lm, sandwich, car and lmtest, and the tables of two textbooks."""

import numpy as np
import polars as pl
import pytest

import betahat as bh
from tests import shared
from tests.exact import std_errors
from tests.reference.answers import agree, cases, stored


@pytest.fixture(params=cases("lm.json", "models"))
def case(request):
    return request.param


def fitted(case, spelling="formula", **options):
    weights = case["weights"]
    if weights == "Cards - 1":
        weights = pl.read_csv(case["data"])["Cards"] - 1
    return bh.ols(case[spelling], case["data"], weights=weights, **options)


@pytest.mark.parametrize("spelling", ["formula", "r_formula"])
def test_classical_inference(case, spelling):
    fit = fitted(case, spelling)
    table = fit.table()
    assert (fit.n, fit.rank, fit.df_resid) == (case["n"], case["rank"], case["df_resid"])
    assert sum(fit.dropped.values()) == case["n_dropped_na"]
    columns = {"estimate": "coef", "std_error": "se", "statistic": "t", "p_value": "p"}
    for column, key in columns.items():
        agree(table[column], case[key])
    agree(table["conf_low"], case["confint"]["lower"])
    agree(table["conf_high"], case["confint"]["upper"])
    agree(np.sqrt(fit.cov.diagonal()), case["se"])
    agree([fit.sigma, fit.r2, fit.adj_r2], [case["sigma"], case["r2"], case["adj_r2"]])
    agree([fit.f_statistic, fit.f_p_value], [case["F"]["statistic"], case["F"]["p"]])
    agree([fit.log_likelihood, fit.aic, fit.bic], [case["logLik"], case["AIC"], case["BIC"]])


def test_robust_errors(case):
    for kind, expected in case["hc"].items():
        agree(std_errors(fitted(case, vcov=kind)), expected)
    by = case["cluster"]["by"]
    cluster = np.arange(case["n"]) // 10 if by.startswith("blocks") else by
    agree(std_errors(fitted(case, cluster=cluster)), case["cluster"]["se"])
    agree(std_errors(fitted(case, vcov="HAC", lags=4)), case["newey_west"]["se"])


def test_intervals(case):
    fit, expected = fitted(case), case["predict"]
    agree(fit.predict(expected["new"]), expected["fit"])
    for kind, key in (("confidence", "conf"), ("prediction", "pred")):
        found = fit.interval(expected["new"], kind, weights=1)
        agree(found["low"], expected[f"{key}_lower"])
        agree(found["high"], expected[f"{key}_upper"])


def test_rows(case):
    expected = case["first10"]
    rows = fitted(case).augment()[expected["row"]]
    keys = {"leverage": "hat", "student_residual": "rstudent", "cooks_distance": "cooks"}
    for column, key in (keys | {"fitted": "fitted", "residual": "resid"}).items():
        agree(rows[column], expected[key])


def check_anova(found, expected):
    for column, key in {"df": "df", "sum_sq": "sum_sq", "statistic": "F", "p_value": "p"}.items():
        if key in expected:  # car gives no sums of squares with a robust covariance
            agree(found[column], expected[key])


def test_anova(case):
    fit = fitted(case)
    check_anova(fit.anova(), case["anova1"])
    for name in fit.aliased:  # the published type II table is that of the model without them
        fit = bh.ols(f"{case['formula']} - {name}", case["data"])
    check_anova(fit.anova(type=2), case["anova2"])


@pytest.mark.parametrize("name", stored("lm.json", "anovas"))
def test_type_2_anova_with_aliased_terms_and_robust_covariances(name):
    case = stored("lm.json", "anovas")[name]
    found = bh.ols(case["formula"], case["data"], **case["options"] or {}).anova(type=2)
    assert found["term"].str.replace_all(" ", "").to_list() == [
        x.replace(" ", "") for x in case["term"]
    ]
    check_anova(found, case)


def test_diagnostics(case):
    fit = fitted(case)
    agree(fit.df_resid, case["df_resid"])
    if case["vif"]:
        agree(fit.vif()["vif"], case["vif"]["gvif"])
        agree(fit.vif()["adjusted"], case["vif"]["gvif_adj"])
    if case["breusch_pagan"]:
        for key, expected in case["breusch_pagan"].items():
            found = fit.breusch_pagan(studentize=key == "studentized")
            agree(found, [expected["statistic"], expected["df"], expected["p"]])
        agree(fit.durbin_watson().statistic, case["durbin_watson"])


TEXTBOOK_TABLES = {
    "islr_3_1": "Sales ~ TV",
    "islr_3_2": "Sales ~ TV",
    "islr_3_4": "Sales ~ .",
    "islr_3_9": "Sales ~ TV * Radio",
    "esl_3_2": "lpsa ~ . - train",
    "esl_3_3_ls": "lpsa ~ . - train",
}


def test_textbook_tables():
    tables = shared.load("reference/expected/textbook.json")["tables"]
    for name, formula in TEXTBOOK_TABLES.items():
        found = textbook_figures(name, formula)
        for key, values in tables[name]["r"].items():
            agree(found[key], values)


def textbook_figures(name, formula):
    found = {}
    if name.startswith("islr"):
        fit = bh.ols(formula, shared.data("Advertising.csv"))
    else:
        x = pl.exclude("lpsa", "train")
        frame = pl.read_csv(shared.data("prostate.csv")).with_columns((x - x.mean()) / x.std())
        fit, held_out = bh.ols(formula, frame.filter(train="T")), frame.filter(train="F")
        errors = (held_out["lpsa"] - fit.predict(held_out)) ** 2
        found = {"test_error": errors.mean(), "test_error_se": errors.std() / len(errors) ** 0.5}
    found |= dict(zip(("coef", "se", "t", "p"), fit.table().get_columns()[1:], strict=False))
    return found | {"sigma": fit.sigma, "r2": fit.r2, "F": fit.f_statistic}
