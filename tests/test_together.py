"""Features in combination, against textbook formulas on rows that the test filters and fills."""

import itertools
import pickle
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline

import betahat as bh

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CURVES = {
    "line": "x",
    "spline": "bs(x, knots=[5], degree=2, Boundary.knots=[0, 10])",
    "steps": "cut(x, [0, 4, 7, 10])",
}
COVARIANCES = {
    "classical": {},
    "HC1": {"vcov": "HC1"},
    "HAC": {"vcov": "HAC", "lags": 2},
    "clustered": {"cluster": "town"},
    "CR2": {"cluster": "town", "vcov": "CR2"},
    "CR3": {"cluster": "town", "vcov": "CR3"},
    "DK": {"vcov": "DK", "time": "month", "lags": 1},
}
CHOICES = {
    "curve": list(CURVES),
    "effects": [(), ("firm",), ("firm", "year")],
    "impute": [False, True],
    "where": ["all", "condition", "mask"],
    "by": [False, True],
    "cbind": [False, True],
    "weighted": [False, True],
    "covariance": list(COVARIANCES),
    "source": ["frame", "csv", "stream", "dask"],
}
Case = NamedTuple("Case", [(name, object) for name in CHOICES])


def pairs_in(case):
    return set(itertools.combinations(enumerate(case), 2))


def cases_with_every_pair():
    every = [Case(*values) for values in itertools.product(*CHOICES.values())]
    rng, chosen = np.random.default_rng(18), []
    candidates = {every[i]: pairs_in(every[i]) for i in rng.choice(len(every), 600, replace=False)}
    unmet = set().union(*candidates.values())
    while unmet:
        chosen.append(max(candidates, key=lambda case: len(candidates[case] & unmet)))
        unmet -= candidates[chosen[-1]]
    return chosen


CASES = cases_with_every_pair()


@pytest.fixture
def data(rng):
    """Gaps in most columns, two singletons, and a level that only the unchosen rows have."""
    n = 260
    x, z, chosen = rng.uniform(1, 9, n), rng.normal(size=n), rng.random(n) > 0.2
    kind = np.where(chosen | (rng.random(n) < 0.5), rng.choice(["a", "b", "c"], n), "d")
    firm = np.concatenate(([50, 51], rng.integers(0, 5, n - 2)))
    y = np.exp(np.sin(x) + 0.3 * z + 0.1 * (firm % 7) + (kind == "b") + rng.normal(0, 0.3, n))
    part = rng.choice(["p", "q"], n)

    def with_gaps(values, among=True):
        return pl.Series(values).scatter(np.flatnonzero((rng.random(n) < 0.06) & among), None)

    return pl.DataFrame(
        {
            "y": with_gaps(y),
            "other": with_gaps(y + rng.random(n)),
            "x": x,
            "z": with_gaps(z),
            "v": with_gaps(rng.normal(size=n), among=part == "p"),
            "kind": with_gaps(kind),
            "firm": firm,
            "year": rng.integers(2000, 2003, n),
            "month": rng.integers(1, 10, n),
            "town": rng.integers(0, 11, n),
            "part": part,
            "chosen": chosen.astype(int),
            "w": np.where(rng.random(n) < 0.02, 0, rng.uniform(0.5, 2, n)),
        }
    )


@pytest.fixture
def opened(data, tmp_path, monkeypatch):
    """Return a function that gives the data as a kind of source."""

    def open_as(source):
        if source == "frame":
            return data
        if source == "dask":
            frames = pytest.importorskip("dask.dataframe")
            return frames.from_pandas(data.to_pandas(), npartitions=2)
        if source == "stream":
            monkeypatch.setattr(bh.File, "fits_in_memory", False)
        data.write_csv(tmp_path / "data.csv")
        return tmp_path / "data.csv"

    return open_as


def formula_of(case):
    response = "cbind(other, log(y))" if case.cbind else "log(y)"
    effects = f" | {' + '.join(case.effects)}" if case.effects else ""
    return f"{response} ~ z + v + {CURVES[case.curve]} + kind{effects}"


def options_of(case, data):
    where = {"all": None, "condition": "chosen == 1", "mask": data["chosen"].to_numpy() == 1}
    return {
        "impute": case.impute,
        "where": where[case.where],
        "by": "part" if case.by else None,
        "weights": "w" if case.weighted else None,
    }


def member_of(result, case):
    if case.by and case.cbind:
        return result["q", "log(y)"]
    if case.by or case.cbind:
        return result["q" if case.by else "log(y)"]
    return result


def usable_rows(case, data):
    rows = data.drop_nulls("y" if case.impute else ["y", "z", "v", "kind"])
    if case.where != "all":
        rows = rows.filter(chosen=1)
    if case.by:
        rows = rows.filter(part="q")
    return rows.filter(pl.col("w") > 0) if case.weighted else rows


def dummies(labels):
    return (labels[:, None] == np.unique(labels)[1:]).astype(float)


