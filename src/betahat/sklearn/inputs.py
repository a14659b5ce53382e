"""Read the arguments of `fit` by scikit-learn's rules, without copying or scanning X."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.utils import assert_all_finite, check_array, check_consistent_length, check_scalar
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import validate_data

from betahat.array_types import Floats
from betahat.errors import BetahatError, listing
from betahat.estimation.responses.lasso_tuning import Split
from betahat.estimation.responses.problem import Problem

_FLOATS = [np.float64, np.float32]


def read(estimator: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Problem, bool]:
    """Return the problem, and whether y was flat. This sets the estimator's `n_features_in_`."""
    if not get_config()["skip_parameter_validation"]:
        estimator._validate_params()
    array = read_X(X, estimator)
    if type(X) is np.ndarray and y is not None and not hasattr(estimator, "feature_names_in_"):
        estimator.n_features_in_ = array.shape[1]  # all that validate_data would do, slowly
    else:
        validate_data(estimator, X, y, skip_check_array=True)
    values = read_y(y, array, estimator)
    names = getattr(estimator, "feature_names_in_", None)
    Y = values.reshape(len(values), -1)
    problem = Problem(
        array,
        Y,
        read_weights(sample_weight, len(Y)),
        bool(estimator.fit_intercept),
        None if names is None else tuple(names),
        _response_names(y, Y.shape[1]),
    )
    return problem, values.ndim == 1


def read_X(X: Any, estimator: Any = None) -> Any:
    """A NaN or an infinity is left for the fit's own pass to find."""
    if _is_float_array(X) and X.ndim == 2:
        return X
    return check_array(
        X,
        accept_sparse=["csr", "csc"],
        dtype=_FLOATS,
        ensure_all_finite=False,
        estimator=estimator,
        input_name="X",
    )


def read_y(y: Any, X: Any, estimator: Any = None) -> Floats:
    if not (_is_float_array(y) and y.ndim in (1, 2) and np.isfinite(y).all()):
        y = y.toarray() if sparse.issparse(y) else y
        y = check_array(y, ensure_2d=False, dtype=_FLOATS, estimator=estimator, input_name="y")
    if y.shape[:1] != X.shape[:1]:
        check_consistent_length(X, y)
    return np.asarray(y, np.float64)


def read_weights(sample_weight: Any, n: int) -> Floats | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n, sample_weight)
    weights: Floats = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.ndim != 1:
        raise BetahatError("Sample weights must be 1D array or scalar: one weight for each row.")
    if len(weights) != n:
        raise BetahatError(f"sample_weight.shape == {weights.shape}, expected {(n,)}!")
    if not weights.any():
        raise BetahatError("Every sample_weight is zero, so there is nothing to fit.")
    return weights


def read_alphas(alphas: Any, name: str, allow_zero: bool = True) -> Floats:
    """Return a flat copy, naming a bad value as scikit-learn does."""
    given = alphas if isinstance(alphas, list | tuple) else np.ravel(alphas).tolist()
    if not len(given):
        raise BetahatError(f"{name} is empty. Give at least one value.")
    bounds = {"min_val": 0.0, "include_boundaries": "left" if allow_zero else "neither"}
    for at, alpha in enumerate(given):
        check_scalar(alpha, f"{name}[{at}]" if len(given) > 1 else name, Real, **bounds)
    values = np.array(given, np.float64)
    assert_all_finite(values, input_name=name)
    return values


def read_splits(pairs: Iterable[tuple[Any, Any]], problem: Problem) -> list[Split]:
    """Turn whatever a splitter indexes rows with, masks too, into row numbers."""
    rows, weights = np.arange(len(problem.Y)), problem.weights
    splits = [Split(rows[train], rows[test]) for train, test in pairs]
    if not splits:
        raise BetahatError("cv gave no splits. If it is a generator, it may have been used up.")
    for at, split in enumerate(splits):
        for role, own in zip(("training", "test"), split, strict=True):
            if not (len(own) if weights is None else weights[own].any()):
                raise BetahatError(f"Split {at + 1} of cv has no {role} row of positive weight.")
    return splits


def routed(estimator: Any, sample_weight: Any, params: Mapping[str, Any]) -> Any:
    """Return the metadata for the splitter and the scorer; None unless routing is on."""
    if get_config()["enable_metadata_routing"]:
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return process_routing(estimator, "fit", **weights, **params)
    if params:
        raise BetahatError(
            f"Passing {listing(sorted(params))} to {type(estimator).__name__}.fit is only "
            "supported if enable_metadata_routing=True, which `sklearn.set_config` sets."
        )
    return None


def _is_float_array(values: Any) -> bool:
    return type(values) is np.ndarray and values.dtype in _FLOATS and values.size > 0


def _response_names(y: Any, count: int) -> tuple[str, ...] | None:
    names = tuple(getattr(y, "columns", [getattr(y, "name", None)]))
    if len(names) == count and all(isinstance(name, str) and name for name in names):
        return names
    return tuple(f"y{j + 1}" for j in range(count)) if count > 1 else None
