"""One decomposition of X that serves many responses."""

import math
from dataclasses import dataclass, replace

import numpy as np

from betahat.array_types import Floats
from betahat.numerics.columns import mean_and_sd
from betahat.numerics.moments import Moments
from betahat.numerics.penalty import Penalty, Solutions
from betahat.numerics.ridge.spectrum import Scaling, Spectrum, centre_and_size, reciprocal
from betahat.numerics.ridge.tall import ColumnSpectrum, of_exact_moments
from betahat.numerics.ridge.wide import RowSpectrum


@dataclass(frozen=True)
class Stack:
    """A spectrum whose response has a leading axis of k, each centred and divided by its size."""

    spectrum: Spectrum
    centre: Floats  # (k,)
    size: Floats  # (k,)

    @classmethod
    def of_moments(cls, spectrum: ColumnSpectrum, moments: Moments, intercept: bool) -> "Stack":
        """Take the responses from the moments of [X Y], which is as precise as a rough spectrum."""
        p, scaled = len(spectrum.V), moments.scaled(intercept)
        norms, unit = np.sqrt(scaled.gram[0].diagonal()[p:]), scaled.unit / math.sqrt(scaled.weight)
        products = scaled.gram[0, p:, :p] * (spectrum.scaling.multiplier * unit[:p])
        c = reciprocal(norms)[:, None] * products @ spectrum.V
        stacked = replace(spectrum, scaling=spectrum.scaling.for_scaled_response(), c=c)
        return cls(stacked, scaled.centre[p:], norms * unit[p:])

    @classmethod
    def of_exact_moments(cls, moments: Moments, penalty: Penalty | Scaling) -> "Stack":
        """Decompose the triangular factor of [X Y]. See `WideProblem.of` for `penalty`."""
        mean, sd = moments.mean, moments.sd
        if isinstance(penalty, Scaling):
            p = len(penalty.centre)
            scaling = penalty.for_subset(mean[: p + 1], sd[: p + 1])
        else:
            p = len(penalty.factor)
            scaling = Scaling.of(mean[: p + 1], sd[: p + 1], penalty)
        centre, size = centre_and_size(mean[p:], sd[p:], penalty.intercept)
        return cls(of_exact_moments(moments, scaling.for_scaled_response(), size), centre, size)

    @classmethod
    def of_rows(cls, spectrum: RowSpectrum, Y: Floats, intercept: bool) -> "Stack":
        """Take the responses from their (n, k) values in the rows of positive weight."""
        problem, scaling = spectrum.problem, spectrum.scaling.for_scaled_response()
        centre, size = centre_and_size(*mean_and_sd(Y, problem.w), intercept)
        scaled = ((Y - centre) * reciprocal(size)).T * problem.root_w
        problem = replace(problem, scaling=scaling, y=scaled)
        return cls(replace(spectrum, scaling=scaling, problem=problem), centre, size)

    def solutions(self, lams: Floats) -> Solutions:
        """Solve each of the k responses at its own λ."""
        found = self.spectrum.solutions(lams)
        return replace(
            found,
            intercept=self.centre + found.intercept * self.size,
            coef=found.coef * self.size[:, None],
            r2=np.where(self.size > 0, found.r2, np.nan),
        )
