"""The same answers from memory, files, lazy queries, a Dask cluster and a device."""

import json
import subprocess
import sys
import threading

import array_api_strict as xp
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import betahat as bh
from tests.exact import estimates

FORMULA = "y ~ poly(a, 2) + b * g + shop"


@pytest.fixture(scope="module")
def frame():
    """Long enough for several batches; one level appears only in the last rows."""
    rng, n = np.random.default_rng(5), 230_000
    columns = {name: rng.normal(size=n).round(4) for name in "ab"}
    columns["y"] = (columns["a"] + 2 * columns["b"] + rng.normal(size=n)).round(4)
    columns |= {
        "g": rng.choice(["m", "n"], n),
        "shop": rng.integers(15, size=n),
        "firm": rng.integers(900, size=n),
    }
    columns["g"][-40:] = "a"
    frame = pl.DataFrame(columns).with_columns(
        shop="s" + pl.col("shop").cast(str), w=pl.col("firm") % 3
    )
    return frame.with_columns(frame["b"].clone().scatter([5, 150_000], None))


@pytest.fixture(scope="module")
def folder(frame, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    frame.write_csv(folder / "all.csv")
    for i, part in enumerate(frame.iter_slices(60_001)):
        part.write_parquet(folder / f"{i}.parquet")
    return folder


@pytest.fixture(scope="module")
def cluster():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster):
        yield cluster


def answers(data):
    fits = [
        bh.ols(FORMULA, data, **options)
        for options in (
            {"vcov": "HC3", "weights": "w"},
            {"vcov": "HAC"},
            {"cluster": ["firm", "shop"]},
        )
    ]
    tuned = [method(FORMULA, data, lams=[0.1, 0.001]) for method in (bh.lasso, bh.ridge)]
    return np.concatenate(
        [*(np.r_[fit.coef, fit.se] for fit in fits), *(fit.cv.mean for fit in tuned)]
    )


@pytest.fixture(scope="module")
def in_memory(frame):
    return answers(frame)


def test_streamed_files_and_queries(folder, in_memory, monkeypatch):
    monkeypatch.setattr(bh.File, "fits_in_memory", False)
    for data in (folder / "all.csv", folder / "*.parquet", pl.scan_parquet(folder / "*.parquet")):
        assert_allclose(answers(data), in_memory, rtol=1e-10)


def test_compare_and_rows_from_a_stream(frame, folder):
    query = pl.scan_parquet(folder / "*.parquet")
    assert_allclose(
        *(bh.compare("y ~ a + g", x, folds=3).table()["mse"] for x in (query, frame)), rtol=1e-10
    )
    assert_allclose(
        *(bh.ols("y ~ b + g", x).augment()["leverage"] for x in (query, frame)), rtol=1e-10
    )


def test_a_dask_frame(cluster, folder, in_memory):
    assert_allclose(answers(dd.read_parquet(folder / "*.parquet")), in_memory, rtol=1e-10)


def test_a_dask_array(cluster, rng):
    X, y, labels = rng.normal(size=(900, 3)), rng.normal(size=900), rng.integers(30, size=900)
    chunked = da.from_array(X, (250, 2)), da.from_array(y, 400)
    found, expected = (bh.ols(*x, weights=labels % 3, cluster=labels) for x in (chunked, (X, y)))
    assert_allclose([found.coef, found.se], [expected.coef, expected.se], rtol=1e-10)
    assert_allclose(found.predict(chunked[0]), expected.predict(X))
    assert_allclose(bh.lasso(*chunked).cv.mean, bh.lasso(X, y).cv.mean, rtol=1e-10)
    X[700, 1] = np.nan
    with pytest.raises(bh.BetahatError, match="'x2' is NaN in row 701"):
        bh.ols(da.from_array(X, 250), y)


