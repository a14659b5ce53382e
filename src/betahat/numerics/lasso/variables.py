"""One record for each coefficient of the scaled problem that every lasso solver works on.

    ½‖y − Zb‖² + λ Σ [ l1ⱼ|bⱼ| + l2ⱼbⱼ²/2 ],   lowerⱼ ≤ bⱼ ≤ upperⱼ

y and the columns of Z have norms near 1, so one rounding allowance serves them all.
"""

from typing import Annotated, Any, NamedTuple

import numba
import numpy as np
from numba import types
from numpy.typing import NDArray

from betahat.array_types import Bools, Floats, Ints
from betahat.numerics.kernel import step

ROUNDING = 2e-15  # a float64 gradient's error, over ‖y‖ + ‖b‖₁
FORGIVEN = 8 * ROUNDING  # what a certificate allows for that error
_SLIGHT = 1e-7  # a penalty below this share of ‖y‖ does not keep a coefficient from growing huge
HUGE = 1e300  # a penalty this large holds a coefficient at 0, and still leaves 0 · HUGE finite

_FIELDS = (
    "l1",
    "l2",
    "lower",
    "upper",
    "kink",  # λ·l1 at the current λ
    "ridge",  # λ·l2 at the current λ
    "coef",
    "coef_low",  # what rounding took from `coef`
    "gradient",  # zⱼᵀ(y − Zb)
    "side",  # 0 while the coefficient is held still, else the side of zero that it moves on
    "factored_ridge",  # the ridge in the Cholesky factor, which may be an earlier λ's
    "barred",  # 1 if it depends on the moving ones, and no exchange with them helps
)
VARIABLE = np.dtype([(name, np.float64) for name in _FIELDS])
Variable = Any
Variables = Annotated[NDArray[Any], types.Array(numba.from_dtype(VARIABLE), 1, "C")]


class ScaledPenalty(NamedTuple):
    """The penalty and bounds of all p columns."""

    l1: Floats
    l2: Floats
    lower: Floats
    upper: Floats

    def nearest_zero(self) -> Floats:
        return np.minimum(np.maximum(self.lower, 0.0), self.upper)

    def nearly_free(self, lam: float, total: float) -> Bools:
        """Say which can move, with too slight a penalty to keep them from growing huge."""
        with np.errstate(over="ignore"):
            slight: Bools = lam * (self.l1 + self.l2 * total**0.5) <= _SLIGHT * total**0.5
        return slight & (self.lower < self.upper)

    def variables(self, columns: Ints, start: Floats) -> Variables:
        """Return these columns' records, each held at its feasible value nearest `start`."""
        variables = np.zeros(len(columns), VARIABLE)
        for name, values in zip(self._fields, self, strict=True):
            variables[name] = values[columns]
        variables["coef"] = start[columns].clip(variables["lower"], variables["upper"])
        return variables


def joined(*parts: Variables) -> Variables:
    """Copy records end to end, as bytes: NumPy would go field by field."""
    return np.concatenate([part.view(np.float64) for part in parts]).view(VARIABLE)


@step()
def set_lambda(v: Variable, lam: float) -> None:
    v.kink = v.l1 * lam if v.l1 * lam < HUGE else HUGE
    v.ridge = v.l2 * lam if v.l2 * lam < HUGE else HUGE


@step()
def pull(v: Variable, slack: float) -> float:
    """Return the KKT residual: the objective's rate of descent, signed by the way to move.

    The gradient is first given a push of `slack` in each direction.
    """
    smooth = v.gradient - v.ridge * v.coef
    up: float = smooth + slack - (v.kink if v.coef >= 0 else -v.kink)
    if up > 0 and v.coef < v.upper:
        return up
    down: float = smooth - slack - (v.kink if v.coef > 0 else -v.kink)
    return down if down < 0 and v.coef > v.lower else 0.0


@step()
def clip(value: float, lower: float, upper: float) -> float:
    return lower if value < lower else upper if value > upper else value


@step()
def larger_size(size: float, value: float) -> float:
    """Return max(size, |value|), or NaN if `value` is."""
    return size if abs(value) <= size else abs(value)
