"""The relaxed and adaptive lasso, and l1_ratio chosen from a list."""

import pickle

import numpy as np
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import betahat as bh
from tests.optimality import Objective

SHAPES = {"tall": (120, 12), "wide": (50, 450), "sparse": (150, 400)}
VARIANTS = [{"relax": True}, {"adaptive": True}, {"relax": True, "adaptive": True}]


def problem(route="tall", seed=0):
    random = np.random.default_rng(seed)
    n, p = SHAPES[route]
    X = random.standard_normal((n, p))
    if route == "sparse":
        X *= random.random((n, p)) < 0.15
    else:
        X += 0.5 * random.standard_normal((n, 1)) + 3
    y = X[:, :4] @ [3, -2, 1.5, 1] + 0.5 * random.standard_normal(n) + 7
    return X * random.uniform(0.2, 5, p), y, random.uniform(0.5, 2, n)


def given(X, route):
    return scipy.sparse.csr_array(X) if route == "sparse" else X


def least_squares(X, y, w, support, intercept=True):
    """Return the intercept and all slopes."""
    used = np.append(intercept, support)
    design = np.column_stack((np.ones(len(y)), X))[:, used] * np.sqrt(w)[:, None]
    beta = np.zeros(len(used))
    beta[used] = np.linalg.lstsq(design, y * np.sqrt(w))[0]
    return beta


def adaptive_factor(X, y, w):
    """Follow docs/methods.md, with NumPy."""
    root = np.sqrt(w / w.sum())
    Z, target = (X - root**2 @ X) * root[:, None], (y - root**2 @ y) * root
    Z /= np.linalg.norm(Z, axis=0)
    n, p = X.shape

    def ridge(lam):
        return Z.T @ np.linalg.solve(Z @ Z.T + lam * np.eye(n), target)

    r2 = 1 - np.sum((target - Z @ ridge(p / n)) ** 2) / (target @ target)
    return 1 / np.abs(ridge(p / n * (1 - r2) / r2))


def by_hand(X, y, w, lam, relax=False, adaptive=False, l1_ratio=1.0):
    factor = adaptive_factor(X, y, w) if adaptive else None
    fit = bh.lasso(X, y, weights=w, lam=lam, penalty_factor=factor, l1_ratio=l1_ratio)
    return least_squares(X, y, w, fit.coef != 0) if relax else beta_of(fit)


def beta_of(fit):
    return np.append(fit.intercept, fit.coef)


def frame_of(X, y):
    return pl.from_numpy(X, schema=[f"x{j}" for j in range(X.shape[1])]).with_columns(y=y)


@pytest.mark.parametrize("route", SHAPES)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.7])
def test_a_relaxed_fit_is_least_squares_on_the_support(route, intercept, l1_ratio):
    X, y, w = problem(route)
    factor = np.append(np.ones(X.shape[1] - 1), 0.0)
    options = {"weights": w, "intercept": intercept, "l1_ratio": l1_ratio, "penalty_factor": factor}
    lams = np.random.default_rng(1).permutation(np.geomspace(50, 0.15, 25))
    plain = bh.lasso_path(given(X, route), y, lams=lams, **options)
    path = bh.lasso_path(given(X, route), y, lams=lams, relax=True, **options)
    for at in np.flatnonzero(np.count_nonzero(plain.coef, axis=1) < len(y) - 5):
        expected = least_squares(X, y, w, plain.coef[at] != 0, intercept)
        assert_allclose(np.append(path.intercept[at], path.coef[at]), expected, 1e-8, 1e-9)
        fit = path.at(lams[at])
        assert fit.record.rows.route == route
        assert_allclose(beta_of(fit), expected, 1e-10, 1e-11)
        assert fit.df == path.df[at] == np.count_nonzero(plain.coef[at])
        assert_allclose(path.r2[at], fit.r2, atol=1e-11)


@pytest.mark.parametrize("route", SHAPES)
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_an_adaptive_fit_is_optimal_for_its_first_fit(route, l1_ratio):
    X, y, w = problem(route)
    own = np.linspace(0.5, 2, X.shape[1])
    options = {"weights": w, "l1_ratio": l1_ratio, "penalty_factor": own, "adaptive": True}
    fit = bh.lasso(given(X, route), y, lam=0.01, **options)
    objective = Objective(X, y, w, l1_ratio, own * adaptive_factor(X, y, w))
    assert fit.coef.any()
    assert objective.kkt_residual(0.01, fit.coef) < 1e-9


