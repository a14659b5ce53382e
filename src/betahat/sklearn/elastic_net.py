"""ElasticNet and Lasso."""

from typing import Any, Self

import numpy as np
from sklearn import linear_model

from betahat.estimation.responses.estimates import Estimates
from betahat.estimation.responses.penalised import absolute_gap, fit_each
from betahat.estimation.responses.problem import Problem
from betahat.sklearn import inputs, outputs, paths
from betahat.sklearn.adapter import Adapter


class ElasticNet(Adapter, linear_model.ElasticNet):
    """Minimise Σwᵢrᵢ² / (2Σw) + alpha·[l1_ratio·‖b‖₁ + (1 − l1_ratio)·‖b‖²/2], with a proof.

    The parameters and attributes are those of `sklearn.linear_model.ElasticNet`. `precompute`,
    `max_iter`, `copy_X`, `tol`, `warm_start`, `random_state` and `selection` have no effect.
    `result_` is the betahat fit.
    """

    path = staticmethod(paths.enet_path)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit each response on its own. The input is checked whatever `check_input` is."""
        problem, flat = inputs.read(self, X, y, sample_weight)
        samples = problem.sampled(problem.request("lasso", self.l1_ratio, bool(self.positive)))
        store(self, fit_each(samples, np.full(problem.count, float(self.alpha))), problem, flat)
        return self


class Lasso(linear_model.Lasso, ElasticNet):
    """Minimise Σwᵢrᵢ² / (2Σw) + alpha·‖b‖₁: `ElasticNet` at l1_ratio=1.

    The parameters and attributes are those of `sklearn.linear_model.Lasso`.
    """

    path = staticmethod(paths.enet_path)


def store(estimator: Any, estimates: Estimates, problem: Problem, flat: bool) -> None:
    outputs.store(estimator, estimates, problem, flat)
    gaps = np.array([absolute_gap(fit) for fit in estimates.fits])
    estimator.dual_gap_ = outputs.per_response(gaps, problem)
    # The solver makes no sweeps to count. It runs once, to the optimum.
    estimator.n_iter_ = 1 if problem.count == 1 else [1] * problem.count
