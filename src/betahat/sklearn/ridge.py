"""Ridge."""

from typing import Any, Self

import numpy as np
from sklearn import linear_model

from betahat.errors import BetahatError
from betahat.estimation.responses.penalised import fit_each
from betahat.sklearn import inputs, outputs
from betahat.sklearn.adapter import Adapter


class Ridge(Adapter, linear_model.Ridge):
    """Minimise Σwᵢ(yᵢ − b₀ − xᵢ·b)² + alpha·‖b‖².

    The parameters and attributes are those of `sklearn.linear_model.Ridge`. `copy_X`, `max_iter`,
    `tol`, `solver` and `random_state` have no effect. `result_` is the betahat fit.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse X, and one or several responses, each with its own alpha."""
        problem, flat = inputs.read(self, X, y, sample_weight)
        alphas = inputs.read_alphas(self.alpha, "alpha")
        if len(alphas) not in (1, problem.count):
            raise BetahatError(
                "Number of targets and number of penalties do not correspond: "
                f"{len(alphas)} != {problem.count}. Give one alpha, or one for each column of y."
            )
        samples = problem.sampled(problem.request("ridge", 0.0, bool(self.positive)))
        outputs.store(self, fit_each(samples, np.resize(alphas, problem.count)), problem, flat)
        self.n_iter_, self.solver_ = np.ones(problem.count, np.int32), self.solver
        return self
