import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import betahat as bh
from tests.views import drawn

CURVED = "y ~ ns(b, df=3) * h + a + g"


def test_each_level_has_its_curve_band_and_partial_residuals(survey):
    fit = bh.ols(CURVED, survey, vcov="HC3")
    (ax,) = fit.plot("effect", term="b").axes
    for i, level in enumerate(["no", "yes"]):
        own = (survey["h"] == level).to_numpy()
        b = survey["b"].to_numpy()[own]
        grid, curve = drawn.labelled(ax, f"h = {level}").get_data()
        assert (grid[0], grid[-1]) == (b.min(), b.max())
        expected = fit.means("b", at={"b": grid, "h": level})
        assert_allclose(curve, expected["estimate"])
        cloud, band = ax.collections[2 * i : 2 * i + 2]
        assert_allclose(drawn.band(band)[1:], [expected["conf_low"], expected["conf_high"]])
        at_rows = fit.means("b", at={"b": b, "h": level})["estimate"].to_numpy()
        assert_allclose(cloud.get_offsets().T, [b, at_rows + fit.residuals[own]])
    assert len(fit.plot("effect", term="ns(b,df=3)", bands=False).axes[0].collections) == 2


def test_a_factor_is_drawn_as_its_means(survey):
    fit = bh.ols(CURVED, survey)
    (ax,), expected = fit.plot("effect", term="g").axes, fit.means("g")
    assert drawn.names(ax) == expected["g"].to_list()
    assert_allclose(drawn.points(ax)[-3:, 0], expected["estimate"])
    assert_allclose(drawn.segments(ax)[:, :, 0], expected.select("conf_low", "conf_high"))


def test_a_curved_fit_draws_effects_by_default_and_in_its_report(survey, tmp_path):
    fit = bh.ols(CURVED, survey)
    figure = fit.plot()
    assert drawn.titles(figure)[1:] == [f"Effect: {name}" for name in "bhag"]
    assert not drawn.collisions(figure)
    fit.report(tmp_path / "fit.html")
    assert sum("Effect: " in svg for svg in drawn.svgs((tmp_path / "fit.html").read_text())) == 4
    assert not any("Effect" in title for title in drawn.titles(bh.ols("y ~ a + g", survey).plot()))


def test_absorbed_effects_leave_only_changes(survey):
    fit = bh.ols("y ~ log(b) + a | firm", survey)
    (ax,) = fit.plot("effect", term="b").axes
    grid, curve = ax.lines[0].get_data()
    assert ax.get_ylabel() == "change in y"
    assert_allclose(curve, fit["log(b)"].estimate * np.log(grid / grid[curve == 0]))


def test_penalised_fits_and_arrays_have_effects_too(survey):
    fit = bh.lasso(survey.select("a", "b").to_numpy(), survey["y"].to_numpy(), lam=0.01)
    ax = fit.plot("effect").axes[0]
    grid, curve = ax.lines[0].get_data()
    assert_allclose(curve, fit.predict(np.column_stack((grid, np.full(200, survey["b"].mean())))))
    assert len(ax.collections) == 1


def test_many_rows_are_sampled_and_the_curve_spans_them_all(rng):
    x, z = rng.normal(size=(2, 20_000))
    (ax,) = bh.ols("y ~ bs(x, 5) + z", {"x": x, "z": z, "y": x * x}).plot("effect", term="x").axes
    assert len(drawn.points(ax)) == 4000
    assert_allclose(ax.lines[0].get_xdata()[[0, -1]], [x.min(), x.max()])


def test_what_cannot_be_drawn_says_why(survey):
    fit = bh.ols("y ~ a + twice + C(firm):h", survey.with_columns(twice=2 * pl.col("a")))
    for term, message in [("a", "cannot tell the effect of 'a'"), ("aa", "Did you mean 'a'")]:
        with pytest.raises(bh.BetahatError, match=message):
            fit.plot("effect", term=term)
