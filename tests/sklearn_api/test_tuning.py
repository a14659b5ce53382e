"""The estimators that choose alpha, against scikit-learn's."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import model_selection as selection
from sklearn.metrics import make_scorer, mean_absolute_error

from betahat import BetahatError, BetahatWarning
from betahat import sklearn as ours
from tests.sklearn_api.cases import TALL, WIDE, assert_same, draw, pair

ALPHAS = [30.0, 0.3, 3.0, 300.0]
ROWS = np.arange(30)
SPLITTERS = {
    "count": 3,
    "shuffled": selection.KFold(3, shuffle=True, random_state=0),
    "time series": selection.TimeSeriesSplit(2, gap=2),
    "overlapping": selection.ShuffleSplit(3, train_size=0.6, test_size=0.3, random_state=0),
    "repeated rows": [(np.append(ROWS[:20], ROWS[:7]), np.append(ROWS[18:], ROWS[25:]))],
}


@pytest.mark.parametrize("cv", SPLITTERS.values(), ids=SPLITTERS)
@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize("weighted", [False, True])
def test_lasso_cv_agrees_on_any_splits(cv, shape, weighted):
    X, y, weights = draw(shape)
    weights = weights if weighted else None
    mine, theirs = pair("LassoCV", cv=cv, alphas=8, eps=0.05)
    theirs.fit(X, y, weights)
    for layout in (np.asarray, sparse.csc_array):
        assert_same(mine.fit(layout(X), y, weights), theirs, "alpha_", "alphas_", "mse_path_")
    assert mine.result_.lam == mine.result_.cv.lam_min == mine.alpha_


@pytest.mark.parametrize(
    "options",
    [
        {"l1_ratio": [0.2, 0.9, 1], "alphas": 7},
        {"l1_ratio": [0, 0.5], "alphas": [0.1, 1, 0.01]},
        {"positive": True, "alphas": 7},
        {"fit_intercept": False, "alphas": 7},
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning:sklearn")  # its descent warns at l1_ratio=0
def test_elastic_net_cv_agrees(options):
    mine, theirs = pair("ElasticNetCV", **options)
    fitted = mine.fit(*draw()), theirs.fit(*draw())
    assert_same(*fitted, "alpha_", "l1_ratio_", "alphas_", "mse_path_")


def test_splits_may_be_masks():
    X, y, _ = draw()
    masks = [(np.arange(60) % 3 != k, np.arange(60) % 3 == k) for k in range(3)]
    numbers = selection.PredefinedSplit(np.arange(60) % 3)
    assert_same(ours.LassoCV(cv=masks).fit(X, y), ours.LassoCV(cv=numbers).fit(X, y), "mse_path_")


@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize("responses", [None, 1, 3])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"store_cv_results": True, "alpha_per_target": True},
        {"store_cv_results": True, "scoring": "neg_mean_absolute_error"},
        {"alpha_per_target": True, "scoring": "r2"},
    ],
)
def test_ridge_leave_one_out_agrees(shape, responses, intercept, options):
    X, y, weights = draw(shape, responses)
    weights += 0.1 * ("scoring" in options)  # scikit-learn divides by the weights to score
    if responses != 3:  # scikit-learn fails at alpha_per_target for a single response
        options = {**options, "alpha_per_target": False}
    mine, theirs = pair("RidgeCV", alphas=ALPHAS, fit_intercept=intercept, **options)
    theirs.fit(X, y, weights)
    stored = ["cv_results_"] * ("store_cv_results" in options)
    for layout in (np.asarray, sparse.csr_array):
        assert_same(mine.fit(layout(X), y, weights), theirs, "alpha_", "best_score_", *stored)


def test_leave_one_out_is_refitting_on_columns_of_any_scale():
    X, Y, _ = draw(responses=2)
    X *= np.logspace(-4, 6, 8)
    model = ours.RidgeCV([1e-6], store_cv_results=True).fit(X, Y)
    refitted = selection.cross_val_predict(ours.Ridge(1e-6), X, Y, cv=selection.LeaveOneOut())
    assert_allclose(model.cv_results_[..., 0], (Y - refitted) ** 2, rtol=1e-7)


@pytest.mark.parametrize("cv", SPLITTERS.values(), ids=SPLITTERS)
@pytest.mark.parametrize(("shape", "responses"), [(TALL, None), (TALL, 2), (WIDE, None)])
def test_ridge_cv_holds_alpha_fixed_in_folds(cv, shape, responses):
    data = draw(shape, responses)
    mine, theirs = pair("RidgeCV", alphas=ALPHAS, cv=cv)
    assert_same(mine.fit(*data), theirs.fit(*data), "alpha_", "best_score_", tolerance=1e-9)


def test_a_scorer_without_weights_is_used_with_a_warning():
    scorer = make_scorer(lambda y, predicted: -np.abs(y - predicted).max())
    with pytest.warns(BetahatWarning, match="unweighted"):
        model = ours.RidgeCV(ALPHAS, cv=3, scoring=scorer).fit(*draw())
    assert model.best_score_ < 0


def test_undefined_scores_are_reported_and_lose():
    def scorer(model, X, y):
        return np.nan if model.alpha < 100 else -5.0

    with pytest.warns(BetahatWarning, match="undefined score"):
        model = ours.RidgeCV(ALPHAS, cv=3, scoring=scorer).fit(*draw()[:2])
    assert (model.alpha_, model.best_score_) == (300, -5)


@pytest.mark.parametrize("name", ["RidgeCV", "LassoCV", "ElasticNetCV"])
def test_metadata_is_routed_to_the_splitter_and_the_scorer(name):
    X, y, weights = draw()
    groups = np.arange(60) % 7
    with pytest.raises(BetahatError, match="enable_metadata_routing"):
        getattr(ours, name)().fit(X, y, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = make_scorer(mean_absolute_error, greater_is_better=False)
        scoring = {"scoring": scorer.set_score_request(sample_weight=True)}
        options = scoring if name == "RidgeCV" else {}
        mine, theirs = pair(name, alphas=[0.01, 0.1, 1], cv=selection.GroupKFold(3), **options)
        fitted = (model.fit(X, y, weights, groups=groups) for model in (mine, theirs))
        assert_same(*fitted, "alpha_", "best_score_" if name == "RidgeCV" else "mse_path_")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ours.LassoCV(alphas=[1, -1]), r"alphas\[1\] == -1"),
        (ours.LassoCV(alphas=[1, np.nan]), "NaN"),
        (ours.LassoCV(alphas=[]), "empty"),
        (ours.LassoCV(cv=[]), "no splits"),
        (ours.LassoCV(cv=[(ROWS, [3])]), "Split 1 of cv has no test row"),
        (ours.ElasticNetCV(l1_ratio=0), "Give a list of alphas"),
        (ours.ElasticNetCV(l1_ratio=[0.5, 2]), "l1_ratio"),
        (ours.RidgeCV([0, 1]), "must be > 0"),
        (ours.RidgeCV(cv=3, store_cv_results=True), "incompatible"),
        (ours.Ridge([1, 2]), "2 != 1"),
        (ours.Ridge(-1), "'alpha' parameter"),
    ],
)
def test_bad_options_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*draw())
