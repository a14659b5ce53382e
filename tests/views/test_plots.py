"""The numbers that plots draw, against plain NumPy and SciPy."""

import datetime
import pickle
import subprocess
import sys

import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse, stats

import betahat as bh
from betahat.report.drawing.figure import figure_of
from betahat.views.fits import KINDS
from tests import shared
from tests.views import drawn


@pytest.fixture
def data(rng):
    X = rng.normal(size=(50, 3)) @ rng.normal(size=(3, 3)) + 4
    y = X @ [1.0, -2.0, 0.5] + rng.normal(size=50)
    y[7] += 9
    return X, y, rng.uniform(0.5, 2, 50)


def panel(result, kind):
    return result.plot(kind).axes[0]


def crowded(result):
    """Return the labels that collide in each plot of a report, as the page sizes it."""
    page = result._page()
    panels = [*(x for each in page.plots.values() for x in each), *(x.panel for x in page.findings)]
    by_title = {each.title: each for each in panels}
    return {
        title: found for title, x in by_title.items() if (found := drawn.collisions(figure_of([x])))
    }


def left_over(X, y, w):
    """Return the residuals and leverages of a weighted regression with an intercept."""
    A = np.column_stack((np.ones(len(y)), X))
    H = A @ np.linalg.solve(A.T @ (w[:, None] * A), A.T * w)
    return y - H @ y, H.diagonal()


def test_one_predictor_has_its_points_line_bands_and_residuals(data):
    x, y, n = data[0][:, 0], data[1], 50
    ax = panel(bh.ols(x, y), None)
    b = np.polyfit(x, y, 1)
    assert_allclose(drawn.points(ax), np.column_stack((x, y)))
    grid, line = ax.lines[0].get_data()
    assert (grid[0], grid[-1]) == (x.min(), x.max())
    assert_allclose(line, np.polyval(b, grid))
    assert_allclose(drawn.segments(ax)[:, :, 1], np.column_stack((y, np.polyval(b, x))))
    sigma = np.sqrt(np.sum((y - np.polyval(b, x)) ** 2) / (n - 2))
    of_mean = 1 / n + (grid - x.mean()) ** 2 / (n * x.var())
    for label, variance in (("95% confidence", of_mean), ("95% prediction", 1 + of_mean)):
        margin = stats.t.ppf(0.975, n - 2) * sigma * np.sqrt(variance)
        assert_allclose(drawn.band(drawn.labelled(ax, label)), (grid, line - margin, line + margin))


def test_a_polynomial_is_drawn_against_its_own_column_without_the_dropped_rows(homes):
    gappy = homes.with_columns(homes["price"].clone().scatter([0, 5], None))
    ax = panel(bh.ols("price ~ poly(age, 2)", gappy), "line")
    x, y = gappy.drop_nulls().select("age", "price").to_numpy().T
    assert_allclose(drawn.points(ax), np.column_stack((x, y)))
    grid, line = ax.lines[0].get_data()
    assert_allclose(line, np.polyval(np.polyfit(x, y, 2), grid))


def test_dates_are_drawn_as_dates(rng):
    days = pl.date_range(datetime.date(2020, 1, 1), datetime.date(2020, 3, 1), eager=True)
    frame = pl.DataFrame({"day": days, "y": np.arange(61) + rng.normal(size=61)})
    ax = panel(bh.ols("y ~ day", frame), None)
    x, line = ax.lines[0].get_xydata().T
    assert (x[0], x[-1]) == (18262, 18322)
    assert_allclose(line, np.polyval(np.polyfit(days.cast(int), frame["y"], 1), x))
    assert "Date" in type(ax.xaxis.get_major_formatter()).__name__


def test_one_factor_shows_each_level_s_mean(homes):
    ax = panel(bh.ols("price ~ district", homes), None)
    means = homes.group_by("district").agg(pl.mean("price")).sort("district")
    assert drawn.names(ax) == means["district"].to_list()
    assert_allclose(drawn.labelled(ax, "fitted").get_offsets(), np.c_[means["price"], range(3)])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_added_variables_are_what_the_other_columns_leave(data, form):
    X, y, w = data
    fit = bh.ols(form(X), y, weights=w)
    observed, *axes = fit.plot().axes
    assert_allclose(drawn.points(observed), np.c_[y - left_over(X, y, w)[0], y])
    for j, ax in zip(range(3), axes, strict=True):
        others = np.delete(X, j, axis=1)
        expected = [left_over(others, column, w)[0] for column in (X[:, j], y)]
        assert_allclose(drawn.points(ax).T, expected, atol=1e-9)
        ends, line = ax.lines[0].get_data()
        assert_allclose(line / ends, fit.coef[j])


