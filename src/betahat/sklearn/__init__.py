"""scikit-learn's linear estimators, fitted by betahat's solvers. docs/sklearn.md has the details.

Each class derives from its namesake, which lends it its parameters, their validation, its
metadata routing and `predict`. Only the fitting is replaced.
"""

from importlib.util import find_spec

from betahat.errors import missing_extra

if find_spec("sklearn") is None:
    raise missing_extra("sklearn")

from betahat.sklearn.elastic_net import ElasticNet, Lasso
from betahat.sklearn.elastic_net_cv import ElasticNetCV, LassoCV
from betahat.sklearn.linear_regression import LinearRegression
from betahat.sklearn.ridge import Ridge
from betahat.sklearn.ridge_cv import RidgeCV

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "Ridge",
    "RidgeCV",
]
