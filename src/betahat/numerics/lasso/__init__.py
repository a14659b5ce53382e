"""The lasso and the elastic net, from moments or from columns. docs/lasso.md has the method."""

from betahat.numerics.lasso.folds import held_out_errors
from betahat.numerics.lasso.freedom import degrees_of_freedom
from betahat.numerics.lasso.route import prefers_columns
from betahat.numerics.lasso.solutions import lambda_max, solve_path

__all__ = ["degrees_of_freedom", "held_out_errors", "lambda_max", "prefers_columns", "solve_path"]
