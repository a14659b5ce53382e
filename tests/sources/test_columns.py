"""The same values give one answer, in every container and type."""

import datetime as dt
import subprocess
import sys
from decimal import Decimal
from fractions import Fraction

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import betahat as bh
from betahat.sources.keys import Keys

N = 24
GAPS = [None, np.nan, pd.NA, pd.NaT, np.float32("nan"), Decimal("NaN"), np.ma.masked]
EPOCH = dt.date(1970, 1, 1)


def gapped(values, convert=lambda value: value, gaps=GAPS):
    """Spell each None as one of the marks of a missing value, in turn."""
    return [gaps[i % len(gaps)] if x is None else convert(x) for i, x in enumerate(values)]


def masked(values, filler):
    filled = [filler if each is None else each for each in values]
    return np.ma.array(filled, mask=[each is None for each in values])


def in_any_container(values):
    yield from (values, tuple(values), gapped(values), np.fromiter(gapped(values), object))
    yield pd.Series(gapped(values, gaps=GAPS[:4]), dtype=object)
    yield pl.Series(values, dtype=pl.Object)
    arrow = pa.array(values)
    yield from (arrow, pa.chunked_array([arrow[:5], arrow[5:]]), arrow.dictionary_encode())
    yield from (pl.Series(arrow), pd.Series(pd.arrays.ArrowExtensionArray(arrow)))
    yield arrow.to_pandas()


def numbers(values):
    yield from in_any_container(values)
    floats = np.array(values, float)
    yield from (floats.astype(kind) for kind in ("f2", "f4", ">f8", np.longdouble))
    yield from (floats[:, None], masked(values, -9.0), pd.Index(floats))
    yield from (pd.array(values, "Float64"), pd.Series(pd.arrays.SparseArray(floats)))
    yield gapped(values, lambda x: np.int64(x) if x == int(x) else x)
    yield from (gapped(values, Decimal), gapped(values, Fraction))
    decimals = gapped(values, Decimal, [None])
    yield from (pa.array(decimals, kind) for kind in (pa.decimal128(9, 2), pa.decimal256(50, 30)))
    yield pl.Series(decimals, dtype=pl.Decimal(9, 2))


def words(values):
    yield from in_any_container(values)
    yield from (masked(values, "?"), pd.Categorical(values), pd.array(values, "string"))
    yield from (pl.Series(values, dtype=kind) for kind in (pl.Categorical, pl.Enum(list("abc"))))
    yield from (pa.array(values, kind) for kind in (pa.large_string(), pa.string_view()))
    yield gapped(values, np.str_)


def codes(values):
    yield from numbers(values)
    yield from (pd.Categorical(values), pd.array(values, "UInt8"), masked(values, -9))
    yield pl.Series(values, dtype=pl.Int128)
    yield pl.Series(values).cast(pl.Decimal(4, 0))


def truths(values):
    yield from in_any_container(values)
    yield from (masked(values, True), pd.array(values, "boolean"), gapped(values, np.bool_))


def dates(values):
    yield from in_any_container(values)
    yield from (np.array(values, "M8[D]"), pa.array(values, pa.date64()))
    yield gapped(values, np.datetime64)


def instants(values):
    yield from in_any_container(values)
    yield from (np.array(values, f"M8[{unit}]") for unit in ("h", "s", "ms", "ns"))
    yield pd.Series(values).dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata")
    yield pa.array(values, pa.timestamp("s", "+05:30"))
    yield gapped(values, lambda x: x if x.hour else x.date())


def durations(values):
    yield from in_any_container(values)
    yield from (np.array(values, f"m8[{unit}]") for unit in ("D", "s", "ns"))


def instant(k):
    return dt.datetime(1970, 1, 1) + dt.timedelta(hours=6 * k)


# For each kind: its term, its spellings, the value for an integer k, and the columns that k makes.
KINDS = {
    "numbers": ("x", numbers, lambda k: k / 4, lambda k: [k / 4]),
    "words": ("x", words, lambda k: "abc"[k % 3], lambda k: [k % 3 == 1, k % 3 == 2]),
    "codes": ("C(x)", codes, lambda k: 9 + k % 3, lambda k: [k % 3 == 1, k % 3 == 2]),
    "truths": ("x", truths, lambda k: k % 2 == 1, lambda k: [k % 2]),
    "dates": ("x", dates, lambda k: EPOCH + dt.timedelta(k), lambda k: [k]),
    "instants": ("x", instants, instant, lambda k: [21_600 * k]),
    "durations": ("x", durations, dt.timedelta, lambda k: [86_400 * k]),
}


