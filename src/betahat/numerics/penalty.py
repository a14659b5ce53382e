"""The one objective of every penalised fit, and what its solvers return.

    Σwᵢrᵢ² / (2Σw) + λ Σ vⱼ [ α|sⱼbⱼ| + (1−α)(sⱼbⱼ)²/2 ],   lowerⱼ ≤ bⱼ ≤ upperⱼ

The intercept is free. sⱼ is column j's weighted SD about its mean (divisor Σw), or 1.
"""

from dataclasses import dataclass

from betahat.array_types import Bools, Floats


class ImpreciseError(ArithmeticError):
    """float64 moments are too coarse for this problem: take exact ones and try again."""


@dataclass(frozen=True)
class Penalty:
    """Everything in the objective but λ and the data."""

    l1_ratio: float  # α
    factor: Floats  # v, (p,); 0 leaves a column free
    standardize: bool
    intercept: bool
    lower: Floats | None = None  # (p,), in original units; both bounds are given or neither
    upper: Floats | None = None


@dataclass(frozen=True)
class Solutions:
    """The minimisers at L values of λ, in original units and in the order asked for."""

    lams: Floats  # (L,)
    intercept: Floats  # (L,)
    coef: Floats  # (L, p)
    r2: Floats  # (L,), uncentred without an intercept; NaN for a constant response
    df: Floats  # (L,), the trace of the hat matrix, without the intercept; NaN if not asked for
    gap: Floats  # (L,), the duality gap over the null loss
    certified: Bools  # (L,), whether the gap and the KKT residuals are within the tolerance
    unique: Bools  # (L,), False where other coefficients give the same minimum
    needs_exact: bool = False  # float64 moments were too coarse: solve again from exact ones
