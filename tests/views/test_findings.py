"""Findings name what is wrong, and stay quiet when nothing is."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import betahat as bh
from betahat.inference.omitted import FITTED, omitted_products
from betahat.report.drawing.figure import figure_of
from tests import shared
from tests.views import drawn


@pytest.fixture
def world(rng):
    a, b, noise = rng.normal(size=(3, 300))
    return pl.DataFrame({"a": a, "b": b, "noise": noise, "y": a + b + noise})


def found(fit):
    return {each.title: f"{each.evidence} {each.next_step}" for each in fit.findings()}


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_an_omitted_product_is_tested_as_if_it_were_added(rng, small_blocks, form):
    X, w = rng.normal(3, 1, size=(120, 2)), rng.uniform(0.5, 2, 120)
    y = X.sum(axis=1) + 0.2 * X[:, 1] ** 2 + rng.normal(size=120)
    small_blocks()
    fit = bh.ols(form(X), y, weights=w)
    source = fit.record.rows.source
    pairs = np.array([[0, 0], [1, 1], [0, 1], [FITTED, FITTED]])
    bends = omitted_products(source, fit.record.whitening(source), pairs)
    Q = np.linalg.qr(np.c_[np.ones(120), X] * np.sqrt(w)[:, None]).Q
    rest = np.c_[y, X**2, X.prod(axis=1), fit.predict(X) ** 2] * np.sqrt(w)[:, None]
    r, *squares = (rest - Q @ (Q.T @ rest)).T
    share = np.array([(r @ q) ** 2 / (r @ r * (q @ q)) for q in squares])
    assert_allclose(bends.share, share)
    assert_allclose(bends.p_value(117), stats.f.sf(116 * share / (1 - share), 1, 116))
    score = [(r @ q) ** 2 / np.sum((r * q) ** 2) for q in squares]
    assert_allclose(bends.robust_p_value, stats.chi2.sf(score, 1))
    rss = [np.linalg.lstsq(np.c_[tuple(squares[1:stop])], r)[1][0] for stop in (2, 3)]
    assert_allclose(bends.after(1).share[2], 1 - rss[1] / rss[0])


@pytest.mark.parametrize("n", [15, 200])
def test_sound_fits_seldom_get_a_finding(rng, n):
    fits = (bh.ols(X, X.sum(axis=1) + rng.normal(size=n)) for X in rng.normal(size=(100, n, 2)))
    assert sum(bool(fit.findings()) for fit in fits) <= 8


def test_a_sound_fit_gets_one_sentence(world):
    findings = bh.ols("y ~ a + b", world).findings()
    assert list(findings) == []
    assert findings.verdict == (
        "No sign of curvature, interaction, unequal variance, serial correlation, unusual rows or "
        "collinearity."
    )


def test_a_slight_bend_in_many_rows_is_not_worth_saying(rng):
    x = rng.normal(size=200_000)
    assert found(bh.ols(x, x + 0.02 * x**2 + rng.normal(size=len(x)))) == {}


def test_a_bend_is_traced_to_its_column(world):
    bent = world.with_columns(pl.col("y") + pl.col("b") ** 2 / 2)
    assert "Add the square of b" in found(bh.ols("y ~ a + b", bent))["Curvature"]
    assert found(bh.ols("y ~ a + poly(b, 2)", bent)) == {}
    assert "square of b" in found(bh.lasso("y ~ a + b", bent))["Curvature"]
    panel = bh.ols("y ~ a + b", bent).findings()[0].panel
    assert panel.x.label == "b"
    assert_allclose(panel.marks[1].x, world["b"])


@pytest.mark.parametrize(
    ("shape", "shift", "suits"),
    [(np.log, 0, True), (np.log, -3, False), (lambda x: -((x - 4) ** 2) / 9, 0, False)],
)
def test_a_logarithm_is_offered_only_for_a_positive_column_that_levels_off(
    rng, shape, shift, suits
):
    x = rng.uniform(0.3, 9, 300)
    said = found(bh.ols(x + shift, shape(x) + rng.normal(0, 0.2, 300)))["Curvature"]
    assert ("logarithm" in said) == suits


@pytest.mark.parametrize("method", [bh.ols, bh.lasso])
def test_the_best_interaction_is_named(world, rng, method):
    frame = world.with_columns(c=rng.normal(size=300), g=pl.Series(rng.choice(list("pqr"), 300)))
    crossed = frame.with_columns(pl.col("y") + pl.col("a") * pl.col("b"))
    said = found(method("y ~ c + a + b + g", crossed))
    assert "Add a:b " in said["Interaction"]
    assert "Curvature" not in said
    assert found(method("y ~ c + a * b + g", crossed)) == {}
    by_level = frame.with_columns(pl.col("y") + 2 * pl.col("b") * (pl.col("g") == "r"))
    assert "Add b:g " in found(method("y ~ a + b + g", by_level))["Interaction"]


def test_long_names_stay_within_an_interaction_s_plot(world):
    name = "a_rather_long_name_for_a_column_of_data"
    crossed = world.with_columns(pl.col("y") + pl.col("a") * pl.col("b")).rename({"b": name})
    finding = bh.ols("y ~ a + " + name, crossed).findings()[0]
    assert drawn.collisions(figure_of([finding.panel])) == []


def test_random_walks_are_told_of_serial_correlation_alone(rng, small_blocks):
    x, y = rng.normal(size=(2, 500)).cumsum(axis=1)
    small_blocks()
    fit = bh.ols(x, y)
    said = found(fit)
    assert list(said) == ["Serial correlation"]
    assert f"Durbin-Watson {fit.durbin_watson().statistic:.2f}" in said["Serial correlation"]
    assert 'vcov="HAC"' in said["Serial correlation"]
    assert "changes from row to row" in said["Serial correlation"]
    assert found(bh.ols(x, y, vcov="HAC")) == {}
    assert "Serial correlation" in found(bh.ols(x, y, vcov="HC3"))


def test_runs_that_sorting_made_are_no_serial_correlation(world):
    assert found(bh.ols("y ~ a + b", world.sort("y"))) == {}
    bent = world.with_columns(y=pl.col("a") + pl.col("a") ** 2 + pl.col("noise") / 2).sort("a")
    assert bh.ols("y ~ a", bent).durbin_watson().statistic < 0.5
    assert "Serial correlation" not in found(bh.ols("y ~ a", bent))
    assert "Curvature" in found(bh.ols("y ~ a", bent))


def test_a_logarithm_is_offered_only_for_a_positive_response(world):
    signed = world.with_columns(y=pl.col("a") + pl.col("noise") * (pl.col("a") / 2).exp())
    assert "logarithm" not in str(bh.ols("y ~ a", signed).findings())
    positive = signed.with_columns(pl.col("y") + 20)
    assert "logarithm" in found(bh.ols("y ~ a", positive))["Unequal variance"]
    assert "logarithm" not in str(bh.ols("log(y) ~ a", positive).findings())


def test_unequal_variance_is_drawn_along_the_column_that_it_follows(world):
    fanned = world.with_columns(y=9 * pl.col("a") + pl.col("noise") * (pl.col("b") / 2).exp())
    finding = bh.ols("y ~ a + b", fanned).findings()[0]
    assert "where b is high" in finding.evidence
    assert finding.panel.x.label == "b"


def test_wide_data_is_not_told_to_drop_the_penalty(rng):
    X = rng.normal(size=(40, 3)) @ rng.normal(size=(3, 100)) + rng.normal(size=(40, 100)) / 9
    fit = bh.ridge(X, X.sum(axis=1), lams=[100, 1, 1e-4])
    assert fit.lam == 1e-4
    assert "so keep it" in " ".join(str(fit).split())
    assert "were not checked" in fit.findings().verdict


def test_unequal_variance_is_not_taken_for_curvature_and_goes_with_robust_errors(world):
    fanned = world.with_columns(y=pl.col("a") + pl.col("noise") * (pl.col("a") / 2).exp())
    said = found(bh.ols("y ~ a", fanned))
    assert "Curvature" not in said
    assert "as wide where the fitted value is high" in said["Unequal variance"]
    assert "Unequal variance" not in found(bh.ols("y ~ a", fanned, vcov="HC3"))


def test_collinearity_is_reported_unless_it_is_by_design(world):
    frame = world.with_columns(c=pl.col("a") + pl.col("b") / 20)
    widening = (1 - np.corrcoef(frame["a"], frame["c"])[0, 1] ** 2) ** -0.5
    assert f"is {widening:.1f} times" in found(bh.ols("y ~ a + c", frame))["Collinearity"]
    assert found(bh.ols("y ~ a + b + I(b^2)", world.with_columns(pl.col("b") + 30))) == {}


def test_unusual_rows_are_numbered_as_in_the_input(world):
    world[0, "y"], world[10, "a"], world[20, "y"] = None, 15.0, 12.0
    said = found(bh.ols("y ~ a + b", world))
    assert "Leaving out row 11 " in said["Influential rows"]
    assert "misses row 21 " in said["Outlying rows"]


def test_a_row_that_decides_a_coefficient_alone(world):
    fit = bh.ols("y ~ a + b + g", world.with_columns(g=pl.int_range(300) == 4))
    assert "Leverage is 1 in row 5:" in found(fit)["Rows fitted exactly"]


@pytest.mark.parametrize("lone", ["a", "z"])
def test_a_level_s_only_row_is_no_slip(world, lone):
    g = ["p", "q"] * 149 + ["p", lone]
    said = found(bh.ols("y ~ a + b + g", world.with_columns(g=pl.Series(g))))
    assert list(said) == ["Rows fitted exactly"]
    assert "row 300: such a row is the only one of its level of g," in said["Rows fitted exactly"]
    assert "slip" not in said["Rows fitted exactly"]


def test_what_was_not_checked_is_said(world):
    grouped = world.with_columns(g=pl.int_range(300) % 30)
    for method in (bh.ols, bh.lasso):
        findings = method("y ~ a + b | g", grouped).findings()
        assert not findings
        assert "curvature and unequal variance are not checked" in findings.verdict
    assert "were not checked" in str(bh.ols(bh.moments("y ~ a", world)).findings())
    assert "too few residuals" in str(bh.ols("y ~ a", world[:4]).findings())


@pytest.mark.parametrize(
    ("name", "formula", "title"),
    [
        ("Advertising.csv", "Sales ~ TV", "Unequal variance"),
        ("Advertising.csv", "Sales ~ TV + Radio + Newspaper", "Interaction"),
        ("Auto.csv", "mpg ~ horsepower", "Curvature"),
        ("Credit.csv", "Balance ~ Age + Limit + Rating", "Collinearity"),
    ],
)
def test_the_textbook_s_examples(name, formula, title):
    assert title in found(bh.ols(formula, shared.data(name)))
