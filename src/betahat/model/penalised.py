"""Ridge and the lasso: at one λ, along a path, or tuned."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from betahat import arguments
from betahat.errors import BetahatError, BetahatWarning, check_choice
from betahat.model.moments import Moments, sample_of
from betahat.model.objective import Objective, Request, read_lams
from betahat.model.path import Path
from betahat.model.penalised_fit import PenalisedFit, fit_at
from betahat.model.sample import Sample, take_columns, take_moments
from betahat.model.tuned import fit_tuned
from betahat.numerics.penalty import Solutions
from betahat.numerics.solver import LARGEST_SPARSE_SPECTRUM
from betahat.sources.block import Source
from betahat.sources.opening import open_source
from betahat.tuning.curve import RULES
from betahat.tuning.folds import Folds, check_seed


def ridge(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    lam: Any = None,
    lams: Any = None,
    weights: Any = None,
    intercept: bool = True,
    standardize: bool = True,
    loss: str = "mean",
    penalty_factor: Any = None,
    folds: Any = None,
    rule: str = "min",
    seed: int = 0,
) -> PenalisedFit:
    """Minimise Σwᵢrᵢ² / (2Σw) + λ Σ vⱼ(sⱼbⱼ)²/2, or with loss="sum", Σwᵢrᵢ² + λ Σ vⱼ(sⱼbⱼ)².

    Without `lam`, λ is chosen by leave-one-out, which holds the scales and n·λ fixed, or by
    `folds` if they are given. The other arguments are those of `lasso`.
    """
    request = Request("ridge", 0.0, intercept, standardize, loss, penalty_factor)
    return _fit(
        X, arguments.second_argument(y, data), weights, request, lam, lams, folds, rule, seed
    )


def lasso(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    lam: Any = None,
    lams: Any = None,
    l1_ratio: float = 1.0,
    weights: Any = None,
    intercept: bool = True,
    standardize: bool = True,
    loss: str = "mean",
    penalty_factor: Any = None,
    bounds: Any = None,
    folds: Any = 10,
    rule: str = "min",
    seed: int = 0,
    tol: float = 1e-9,
) -> PenalisedFit:
    """Minimise Σwᵢrᵢ² / (2Σw) + λ Σ vⱼ[α|sⱼbⱼ| + (1−α)(sⱼbⱼ)²/2], to a certified optimum.

    Args:
        lam: λ. Without it, λ is chosen by cross-validation, from `lams` if those are given.
        l1_ratio: α; below 1 this is the elastic net.
        standardize: Whether sⱼ is column j's weighted SD, or 1. `coef` is in original units.
        loss: "sum" minimises Σwᵢrᵢ² + λ Σ vⱼ[α|sⱼbⱼ| + (1−α)(sⱼbⱼ)²] instead.
        penalty_factor: v, for each column or as a dict by name; 0 leaves a column free.
        bounds: (lower, upper), each None, a number or one for each column; or a dict of pairs.
        folds: A count, dealt by `seed`; or a label for each row, or a column of labels.
        rule: "min" for the least error, "1se" for the largest λ within a standard error of it.
        tol: The largest duality gap, over the null loss, that counts as optimal.
    """
    request = Request("lasso", l1_ratio, intercept, standardize, loss, penalty_factor, bounds, tol)
    folds = 10 if folds is None else folds
    return _fit(
        X, arguments.second_argument(y, data), weights, request, lam, lams, folds, rule, seed
    )


def ridge_path(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    lams: Any = None,
    weights: Any = None,
    intercept: bool = True,
    standardize: bool = True,
    loss: str = "mean",
    penalty_factor: Any = None,
) -> Path:
    """Fit ridge at each of `lams`, or at 100 values from full shrinkage to none."""
    request = Request("ridge", 0.0, intercept, standardize, loss, penalty_factor)
    return _path(X, arguments.second_argument(y, data), weights, request, lams)


def lasso_path(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    lams: Any = None,
    l1_ratio: float = 1.0,
    weights: Any = None,
    intercept: bool = True,
    standardize: bool = True,
    loss: str = "mean",
    penalty_factor: Any = None,
    bounds: Any = None,
    tol: float = 1e-9,
) -> Path:
    """Fit the lasso at each of `lams`, or at 100 values down from the one that selects nothing."""
    request = Request("lasso", l1_ratio, intercept, standardize, loss, penalty_factor, bounds, tol)
    return _path(X, arguments.second_argument(y, data), weights, request, lams)


def _fit(
    X: Any,
    y: Any,
    weights: Any,
    request: Request,
    lam: Any,
    lams: Any,
    folds: Any,
    rule: str,
    seed: Any,
) -> PenalisedFit:
    check_choice("rule", rule, RULES)
    seed = check_seed(seed)
    if lam is not None and lams is not None:
        raise BetahatError("Give lam to fit at one λ, or lams to choose among several, not both.")
    if isinstance(lam, list | tuple | np.ndarray) and np.ndim(lam):
        lam, lams = None, lam
    rule_of_folds, labels = (None, {}) if folds is None else Folds.read(folds, seed)
    if lam is not None:
        lam = arguments.real_number("lam", lam)
        sample = _sample(X, y, weights, request, None, labels)
        fit = fit_at(sample, objective_for(request, sample), lam)
    elif isinstance(X, Moments):
        raise BetahatError("Choosing λ needs the rows, which moments do not hold. Give lam.")
    else:
        lams = None if lams is None else read_lams(lams)
        sample = _sample(X, y, weights, request, rule_of_folds, labels)
        fit = fit_tuned(sample, objective_for(request, sample), lams, rule, seed)
    warn_if_uncertified(fit._solution, fit._objective)
    return replace(fit, _seed=seed) if seed else fit


def _path(X: Any, y: Any, weights: Any, request: Request, lams: Any) -> Path:
    lams = None if lams is None else read_lams(lams)
    sample = _sample(X, y, weights, request, None, {})
    path = Path.solve(sample, objective_for(request, sample), lams)
    warn_if_uncertified(path._solutions, path._objective)
    return path


def objective_for(request: Request, sample: Sample) -> Objective:
    return request.objective(sample.rows.coding, sample.data, sample.weight)


def _sample(
    X: Any, y: Any, weights: Any, request: Request, folds: Folds | None, labels: dict[str, Any]
) -> Sample:
    if isinstance(X, Moments):
        return sample_of(X, y, weights).restyled("levels", request.intercept)
    source = open_source(X, y, weights, bool(request.intercept), labels)
    if is_wide(source, request.l1_ratio == 0 and request.bounds is None):
        return take_columns(source, weights is not None, "levels", folds)
    return take_moments(source, weights is not None, folds).restyled("levels", True)


def is_wide(source: Source, closed_form: bool) -> bool:
    """Whether the solver should work on the columns, and not on their p × p moments."""
    n, p, entries = source.rows_in_memory, source.coding.width, source.entries
    if not n or not p:
        return False
    if closed_form:
        return p >= n or (entries is not None and p > LARGEST_SPARSE_SPECTRUM)
    from betahat.numerics.lasso import prefers_columns

    # A factor's many levels are sparse, but with so many rows to each, moments are still cheaper.
    return prefers_columns(n, p, None if source.coding.formula and n > 20 * p else entries)


def warn_if_uncertified(solutions: Solutions, objective: Objective) -> None:
    if not solutions.certified.all():
        worst = int(np.argmax(np.where(solutions.certified, -1.0, solutions.gap)))
        warnings.warn(
            f"The solution at λ = {solutions.lams[worst] / objective.lam_scale:.4g} could not be "
            f"certified as optimal: its duality gap is {solutions.gap[worst]:.1e}. The columns are "
            "too nearly collinear for so small a penalty.",
            BetahatWarning,
            stacklevel=4,
        )