def draw(seed):
    """The first value is 0, which is whole and a midnight: a type must not be judged by it."""
    rng = np.random.default_rng(seed)
    ks = [0, 1, 2, *rng.integers(12, size=N - 3).tolist()]
    for row in rng.choice(np.arange(3, N), 7, replace=False):
        ks[row] = None
    return ks, rng.normal(size=N)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.filterwarnings("ignore:.*were dropped for missing values")
@pytest.mark.filterwarnings("ignore:.*got no prediction")
def test_every_spelling_of_a_column_gives_one_fit(kind, seed):
    term, spellings, value_of, columns_of = KINDS[kind]
    ks, y = draw(seed)
    present = np.array([k is not None for k in ks])
    X = np.array([[1, *columns_of(k)] for k in ks if k is not None], float)
    expected = np.linalg.lstsq(X, y[present])[0]
    names = set()
    for column in spellings(gapped(ks, value_of, [None])):
        fit = bh.ols(f"y ~ {term}", {"y": y, "x": column})
        assert_allclose([fit.intercept, *fit.coef], expected, rtol=1e-8, err_msg=repr(column))
        assert np.array_equal(np.isfinite(fit.predict({"x": column})), present)
        names.add(tuple(fit.names))
    assert len(names) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_every_spelling_of_labels_gives_the_same_clusters(kind):
    _, spellings, value_of, _ = KINDS[kind]
    ks, y = draw(0)
    values = gapped(ks, value_of, [None])
    data = {"y": y, "x": np.arange(N) ** 2}
    numbered = np.array([np.nan if each is None else values.index(each) for each in values])
    expected = bh.ols("y ~ x", data, cluster=numbered)
    assert expected.n == N - 7
    for column in spellings(values):
        for fit in (
            bh.ols("y ~ x", data | {"firm": column}, cluster="firm"),
            bh.ols("y ~ x", data, cluster=[column]),
        ):
            assert_allclose(fit.se, expected.se, rtol=1e-10, err_msg=repr(column))


@pytest.mark.filterwarnings("ignore:.*were dropped for missing values")
@pytest.mark.filterwarnings("ignore:.*got no prediction")
def test_every_kind_of_frame_gives_one_fit(tmp_path):
    ks, y = draw(1)
    frame = pd.DataFrame(
        {"y": y, "x": np.arange(N) % 5, "g": gapped(ks, lambda k: "abc"[k % 3], [None])}
    )
    frame = frame.sort_values("y")  # its index, if taken for a column, would change the fit
    frame.to_parquet(path := tmp_path / "frame.parquet")
    expected = bh.ols("y ~ x + g", frame)
    for data in (
        frame,
        dict(frame),
        frame.to_dict("list"),
        frame.to_dict("records"),
        frame.to_records(index=False),
        pa.Table.from_pandas(frame),
        pa.Table.from_pandas(frame.rename_axis("id")),
        pa.RecordBatch.from_pandas(frame),
        pa.Table.from_pandas(frame).to_reader(5),
        path,
        pl.read_parquet(path),
        pl.scan_parquet(path),
        dd.from_pandas(frame, npartitions=3),
    ):
        fit = bh.ols("y ~ .", data)
        assert (fit.names, fit.n) == (expected.names, N - 7)
        assert_allclose(fit.coef, expected.coef, rtol=1e-12)


@pytest.mark.parametrize(
    "levels",
    [
        pd.CategoricalIndex(["low", "mid", "high"], ["low", "mid", "high"]),
        pd.CategoricalIndex([30, 20, 10], [30, 20, 10]),
        pd.period_range("2023Q4", periods=3, freq="Q"),
        pd.interval_range(0, 15, 3),
    ],
)
def test_categories_periods_and_intervals_keep_their_order(levels):
    frame = pd.DataFrame({"x": levels[[2, 0, 1, 1, 0, 2]], "y": [7.0, 1, 3, 5, 1, 9]})
    spellings = [frame, dict(frame), pa.Table.from_pandas(frame)]
    if not isinstance(levels, pd.CategoricalIndex):
        spellings.append(frame.to_dict("list"))
    for data in spellings:
        fit = bh.ols("y ~ x", data)
        assert fit.names == [f"x[T.{level}]" for level in levels[1:]]
        assert_allclose(fit.coef, [3, 7])


