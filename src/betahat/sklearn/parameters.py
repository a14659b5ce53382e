"""Check an estimator's parameters, for which scikit-learn has no public function.

Lists of alphas, splitters and scorers are checked where they are read.
"""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from betahat.errors import BetahatError, listing


class ParameterRule(NamedTuple):
    wanted: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "ParameterRule") -> "ParameterRule":
        wanted = f"{self.wanted} or {other.wanted}"
        return ParameterRule(wanted, lambda value: self.accepts(value) or other.accepts(value))


def _among(*choices: str) -> ParameterRule:
    return ParameterRule(
        f"one of {listing(choices)}", lambda x: isinstance(x, str) and x in choices
    )


def _whole(least: int) -> ParameterRule:
    return ParameterRule(
        f"an int of at least {least}", lambda x: isinstance(x, Integral) and int(x) >= least
    )


_NONE = ParameterRule("None", lambda x: x is None)
_FLAG = ParameterRule("True or False", lambda x: isinstance(x, bool | np.bool_))
_ARRAY = ParameterRule("an array", lambda x: hasattr(x, "__len__") and not isinstance(x, str))
_SIZE = ParameterRule(
    "a float in [0, inf)", lambda x: isinstance(x, Real) and 0 <= float(x) < math.inf
)
_SHARE = ParameterRule("a float in [0, 1]", lambda x: isinstance(x, Real) and 0 <= float(x) <= 1)
_GENERATOR = ParameterRule("a RandomState", lambda x: isinstance(x, np.random.RandomState))

RULES = {
    "alpha": _SIZE,
    "alpha_per_target": _FLAG,
    "alphas": _whole(1) | _ARRAY,
    "copy_X": _FLAG,
    "eps": ParameterRule("a float in (0, inf)", lambda x: _SIZE.accepts(x) and x > 0),
    "fit_intercept": _FLAG,
    "gcv_mode": _among("auto", "svd", "eigen") | _NONE,
    "l1_ratio": _SHARE,
    "max_iter": _whole(1) | _NONE,
    "n_jobs": ParameterRule("an int", lambda x: isinstance(x, Integral)) | _NONE,
    "positive": _FLAG,
    "precompute": _FLAG | _among("auto") | _ARRAY,
    "random_state": _whole(0) | _GENERATOR | _NONE,
    "selection": _among("cyclic", "random"),
    "solver": _among("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"),
    "store_cv_results": _FLAG,
    "tol": _SIZE,
    "verbose": _whole(0) | _FLAG,
    "warm_start": _FLAG,
}
RIDGE_RULES = RULES | {"alpha": _SIZE | _ARRAY, "alphas": _SIZE | _ARRAY}
TUNING_RULES = RULES | {"l1_ratio": _SHARE | _ARRAY}


def check_parameters(estimator: Any, rules: dict[str, ParameterRule]) -> None:
    for name, value in vars(estimator).items():
        if name in rules and not rules[name].accepts(value):
            raise BetahatError(
                f"The {name!r} parameter of {type(estimator).__name__} must be "
                f"{rules[name].wanted}. Got {value!r} instead."
            )
