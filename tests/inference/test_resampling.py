import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import betahat as bh
from benchmarks import coverage
from tests.exact import estimates, std_errors


@pytest.mark.parametrize("formula", ["y ~ a + b", "y ~ a + shop"])
@pytest.mark.parametrize(
    ("options", "same"),
    [
        ({"kind": "pairs"}, {"vcov": "HC2"}),
        ({"kind": "residual"}, {}),
        ({"kind": "wild"}, {"vcov": "HC2"}),
        ({"kind": "wild", "cluster": "firm"}, {"cluster": "firm"}),
        ({"kind": "pairs", "cluster": "firm"}, {"cluster": "firm"}),
    ],
    ids=str,
)
def test_each_bootstrap_estimates_its_covariance(survey, formula, options, same):
    found = bh.ols(formula, survey, weights="w").bootstrap(600, **options)
    assert_allclose(found.se, std_errors(bh.ols(formula, survey, weights="w", **same)), rtol=0.17)


def test_a_resample_is_a_fit_to_resampled_rows():
    x, y = np.array([0.0, 1, 3]), np.array([1.0, 0, 5])
    slopes = bh.ols(x, y).bootstrap(300).samples[:, 1]
    assert set(slopes[~np.isnan(slopes)].round(9)) == {-1, 2.5, round(4 / 3, 9), 1.5}
    assert np.isnan(slopes).mean() == pytest.approx(1 / 9, abs=0.05)


def test_the_bootstrap_repeats_for_a_seed_and_follows_the_fits_clusters(survey):
    fit = bh.ols("y ~ a", survey, cluster="firm")
    assert_array_equal(
        fit.bootstrap(50, seed=3).samples, fit.bootstrap(50, cluster="firm", seed=3).samples
    )
    assert not np.allclose(fit.bootstrap(50, seed=3).samples, fit.bootstrap(50).samples)
    with pytest.raises(bh.BetahatError, match="between clusters"):
        fit.bootstrap(kind="residual")


def test_a_file_can_be_resampled_by_a_column_that_the_fit_did_not_read(survey, tmp_path):
    survey.write_csv(tmp_path / "s.csv")
    found, expected = (
        bh.ols("y ~ a", x).bootstrap(20, cluster="shop") for x in (tmp_path / "s.csv", survey)
    )
    assert_allclose(found.samples, expected.samples)


@pytest.mark.parametrize("kind", ["pairs", "residual", "wild"])
def test_the_lasso_bootstrap_counts_selections(survey, kind):
    selected = bh.lasso("y ~ a + c", survey, lam=0.2).bootstrap(60, kind=kind).table()["selected"]
    assert selected[1] == 1
    assert selected[2] < 0.4


def test_debiasing_tall_data_is_least_squares(survey):
    for formula in ("y ~ a + g", "y ~ g:h"):
        found, expected = bh.lasso(formula, survey, lam=0.3).debias(), bh.ols(formula, survey)
        assert found.names == expected.names
        assert_allclose(found.table()[:, 1:], expected.table()[1:, 1:], rtol=1e-9)


def test_debiasing_wide_data_finds_the_signal(rng):
    X = rng.normal(size=(80, 200))
    fit = bh.lasso(pl.DataFrame(X), X[:, 0] + rng.normal(size=80) / 2, lam=0.4)
    table = fit.debias().table()
    assert estimates(fit)[1] < table["conf_low"][0] < 1 < table["conf_high"][0]
    assert_allclose(fit.debias(["column_7"]).se, table["std_error"][7])


def test_a_penalised_interval_is_a_quantile_of_held_out_residuals(survey):
    frame = survey.with_columns(fold=pl.col("firm") % 3)
    fit = bh.ridge("y ~ a + b", frame, lam=0.1, folds="fold")
    sizes = []
    for (k,), held in frame.group_by("fold"):
        other = bh.ridge("y ~ a + b", frame.filter(pl.col("fold") != k), lam=0.1)
        sizes += list(abs(held["y"] - other.predict(held)))
    row = fit.interval(frame[0], level=0.9).row(0, named=True)
    assert 1 <= (row["high"] - row["fit"]) / sorted(sizes)[360] < 1.003
    with pytest.raises(bh.BetahatError, match="at least 999 training rows"):
        fit.interval(frame, level=0.999)
    with pytest.raises(bh.BetahatError, match="no confidence interval"):
        fit.interval(frame, "confidence")


@pytest.mark.parametrize("name", coverage.STUDIES)
def test_intervals_cover_where_their_assumptions_hold(name):
    assert 0.93 <= coverage.coverage(name) <= 0.97


def test_the_debiased_lasso_rarely_rejects_on_pure_noise():
    assert coverage.false_rejections() <= 0.07
