"""Frames in many blocks, files that are streamed, and Dask all give one fit."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import betahat as bh
from betahat.sources import level_totals, tables
from tests.panels.dummies import panel

FORMULA = "y ~ x1 + x2 + fixed + kind | a + b + g:c"
OPTIONS = {"weights": "w", "cluster": "g"}


@pytest.fixture(scope="module")
def data():
    """It has gaps, weights of 0, singletons, an aliased column and levels that come late."""
    rows = pl.DataFrame(panel("disconnected", 2, n=3000, levels=(900, 80, 3)))
    number = pl.int_range(pl.len())
    return rows.with_columns(
        fixed=pl.col("x1") + pl.col("b") / 7,
        kind=pl.format("k{}", (number * 7919) % (2 + number // 1000)),
        a=pl.when(number % 97 > 0).then(pl.format("a worker with a long name {}", "a")),
        g=pl.col("g") // 10,
        x2=pl.when(number % 89 > 0).then("x2"),
        w=pl.col("w") * (number % 83 > 0),
    )


def assert_same(fit, expected):
    assert fit.singletons == expected.singletons > 0
    assert (fit.n, fit.df_resid, fit.aliased) == (expected.n, expected.df_resid, ["fixed"])
    assert_allclose([fit.coef, fit.se], [expected.coef, expected.se], rtol=1e-10)
    assert_allclose(fit.residuals, expected.residuals, atol=1e-9)
    assert fit.absorbed()["level"].equals(expected.absorbed()["level"])
    assert_allclose(fit.r2, expected.r2)


def in_parts(data, folder, suffix):
    for number, part in enumerate(data.iter_slices(700)):
        getattr(part, f"write_{suffix}")(folder / f"part{number}.{suffix}")
    return str(folder / f"part*.{suffix}")


def test_a_frame_in_many_blocks(data, monkeypatch):
    expected = bh.ols(FORMULA, data, **OPTIONS)
    monkeypatch.setattr(tables, "BLOCK_VALUES", 1)
    monkeypatch.setattr(tables, "_FEWEST_BATCH_ROWS", 300)
    assert_same(bh.ols(FORMULA, data.to_pandas(), **OPTIONS), expected)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_streamed_files(data, suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(bh.File, "fits_in_memory", False)
    monkeypatch.setattr(level_totals, "_UNPOOLED_CELLS", 500)
    fit = bh.ols(FORMULA, in_parts(data, tmp_path, suffix), **OPTIONS)
    assert fit.record.rows.source.traits.rows_in_memory is None
    assert_same(fit, bh.ols(FORMULA, data, **OPTIONS))
    with pytest.raises(bh.BetahatError, match="HC3 needs each row's leverage"):
        bh.ols(FORMULA, in_parts(data, tmp_path, suffix), vcov="HC3")


def test_a_query_and_its_folds(data):
    for options in ({"lam": 0.1}, {"folds": 3, "lams": [1, 0.01]}):
        found, expected = (bh.ridge(FORMULA, each, **options) for each in (data.lazy(), data))
        assert_allclose(found.coef, expected.coef, rtol=1e-8)
    assert_allclose(found.cv.mean, expected.cv.mean, rtol=1e-8)
    one_effect = [bh.ols("y ~ x1 | a", each, vcov="HC3").se for each in (data.lazy(), data)]
    assert_allclose(*one_effect)


def test_dask(data):
    dataframe, dask = pytest.importorskip("dask.dataframe"), pytest.importorskip("dask")
    with dask.config.set(scheduler="synchronous"):
        fit = bh.ols(FORMULA, dataframe.from_pandas(data.to_pandas(), npartitions=5), **OPTIONS)
        assert_same(fit, bh.ols(FORMULA, data, **OPTIONS))


def test_a_file_that_changes_is_refused(data, tmp_path, monkeypatch):
    monkeypatch.setattr(bh.File, "fits_in_memory", False)
    fit = bh.ols(FORMULA, in_parts(data, tmp_path, "parquet"))
    in_parts(data.with_columns(pl.col("b").reverse()), tmp_path, "parquet")
    with pytest.raises(bh.BetahatError, match="changed"):
        fit.augment()


def test_groups_and_several_responses(data):
    fits = bh.ols("cbind(y, x2) ~ x1 | a + b", data)
    assert_allclose(fits["x2"].coef, bh.ols("x2 ~ x1 | a + b", data).coef)
    fits = bh.ols("y ~ x1 | a", data, by="c")
    assert_allclose(fits[1].se, bh.ols("y ~ x1 | a", data.filter(c=1)).se)
    assert_allclose(fits[1].se, bh.ols("y ~ x1 | a", data, where="c == 1").se)


def test_memory_stays_under_the_input():
    rng, n = np.random.default_rng(0), 1_000_000
    labels = {"a": rng.integers(n // 10, size=n), "b": rng.integers(5000, size=n)}
    data = pl.DataFrame({name: rng.normal(size=n) for name in ("y", "x1", "x2", "x3")} | labels)
    bh.ols("y ~ x1 + x2 + x3 | a + b", data.head(30_000), cluster="a")  # loads the kernels
    tracemalloc.start()
    bh.ols("y ~ x1 + x2 + x3 | a + b", data, cluster="a")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data.estimated_size()