def test_absorbed_effects_leave_the_rows_as_they_were_given(homes):
    fit = bh.ols("price ~ area + age | district", homes)
    assert_allclose(drawn.points(panel(fit, "observed")), np.c_[fit.fitted, homes["price"]])
    (ax,) = fit.plot("residuals", term="age").axes
    assert_allclose(drawn.points(ax), np.c_[homes["age"], fit.residuals])


def test_the_diagnostic_panel(data):
    X, y, w = data
    residual, h = left_over(X, y, w)
    standardised = residual * np.sqrt(w / (1 - h) / (w @ residual**2 / 46))
    first, qq, scale, leverage = bh.ols(X, y, weights=w).plot("diagnostics").axes
    assert_allclose(drawn.points(first), np.c_[y - residual, residual])
    quantiles = stats.norm.ppf((np.arange(50) + 0.5) / 50)
    assert_allclose(drawn.points(qq), np.c_[quantiles, np.sort(standardised)])
    assert_allclose(drawn.points(scale), np.c_[y - residual, np.abs(standardised) ** 0.5])
    assert_allclose(drawn.points(leverage), np.c_[h, standardised])
    at, limit = drawn.labelled(leverage, "Cook's D = 0.5").get_data()
    assert_allclose((limit**2 * at / (4 * (1 - at)))[~np.isnan(at)], 0.5)
    worst = np.argsort(-(standardised**2) * h / (1 - h))[:3]
    assert [tag.get_text() for tag in leverage.texts] == [str(row + 1) for row in worst]
    assert_allclose([tag.xy for tag in leverage.texts], np.c_[h, standardised][worst])
    assert [ax.texts[0].get_text() for ax in (first, qq, scale)] == ["8"] * 3


def test_the_trend_is_a_local_line(rng):
    x = rng.uniform(0, 1, 60)
    ax = panel(bh.ols(x, x + x**2 + rng.normal(0, 0.01, 60)), "residuals")
    fitted, residual = drawn.points(ax).T
    for at, value in ax.lines[-1].get_xydata()[::12]:
        distance = np.abs(fitted - at)
        weights = np.maximum(1 - (distance / np.quantile(distance, 2 / 3)) ** 3, 0) ** 3
        local = np.polyfit(fitted, residual, 1, w=np.sqrt(weights))
        assert value == pytest.approx(np.polyval(local, at), abs=5e-4)


def test_coefficients_have_their_intervals_and_skip_aliased_terms(data):
    X, y, _ = data
    fit = bh.ols(np.c_[X[:, :2], X[:, 0], X[:, 2]], y, vcov="HC3")
    table = fit.table().drop_nulls()[1:].select("estimate", "conf_low", "conf_high").to_numpy()
    for kind, scale in (("coefficients", np.ones(3)), ("standardized", X.std(axis=0))):
        ax = panel(fit, kind)
        assert drawn.names(ax) == ["x1 †", "x2", "x4"]
        assert_allclose(drawn.points(ax)[:, 0], table[:, 0] * scale)
        assert_allclose(drawn.segments(ax)[:, :, 0], (table[:, 1:] * scale[:, None])[1:])


def test_terms_are_chosen_by_any_name_and_bands_left_off(homes):
    fit = bh.ols("price ~ area + age + district", homes)
    (ax,) = fit.plot("coefficients", terms=["district", "age"], bands=False).axes
    assert drawn.names(ax) == ["district[T.Harbour]", "district[T.Mill]", "age"]
    assert len(ax.collections) == 1
    assert drawn.titles(fit.plot("added_variable", term="age")) == ["Added variable: age"]
    assert len(bh.ols("price ~ area", homes).plot(bands=False).axes[0].collections) == 2
    (ax,) = bh.lasso_path("price ~ area + age", homes).plot(term="age").axes
    assert [text.get_text() for text in ax.texts] == ["age"]
    for options, message in [
        ({"kind": "qq", "term": "age"}, "no terms to choose"),
        ({"term": "aera"}, "'area'"),
        ({"term": "age", "terms": ["age"]}, "not both"),
        ({"terms": [1]}, "by name"),
    ]:
        with pytest.raises(bh.BetahatError, match=message):
            fit.plot(**options)


