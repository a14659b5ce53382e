"""ElasticNet and Lasso, and the path along their alphas."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import linear_model

from betahat import arguments
from betahat.api.inputs import Predictors
from betahat.array_types import Floats
from betahat.errors import BetahatError, listing
from betahat.estimation.fits import MemberEstimates
from betahat.estimation.penalised import first_pass, warn_if_uncertified
from betahat.estimation.penalised_record import PathRecord
from betahat.estimation.sample import Sample
from betahat.formula.design import PlainCoding
from betahat.numerics.lasso import lambda_max
from betahat.sklearn import inputs
from betahat.sklearn.estimator import Estimator, fit_penalised, per_response, store
from betahat.sklearn.inputs import Training
from betahat.sources.arrays import ArraySource

_LEAST_ALPHA = 1e-15  # scikit-learn's whole grid, when no column is related to the response
_WITHOUT_EFFECT = {
    *("Xy", "check_input", "coef_init", "copy_X", "do_screening", "max_iter", "precompute"),
    *("random_state", "selection", "tol", "verbose"),
}


def enet_path(
    X: Predictors,
    y: ArrayLike,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    alphas: int | ArrayLike | None = None,
    n_alphas: int = 100,
    return_n_iter: bool = False,
    positive: bool = False,
    **solver_options: Any,
) -> tuple[Any, ...]:
    """Fit the elastic net without an intercept, at each of many alphas.

    Args:
        X, y: The predictors, dense or sparse, and one response.
        l1_ratio, eps, alphas, positive: As for `ElasticNetCV`.
        n_alphas: The number of alphas, if `alphas` is None.
        return_n_iter: Whether to add a count of iterations, which is 1 for each alpha.
        solver_options: Those that steer scikit-learn's solver are accepted, and have no effect.

    Returns:
        The alphas, falling; the (p, alphas) slopes; and the duality gaps.
    """
    if unknown := sorted(solver_options.keys() - _WITHOUT_EFFECT):
        raise BetahatError(f"Unexpected parameters in params: {listing(unknown)}.")
    array = inputs.read_X(X)
    response = inputs.read_y(y, array)
    if response.ndim > 1:
        raise BetahatError(
            "For a 2-D y this path is the multi-task lasso, which betahat does not fit. Pass one "
            "response at a time, or call sklearn.linear_model.enet_path."
        )
    source = ArraySource(PlainCoding(array.shape[1], intercept=False), array, response)
    sample = first_pass(source, inputs.lasso_options(1.0, positive))
    grid = alpha_grid(sample, n_alphas if alphas is None else alphas, eps, l1_ratio, positive)
    objective = inputs.lasso_options(l1_ratio, positive).objective(sample)
    solutions = PathRecord.solve(sample, objective, grid.copy()).solutions
    warn_if_uncertified(solutions, objective)
    found = grid, solutions.coef.T.astype(array.dtype), solutions.gap * _null_loss(sample)
    return (*found, [1] * len(grid)) if return_n_iter else found


def lasso_path(X: Predictors, y: ArrayLike, **arguments: Any) -> tuple[Any, ...]:
    """Return the elastic net's path at l1_ratio=1. `ElasticNet.path` describes the arguments."""
    return enet_path(X, y, l1_ratio=1.0, **arguments)


class ElasticNet(Estimator, linear_model.ElasticNet):
    """Minimise Σwᵢrᵢ² / (2Σw) + alpha·[l1_ratio·‖b‖₁ + (1 − l1_ratio)·‖b‖²/2], with a proof.

    Args:
        alpha: The size of the penalty.
        l1_ratio: The lasso's share of it, from 0 to 1.
        fit_intercept: Whether to fit an intercept, which is not penalised.
        positive: Whether every slope must be at least 0.
        precompute, max_iter, copy_X, tol, warm_start, random_state, selection: These steer
            scikit-learn's solver, and have no effect.

    Attributes:
        coef_, intercept_, n_features_in_, feature_names_in_: As for `LinearRegression`.
        dual_gap_: A bound on how far the objective is above its minimum, for each response.
        n_iter_: 1 for each response, since the solver runs once, to the optimum.
        result_: The betahat fit; a sequence of them for several responses.

    Example:
        >>> from betahat.sklearn import ElasticNet
        >>> X, y = [[1, 0], [3, 1], [4, 0]], [3.1, 10.5, 17.6]
        >>> ElasticNet(alpha=0.5).fit(X, y).coef_.round(2)
        array([ 3.91, -0.32])
    """

    path = staticmethod(enet_path)

    def fit(
        self,
        X: Predictors,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        check_input: bool = True,
    ) -> Self:
        """Fit each response on its own, and return the model.

        The arguments are those of `LinearRegression.fit`. `check_input` has no effect.
        """
        training = inputs.read(self, X, y, sample_weight)
        options = inputs.lasso_options(self.l1_ratio, self.positive)
        store_with_gaps(self, fit_penalised(training, options, self.alpha), training)
        return self


class Lasso(linear_model.Lasso, ElasticNet):
    """Minimise Σwᵢrᵢ² / (2Σw) + alpha·‖b‖₁.

    This is `ElasticNet` at l1_ratio=1, and has its other parameters and its attributes.

    Example:
        >>> from betahat.sklearn import Lasso
        >>> Lasso(alpha=0.5).fit([[1, 0], [3, 1], [4, 0]], [3.1, 10.5, 17.6]).coef_.round(2)
        array([4.35, 0.  ])
    """

    path = staticmethod(enet_path)


def alpha_grid(sample: Sample, alphas: Any, eps: float, l1_ratio: float, positive: bool) -> Floats:
    """Sort the given alphas downwards, or space so many from the empty model to `eps` of that."""
    if not isinstance(alphas, Integral):
        return np.sort(inputs.read_alphas(alphas, "alphas"))[::-1].copy()
    if l1_ratio == 0:
        raise BetahatError(
            "Automatic alpha grid generation is not supported for l1_ratio=0, where no alpha "
            "gives the empty model. Give a list of alphas."
        )
    count = arguments.whole_number("alphas", alphas, 1)
    lasso = inputs.lasso_options(1.0, positive).objective(sample)
    top = lambda_max(sample.data, lasso.penalty) / l1_ratio
    return np.geomspace(top, top * eps, count) if top else np.full(count, _LEAST_ALPHA)


def store_with_gaps(estimator: Any, estimates: MemberEstimates, training: Training) -> None:
    store(estimator, estimates, training)
    fits = map(estimates.fit, range(training.count))
    gaps = [fit.gap * _null_loss(fit.sample) if fit.gap else 0.0 for fit in fits]
    estimator.dual_gap_ = per_response(np.array(gaps), training)
    estimator.n_iter_ = 1 if training.count == 1 else [1] * training.count


def _null_loss(sample: Sample) -> float:
    """Return Σwr² / (2Σw) for the model without slopes, of which betahat's gaps are shares."""
    total, _ = sample.response_norms(sample.rows.coding.intercept)
    return total * total / (2 * sample.weight)
