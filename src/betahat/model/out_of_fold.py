"""Each row's residual from a fit, at the same λ, that did not see it."""

from typing import Any

import numpy as np

from betahat.errors import BetahatError
from betahat.inference.held_out import ResidualSizes
from betahat.model.penalised_fit import PenalisedFit, residuals_of
from betahat.model.sample import Sample
from betahat.numerics.penalty import Solutions
from betahat.sources.block import Block
from betahat.tuning.folds import ROLE, Folds

_FOLDS = 10


def residual_sizes(fit: PenalisedFit) -> ResidualSizes:
    source = fit._rows.needed_for("A prediction interval that was not computed beforehand")
    assert fit._sample is not None
    if fit.n < 2:
        raise BetahatError("A prediction interval needs more than one training row.")
    # The user's own folds may keep related rows together, and then so must these.
    folds = Folds(None if ROLE in source.roles else min(_FOLDS, fit.n), fit._seed)
    beta = fit._beta
    solver, lam = fit._objective.solver, fit.lam * fit._objective.lam_scale

    def solved(sample: Sample) -> dict[int, Solutions]:
        splits = sample.splits
        assert splits is not None
        fits = (solver.at(training, lam) for training in splits.training_sets())
        return dict(zip(splits.keys, fits, strict=True))

    by_fold = fit._sample.split(folds).with_enough_digits(solved)

    def visit(block: Block) -> Any:
        block = block.on_host()
        residuals = np.empty(block.n)
        for key, (rows, _) in folds.members(block).items():
            if len(rows):
                own = by_fold[key]
                residuals[rows] = block.y[rows] - own.intercept[0] - block.X[rows] @ own.coef[0]
        sizes = ResidualSizes.of(residuals if block.w is None else residuals * np.sqrt(block.w))
        return sizes, block.n, residuals_of(block, beta)[1]

    def pool(a: Any, b: Any) -> Any:
        return a[0] + b[0], a[1] + b[1], float(np.hypot(a[2], b[2]))

    found: tuple[ResidualSizes, int, float] = source.reduce(visit, pool)
    sizes, n, norm = found
    fit._check_residuals(n, norm)
    return sizes