def test_an_event_study_has_its_base_period_at_zero(rng):
    period, treated = rng.integers(-3, 4, 400), rng.integers(0, 2, 400)
    y = treated * (period >= 0) + rng.normal(size=400)
    frame = {"y": y, "period": period, "treated": treated}
    fit = bh.ols("y ~ treated + C(period) + i(period, treated, ref=-1)", frame)
    (ax,) = fit.plot().axes
    table = fit.table()[-6:].select("estimate", "conf_low", "conf_high").to_numpy()
    expected = np.c_[[-3, -2, 0, 1, 2, 3, -1], [*table[:, 0], 0]]
    assert_allclose(drawn.points(ax), expected)
    assert_allclose(drawn.segments(ax)[:, :, 1], table[:, 1:])


def test_thousands_of_terms_show_the_largest_and_say_so(rng):
    X = rng.normal(size=(30, 2000)) * rng.uniform(1, 100, 2000)
    fit = bh.ridge(X, X[:, 1500] * 5, lam=1.0)
    for kind, scale in (("coefficients", 1), ("standardized", X.std(axis=0))):
        ax = panel(fit, kind)
        largest = np.argsort(-np.abs(fit.coef * scale))[:25]
        assert drawn.names(ax) == [f"x{j + 1}" for j in largest]
        assert [text.get_text() for text in ax.texts] == ["the largest 25 of 2,000 terms"]


@pytest.mark.parametrize("standardize", [True, False])
def test_each_line_of_a_path_ends_at_its_name(data, standardize):
    X, y, _ = data
    path = bh.ridge_path(X, y, lams=[0.1, 10, 1], standardize=standardize)
    ax = panel(path, None)
    expected = path.coef[[1, 2, 0]] * (X.std(axis=0) if standardize else 1)
    assert ax.get_xscale() == "log"
    for line, tag in zip(ax.lines[1:], ax.texts, strict=True):
        assert_allclose(line.get_data(), ([10, 1, 0.1], expected[:, int(tag.get_text()[1]) - 1]))
        assert_allclose(tag.xy, line.get_xydata()[-1])


def test_the_cross_validation_curve_marks_both_choices(data):
    fit = bh.lasso(*data[:2], rule="1se")
    cv, path = fit.plot().axes
    assert_allclose(cv.lines[0].get_data(), (fit.cv.lams, fit.cv.mean))
    _, low, high = drawn.band(cv.collections[0])
    assert_allclose((low[::-1], high[::-1]), (fit.cv.mean - fit.cv.se, fit.cv.mean + fit.cv.se))
    assert drawn.labelled(cv, "least").get_xdata()[0] == fit.cv.lam_min
    assert drawn.labelled(cv, "1 SE").get_xdata()[0] == fit.cv.lam_1se
    assert drawn.labelled(path, "chosen").get_xdata()[0] == fit.lam


def test_a_penalised_fit_s_residuals(data):
    X, y, w = data
    fit = bh.lasso(X, y, lam=0.3, weights=w)
    first, qq, _ = fit.plot("diagnostics").axes
    residual = y - fit.intercept - X @ fit.coef
    assert_allclose(drawn.points(first), np.c_[y - residual, residual])
    scaled = residual * np.sqrt(w / np.mean(w * residual**2))
    assert_allclose(drawn.points(qq)[:, 1], np.sort(scaled))


def test_a_comparison(data):
    X, y, _ = data
    comparison = bh.compare(X, y, folds=5)
    ax, table = panel(comparison, None), comparison.table()
    assert_allclose(drawn.points(ax)[:, 1], table["mse"])
    assert_allclose(np.ptp(drawn.segments(ax)[:, :, 1], axis=1), 2 * table["mse_se"])
    assert_allclose(np.mean([line.get_ydata() for line in ax.lines], axis=0), table["mse"])
    ax = panel(comparison, "coefficients")
    for method, fit in comparison.fits.items():
        assert_allclose(drawn.labelled(ax, method).get_offsets()[:, 0], fit.coef * X.std(axis=0))


def test_a_comparison_has_one_row_for_each_level(homes):
    comparison = bh.compare("price ~ area * district", homes, folds=5)
    ax, design = panel(comparison, "coefficients"), comparison.fits["ols"].design().to_numpy()
    assert drawn.names(ax) == comparison.fits["ols"].names
    for method, fit in comparison.fits.items():
        slopes = np.linalg.lstsq(design, fit.fitted[~np.isnan(fit.fitted)])[0][1:]
        drawn_sizes = drawn.labelled(ax, method).get_offsets()[:, 0]
        assert_allclose(drawn_sizes, slopes * design.std(axis=0)[1:], atol=1e-8)


