"""Least squares, ridge and the lasso, with how sure the estimates are."""

__version__ = "0.1.0"
