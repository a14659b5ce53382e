"""The grid of alphas, and the estimators' `path` functions."""

from numbers import Integral
from typing import Any

import numpy as np

from betahat import arguments
from betahat.array_types import Floats
from betahat.errors import BetahatError, listing
from betahat.estimation.responses.lasso_tuning import LassoGrid
from betahat.estimation.responses.problem import Problem
from betahat.sklearn import inputs

_LEAST_ALPHA = 1e-15  # scikit-learn's whole grid, when no column is related to the response
_WITHOUT_EFFECT = {
    *("Xy", "check_input", "coef_init", "copy_X", "do_screening", "max_iter", "precompute"),
    *("random_state", "selection", "tol", "verbose"),
}


def alpha_grid(alphas: Any, eps: float, l1_ratio: float, lasso: LassoGrid) -> Floats:
    """Sort the given alphas downwards, or space so many from the empty model to `eps` of that."""
    if not isinstance(alphas, Integral):
        return np.sort(inputs.read_alphas(alphas, "alphas"))[::-1].copy()
    if l1_ratio == 0:
        raise BetahatError(
            "Automatic alpha grid generation is not supported for l1_ratio=0, where no alpha "
            "gives the empty model. Give a list of alphas."
        )
    count, top = arguments.whole_number("alphas", alphas, 1), lasso.largest_lam() / l1_ratio
    return np.geomspace(top, top * eps, count) if top else np.full(count, _LEAST_ALPHA)


def enet_path(
    X: Any,
    y: Any,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    alphas: Any = None,
    n_alphas: int = 100,
    return_n_iter: bool = False,
    positive: bool = False,
    **solver_options: Any,
) -> tuple[Any, ...]:
    """Return the alphas, the (p, L) slopes and the duality gaps, with no intercept.

    Options that steer scikit-learn's solver are accepted and have no effect.
    """
    if unknown := sorted(solver_options.keys() - _WITHOUT_EFFECT):
        raise BetahatError(f"Unexpected parameters in params: {listing(unknown)}.")
    X = inputs.read_X(X)
    y = inputs.read_y(y, X)
    if y.ndim > 1:
        raise BetahatError(
            "For a 2-D y this path is the multi-task lasso, which betahat does not fit. Pass one "
            "response at a time, or call sklearn.linear_model.enet_path."
        )
    lasso = LassoGrid(Problem(X, y[:, None], None, intercept=False), positive)
    grid = alpha_grid(n_alphas if alphas is None else alphas, eps, l1_ratio, lasso)
    coef, gaps = lasso.path(l1_ratio, grid)
    found = grid, coef.T.astype(X.dtype), gaps
    return (*found, [1] * len(grid)) if return_n_iter else found


def lasso_path(X: Any, y: Any, **arguments: Any) -> tuple[Any, ...]:
    """Return `enet_path` at l1_ratio=1."""
    return enet_path(X, y, l1_ratio=1.0, **arguments)
