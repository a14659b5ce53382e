"""Ridge, the lasso and the elastic net for each response, at a given λ."""

from collections.abc import Sequence

from betahat.array_types import Floats
from betahat.model.penalised import warn_if_uncertified
from betahat.model.penalised_fit import PenalisedFit, fit_at
from betahat.model.responses import stacks
from betahat.model.responses.estimates import Estimates
from betahat.model.responses.least_norm import least_norm, least_norm_by_iteration
from betahat.model.responses.problem import Samples
from betahat.model.sample import Sample


def fit_each(samples: Samples, lams: Floats) -> Estimates:
    """Fit response j at `lams[j]`, which is on the scale of the request's loss."""

    def fit(j: int) -> PenalisedFit:
        return fit_at(samples[j], samples.objective, float(lams[j]))

    closed_form = samples.objective.solver.in_closed_form(samples.first.data)
    if closed_form and len(lams) > (1 if samples.wide else stacks.FEW_RESPONSES):
        found = stacks.ridge_estimates(samples, stacks.decomposed(samples, lams.min()), lams)
        if samples.wide or stacks.agree(found.coef[0], _beta(fit(0))[1:], samples):
            return found
    return estimates_of([fit(j) for j in range(len(lams))])


def estimates_of(fits: Sequence[PenalisedFit]) -> Estimates:
    for fit in fits:
        warn_if_uncertified(fit._solution, fit._objective)
    return Estimates.of([_beta(fit) for fit in fits], fits)


def absolute_gap(fit: PenalisedFit) -> float:
    """Return the duality gap in the units of the objective."""
    return fit.gap * null_loss(fit._sample) if fit.gap and fit._sample else 0.0


def null_loss(sample: Sample) -> float:
    """Return Σwr² / (2Σw) for the model without slopes."""
    total = sample.response_norms(sample.rows.coding.intercept)[0]
    return total * total / (2 * sample.weight)


def _beta(fit: PenalisedFit) -> Floats:
    """Without a penalty, the coefficients may be one choice of many."""
    if fit._unpenalised is not None:
        return least_norm(fit._unpenalised)[0]
    objective, sample = fit._objective, fit._sample
    free = not fit.lam and objective.method == "ridge" and objective.penalty.lower is None
    if sample and free and not objective.solver.in_closed_form(sample.data):
        return least_norm_by_iteration(fit._beta, sample.data, objective.penalty.intercept)
    return fit._beta