def textbook_problem(case, data):
    """Return the rows that are fitted, and X, with z first and the effects as dummies."""
    rows = usable_rows(case, data)
    means = {name: rows[name].mean() for name in ("z", "v")}
    if case.effects:
        rows = rows.filter(pl.len().over("firm") > 1)
    x = rows["x"].to_numpy()
    curves = {
        "line": x,
        "spline": BSpline.design_matrix(x, [0, 0, 0, 5, 10, 10, 10], 2).toarray()[:, 1:],
        "steps": dummies(np.digitize(x, [4, 7])),
    }
    columns = [rows[name].fill_null(mean).to_numpy() for name, mean in means.items()]
    columns += [rows[name].is_null().to_numpy() for name in means if rows[name].null_count()]
    columns += [np.ones(len(x)), curves[case.curve]]
    factors = [rows["kind"].fill_null("gap"), *(rows[name] for name in case.effects)]
    return rows, np.column_stack([*columns, *(dummies(each.to_numpy()) for each in factors)])


def newey_west(scores, lags):
    total = scores @ scores
    for lag in range(1, lags + 1):
        total += 2 * (1 - lag / (lags + 1)) * (scores[lag:] @ scores[:-lag])
    return total


def textbook_variance(covariance, X, e, w, rows):
    """Return the variance of the first slope, given the residuals e."""
    (n, k), influence = X.shape, np.linalg.solve(X.T * w @ X, X.T * w)
    scores, towns = influence[0] * e, np.unique(rows["town"], return_inverse=True)[1]
    G = towns.max() + 1
    if covariance == "classical":
        return w @ e**2 / (n - k) * (influence[0] ** 2 / w).sum()
    if covariance == "HC1":
        return scores @ scores * n / (n - k)
    if covariance == "HAC":
        return newey_west(scores, 2)
    if covariance == "DK":
        sums = np.bincount(np.unique(rows["month"], return_inverse=True)[1], scores)
        return newey_west(sums, 1) * len(sums) / (len(sums) - 1) * (n - 1) / (n - k)
    if covariance == "clustered":
        return (np.bincount(towns, scores) ** 2).sum() * G / (G - 1) * (n - 1) / (n - k)
    residual_maker = np.eye(n) - X @ influence
    total = 0.0
    for own in (towns == town for town in range(G)):
        if covariance == "CR3":
            adjustment = np.linalg.inv(residual_maker[own][:, own])
        else:
            values, vectors = np.linalg.eigh(residual_maker[own] @ residual_maker[own].T)
            adjustment = vectors / np.sqrt(values) @ vectors.T
        total += (influence[0, own] @ adjustment @ e[own]) ** 2
    return total


def reopened(result, path):
    result.save(path)
    return bh.load(path)


def name_of(case):
    flags = [name for name, value in case._asdict().items() if value is True]
    return "-".join([case.curve, *case.effects, case.where, *flags, case.covariance, case.source])


def test_the_cases_hold_every_pair_of_choices():
    sizes = [len(values) for values in CHOICES.values()]
    met = set().union(*map(pairs_in, CASES))
    assert len(met) == sum(a * b for a, b in itertools.combinations(sizes, 2))


@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_least_squares_is_the_textbook_fit_of_the_rows_that_are_left(case, data, opened, tmp_path):
    options = options_of(case, data) | COVARIANCES[case.covariance]
    result = bh.ols(formula_of(case), opened(case.source), **options)

    rows, X = textbook_problem(case, data)
    y, root = np.log(rows["y"].to_numpy()), np.sqrt(rows["w"].to_numpy())
    root = root if case.weighted else np.ones(len(y))
    beta = np.linalg.lstsq(X * root[:, None], y * root, rcond=None)[0]
    e = y - X @ beta
    variance = textbook_variance(case.covariance, X, e, root**2, rows)
    smearing = np.average(np.exp(e), weights=root**2)

    for each in (result, reopened(result, tmp_path / "m.json"), pickle.loads(pickle.dumps(result))):
        fit = member_of(each, case)
        assert (fit.n, fit.df_resid, fit.aliased) == (len(y), len(y) - X.shape[1], [])
        assert_allclose([fit["z"].estimate, fit["z"].std_error ** 2], [beta[0], variance], 1e-8)
        assert_allclose(fit.predict(rows), X @ beta, atol=1e-9)
        assert_allclose(fit.slopes("z")["std_error"], np.sqrt(variance), 1e-8)
        assert fit.score(rows).rmse == pytest.approx(np.sqrt(np.mean(e**2)))
        assert str(fit) == str(member_of(result, case))
        if each is result or not case.by or case.source in ("frame", "csv"):
            assert_allclose(fit.predict(rows, back_transform=True), np.exp(X @ beta) * smearing)
    residuals = member_of(result, case).residuals
    assert_allclose(residuals[~np.isnan(residuals)], e, atol=1e-9)