def test_a_ridge_path_has_no_flat_half_and_no_colour_twice(rng):
    X = rng.normal(size=(200, 12))
    fit = bh.ridge(X, X @ np.arange(12) + rng.normal(size=200) / 100)
    (ax,) = fit.plot("path").axes
    assert drawn.labelled(ax, "chosen").get_label().endswith("beyond this edge")
    named = [line for line in ax.lines if line.get_linewidth() == 1.5]
    assert len({line.get_color() for line in named}) == len(named) == 10
    heights = named[0].get_ydata() / named[0].get_ydata()[-1]
    assert np.mean((heights > 0.02) & (heights < 0.99)) > 0.8


def test_an_axis_multiplier_stays_clear_of_the_subtitle(rng):
    X = rng.normal(size=(60, 8))
    fit = bh.ols(X, 1e9 * (X.sum(axis=1) + rng.normal(size=60)))
    figure = fit.plot("added_variable")
    figure.draw_without_rendering()
    assert all(ax.yaxis.get_offset_text().get_text() and ax.texts for ax in figure.axes)
    assert drawn.collisions(figure) == []


def test_a_simulation_s_lines_and_slopes():
    study = bh.simulate(bh.Population.linear(2, [3], 2), n=12, repeats=4000)
    lines, slope = study.plot().axes
    x, truth = drawn.labelled(lines, "truth").get_data()
    assert_allclose(truth, 2 + 3 * x)
    fits = study.estimates @ [x**0, x]
    assert_allclose([line.get_ydata() for line in lines.lines[:10]], fits[:10])
    assert_allclose(drawn.labelled(lines, "average").get_ydata(), fits.mean(axis=0))
    own = np.polyval(np.polyfit(*drawn.points(lines).T, 1), x)
    assert_allclose(drawn.labelled(lines, "one fit").get_ydata(), own)
    heights, edges, _ = slope.patches[0].get_data()
    assert_allclose(heights * np.diff(edges) * 4000, np.histogram(study.estimates[:, 1], edges)[0])
    grid, density = drawn.labelled(slope, "ols in theory").get_data()
    assert_allclose(density, stats.t.pdf(grid, 11, 3, 2 / 11**0.5))
    assert stats.kstest(study.estimates[:, 1], stats.t(11, 3, 2 / 11**0.5).cdf).pvalue > 0.01


def test_a_simulation_s_bias_and_variance():
    world = bh.Population.linear(coef=[1, 0.5, 0])
    study = bh.simulate(world, n=12, repeats=50, method="ridge", lams=[0.01, 0.1, 1])
    ax, risk = panel(study, "risk"), study.risk().drop_nulls()
    for label in ("noise", "squared bias", "variance"):
        expected = risk["lam"], risk[label.replace(" ", "_")]
        assert_allclose(drawn.labelled(ax, label).get_data(), expected)
    assert_allclose(drawn.points(ax)[0], risk.sort("risk").select("lam", "risk").row(0))


def test_many_rows_are_sampled_alike_from_arrays_and_files_and_keep_the_extremes(rng, tmp_path):
    n = 300_000
    x = rng.normal(size=n)
    y = x + rng.standard_t(5, n)
    x[123_456], y[234_567] = 40, -90
    pl.DataFrame({"x": x, "y": y}).write_parquet(tmp_path / "rows.parquet", row_group_size=50_000)
    fit = bh.ols("y ~ x", tmp_path / "rows.parquet")
    shown = drawn.points(panel(fit, "line"))
    assert_allclose(shown, drawn.points(panel(bh.ols(x, y), "line")))
    assert 4000 < len(shown) < 4500
    assert (shown[:, 0].max(), shown[:, 1].min()) == (40, -90)
    assert stats.kstest(shown[:4000, 0], "norm").pvalue > 0.01
    ax = panel(fit, "qq")
    quantiles, residuals = drawn.points(ax).T
    ranks = np.searchsorted(np.sort(fit.augment()["std_residual"]), residuals - 1e-10) + 0.5
    errors = np.abs(stats.norm.cdf(quantiles) * n - ranks)
    assert max(errors[:150].max(), errors[-150:].max()) < 1e-3
    assert errors.max() < 0.03 * n
    assert ax.texts[0].get_text() == "234568"


