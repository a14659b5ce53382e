"""What the two sides of ridge share: one decomposition serves every λ."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from betahat.array_types import Bools, Floats
from betahat.numerics.penalty import Penalty, Solutions
from betahat.numerics.ridge.svd import BAND_SPREAD

# A float64 Gram matrix keeps 11 digits while κ(G + λI) is below this.
TRUSTED_CONDITION = 1e5
# A curve that only chooses λ can make do with 7 digits at the far end of the user's grid,
TUNING_CONDITION = 1e9
# and with 2 in the weakest direction at the far end of an automatic one, which is little of it.
CHOOSING_CONDITION = 1e14
GRID_POINTS = 100
_NULL = 1e-14  # beside the largest, a float64 Gram matrix's eigenvalue this small is rounding error


@dataclass(frozen=True)
class Scaling:
    """Ridge on columns z = (x − centre)·multiplier has the plain penalty λ‖b‖²/2."""

    intercept: bool
    centre: Floats  # (p,)
    multiplier: Floats  # (p,); 0 for a constant column; a free column is scaled to size 1
    penalised: Bools
    size: Floats  # (p,), the root mean square of z
    y_centre: float
    y_size: float  # the response is divided by this, its root mean square about the centre

    @classmethod
    def of(cls, mean: Floats, sd: Floats, penalty: Penalty) -> "Scaling":
        """`mean` and `sd` are the columns', then the response's."""
        unit = (sd[:-1] if penalty.standardize else 1.0) * np.sqrt(penalty.factor)
        return cls._in_units(mean, sd, unit, penalty.factor > 0, penalty.intercept)

    def for_subset(self, mean: Floats, sd: Floats) -> "Scaling":
        """Return the scaling of some of the rows that keeps the penalty on each coefficient."""
        return self._in_units(mean, sd, reciprocal(self.multiplier), self.penalised, self.intercept)

    @classmethod
    def _in_units(
        cls, mean: Floats, sd: Floats, unit: Floats, penalised: Bools, intercept: bool
    ) -> "Scaling":
        centre, spread = centre_and_size(mean, sd, intercept)
        multiplier = reciprocal(np.where(penalised, unit, spread[:-1])) * (spread[:-1] > 0)
        size, response = spread[:-1] * multiplier, (float(centre[-1]), float(spread[-1]))
        return cls(intercept, centre[:-1], multiplier, penalised, size, *response)

    def for_scaled_response(self) -> "Scaling":
        return replace(self, y_centre=0.0, y_size=1.0)

    @property
    def free(self) -> Bools:
        return ~self.penalised & (self.multiplier > 0)

    @property
    def shrunk(self) -> Bools:
        """The penalised columns that vary."""
        return self.penalised & (self.multiplier > 0)

    @property
    def largest(self) -> float:
        return float(self.size[self.shrunk].max(initial=0))

    @property
    def graded(self) -> bool:
        """Whether the columns' sizes differ so much that small ones drown in an eigensolver."""
        return bool(self.largest > BAND_SPREAD * self.size[self.shrunk].min(initial=np.inf))

    def solutions(self, lams: Floats, scaled: Floats, unexplained: Floats, df: Floats) -> Solutions:
        """Return to original units from the coefficients of z and the shares RSS/TSS."""
        coef = scaled * (self.multiplier * self.y_size)
        coef += 0.0  # turns −0 into 0
        r2 = 1 - unexplained if self.y_size else np.full(len(lams), np.nan)
        sure = np.ones(len(lams), np.bool_)
        intercept = self.y_centre - coef @ self.centre
        return Solutions(lams, intercept, coef, r2, df, np.zeros(len(lams)), sure, sure)


class Spectrum(ABC):
    """The eigenvalues `d` of the penalised columns' Gram matrix, free columns projected out."""

    scaling: Scaling
    d: Floats
    rough: bool  # whether it came from a float64 Gram matrix, and not from an SVD

    @abstractmethod
    def solutions(self, lams: Floats) -> Solutions:
        """Return the fits at these λ."""

    @abstractmethod
    def response_products(self, directions: Bools) -> float:
        """Return the norm of Zᵀy within these directions of `d`."""

    def above_rounding(self) -> Floats:
        """Return the eigenvalues that are more than the rounding errors of the input."""
        return self.d[self.d > (_NULL * self.d.max(initial=0) if self.rough else 0.0)]

    def floor(self, condition: float = TRUSTED_CONDITION) -> float:
        """Return the smallest λ that keeps κ(G + λI) within `condition`; 0 for an SVD."""
        if not self.rough or not len(self.d):
            return 0.0
        # A column that the free ones cancel leaves no eigenvalue, but its rounding errors stay.
        top = max(self.d.max(), self.scaling.largest * self.scaling.largest)
        return max(float(top / condition - self.d.min()), 0.0)

    def is_idle_below_floor(self, condition: float) -> bool:
        """Whether the directions that set the floor are null, so that a smaller λ adds nothing.

        A real direction, however slight, shows in its product with the response.
        """
        low = self.d < self.d.max(initial=0) / condition
        return self.response_products(low) <= 1e-12 * self.scaling.largest

    def grid(self, condition: float) -> Floats:
        """Return values of λ from full shrinkage down to none, or to the floor."""
        d = self.above_rounding()
        if not len(d):
            return np.geomspace(1e3, 1e-5, GRID_POINTS)
        smallest = max(1e-5 * d.min(), self.floor(condition), np.finfo(float).tiny)
        return np.geomspace(min(1e3 * float(d.max()), 1e308), smallest, GRID_POINTS)


def reciprocal(values: Floats) -> Floats:
    """Return 1/values, and 0 for 0: at λ = 0 that picks the solution of least norm."""
    return np.divide(1.0, values, out=np.zeros_like(values), where=values > 0)


def centre_and_size(mean: Floats, sd: Floats, intercept: bool) -> tuple[Floats, Floats]:
    """Return what columns are centred by, and their root mean squares about that."""
    return (mean, sd) if intercept else (np.zeros_like(mean), np.hypot(mean, sd))
