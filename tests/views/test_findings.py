"""Findings name what is wrong, and stay quiet when nothing is."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import betahat as bh
from betahat.inference.diagnostics import curvature
from tests import shared


@pytest.fixture
def world(rng):
    a, b, noise = rng.normal(size=(3, 300))
    return pl.DataFrame({"a": a, "b": b, "noise": noise, "y": a + b + noise})


def found(fit):
    return {each.title: f"{each.evidence} {each.next_step}" for each in fit.findings()}


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_curvature_is_the_test_of_an_added_square(rng, small_blocks, form):
    X, w = rng.normal(3, 1, size=(120, 2)), rng.uniform(0.5, 2, 120)
    y = X.sum(axis=1) + 0.2 * X[:, 1] ** 2 + rng.normal(size=120)
    small_blocks()
    fit = bh.ols(form(X), y, weights=w)
    source = fit.record.rows.source
    bends = curvature(source, fit.record.whitening(source), np.arange(2))
    Q = np.linalg.qr(np.c_[np.ones(120), X] * np.sqrt(w)[:, None]).Q
    rest = np.c_[y, X**2, fit.predict(X) ** 2] * np.sqrt(w)[:, None]
    r, *squares = (rest - Q @ (Q.T @ rest)).T
    share = np.array([(r @ q) ** 2 / (r @ r * (q @ q)) for q in squares])
    assert_allclose(bends.share, share)
    assert_allclose(bends.p_value, stats.f.sf(116 * share / (1 - share), 1, 116))
    score = [(r @ q) ** 2 / np.sum((r * q) ** 2) for q in squares]
    assert_allclose(bends.robust_p_value, stats.chi2.sf(score, 1))


@pytest.mark.parametrize("n", [15, 200])
def test_sound_fits_seldom_get_a_finding(rng, n):
    fits = (bh.ols(X, X.sum(axis=1) + rng.normal(size=n)) for X in rng.normal(size=(100, n, 2)))
    assert sum(bool(fit.findings()) for fit in fits) <= 8


def test_a_sound_fit_gets_one_sentence(world):
    findings = bh.ols("y ~ a + b", world).findings()
    assert list(findings) == []
    assert (
        findings.verdict == "No sign of curvature, unequal variance, unusual rows or collinearity."
    )


def test_a_slight_bend_in_many_rows_is_not_worth_saying(rng):
    x = rng.normal(size=200_000)
    assert found(bh.ols(x, x + 0.02 * x**2 + rng.normal(size=len(x)))) == {}


def test_a_bend_is_traced_to_its_column(world):
    bent = world.with_columns(pl.col("y") + pl.col("b") ** 2 / 2)
    assert "Add the square of b" in found(bh.ols("y ~ a + b", bent))["Curvature"]
    assert found(bh.ols("y ~ a + poly(b, 2)", bent)) == {}
    assert "Curvature" in found(bh.lasso("y ~ b", bent))


def test_an_interaction_shows_in_the_fitted_values(world):
    fit = bh.ols("y ~ a + b", world.with_columns(pl.col("y") + pl.col("a") * pl.col("b")))
    assert "interact" in found(fit)["Curvature"]


def test_unequal_variance_is_not_taken_for_curvature_and_goes_with_robust_errors(world):
    fanned = world.with_columns(y=pl.col("a") + pl.col("noise") * (pl.col("a") / 2).exp())
    said = found(bh.ols("y ~ a", fanned))
    assert "Curvature" not in said
    assert "as wide in the highest third" in said["Unequal variance"]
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
    assert "Leverage is 1 in row 5:" in found(fit)["Influential rows"]


def test_what_was_not_checked_is_said(world):
    assert "were not checked" in str(bh.ols(bh.moments("y ~ a", world)).findings())
    assert "too few residuals" in str(bh.ols("y ~ a", world[:4]).findings())


@pytest.mark.parametrize(
    ("name", "formula", "title"),
    [
        ("Advertising.csv", "Sales ~ TV", "Unequal variance"),
        ("Auto.csv", "mpg ~ horsepower", "Curvature"),
        ("Credit.csv", "Balance ~ Age + Limit + Rating", "Collinearity"),
    ],
)
def test_the_textbook_s_examples(name, formula, title):
    assert title in found(bh.ols(formula, shared.data(name)))