@pytest.mark.parametrize("case", CASES[:8], ids=name_of)
@pytest.mark.parametrize("method", [bh.ridge, bh.lasso])
def test_a_penalised_fit_is_that_of_the_filtered_rows(method, case, data, opened, tmp_path):
    rows, alone = usable_rows(case, data), case._replace(where="all", by=False, cbind=False)
    expected = method(formula_of(alone), rows, lam=0.02, **options_of(alone, rows))
    result = method(formula_of(case), opened(case.source), lam=0.02, **options_of(case, data))
    rows = textbook_problem(case, data)[0]
    for each in (result, reopened(result, tmp_path / "m.json")):
        fit = member_of(each, case)
        assert (fit.n, fit.terms) == (expected.n, expected.terms)
        assert_allclose(fit.predict(rows), expected.predict(rows), atol=1e-6)


def test_saved_groups_keep_their_counts_and_smearing_without_a_pass_for_each(
    data, opened, tmp_path
):
    fits = bh.ols("cbind(other, log(y)) ~ x + z", opened("stream"), by="part", where="chosen == 1")
    assert not fits.record.estimates.made
    for each in (reopened(fits, tmp_path / "m.json"), pickle.loads(pickle.dumps(fits))):
        for part in ("p", "q"):
            fit, alone = (
                each[part, "log(y)"],
                bh.ols("log(y) ~ x + z", data.filter(part=part, chosen=1)),
            )
            assert (fit.n, fit.dropped) == (alone.n, alone.dropped)
            assert_allclose(*(x.predict(data, back_transform=True) for x in (fit, alone)))


def test_groups_whose_rows_have_changed_are_saved_without_smearing(data, tmp_path):
    columns = {name: data.drop_nulls()[name].to_numpy().copy() for name in ("y", "x", "town")}
    fits = bh.ols("log(y) ~ x", columns, by="town")
    columns["y"] *= 2
    with pytest.raises(bh.BetahatError, match="needs the training rows"):
        reopened(fits, tmp_path / "m.json").predict(data, back_transform=True)


def test_a_group_of_a_file_has_slopes_by_a_column_that_it_did_not_use(data, opened):
    fit = bh.ols("y ~ x * z", opened("csv"), by="part", vcov="HC1")["q"]
    alone = bh.ols("y ~ x * z", data.filter(part="q"), vcov="HC1")
    assert_allclose(*(each.slopes("x", by="year")["estimate"] for each in (fit, alone)))


def test_a_wide_table_repeats_the_columns_that_tell_its_rows_apart(data):
    fit = bh.ols("y ~ x * z * kind", data)
    parts = str(fit.slopes("x", by=["kind", "year"], at={"z": [0.125]})).split("\n\n")
    assert len(parts) > 1
    for part in parts:
        assert part.split()[:4] == ["term", "kind", "year", "z"]
        assert max(map(len, part.splitlines())) <= 80


@pytest.mark.parametrize("method", [bh.ols, bh.ridge])
def test_imputed_arrays_predict_by_group_and_response(method, data, tmp_path):
    X, Y = data.select("x", "z", "v").to_numpy(), data.select("y", "other").to_numpy()
    parts = data["part"].to_numpy()
    fits = method(X, Y, impute=True, by=parts)
    own = (parts == "q") & ~np.isnan(Y[:, 0])
    expected = method(X[own], Y[own, 0], impute=True).predict(X[own])
    for each in (fits, reopened(fits, tmp_path / "m.json")):
        assert_allclose(each.predict(X, by=parts)[own, 0], expected)
        assert_allclose(list(each.values())[2].predict(X[own]), expected)


@pytest.mark.parametrize("term", ["i(year, treated, ref=2000)", "C(year):treated"])
def test_a_group_keeps_a_level_whose_columns_are_zero(term, data):
    treated = (pl.col("town") < 5) & ((pl.col("part") == "p") | (pl.col("year") < 2002))
    rows = data.with_columns(treated=treated.cast(int)).drop_nulls("y")
    own = rows.filter(part="q")
    for method, options in ((bh.ols, {}), (bh.ridge, {"lam": 0.1})):
        fit = method(f"y ~ x + {term}", rows, by="part", **options)["q"]
        alone = method(f"y ~ x + {term}", own, **options)
        assert fit.terms == alone.terms
        assert_allclose(fit.predict(own), alone.predict(own))


def test_a_step_that_only_singletons_have_is_no_baseline(data):
    rows = data.with_columns(x=pl.when(pl.col("firm") >= 50).then(0.5).otherwise("x"))
    formula = "y ~ cut(x, [0, 1, 5, 10]) | firm"
    fit, alone = (bh.ols(formula, each) for each in (rows, rows.filter(pl.col("firm") < 50)))
    assert_allclose(fit.slopes()["estimate"], alone.slopes()["estimate"])


def test_the_effect_of_a_column_that_is_all_gaps_is_refused(data):
    rows = data.with_columns(z=pl.when(pl.col("firm") >= 50).then("x"))
    fit = bh.ridge("y ~ z + x | firm", rows, impute=True, lam=0.1)
    with pytest.raises(bh.BetahatError, match="No row that was fitted has a value of 'z'"):
        fit.plot("effect", term="z")
