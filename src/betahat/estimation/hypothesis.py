"""The test of hypotheses about a least-squares fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from betahat.array_types import Bools, Floats
from betahat.errors import BetahatError, listing, warn
from betahat.estimation.ols_record import OlsRecord
from betahat.inference import wald
from betahat.inference.covariance import Covariance
from betahat.inference.hypotheses import Restrictions, aliased_in_hypothesis, read_hypotheses
from betahat.inference.identification import is_identified
from betahat.inference.wild import Signs


@dataclass(frozen=True, eq=False, repr=False)
class WaldRecord:
    """Wald's F test of some hypotheses together, and each one's own t test."""

    joint: wald.FTest
    p_value: float
    table: wald.Table
    level: float
    covariance: Covariance
    unidentified: Bools  # the hypotheses that depend on which aliased columns were left out
    warnings: list[str]
    directions: Floats  # of the hypotheses, in the fit's orthonormal coordinates
    basis: Floats  # orthonormal columns that span those
    distance: Floats  # of the estimates from the null, along the basis
    is_linear: bool  # otherwise the standard errors are those of the delta method
    signs: Signs | None = None  # of the bootstrap that gave the p-values and intervals


def wald_test(fit: OlsRecord, hypotheses: str | Sequence[str], level: float) -> WaldRecord:
    covariance = fit.covariance
    stated = read_hypotheses(hypotheses, fit.terms, _whole_terms(fit), fit.estimates)
    own = _independent(stated)
    L = np.hstack((np.zeros((len(stated.rows), fit.first_term)), stated.rows))
    unidentified = ~is_identified(fit.solution, L)
    aliased = stated.rows[unidentified].any(axis=0) & ~fit.estimated[fit.first_term :]
    if aliased.any():
        raise aliased_in_hypothesis(list(compress(fit.terms, aliased)))
    found = wald.combine(fit.regression, covariance, L)
    found.estimate[list(stated.nonlinear)] = list(stated.nonlinear.values())
    Q, R = np.linalg.qr(found.directions[own].T)
    distance = np.linalg.solve(R.T, (found.estimate - stated.values)[own])
    joint = wald.f_test(Q, distance, covariance, fit.sigma)
    if math.isnan(joint.statistic) and covariance.clusters and len(own) > covariance.df:
        groups = "clusters" if covariance.lags is None else "periods"
        raise BetahatError(
            f"{min(covariance.clusters)} {groups} cannot test {len(own)} restrictions at once. "
            "Test fewer of them."
        )
    warnings = _doubts(fit, stated.labels, found, joint, unidentified)
    for message in warnings:
        warn(message)
    table = wald.t_table(
        stated.labels, found.estimate, found.std_error, found.df, level, stated.values
    )
    return WaldRecord(
        joint,
        joint.p_value,
        table,
        level,
        covariance,
        unidentified,
        warnings,
        found.directions,
        Q,
        distance,
        is_linear=not stated.nonlinear,
    )


def _whole_terms(fit: OlsRecord) -> dict[str, list[str]]:
    """Return the coefficients of each term that is not one itself, less any that are aliased."""
    coding, aliased, whole = fit.rows.coding, set(fit.aliased_names), {}
    for term in coding.term_columns:
        names = [coding.names[j] for j in term.columns]
        if names != [term.label]:
            whole[term.label] = [name for name in names if name not in aliased] or names
    return whole


def _doubts(
    fit: OlsRecord,
    labels: list[str],
    found: wald.Combinations,
    joint: wald.FTest,
    unidentified: Bools,
) -> list[str]:
    doubts, lacking = [], np.isnan(found.std_error)
    if unidentified.any():
        doubts.append(
            f"{listing(list(compress(labels, unidentified)))} is not identified: the result holds "
            f"only if the coefficient of {listing(fit.aliased_names)}, which is aliased, is 0."
        )
    if not joint.df2 > 0 and fit.covariance.satterthwaite:
        doubts.append("CR2 has no degrees of freedom for so many hypotheses. Test fewer of them.")
    elif math.isnan(joint.statistic) and fit.covariance.inner is not None and fit.sigma:
        if lacking.any():
            names = list(compress(labels, lacking))
            doubts += fit.covariance.why_undefined(names, found.directions[lacking])
        else:
            doubts.append(
                "There is no joint test, since some combination of the hypotheses gets a variance "
                "of 0. Test fewer of them."
            )
    return doubts


def _independent(stated: Restrictions) -> list[int]:
    """Return the restrictions that earlier ones do not imply, refusing any that they rule out."""
    rows = stated.rows / np.maximum(np.abs(stated.rows).max(axis=0), 1e-300)
    own: list[int] = []
    for i, row in enumerate(rows):
        mix = np.linalg.lstsq(rows[own].T, row)[0]
        if np.abs(row - mix @ rows[own]).max() > 1e-10 * np.abs(row).max():
            own.append(i)
        elif abs(stated.values[i] - mix @ stated.values[own]) > 1e-10 * abs(stated.values).max():
            raise BetahatError(f"{stated.labels[i]!r} contradicts the hypotheses before it.")
    return own
