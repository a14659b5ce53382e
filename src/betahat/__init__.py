"""Least squares, ridge and the lasso, with how sure the estimates are.

Example:
    >>> import betahat as bh
    >>> bh.ols("price ~ area + age", "homes.csv").coef.round(2)
    array([ 1.89, -0.83])
"""

import lazy_loader

__version__ = "0.1.0"

# The public names stand in __init__.pyi. Each is imported on first use, so that the command line
# starts at once and an array fit loads neither Polars nor Matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
