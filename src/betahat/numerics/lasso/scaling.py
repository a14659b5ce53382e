"""Between the user's units and the scaled problem's. Units are powers of two, so nothing rounds."""

from typing import NamedTuple

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.numerics.lasso.variables import HUGE, Terms
from betahat.numerics.penalty import Penalty


class Response(NamedTuple):
    """y on the scaled problem's rows, which are those of positive weight."""

    rows: Ints | slice
    root: Floats  # √w
    ones: Floats  # the intercept's column, of norm 1, or zeros
    y: Floats


def centred(vectors: Floats, ones: Floats) -> Floats:
    """Project out, in place, what is left of the intercept's column."""
    vectors -= (vectors @ ones)[..., None] * ones
    return vectors


class Scaling(NamedTuple):
    """zⱼ = √w (xⱼ − centreⱼ) / unitⱼ. The response is the last entry of each array."""

    unit: Floats
    centre: Floats
    sd: Floats
    weight: float  # Σw

    def terms(self, penalty: Penalty) -> Terms:
        """Restate the penalty and bounds. A constant column's bounds close on its value."""
        unit, sd, y_unit = self.unit[:-1], self.sd[:-1], self.unit[-1]
        with np.errstate(over="ignore"):
            scale = (sd if penalty.standardize else 1.0) / unit
            strength = penalty.factor * scale * self.weight
            l1 = np.minimum(penalty.l1_ratio * strength / y_unit, HUGE)
            l2 = np.minimum((1 - penalty.l1_ratio) * strength * scale, HUGE)
            if penalty.lower is None or penalty.upper is None:
                terms = Terms(l1, l2, np.full(len(sd), -np.inf), np.full(len(sd), np.inf))
            else:
                ratio = unit / y_unit
                terms = Terms(l1, l2, penalty.lower * ratio, penalty.upper * ratio)
        if (penalty.intercept or penalty.standardize) and not sd.all():
            constant = sd == 0
            terms.lower[constant] = terms.upper[constant] = terms.nearest_zero()[constant]
        return terms

    def unscaled(self, coef: Floats, columns: Ints) -> tuple[Floats, Floats]:
        """Return the intercepts, and these columns' coefficients in the user's units."""
        slopes = coef * (self.unit[-1] / self.unit[columns])
        return self.centre[-1] - np.einsum("lj,j->l", slopes, self.centre[columns]), slopes