@pytest.mark.parametrize("intercept", [True, False])
def test_the_adaptive_lasso_has_no_units_even_unstandardised(intercept):
    X, y, _ = problem()
    X[:, -1] = 1.0
    scale = np.geomspace(1e-3, 1e3, X.shape[1])
    options = {"lam": 0.01, "adaptive": True, "standardize": False, "intercept": intercept}
    expected = bh.lasso(X, y, **options).coef
    assert_allclose(bh.lasso(X * scale, y, **options).coef * scale, expected, 1e-7)
    assert (expected[-1] != 0) == (not intercept)


@pytest.mark.parametrize("route", SHAPES)
@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_each_fold_repeats_every_step(route, variant):
    X, y, w = problem(route)
    folds, lams = np.arange(len(y)) % 4, np.geomspace(3, 0.1, 5)
    errors = np.zeros(len(lams))
    for k in range(4):
        test = folds == k
        for at, lam in enumerate(lams):
            beta = by_hand(X[~test], y[~test], w[~test], lam, **variant)
            errors[at] += w[test] @ (y[test] - beta[0] - X[test] @ beta[1:]) ** 2 / w.sum()
    fit = bh.lasso(given(X, route), y, weights=w, lams=lams, folds=folds, **variant)
    assert_allclose(fit.cv.mean, errors, 1e-7)
    assert fit.lam == lams[errors <= errors.min() * (1 + 1e-9)].max()
    assert_allclose(beta_of(fit), by_hand(X, y, w, fit.lam, **variant), 1e-7, 1e-9)
    assert_allclose(fit.path.coef[fit.cv.index(fit.lam)], fit.coef, 1e-7, 1e-9)


@pytest.mark.parametrize("route", ["tall", "wide"])
@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_a_small_effect_is_found_beside_a_huge_one(route, variant):
    X, _, _ = problem(route)
    y = 1e4 * X[:, 0] + X[:, 1] + 0.01 * np.random.default_rng(5).standard_normal(len(X))
    fit = bh.lasso(X, y, **variant)
    # On wide data the huge effect blurs the first fit, so the small one stays shrunken.
    is_shrunken = route == "wide" and "relax" not in variant
    assert fit.coef[1] == pytest.approx(1, abs=0.2 if is_shrunken else 0.01)


def test_rounding_does_not_choose_among_equal_relaxed_fits():
    X, y, _ = problem()
    curve = bh.lasso(X[:, :4], y, relax=True).cv
    level = np.isclose(curve.mean, curve.mean.min(), rtol=1e-9)
    assert level.sum() > 20
    assert curve.lam_min == curve.lams[level].max()


def test_the_adaptive_error_on_noise_is_no_better_than_the_mean():
    X, _, _ = problem("wide")
    y = np.random.default_rng(2).standard_normal(len(X))
    assert bh.lasso(X, y, adaptive=True).cv.mean.min() > 0.8 * y.var()


def test_a_relaxed_fit_keeps_its_digits_on_nearly_collinear_columns():
    X = np.vander(np.linspace(1, 2, 60), 7)[:, :-1]
    y = np.sin(9 * X[:, -1])
    fit = bh.lasso(X, y, lam=1e-9, relax=True)
    assert fit.df > 3
    assert_allclose(fit.coef[fit.coef != 0], bh.ols(X[:, fit.coef != 0], y).coef, 1e-11)


def test_a_relaxed_elastic_net_gives_a_repeated_column_zero():
    X, y, _ = problem()
    X[:, -1] = X[:, 0]
    fit = bh.lasso(X, y, l1_ratio=0.5, relax=True)
    assert fit.coef[0] != 0
    assert not fit.path.coef[:, -1].any()
    assert "not unique" in str(fit)


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_nothing_to_select(variant):
    X, y, _ = problem()
    assert_allclose(beta_of(bh.lasso(X, y, lam=1e6, **variant)), [y.mean(), *np.zeros(12)])
    assert not bh.lasso(np.ones((len(y), 2)), y, **variant).coef.any()
    assert not bh.lasso(X, np.ones(len(y)), **variant).coef.any()


@pytest.mark.parametrize("options", [{}, {"rule": "1se"}, {"loss": "sum"}, {"adaptive": True}])
def test_l1_ratio_is_the_one_of_least_error(options):
    X, y, _ = problem("wide")
    alone = [bh.lasso(X, y, l1_ratio=ratio, seed=3, **options) for ratio in (0.2, 1, 0.6)]
    best = min(alone, key=lambda each: each.cv.mean.min())
    fit = bh.lasso(X, y, l1_ratio=[0.2, 1, 0.6], seed=3, **options)
    assert (fit.l1_ratio, fit.lam) == (best.l1_ratio, best.lam)
    assert_array_equal(fit.coef, best.coef)
    assert f"l1_ratio = {fit.l1_ratio:g} does best" in str(fit)