def test_decimals_of_any_length_are_numbers(tmp_path):
    x = [Decimal(1) / 7, *(Decimal(k) * 10**10 for k in (1, 2, 4))]
    assert_allclose(bh.ols("y ~ x", {"x": x, "y": [2 * float(v) for v in x]}).coef, [2])
    ids = pl.Series([10**20, 10**20 + 1] * 2, dtype=pl.Int128).cast(pl.Decimal(30, 0))
    pl.DataFrame({"id": ids, "y": [1, 4, 1, 4]}).write_parquet(path := tmp_path / "ids.parquet")
    for data in (path, pl.scan_parquet(path)):
        fit = bh.ols("y ~ C(id)", data)
        assert fit.names == [f"C(id)[T.{10**20 + 1}]"]
        assert_allclose(fit.coef, [3])


def test_keys_are_the_same_whatever_the_type_and_remember_their_labels():
    values = [7, 2**63, 2**63 + 2048, 7, 0]
    expected = Keys.of(np.array(values, np.uint64), "cluster")
    assert list(expected.labels().values()) == [7, 2**63, 2**63 + 2048, 0]
    for kind in (pl.UInt64, pl.Int128):
        assert Keys.of(pl.Series(values, dtype=kind), "cluster").labels() == expected.labels()
    signed = Keys.of(np.array([2048 - 2**63, 7, 0]), "cluster").labels()
    assert len(expected.labels() | signed) == 5
    for small in (np.array([7.0, -0.0, np.nan]), pl.Series([7, 0, None], dtype=pl.Int8)):
        assert expected.labels() | Keys.of(small, "cluster").labels() == expected.labels()
    days = np.array(["2020-01-01", "2021-06-30"], "M8[D]")
    assert Keys.of(days, "day").labels() == Keys.of(days.astype("M8[us]"), "day").labels()
    parts = [pl.Series(["b", "a", None]), pd.Series(["c", "a"], dtype="category")]
    first, second = (Keys.of(part, "group").labels() for part in parts)
    assert list((first | second).values()) == ["b", "a", "c"]


@pytest.mark.parametrize("gap", [None, np.nan])
@pytest.mark.filterwarnings("ignore:.*were dropped for missing values")
def test_dask_partitions_may_differ_in_type(rng, gap):
    def part(firms, words, shops):
        columns = {"x": rng.normal(size=6), "y": rng.normal(size=6), "firm": firms * 2}
        return pd.DataFrame(columns | {"g": words * 2, "shop": pd.Categorical(shops * 3)})

    parts = [
        part([1, 2, 3], [gap] * 3, ["s", "t"]),
        part([1, 2, 3], ["a", "b", "a"], ["s", "t"]),
        part([1.0, np.nan, 3.0], ["b", "b", "a"], ["r", "t"]),
        part([4, 2, 1], ["b", "a", "a"], ["r", "s"]),
    ]
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_delayed(list(map(dask.delayed, parts)), parts[1][:0], verify_meta=False)
    whole = pd.concat(parts, ignore_index=True)
    found, expected = (bh.ols("y ~ x + g + shop", x, cluster="firm") for x in (frame, whole))
    assert found.names == expected.names
    assert_allclose(found.se, expected.se, rtol=1e-10)
    assert_allclose(found.augment()["residual"], expected.augment()["residual"], rtol=1e-10)
    assert_allclose(found.bootstrap(20).se, expected.bootstrap(20).se, rtol=1e-8)


def test_a_row_of_a_pandas_frame_is_predicted(survey):
    frame = survey.to_pandas()
    for fit in (bh.ols("y ~ a + g", frame), bh.ols(frame[["a", "b"]], frame["y"])):
        assert_allclose(fit.predict(frame.iloc[3]), fit.predict(frame)[3:4])
    line = bh.ols("y ~ a", frame)
    assert_allclose(line.predict(frame["a"]), line.predict(frame))


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([[1], [2], [3]], "one number, text or date"),
        ({1, 2, 3}, "a set has no order"),
        ([1j, 2j, 3j], "one number, text or date"),
        (np.ones((3, 2)), "one number, text or date"),
        ([1, 2], "'y' has 3 values, but 'x' has 2"),
        ([1, 2, "n/a"], "'n/a' among numbers"),
    ],
)
def test_a_column_that_cannot_be_used_is_named(column, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.ols("y ~ x", {"y": [1, 2, 4], "x": column})


def test_arrow_is_loaded_only_for_a_column_that_needs_it():
    code = (
        "import sys, betahat as bh; x = [1, 2, 4, 8.0]; bh.ols(x, x[::-1], cluster=list('abab'));"
        "print('polars' in sys.modules); bh.ols('y ~ x + g', dict(x=x, y=x[::-1], g=list('abab')));"
        "print('pyarrow' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False"] * 2