def test_the_command_line_uses_a_scheduler(cluster, frame, folder):
    command = [
        "fit",
        folder / "*.parquet",
        "y ~ a + g",
        "--json",
        "--scheduler",
        cluster.scheduler_address,
    ]
    with distributed.get_task_stream() as stream:
        printed = subprocess.check_output([sys.executable, "-m", "betahat", *command])
    assert sum("visit" in str(task["key"]) for task in stream.data) == 4
    assert_allclose(
        [x["estimate"] for x in json.loads(printed)["terms"]], estimates(bh.ols("y ~ a + g", frame))
    )


def test_a_fit_survives_the_loss_of_a_worker(cluster, frame, folder):
    def wait_in_the_main_pass(part, partition_info=None):
        """The last part is read only by that pass; it holds the fit open until a worker is gone."""
        if partition_info and partition_info["number"] == 3:
            distributed.Event("reached").set()
            distributed.Event("closed").wait(60)
        return part

    def close_a_worker():
        distributed.Event("reached").wait(60)
        cluster.sync(next(iter(cluster.workers.values())).close, timeout=1)
        distributed.Event("closed").set()

    closer = threading.Thread(target=close_a_worker)
    closer.start()
    data = dd.read_parquet(folder / "*.parquet").map_partitions(wait_in_the_main_pass)
    fit = bh.ols("y ~ a + g", data)
    closer.join()
    assert len(distributed.get_client().nthreads()) == 1
    assert_allclose(estimates(fit), estimates(bh.ols("y ~ a + g", frame)), rtol=1e-10)


@pytest.mark.parametrize("shape", [(50, 3), (5000, 30)])
def test_arrays_on_a_device(rng, shape):
    X, y, w = rng.normal(size=shape), rng.normal(size=shape[0]), rng.integers(3, size=shape[0])
    X[:, 1] += 1e9
    there = [xp.asarray(each, device=xp.Device("device1")) for each in (X, y, w)]
    found, expected = (bh.ols(a, b, weights=c, vcov="HC1") for a, b, c in (there, (X, y, w)))
    assert_allclose([found.coef, found.se], [expected.coef, expected.se], rtol=1e-10)
    assert_allclose(found.predict(there[0]), expected.predict(X), atol=1e-6)
    assert_allclose(bh.lasso(*there[:2]).cv.mean, bh.lasso(X, y).cv.mean, rtol=1e-10)
    exact, on_host = (
        bh.moments(a, b, weights=c).record.moments.cross for a, b, c in (there, (X, y, w))
    )
    assert np.abs((exact - on_host).sum(axis=0)).max() < 1e-26 * shape[0]


def test_moments_add_with_levels_and_columns_matched_by_name(survey):
    parts = survey.sort("g", descending=True).iter_slices(90)
    pooled = sum(bh.moments("y ~ a * g + shop", part, weights="w") for part in parts)
    for method, options in (
        (bh.ols, {}),
        (bh.ols, {"intercept": False}),
        (bh.ridge, {"lam": 0.1}),
        (bh.lasso, {"lam": 0.1}),
    ):
        found, expected = (
            method(pooled, **options),
            method("y ~ a * g + shop", survey, weights="w", **options),
        )
        assert found.names == expected.names
        assert_allclose(found.predict(survey), expected.predict(survey), rtol=1e-12)
    swapped = bh.moments(survey[:99, ["a", "b"]], survey["y"][:99]) + bh.moments(
        survey[99:, ["b", "a"]], survey["y"][99:]
    )
    assert_allclose(bh.ols(swapped).se, bh.ols("y ~ a + b", survey).se, rtol=1e-14)


def test_what_moments_cannot_do_is_refused(survey):
    moments = bh.moments("y ~ scale(a)", survey)
    for action, message in (
        (lambda: moments + bh.moments("y ~ b", survey), "different formulas"),
        (lambda: moments + bh.moments("y ~ scale(a)", survey[:50]), "learnt from each part"),
        (lambda: bh.lasso(moments), "Give lam"),
        (lambda: bh.ols(moments, vcov="HC1"), "training rows"),
    ):
        with pytest.raises(bh.BetahatError, match=message):
            action()
