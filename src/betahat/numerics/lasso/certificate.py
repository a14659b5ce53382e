"""How far a candidate can be from the minimum: its KKT residuals and its duality gap.

The dual point is the residual r, shrunk by the s ≤ 1 that makes it feasible. With hⱼ the penalty
and bounds of column j, hⱼ* its conjugate and g = Zᵀr, the gap is a sum of terms that are each ≥ 0:

    (1 − s)²‖r‖²/2 + Σ [ hⱼ(bⱼ) + hⱼ*(sgⱼ) − sgⱼbⱼ ]

A free column's conjugate is finite only at 0, so r must be orthogonal to it or else s = 0, and the
same holds for every column at λ = 0. Each gⱼ is forgiven its own rounding error and no more.
"""

import math
from typing import NamedTuple

import numpy as np

from betahat.array_types import Bools, Floats
from betahat.numerics.kernel import MatrixIn, Vector, VectorIn, kernel, step
from betahat.numerics.lasso.variables import (
    FORGIVEN,
    Variable,
    Variables,
    clip,
    joined,
    larger_size,
    pull,
    set_lambda,
)


class Candidates(NamedTuple):
    """Minimisers over a working set of m columns, at L values of λ."""

    coef: Floats  # (L, m)
    gradient: Floats  # (L, m)
    noise: Floats  # (L,), the rounding error that the gradient may hold
    inflation: Floats  # (L,), about the sum of the support's variance inflation factors
    unique: Bools  # (L,)


class Certificate(NamedTuple):
    gap: Floats  # (L,), over the null loss, or over the objective where bounds make that larger
    kkt: Floats  # (L,), the largest residual, over ‖y‖
    rss: Floats  # (L,)


class Tolerance(NamedTuple):
    """How near the minimum is near enough."""

    tol: float
    # For a fit that is only scored on other rows: the KKT residual that will do, over the norm
    # of its residuals.
    rough: float = 0.0

    def excess(self, proof: Certificate, total: float) -> Floats:
        """Return each solution's distance from the minimum, over the distance allowed."""
        excess: Floats = np.maximum(proof.gap, proof.kkt) / self.tol
        if self.rough and total:
            allowed = self.rough * np.sqrt(proof.rss / total) + 1e-300
            excess = np.minimum(excess, proof.kkt / allowed)
        return excess

    def accepts(self, proof: Certificate, total: float) -> Bools:
        return self.excess(proof, total) <= 1


LAST_DIGIT = Tolerance(FORGIVEN)


def certify(
    variables: Variables, cross: Floats, total: float, lams: Floats, found: Candidates
) -> Certificate:
    """Certify candidates on a working set, given its Zᵀy and yᵀy. Costs O(Lm)."""
    out = Certificate(np.empty(len(lams)), np.empty(len(lams)), np.empty(len(lams)))
    _certify(joined(variables), cross, total, lams, found.coef, found.gradient, found.noise, *out)
    return out


@step()
def _fenchel_gap(v: Variable, slope: float) -> float:
    """Return h(b) + h*(slope) − slope · b."""
    excess = slope - clip(slope, -v.kink, v.kink)
    best = clip(excess / v.ridge if excess else 0.0, v.lower, v.upper)
    if abs(best) == np.inf:  # the shrunk slope passed the kink by a rounding error
        best = clip(0.0, v.lower, v.upper)
    gain = (slope - v.ridge * (best + v.coef) / 2) * (best - v.coef)
    gap: float = gain - v.kink * (abs(best) - abs(v.coef))
    return gap if not gap < 0 else 0.0


@kernel()
def _certify(
    variables: Variables,
    cross: VectorIn,
    total: float,
    lams: VectorIn,
    coef: MatrixIn,
    gradient: MatrixIn,
    noise: VectorIn,
    gaps: Vector,
    residuals: Vector,
    squares: Vector,
) -> None:
    counted = np.empty(len(variables), np.int64)
    for at in range(len(lams)):
        rss, penalty, worst, shrink = total, 0.0, 0.0, 1.0
        count = 0
        for j in range(len(variables)):
            v = variables[j]
            if coef[at, j] == 0 and abs(gradient[at, j]) <= lams[at] * v.l1:
                continue  # it adds to none of the sums
            counted[count] = j
            count += 1
            set_lambda(v, lams[at])
            v.coef, v.gradient = coef[at, j], gradient[at, j]
            rss -= v.coef * (cross[j] + v.gradient)
            penalty += v.kink * abs(v.coef) + v.ridge * v.coef * v.coef / 2
            violation = pull(v, 0.0)
            forgiven = clip(violation, -noise[at], noise[at])
            worst = larger_size(worst, violation - forgiven)
            v.gradient -= forgiven
            if v.ridge == 0 and violation == forgiven and v.lower < v.coef < v.upper:
                v.gradient = clip(v.gradient, -v.kink, v.kink)
            unbounded = abs(v.upper if v.gradient > 0 else v.lower) == np.inf
            if v.ridge == 0 and unbounded and shrink * abs(v.gradient) > v.kink:
                shrink = v.kink / abs(v.gradient)
        rss = 0.0 if rss < 0 else rss
        gap = (1 - shrink) * (1 - shrink) * rss / 2
        for j in counted[:count]:
            gap += _fenchel_gap(variables[j], shrink * variables[j].gradient)
        scale = larger_size(larger_size(1e-300, total), rss + 2 * penalty)
        gaps[at], residuals[at], squares[at] = 2 * gap / scale, worst / math.sqrt(scale), rss
