"""Ridge, the lasso and the elastic net for each response, at a given λ."""

from collections.abc import Sequence

from betahat.array_types import Floats
from betahat.estimation.penalised import fit_at, warn_if_uncertified
from betahat.estimation.penalised_record import PenalisedRecord
from betahat.estimation.responses import stacks
from betahat.estimation.responses.estimates import Estimates
from betahat.estimation.responses.least_norm import least_norm, least_norm_by_iteration
from betahat.estimation.responses.problem import Samples
from betahat.estimation.sample import Sample


def fit_each(samples: Samples, lams: Floats) -> Estimates:
    """Fit response j at `lams[j]`, which is on the scale of the request's loss."""

    def fit(j: int) -> PenalisedRecord:
        return fit_at(samples[j], samples.objective, float(lams[j]))

    closed_form = samples.objective.solver.in_closed_form(samples.first.data)
    if closed_form and len(lams) > (1 if samples.wide else stacks.FEW_RESPONSES):
        found = stacks.ridge_estimates(samples, stacks.decomposed(samples, lams.min()), lams)
        if samples.wide or stacks.agree(found.coef[0], _beta(fit(0))[1:], samples):
            return found
    return estimates_of([fit(j) for j in range(len(lams))])


def estimates_of(fits: Sequence[PenalisedRecord]) -> Estimates:
    for fit in fits:
        warn_if_uncertified(fit.solution, fit.objective)
    return Estimates.of([_beta(fit) for fit in fits], fits)


def absolute_gap(fit: PenalisedRecord) -> float:
    """Return the duality gap in the units of the objective."""
    return fit.gap * null_loss(fit.sample) if fit.gap and fit.sample else 0.0


def null_loss(sample: Sample) -> float:
    """Return Σwr² / (2Σw) for the model without slopes."""
    total = sample.response_norms(sample.rows.coding.intercept)[0]
    return total * total / (2 * sample.weight)


def _beta(fit: PenalisedRecord) -> Floats:
    """Without a penalty, the coefficients may be one choice of many."""
    if fit.unpenalised is not None:
        return least_norm(fit.unpenalised)[0]
    objective, sample = fit.objective, fit.sample
    free = not fit.lam and objective.method == "ridge" and objective.penalty.lower is None
    if sample and free and not objective.solver.in_closed_form(sample.data):
        return least_norm_by_iteration(fit.beta, sample.data, objective.penalty.intercept)
    return fit.beta
