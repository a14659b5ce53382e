"""The test of linear hypotheses about a least-squares fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from betahat.errors import BetahatError, listing
from betahat.estimation.ols_record import OlsRecord
from betahat.inference import wald
from betahat.inference.covariance import Covariance
from betahat.inference.hypotheses import Restrictions, read_hypotheses


@dataclass(frozen=True, eq=False, repr=False)
class WaldRecord:
    """Wald's F test of some hypotheses together, and each one's own t test."""

    statistic: float
    df1: int
    df2: int
    p_value: float
    table: wald.Table
    level: float
    covariance: Covariance


def wald_test(fit: OlsRecord, hypotheses: str | Sequence[str], level: float) -> WaldRecord:
    terms, covariance = fit.terms, fit.covariance
    stated = read_hypotheses(hypotheses, terms)
    unknown = stated.rows.any(axis=0) & np.isnan(fit.estimates)
    if unknown.any():
        raise BetahatError(
            f"The hypothesis involves {listing([terms[j] for j in np.flatnonzero(unknown)])}, "
            "which is aliased and has no estimate. Test the other terms."
        )
    directions = stated.rows @ fit.padded(fit.solution.whitener)[fit.first_term :]
    estimate = stated.rows @ fit.beta[fit.first_term :]
    se = covariance.norms(directions) * fit.sigma
    table = wald.t_table(stated.labels, estimate, se, covariance.df, level, stated.values)
    own = _independent(stated)
    Q, R = np.linalg.qr(directions[own].T)
    distance = np.linalg.solve(R.T, (estimate - stated.values)[own])
    F = wald.f_statistic(Q, distance, covariance, fit.sigma)
    if math.isnan(F) and covariance.kind == "cluster" and len(own) > covariance.df:
        raise BetahatError(
            f"{min(covariance.clusters)} clusters cannot test {len(own)} restrictions at once. "
            "Test fewer of them."
        )
    p_value = float(wald.f_p_value(F, len(own), covariance.df))
    return WaldRecord(F, len(own), covariance.df, p_value, table, level, covariance)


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
