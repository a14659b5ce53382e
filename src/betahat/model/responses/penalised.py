"""Ridge, the lasso and the elastic net for each response, at a given λ."""

from collections.abc import Sequence

from betahat.model.penalised import warn_if_uncertified
from betahat.model.penalised_fit import PenalisedFit, fit_at
from betahat.model.responses import stacks
from betahat.model.responses.estimates import Estimates
from betahat.model.responses.least_norm import least_norm
from betahat.model.responses.problem import Samples
from betahat.model.sample import Sample
from betahat.numerics.kernel import Floats


def fit_each(samples: Samples, lams: Floats) -> Estimates:
    """Fit response j at `lams[j]`, which is on the scale of the request's loss."""
    objective = samples.objective
    many = len(lams) > (1 if samples.wide else stacks.FEW_RESPONSES)
    if many and objective.solver.in_closed_form(samples.first.data):
        parts = stacks.shared(samples, objective.penalty, lams.min() * objective.lam_scale)
        if parts is not None:
            return stacks.ridge_estimates(samples, parts, lams)
    return estimates_of([fit_at(samples[j], objective, float(lam)) for j, lam in enumerate(lams)])


def estimates_of(fits: Sequence[PenalisedFit]) -> Estimates:
    for fit in fits:
        warn_if_uncertified(fit._solution, fit._objective)
    betas = [f._beta if f._unpenalised is None else least_norm(f._unpenalised)[0] for f in fits]
    return Estimates.of(betas, fits)


def absolute_gap(fit: PenalisedFit) -> float:
    """Return the duality gap in the units of the objective."""
    return fit.gap * null_loss(fit._sample) if fit.gap and fit._sample else 0.0


def null_loss(sample: Sample) -> float:
    """Return Σwr² / (2Σw) for the model without slopes."""
    total = sample.response_norms(sample.rows.coding.intercept)[0]
    return total * total / (2 * sample.weight)