def test_rows_on_dask_give_the_same_plots_and_findings(survey):
    import dask.dataframe as dd

    spread = dd.from_pandas(survey.to_pandas(), npartitions=3)
    for formula in ("y ~ poly(a, 2)", "y ~ a + b + shop"):
        near, far = bh.ols(formula, survey), bh.ols(formula, spread)
        assert_allclose(drawn.points(panel(far, None)), drawn.points(panel(near, None)))
        assert str(far.findings()) == str(near.findings())


def test_a_plot_draws_on_given_axes(data):
    fit, axes = bh.ols(*data[:2]), Figure().subplots(2, 3)
    assert fit.plot("diagnostics", ax=axes[:, :2]).shape == (2, 2)
    assert fit.plot(ax=axes[0, 2]) is axes[0, 2]
    assert drawn.titles(axes[0, 0].figure)[:3] == [
        "Residuals against fitted",
        "Normal Q-Q",
        "Observed against fitted",
    ]
    with pytest.raises(bh.BetahatError, match="needs 4 Matplotlib Axes"):
        fit.plot("diagnostics", ax=axes[1, 2])


def test_plots_and_reports_leave_matplotlib_s_settings_alone(data, tmp_path):
    before = dict(dict.items(matplotlib.rcParams))
    fit = bh.ols(data[0][:, 0], data[1])
    assert fit.plot()._repr_png_().startswith(b"\x89PNG")
    fit.report(tmp_path / "fit.html")
    assert dict(dict.items(matplotlib.rcParams)) == before


def test_libraries_load_only_when_they_are_needed():
    script = """
import sys, betahat as bh
fit = bh.ols([1, 2, 3, 4], [1, 3, 2, 5])
str(fit), fit._repr_html_()
assert not {"polars", "matplotlib"} & set(sys.modules)
fit.plot()
assert not {"polars", "matplotlib.pyplot"} & set(sys.modules)
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


@pytest.mark.parametrize(
    ("fitted", "kind", "message"),
    [
        (bh.ols, "line", "one predictor, and this fit has 3"),
        (bh.ols, "cv", "needs ridge or the lasso"),
        (bh.ols, "pie", "kind must be one of"),
        (bh.ridge, "leverage", "for least squares"),
        (lambda X, y: bh.ols(X, X[:, 0]), "qq", "the fit is perfect"),
        (lambda X, y: bh.ols(bh.moments(X, y)), "residuals", "needs the training rows"),
    ],
)
def test_a_plot_that_a_fit_lacks_says_why(data, fitted, kind, message):
    with pytest.raises(bh.BetahatError, match=message):
        fitted(*data[:2]).plot(kind)


def test_a_fit_without_rows_shows_what_it_can(data):
    plain, tuned = (pickle.loads(pickle.dumps(fit(*data[:2]))) for fit in (bh.ols, bh.lasso))
    assert drawn.titles(plain.plot()) == ["Coefficients"]
    assert drawn.titles(tuned.plot()) == ["Lasso cross-validation", "Lasso path"]


@pytest.mark.parametrize("method", [bh.ols, bh.ridge])
def test_data_that_has_changed_is_not_drawn(data, method):
    X, y, _ = data
    fit = method(X, y)
    y[0] += 1
    with pytest.raises(bh.BetahatError, match="has changed"):
        fit.plot("residuals")


def test_names_stay_text_and_clear_of_each_other(awkward):
    long = "a name that goes on and on, far beyond the side of any plot"
    frame = awkward.with_columns(pl.col("$y$").sin().alias(long))
    comparison = bh.compare("`$y$` ~ .", frame, folds=3)
    fit = comparison.fits["ols"]
    assert drawn.names(panel(fit, "coefficients"))[:-1] == drawn.AWKWARD
    assert set(drawn.AWKWARD) < {
        x.get_text() for x in panel(comparison.fits["ridge"], "path").texts
    }
    assert crowded(comparison) == crowded(fit) == {}


@pytest.mark.parametrize("name", ["Advertising", "Hitters", "Credit"])
def test_no_label_of_a_textbook_report_is_clipped_or_overlaps(name):
    method, response = {
        "Advertising": (bh.ols, "Sales"),
        "Hitters": (bh.lasso, "Salary"),
        "Credit": (bh.compare, "Balance"),
    }[name]
    assert crowded(method(f"{response} ~ .", shared.data(f"{name}.csv"))) == {}


def test_no_label_of_a_simulation_is_clipped_or_overlaps():
    assert crowded(bh.simulate(bh.Population.linear(), n=10, repeats=30, method="ridge")) == {}


def test_every_kind_is_documented():
    assert [kind for kind in KINDS if f'"{kind}"' not in bh.Fit.__doc__] == []
