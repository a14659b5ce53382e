"""The estimators among scikit-learn's tools, and what they keep after fitting."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from betahat import BetahatError, load
from betahat import sklearn as ours
from tests.sklearn_api.cases import TALL, WIDE, assert_same, draw, pair

each_estimator = pytest.mark.parametrize("name", ours.__all__)
SEVERAL_RESPONSES = ["LinearRegression", "Ridge", "RidgeCV", "Lasso", "ElasticNet"]


def quick(name):
    return {"alphas": 5, "eps": 0.1} if name in ("LassoCV", "ElasticNetCV") else {}


@each_estimator
def test_parameters_and_fitted_attributes_are_those_of_scikit_learn(name):
    mine, theirs = getattr(ours, name)(), getattr(linear_model, name)()
    assert clone(mine).get_params() == theirs.get_params()
    assert set(vars(mine.fit(*draw()))) == {*vars(theirs.fit(*draw())), "result_"}


def test_a_parallel_search_over_pipelines_finds_what_scikit_learn_finds():
    X, y, _ = draw()
    searches = []
    pairs = [pair(name, **quick(name)) for name in ours.__all__]
    for models, jobs in zip(zip(*pairs, strict=True), (2, None), strict=True):
        pipeline = Pipeline([("scale", StandardScaler()), ("model", models[0])])
        searches.append(GridSearchCV(pipeline, {"model": models}, cv=2, n_jobs=jobs).fit(X, y))
    assert_allclose(*(each.cv_results_["mean_test_score"] for each in searches), rtol=1e-8)
    assert_same(*(each.best_estimator_[-1] for each in searches))


@each_estimator
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_the_result_has_the_names_of_a_frame(name, frame):
    X, y, _ = draw()
    table = frame({"price": y, **dict(zip("abcdefgh", X.T, strict=True))})
    model = getattr(ours, name)().fit(table[list("abcdefgh")], table["price"])
    assert model.result_.names == list(model.feature_names_in_) == list("abcdefgh")
    assert "price on 8 columns" in str(model.result_)
    assert_allclose(model.result_.coef, model.coef_)
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_several_results_print_under_their_responses_names():
    X, Y, _ = draw(responses=12)
    text = str(ours.LinearRegression().fit(X, pd.DataFrame(Y).add_prefix("gene")).result_)
    assert "Least squares: gene9 on 8 columns" in text
    assert text.endswith("the first 10 of 12 responses.")


@each_estimator
@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_float32_is_solved_in_float64_and_rounded(name, shape):
    X, y, _ = draw(shape)
    X = X.astype(np.float32)
    single, double = (getattr(ours, name)(**quick(name)).fit(x, y) for x in (X, X.astype(float)))
    assert single.coef_.dtype == single.intercept_.dtype == single.predict(X).dtype == np.float32
    assert_allclose(single.coef_, double.coef_, rtol=1e-7)


@pytest.mark.parametrize(
    ("name", "responses"),
    [*((name, None) for name in ours.__all__), *((name, 10) for name in SEVERAL_RESPONSES)],
)
@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_a_pickle_holds_the_result_and_no_training_row(name, responses, shape):
    X, y, weights = draw(shape, responses)
    model = getattr(ours, name)(**quick(name)).fit(X, y, weights)
    stored = pickle.dumps(model)
    for values in (X[X != 0][:50], y.ravel()[:50], weights[weights > 0]):
        assert not any(value.tobytes() in stored for value in values)
    loaded = pickle.loads(stored)
    assert str(loaded.result_) == str(model.result_)
    assert np.array_equal(loaded.predict(X), model.predict(X))


@each_estimator
@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_a_nan_is_refused_with_its_place(name, shape, layout):
    X, y, _ = draw(shape)
    X[4, 2] = np.nan
    with pytest.raises(BetahatError, match="'x3' is NaN in row 5"):
        getattr(ours, name)().fit(layout(X), y)


@each_estimator
@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_a_constant_response_gets_no_slopes(name, shape):
    model = getattr(ours, name)().fit(draw(shape)[0], np.full(shape[0], 4.0))
    assert not model.coef_.any()
    assert model.intercept_ == 4


def test_without_scikit_learn_the_error_names_the_install_command():
    script = "import sys; sys.modules['sklearn'] = None; import betahat.sklearn"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install ".[sklearn]"' in done.stderr


def test_an_accepted_value_does_not_vouch_for_an_equal_one_of_another_type():
    ours.Lasso(positive=True).fit(*draw())
    with pytest.raises(ValueError, match="'positive' parameter of Lasso"):
        ours.Lasso(positive=1.0).fit(*draw())


@each_estimator
@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_the_result_is_a_whole_fit(name, shape, tmp_path):
    X, y, weights = draw(shape)
    model = getattr(ours, name)(**quick(name)).fit(X, y, weights)
    fit, expected = model.result_, model.predict(X)
    assert_allclose(fit.augment()["fitted"], expected, atol=1e-9)
    assert_allclose(fit.interval(X, level=0.8, weights=1)["fit"], expected, atol=1e-9)
    fit.save(tmp_path / "model.json")
    assert_allclose(load(tmp_path / "model.json").predict(X), expected, atol=1e-9)