def test_l1_ratio_is_tuned_at_a_given_lam():
    X, y, _ = problem()
    errors = {a: bh.lasso(X, y, l1_ratio=a, lams=[0.3]).cv.mean[0] for a in (0, 0.5, 1)}
    fit = bh.lasso(X, y, l1_ratio=np.array([0, 0.5, 1]), lam=0.3)
    assert (fit.lam, fit.l1_ratio) == (0.3, min(errors, key=errors.get))
    assert "λ = 0.3, as given" in str(fit)


EVERYTHING = {"relax": True, "adaptive": True, "l1_ratio": [0.5, 1]}


@pytest.mark.parametrize("options", [EVERYTHING, {"relax": True, "adaptive": True, "lam": 0.05}])
def test_files_groups_and_responses_equal_the_array_fit(options, tmp_path):
    X, y, _ = problem()
    expected = beta_of(bh.lasso(X, y, **options))
    frame = frame_of(X, y)
    frame.write_parquet(tmp_path / "rows.parquet")
    twice = pl.concat([frame.with_columns(g=1), frame.with_columns(y=-pl.col("y"), g=2)])
    fits = [
        bh.lasso("y ~ .", pl.scan_parquet(tmp_path / "rows.parquet"), **options),
        bh.lasso("y ~ .", twice, by="g", **options)[1],
        next(iter(bh.lasso(X, np.column_stack((y, -y)), **options).values())),
    ]
    for fit in fits:
        assert_allclose(beta_of(fit), expected, 1e-9)


def test_summaries_of_groups_and_matrices_say_what_was_fitted():
    X, y, _ = problem()
    summary = str(bh.lasso(X, y, by=np.arange(len(y)) % 2, **EVERYTHING))
    assert summary.startswith("Relaxed adaptive lasso by")
    assert "Each chose its own l1_ratio" in summary
    assert "The lasso selects the terms" in str(bh.lasso(X, y, lam=1, relax=True).matrices())


def test_absorbed_effects_stay_in_the_refit():
    X, y, _ = problem()
    firm = np.arange(len(y)) % 8
    frame = frame_of(X, y + firm).with_columns(firm=firm)
    fit = bh.lasso("y ~ . | firm", frame, **EVERYTHING)
    support = np.append(fit.coef != 0, np.ones(8, bool))
    with_dummies = np.column_stack((X, np.eye(8)[firm]))
    expected = least_squares(with_dummies, y + firm, np.ones(len(y)), support, intercept=False)
    assert fit.coef[:4].all()
    assert_allclose(fit.coef, expected[1:13], 1e-9)


@pytest.mark.parametrize("route", ["tall", "wide"])
def test_a_saved_or_pickled_fit_is_the_same(route, tmp_path):
    X, y, _ = problem(route)
    fit = bh.lasso(X, y, **EVERYTHING)
    fit.save(tmp_path / "model.json")
    for copy in (bh.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert copy.l1_ratio == fit.l1_ratio
        assert_array_equal(copy.path.coef, fit.path.coef)
        for words in ("Relaxed adaptive", "first fit by ridge", "refitted by least", "does best"):
            assert words in str(copy)
        if route == "tall":
            assert_allclose(copy.path.at(fit.lam).coef, fit.coef, 1e-10)


def test_resamples_and_intervals_repeat_the_refit():
    X, y, _ = problem()
    plain, fit = bh.lasso(X, y, lam=0.5), bh.lasso(X, y, lam=0.5, relax=True)
    assert abs(plain.coef[0] / fit.coef[0] - 1) > 0.05
    assert np.median(fit.bootstrap(40).samples[:, 1]) == pytest.approx(fit.coef[0], rel=0.02)
    assert np.ptp(fit.interval(X[:1])) < 0.8 * np.ptp(plain.interval(X[:1]))
    assert_array_equal(fit.debias().coef, plain.debias().coef)


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_the_picture_of_one_penalty_is_refused(variant):
    X, y, _ = problem()
    with pytest.raises(bh.BetahatError, match="two steps"):
        bh.lasso(X, y, **variant).plot("rss")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"relax": True, "bounds": (0, None)}, "bounds"),
        ({"relax": True, "l1_ratio": [0, 1]}, "above 0"),
        ({"adaptive": True, "l1_ratio": 0}, "above 0"),
        ({"relax": 0.5}, "relax"),
        ({"l1_ratio": []}, "at least one"),
        ({"l1_ratio": [0.5, 2]}, "l1_ratio"),
    ],
)
def test_bad_options_are_refused(options, message):
    X, y, _ = problem()
    with pytest.raises(bh.BetahatError, match=message):
        bh.lasso(X, y, **options)
