"""The lasso and the elastic net, from moments or from columns. docs/lasso.md has the method."""

from betahat.numerics.lasso.freedom import degrees_of_freedom
from betahat.numerics.lasso.path import LassoFollower, lambda_max, solve_path
from betahat.numerics.lasso.problems import prefers_columns

__all__ = ["LassoFollower", "degrees_of_freedom", "lambda_max", "prefers_columns", "solve_path"]
