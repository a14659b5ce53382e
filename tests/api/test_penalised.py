import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse

import betahat as bh
from tests.exact import Exact, estimates


def problem(rng, n, p, density=1.0):
    X = (rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1)) + 1) * (
        rng.random((n, p)) < density
    )
    return X, X[:, :3] @ [3, -2, 1] + rng.normal(size=n)


def sds(X, w):
    return np.sqrt(np.average((X - np.average(X, 0, w)) ** 2, 0, w))


def plain_ridge(X, y, w, diagonal, intercept=True):
    """Least squares on the rows and one more for each penalised column."""
    Z = np.c_[np.full(len(y), float(intercept)), X] * np.sqrt(w)[:, None]
    stacked = np.vstack((Z, np.diag(np.sqrt([0, *diagonal]))))
    solution = np.linalg.pinv(stacked)[:, : len(y)]
    return solution @ (y * np.sqrt(w)), np.trace(Z @ solution) - intercept


@pytest.mark.parametrize("shape", [(40, 6), (15, 15), (12, 50), (3000, 40)])
@pytest.mark.parametrize("seed", range(8))
def test_ridge_minimises_its_objective(shape, seed):
    rng = np.random.default_rng(seed)
    X, y = problem(rng, *shape, density=0.8)
    X[:, 4] += 30
    intercept, standardize, layout = (
        seed % 2 > 0,
        seed % 4 > 1,
        (np.asarray, sparse.csr_array)[seed // 4],
    )
    w, factor = rng.exponential(size=len(y)), rng.uniform(0.5, 2, shape[1])
    w[0], factor[: seed % 3] = 0, 0
    options = {
        "weights": w,
        "intercept": intercept,
        "standardize": standardize,
        "penalty_factor": factor,
    }
    lams = [0.3, 1e-6, 40]
    path = bh.ridge_path(layout(X), y, lams=lams, **options)
    for i, lam in enumerate(lams):
        diagonal = lam * w.sum() * factor * (sds(X, w) ** 2 if standardize else 1)
        expected, df = plain_ridge(X, y, w, diagonal, intercept)
        total = w @ (y - intercept * np.average(y, weights=w)) ** 2
        r2 = 1 - w @ (y - expected[0] - X @ expected[1:]) ** 2 / total
        fit = bh.ridge(layout(X), y, lam=lam, **options)
        for found in ([fit.intercept, *fit.coef], [path.intercept[i], *path.coef[i]]):
            assert_allclose(found, expected, atol=1e-8 * np.abs(expected).max())
        assert_allclose([fit.df, path.df[i], fit.r2, path.r2[i]], [df, df, r2, r2], rtol=1e-8)


@pytest.mark.parametrize("shape", [(25, 7), (7, 12)])
@pytest.mark.parametrize("spread", [0, 6])
def test_ridge_keeps_its_digits_at_a_tiny_penalty_and_mixed_scales(rng, shape, spread):
    x = np.linspace(1, 2, shape[0])
    X = np.vander(x, shape[1] + 1)[:, :-1] * 10.0 ** rng.integers(-spread, spread + 1, shape[1])
    y = np.sin(3 * x) + rng.normal(size=len(x)) / 10
    expected = Exact(X, y, ridge=[1e-10] * shape[1]).coef[1:]
    options = {"standardize": False, "loss": "sum"}
    for found in (
        bh.ridge(X, y, lam=1e-10, **options).coef,
        bh.ridge_path(X, y, lams=[1e-10], **options).coef[0],
    ):
        assert_allclose(
            found * X.std(0), expected * X.std(0), atol=1e-7 * abs(expected * X.std(0)).max()
        )


def test_ridge_takes_an_exact_pass_when_it_must(rng):
    X, y = problem(rng, 3000, 40)
    X[:, 1] = X[:, 0]
    for coef in (bh.ridge(X, y, lam=1e-13).coef, bh.ridge_path(X, y, lams=[1e-13]).coef[0]):
        assert_allclose(coef[:2], bh.ols(X, y).coef[0] / 2, rtol=1e-10)


@pytest.mark.parametrize("shape", [(30, 5), (12, 30)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_leave_one_out_equals_explicit_refits(rng, shape, intercept, layout):
    X, y = problem(rng, *shape)
    w, factor, lams = rng.uniform(0.5, 2, len(y)), np.r_[0, np.ones(shape[1] - 1)], [5, 0.1, 1e-9]
    errors = np.empty((len(y), len(lams)))
    for (i, j), _ in np.ndenumerate(errors):
        diagonal = lams[j] * w.sum() * factor * sds(X, w) ** 2
        b = plain_ridge(X, y, w * (np.arange(len(y)) != i), diagonal, intercept)[0]
        errors[i, j] = (y[i] - b[0] - X[i] @ b[1:]) ** 2
    cv = bh.ridge(layout(X), y, weights=w, lams=lams, penalty_factor=factor, intercept=intercept).cv
    mean = np.average(errors, 0, w)
    assert_allclose(cv.mean, mean, rtol=1e-7)
    assert_allclose(
        cv.se, np.sqrt(np.average((errors - mean) ** 2, 0, w) / (len(y) - 1)), rtol=1e-6
    )


@pytest.mark.parametrize("method", [bh.ridge, bh.lasso])
@pytest.mark.parametrize("shape", [(90, 6), (30, 500)])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csc_array])
def test_k_fold_equals_explicit_refits(rng, method, shape, layout, small_blocks):
    X, y = problem(rng, *shape, density=0.6)
    w, labels, lams = rng.uniform(0.5, 2, len(y)), rng.choice(list("pqrs"), len(y)), [0.1, 1.0, 0.3]
    X[labels != "p", 5] = 0  # constant in one training set
    errors, shares = np.empty((4, 3)), np.array([w[labels == k].sum() for k in "pqrs"])
    for (k, j), _ in np.ndenumerate(errors):
        held = labels == "pqrs"[k]
        fit = method(X[~held], y[~held], weights=w[~held], lam=lams[j])
        errors[k, j] = np.average((y[held] - fit.predict(X[held])) ** 2, weights=w[held])
    small_blocks()
    fit = method(layout(X), y, weights=w, folds=labels, lams=lams)
    mean = np.average(errors, 0, shares)
    assert_allclose(fit.cv.mean, mean, rtol=1e-8)
    assert_allclose(fit.cv.se, np.sqrt(np.average((errors - mean) ** 2, 0, shares) / 3), rtol=1e-7)
    assert fit.lam == lams[mean.argmin()]
    assert_allclose(fit.coef, fit.path.coef[mean.argmin()], atol=1e-9)


def test_dealt_folds_are_balanced_and_follow_the_seed_alone(rng, small_blocks):
    X, y = problem(rng, 203, 5)
    first, other = (bh.lasso(X, y, seed=seed).cv.mean for seed in (1, 2))
    assert not np.allclose(first, other)
    sizes = [
        part.n
        for part in bh.lasso(X, y, lam=1)
        .record.sample.split(bh.tuning.folds.Folds(10))
        .splits.parts
    ]
    assert sorted(sizes) == [20] * 7 + [21] * 3
    small_blocks()
    assert_allclose(bh.lasso(X, y, seed=1).cv.mean, first, rtol=1e-12)


def test_the_one_standard_error_rule(rng):
    fit = bh.lasso(*problem(rng, 80, 10), rule="1se")
    cv, best = fit.cv, fit.cv.mean.argmin()
    assert fit.lam == cv.lams[cv.mean <= cv.mean[best] + cv.se[best]].max() > cv.lam_min


def test_the_grid_reaches_the_optimum_of_a_nearly_perfect_fit(rng):
    X = rng.normal(size=(200, 4))
    fit = bh.lasso(X, X @ [1, 2, 0, 0] + 1e-6 * rng.normal(size=200))
    assert fit.cv.mean.min() < 2e-12
    assert_allclose(fit.coef, [1, 2, 0, 0], atol=1e-6)


def test_the_grid_reaches_small_unstandardised_columns(rng):
    X = rng.normal(size=(200, 2)) * [1e6, 1]
    fit = bh.lasso(X, X @ [1e-6, 1] + 0.1 * rng.normal(size=200), standardize=False)
    assert fit.r2 > 0.99


def test_the_sum_loss_is_the_textbook_objective(rng):
    X, y = problem(rng, 50, 8)
    w = rng.uniform(1, 3, 50)
    fit = bh.lasso(X, y, lam=60, l1_ratio=0.7, loss="sum", weights=w, standardize=False)
    pull = 2 * X.T @ (w * (y - fit.predict(X))) - 60 * 0.3 * 2 * fit.coef
    active = fit.coef != 0
    assert 0 < active.sum() < 8
    assert_allclose(pull[active], 60 * 0.7 * np.sign(fit.coef[active]), rtol=1e-10)
    assert (np.abs(pull[~active]) < 60 * 0.7).all()


def test_non_negative_least_squares(rng):
    X, y = problem(rng, 50, 8)
    fit = bh.lasso(X, y, lam=0, bounds=(0, None), intercept=False)
    assert_allclose(fit.coef, optimize.nnls(X, y)[0], rtol=1e-10)


def test_options_can_name_terms(survey):
    fit = bh.lasso(
        "y ~ a + b + g", survey, lam=50, penalty_factor={"g": 0, "a": 0}, bounds={"a": (None, 1)}
    )
    assert fit.coef[:2].tolist() == [1, 0]
    assert fit.coef[2:].any()


@pytest.mark.parametrize("method", [bh.ridge, bh.lasso])
def test_predictions_do_not_depend_on_a_baseline(survey, method):
    renamed = survey.with_columns(pl.col("g").replace("north", "zenith"))
    first, second = (method("y ~ a + g + h", each, lam=0.05) for each in (survey, renamed))
    assert first.names == ["a", "g[north]", "g[south]", "g[west]", "h[T.yes]"]
    assert_allclose(first.predict(survey), second.predict(renamed), rtol=1e-10)


@pytest.mark.parametrize("method", [bh.ridge, bh.lasso])
@pytest.mark.parametrize("shape", [(30, 4), (10, 450)])
def test_constant_columns_and_responses(rng, method, shape):
    X, y = problem(rng, *shape)
    X[:, 3] = 0.1
    assert method(X, y, lam=0.1).coef[3] == method(X, y).coef[3] == 0
    flat = method(X, np.full(len(y), 0.7))
    assert (flat.intercept, flat.coef.any(), np.isnan(flat.r2)) == (0.7, False, True)
    with pytest.raises(bh.BetahatError, match=r"'x4' is constant.*standardize=False"):
        method(X, y, lam=0.1, intercept=False)


@pytest.mark.parametrize("method", [bh.ridge, bh.lasso])
@pytest.mark.parametrize("shape", [(30, 4), (10, 450)])
def test_standardised_fits_ignore_units(rng, method, shape):
    X, y = problem(rng, *shape)
    scale = 10.0 ** rng.integers(-150, 150, shape[1])
    assert_allclose(method(X * scale, y).coef * scale, method(X, y).coef, atol=1e-9)


def test_no_penalty_is_least_squares(survey):
    formula = "y ~ a + b + I(a + b)"
    for method in (bh.ridge, bh.lasso):
        assert_array_equal(
            estimates(method(formula, survey, lam=0)), estimates(bh.ols(formula, survey))
        )


def test_a_path_keeps_the_callers_order_and_is_exact_between(rng):
    X, y = problem(rng, 60, 8)
    path = bh.lasso_path(X, y, lams=[0.1, 1.0, 0.01])
    assert path.lams.tolist() == path.table()["lam"].to_list() == [0.1, 1.0, 0.01]
    assert_allclose(path.coef[1], bh.lasso(X, y, lam=1.0).coef)
    assert_allclose(path.at(0.37).coef, bh.lasso(X, y, lam=0.37).coef)
    assert_allclose(path.table()["l1_norm"], np.abs(path.coef).sum(1))
    assert_allclose(path.table()["l2_norm"], np.linalg.norm(path.coef, axis=1))
    assert_array_equal(path.df, (path.coef != 0).sum(1))


def test_the_ridge_grid_runs_from_full_shrinkage_to_none(rng):
    df = bh.ridge_path(*problem(rng, 60, 8)).df
    assert df[0] < 0.01
    assert df[-1] > 7.99


def test_a_large_sparse_ridge_is_solved_by_iteration(rng, monkeypatch):
    X, y = problem(rng, 60, 200, density=0.2)
    expected = bh.ridge(X, y, lam=0.5)
    monkeypatch.setattr("betahat.numerics.solver.LARGEST_SPARSE_SPECTRUM", 10)
    assert_allclose(bh.ridge(sparse.csr_array(X), y, lam=0.5).coef, expected.coef, atol=1e-9)
    assert bh.ridge(sparse.csr_array(X), y).cv.folds == 10


def test_a_pickled_wide_fit_keeps_its_path_but_not_its_rows(rng):
    X, y = problem(rng, 300, 450)
    fit = bh.lasso(X, y, lams=[1, 0.5], folds=3)
    packed = pickle.dumps(fit)
    assert len(packed) < X.nbytes / 20
    assert_array_equal(pickle.loads(packed).path.coef, fit.path.coef)


def test_the_summary_says_what_was_chosen(survey):
    fit = bh.lasso("y ~ a + I(2 * a) + b + c", survey, rule="1se")
    text = " ".join(str(fit).split())
    for expected in ("10-fold", "duality gap", "not unique", f"{fit.lam:.4f}"):
        assert expected in text
    assert fit.table().columns == ["term", "estimate"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lam": -1}, "lam must be"),
        ({"lam": np.nan}, "lam must be"),
        ({"lams": [1, -1]}, "not negative"),
        ({"lam": 1, "lams": [1]}, "not both"),
        ({"l1_ratio": 2}, "l1_ratio"),
        ({"loss": "median"}, "loss must be"),
        ({"rule": "2se"}, "rule must be"),
        ({"bounds": (1, 0)}, "'x1' are crossed"),
        ({"bounds": 0}, r"\(lower, upper\)"),
        ({"penalty_factor": [1, 1]}, "2 values"),
        ({"penalty_factor": [1, -1, 1]}, "not negative"),
        ({"penalty_factor": {"x11": 0}}, "Did you mean 'x1'"),
        ({"folds": 13}, "more folds"),
        ({"folds": 1}, "at least 2"),
        ({"folds": [1] * 12}, "one fold"),
        ({"folds": [1, 2, 3] * 4, "weights": [1, 1, 0] * 4}, "fold of row 3 has no weight"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_input_names_its_cause(rng, options, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.lasso(*problem(rng, 12, 3), **options)


def test_compare_scores_each_method_on_rows_that_it_never_saw(survey):
    frame, formula = survey.with_columns(fold=pl.col("firm") % 4), "y ~ a + b + c + g"
    errors, sizes = [], []
    for k in range(4):
        held, rest = frame.filter(fold=k), frame.filter(pl.col("fold") != k)
        fits = [
            bh.ols(formula, rest),
            *(m(formula, rest, folds="fold") for m in (bh.ridge, bh.lasso)),
        ]
        errors.append([((held["y"] - fit.predict(held)) ** 2).mean() for fit in fits])
        sizes.append(len(held))
    comparison = bh.compare(formula, frame, folds="fold")
    table, mse = comparison.table(), np.average(errors, 0, sizes)
    assert_allclose(table["mse"], mse, rtol=1e-9)
    paired = np.array(errors) - np.array(errors)[:, [mse.argmin()]]
    spread = np.average((paired - np.average(paired, 0, sizes)) ** 2, 0, sizes)
    assert_allclose(table["difference_se"], np.sqrt(spread / 3), rtol=1e-6)
    assert_allclose(
        comparison.coefficients()["ols"].drop_nulls(), estimates(bh.ols(formula, frame))
    )


def test_compare_on_wide_data_leaves_least_squares_out(rng):
    table = bh.compare(*problem(rng, 40, 60), folds=4).table()
    assert table["method"].to_list() == ["ridge", "lasso"]
    assert table["mse"][1] < table["mse"][0]


@pytest.mark.parametrize("method", [bh.ridge, bh.lasso])
def test_columns_at_the_ends_of_float64(method, rng):
    X, y = rng.uniform(size=(40, 2)), rng.uniform(size=40)
    huge = method(X * 1.7e308, y, lam=0.01).predict(X * 1.7e308)
    assert_allclose(huge, method(X, y, lam=0.01).predict(X), rtol=1e-12)
    with np.errstate(all="ignore"), pytest.raises(bh.BetahatError, match="too large for float64"):
        method(X * 1e-312, y, lam=0.01)


@pytest.mark.parametrize("level", [0.0, 5.0])
@pytest.mark.parametrize("varying", [0, 1, 10, 19])
def test_wide_ridge_with_mostly_constant_columns(varying, level, rng):
    X, y = np.full((20, 40), level), rng.normal(size=20)
    X[:, 3 : 3 + varying] += rng.normal(size=(20, varying))
    design = np.column_stack((np.ones(20), X[:, 3 : 3 + varying]))
    fit = bh.ridge(X, y, lam=0)
    assert_allclose(fit.predict(X), design @ np.linalg.lstsq(design, y)[0], atol=1e-10)
    assert fit.df == pytest.approx(varying)
    assert bh.ridge_path(X, y).lams[-1] > 1e-14


@pytest.mark.parametrize(
    ("scale", "large"), [(1e4, 1), (1e7, 1), (1e12, 1), (1e4, 40), (1e7, 40), (1e12, 40)]
)
def test_sparse_wide_ridge_keeps_small_columns_beside_large_ones(scale, large, rng):
    X = (rng.random((30, 120)) < 0.1) * 1.0
    y = X[:, 50:58].sum(axis=1) + 0.1 * rng.normal(size=30)
    X[:, :large] = scale * rng.integers(1, 9, (30, 1)) * np.arange(1, large + 1)
    fits = [bh.ridge(each, y, lam=0.01, standardize=False) for each in (sparse.csr_array(X), X)]
    exact = Exact(X, y, None, True, ridge=np.full(120, 0.3)).coef[1:]
    for fit in fits:
        assert_allclose(fit.coef[large:], exact[large:], atol=1e-6)
        assert_allclose(fit.predict(X), fits[1].predict(X), atol=1e-6)
    tuned = [bh.ridge(each, y, standardize=False).cv for each in (sparse.csr_array(X), X)]
    assert_allclose(tuned[0].mean.min(), tuned[1].mean.min(), rtol=1e-3)


def test_a_constant_sparse_column_leaves_no_trace_in_the_folds():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(20, 8)) * (rng.random((20, 8)) < 0.05)
        X[:, 1], X[:, 2] = X[:, 0], 3.3
        y, w = X[:, 0] + rng.normal(size=20), rng.uniform(0.5, 2, 20)
        options = {"weights": w, "folds": 3, "lams": [1, 1e-5]}
        curves = (bh.ridge(each, y, **options).cv.mean for each in (sparse.csr_array(X), X))
        assert_allclose(*curves, rtol=1e-8)


@pytest.mark.parametrize("bound", [50, 1])
def test_bounded_sparse_duplicates_are_used_only_when_needed(bound, rng):
    X = sparse.random_array((300, 3000), density=2.5 / 300, format="csc", rng=rng)
    X.data[:] = 1.0
    y = X[:, :80] @ rng.normal(size=80) * 2 + rng.normal(size=300)
    fit, dense = (bh.lasso(x, y, lam=0.02, bounds=(-bound, bound)) for x in (X, X.toarray()))
    assert_allclose(fit.predict(X), dense.predict(X), atol=1e-5)
    assert np.count_nonzero(fit.coef) <= np.count_nonzero(dense.coef) + 15
    assert "not unique" in str(fit)


def test_bounds_that_could_be_read_two_ways(rng):
    with pytest.raises(bh.BetahatError, match="could be"):
        bh.lasso(rng.normal(size=(9, 2)), rng.normal(size=9), lam=0, bounds=[(0, 0.5), (0.2, 1)])


def test_sparse_wide_ridge_with_nothing_to_fit(rng):
    fit = bh.ridge(sparse.csr_array((7, 15)), rng.normal(size=7))
    assert (fit.df, fit.r2) == pytest.approx((0, 0), abs=1e-12)
