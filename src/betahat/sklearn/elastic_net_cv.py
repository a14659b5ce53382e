"""ElasticNetCV and LassoCV."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.model_selection import check_cv
from sklearn.utils import column_or_1d

from betahat.errors import BetahatError
from betahat.estimation.responses.lasso_tuning import LassoGrid
from betahat.estimation.responses.penalised import estimates_of
from betahat.sklearn import inputs, paths
from betahat.sklearn.adapter import Adapter
from betahat.sklearn.elastic_net import store


class ElasticNetCV(Adapter, linear_model.ElasticNetCV):
    """The elastic net at the alpha and l1_ratio of least cross-validated squared error.

    The parameters and attributes are those of `sklearn.linear_model.ElasticNetCV`. `precompute`,
    `max_iter`, `tol`, `copy_X`, `verbose`, `n_jobs`, `random_state` and `selection` have no
    effect. `result_` is the betahat fit, with its `cv` curve and `path`.
    """

    path = staticmethod(paths.enet_path)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit one response to dense or sparse X. With metadata routing, `params` reach `cv`."""
        self.l1_ratio_ = _tune(self, X, y, sample_weight, params, self.l1_ratio)
        return self


class LassoCV(Adapter, linear_model.LassoCV):
    """The lasso at the alpha of least cross-validated squared error: `ElasticNetCV` at l1_ratio=1.

    The parameters and attributes are those of `sklearn.linear_model.LassoCV`.
    """

    path = staticmethod(paths.lasso_path)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit one response to dense or sparse X. With metadata routing, `params` reach `cv`."""
        _tune(self, X, y, sample_weight, params, 1.0)
        return self


def _tune(
    model: Any, X: Any, y: Any, sample_weight: Any, params: Mapping[str, Any], l1_ratios: Any
) -> float:
    """Fit `model`, and return the l1_ratio that was chosen."""
    problem, flat = inputs.read(model, X, y, sample_weight)
    if problem.count > 1:
        raise BetahatError(f"For multi-task outputs, use MultiTask{type(model).__name__}.")
    y = problem.Y[:, 0] if flat else column_or_1d(problem.Y, warn=True)
    routed = inputs.routed(model, sample_weight, params)
    metadata = {} if routed is None else routed["splitter"]["split"]
    splits = inputs.read_splits(check_cv(model.cv).split(problem.X, y, **metadata), problem)
    lasso = LassoGrid(problem, bool(model.positive), splits)

    ratios = inputs.read_alphas(l1_ratios, "l1_ratio").tolist()
    grids = np.array([paths.alpha_grid(model.alphas, model.eps, each, lasso) for each in ratios])
    errors = np.array([lasso.errors(*each) for each in zip(ratios, grids, strict=True)])
    mix, step = divmod(int(errors.mean(axis=1).argmin()), grids.shape[1])

    model.alpha_, model.mse_path_ = grids[mix, step], errors.mT.squeeze()
    model.alphas_ = grids if len(grids) > 1 and isinstance(model.alphas, Integral) else grids[0]
    fit = lasso.fit(ratios[mix], grids[mix], errors[mix], float(model.alpha_))
    store(model, estimates_of([fit]), problem, flat=True)
    return float(ratios[mix])
