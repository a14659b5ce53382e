"""Splitters, pairs of rows and time order, against fits made by hand on each training set."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    PredefinedSplit,
    ShuffleSplit,
    TimeSeriesSplit,
)

import betahat as bh

LAMS = [0.5, 0.1, 0.01]
SPLITTERS = [
    KFold(4),
    TimeSeriesSplit(3, gap=2),
    ShuffleSplit(3, test_size=0.3, random_state=0),
    PredefinedSplit(np.arange(60) % 4 - 1),
]


def drifting(rng, n=60, p=3):
    X = rng.normal(size=(n, p))
    return X, X[:, 0] + np.linspace(0, 4, n) + rng.normal(size=n)


def residuals_by_hand(method, X, y, pairs, lam):
    return np.concatenate(
        [y[test] - method(X[train], y[train], lam=lam).predict(X[test]) for train, test in pairs]
    )


@pytest.mark.parametrize("splitter", SPLITTERS, ids=lambda each: type(each).__name__)
@pytest.mark.parametrize("method", [bh.ridge, bh.lasso])
@pytest.mark.parametrize("p", [3, 400])
def test_a_splitter_and_its_pairs_give_the_curve_of_separate_fits(method, splitter, p, rng):
    X, y = drifting(rng, p=p)
    pairs = list(splitter.split(X))
    expected = [np.mean(residuals_by_hand(method, X, y, pairs, lam) ** 2) for lam in LAMS]
    for folds in (splitter, pairs, iter(pairs)):
        assert_allclose(method(X, y, lams=LAMS, folds=folds).cv.mean, expected, rtol=1e-5)


@pytest.mark.parametrize(("folds", "count"), [("time", 5), ("time:3", 3)])
def test_time_order_is_expanding_windows_of_the_usable_rows(folds, count, rng, tmp_path):
    X, y = drifting(rng, 100)
    frame = pl.DataFrame(X, ["a", "b", "c"]).with_columns(y=y, year=np.arange(100))
    frame = frame.with_columns(pl.when(pl.col("year") % 17 > 0).then("a"))
    frame.write_csv(tmp_path / "rows.csv")
    kept = frame.drop_nulls().filter(pl.col("year") > 30)
    expected = bh.lasso(kept[:, :3], kept["y"], lams=LAMS, folds=TimeSeriesSplit(count))
    for data in (frame, frame.lazy(), tmp_path / "rows.csv"):
        fit = bh.lasso("y ~ a + b + c", data, lams=LAMS, folds=folds, where="year > 30")
        assert_allclose(fit.cv.mean, expected.cv.mean, rtol=1e-7)
        assert f"time-ordered {count}-fold" in str(fit)


@pytest.mark.parametrize("lam", [None, 0.1])
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_intervals_come_from_the_users_splits_and_survive_saving(lam, kind, rng, tmp_path):
    X, y = drifting(rng, 120)
    fit = bh.lasso(kind(X), y, lam=lam, folds="time")
    sizes = np.sort(abs(residuals_by_hand(bh.lasso, X, y, TimeSeriesSplit().split(X), fit.lam)))
    fit.save(tmp_path / "model.json")
    for each in (fit, bh.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        bounds = each.interval(X[:1], level=0.9)
        assert_allclose((bounds["high"] - bounds["low"]) / 2, sizes[90], rtol=4e-3)
        assert lam or "time-ordered 5-fold" in str(each)


def test_one_split_has_no_standard_error(rng, tmp_path):
    X, y = drifting(rng)
    fit = bh.lasso(X, y, folds=[(range(40), range(40, 60))], rule="1se")
    fit.save(tmp_path / "model.json")
    fit.report(tmp_path / "page.html")
    assert np.isnan(bh.load(tmp_path / "model.json").cv.se).all()
    assert fit.lam == fit.cv.lam_min


@pytest.mark.parametrize("name", ["time", "loo"])
def test_a_column_keeps_its_name(name, rng):
    X, y = drifting(rng)
    labels = np.arange(60) % 3
    frame = pl.DataFrame(X).with_columns(pl.Series(name, labels), y=y)
    assert_allclose(
        bh.lasso("y ~ .", frame, folds=name).cv.mean, bh.lasso(X, y, folds=labels).cv.mean
    )


def test_a_time_column_of_many_values_is_warned_of(rng):
    X, y = drifting(rng)
    frame = pl.DataFrame({"x": X[:, 0], "y": y, "time": np.arange(60)})
    with pytest.warns(UserWarning, match="time:5"):
        bh.lasso("y ~ x", frame, folds="time")
    assert bh.lasso("y ~ x", frame, folds="time:5").cv.in_time_order


def test_leave_one_out(rng):
    X, y = drifting(rng, 30)
    assert bh.ridge(X, y, folds="loo").lam == bh.ridge(X, y).lam
    by_label = bh.lasso(X, y, folds=np.arange(30))
    assert_allclose(bh.lasso(X, y, folds="loo").cv.mean, by_label.cv.mean)


def test_groups_and_responses_are_each_cut_in_time(rng):
    X, y = drifting(rng, 120)
    group = np.arange(120) % 2
    for lam in (None, 0.1):
        alone = bh.lasso(X[1::2], y[1::2], lam=lam, folds="time")
        member = bh.lasso(X, y, lam=lam, by=group, folds="time")[1]
        assert_allclose(member.interval(X[:2]), alone.interval(X[:2]))
    both = bh.ridge(X, np.column_stack((y, -y)), folds="time")
    assert_allclose(both["y1"].interval(X[:2]), bh.ridge(X, y, folds="time").interval(X[:2]))


def test_subsets_take_a_splitter(rng):
    X, y = drifting(rng)
    pairs = list(TimeSeriesSplit().split(X))
    errors = [bh.ols(X[train], y[train]).predict(X[test]) - y[test] for train, test in pairs]
    for folds in ("time", TimeSeriesSplit(), pairs):
        assert_allclose(bh.subsets(X, y, folds=folds).table()["cv"][-1], np.mean(np.square(errors)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": GroupKFold(3)}, "pass its pairs"),
        ({"folds": [([1, 2], [60])]}, "counted from 0"),
        ({"folds": [([0, 1], [])]}, "no test row"),
        ({"folds": iter([])}, "no splits"),
        ({"folds": "time:60"}, "need more than 60 rows"),
        ({"folds": "time:1"}, "at least 2"),
        ({"folds": [([0, 1], [2])], "by": np.arange(60) % 2}, "cannot be pairs"),
    ],
)
def test_bad_folds_are_refused(options, message, rng):
    with pytest.raises(bh.BetahatError, match=message):
        bh.lasso(*drifting(rng), **options)
