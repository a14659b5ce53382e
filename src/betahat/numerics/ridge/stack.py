"""One decomposition of X that serves many responses."""

import copy
import math
from dataclasses import dataclass, replace

import numpy as np

from betahat.array_types import Floats
from betahat.numerics import least_squares
from betahat.numerics.columns import mean_and_sd
from betahat.numerics.moments import Moments
from betahat.numerics.penalty import Penalty, Solutions
from betahat.numerics.ridge.spectrum import Scaling, Spectrum, reciprocal
from betahat.numerics.ridge.tall import ColumnSpectrum, of_factor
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
        stacked = replace(spectrum, scaling=_neutral(spectrum.scaling), c=c)
        return cls(stacked, scaled.centre[p:], norms * unit[p:])

    @classmethod
    def of_exact_moments(cls, moments: Moments, penalty: Penalty) -> "Stack":
        """Decompose the triangular factor of [X Y], whose rows for X hold QᵀY."""
        p, mean, sd = len(penalty.factor), moments.mean, moments.sd
        scaling = _neutral(Scaling.of(mean[: p + 1], sd[: p + 1], penalty))
        centre, size = _centre_and_size(mean[p:], sd[p:], penalty.intercept)
        factor = least_squares.solve(moments, penalty.intercept)
        R = np.ldexp(factor.root[:p][factor.kept[:p]], moments.exponent[1:])
        R *= np.append(scaling.multiplier, reciprocal(size)) / math.sqrt(moments.head[0, 0])
        return cls(of_factor(scaling, R[:, :p], R[:, p:].T), centre, size)

    @classmethod
    def of_rows(cls, spectrum: RowSpectrum, Y: Floats, intercept: bool) -> "Stack":
        """Take the responses from their (n, k) values in the rows of positive weight."""
        problem = copy.copy(spectrum.problem)
        centre, size = _centre_and_size(*mean_and_sd(Y, problem.w), intercept)
        problem.y = ((Y - centre) * reciprocal(size)).T * problem.root_w
        problem.scaling = _neutral(problem.scaling)
        return cls(replace(spectrum, scaling=problem.scaling, problem=problem), centre, size)

    def solutions(self, lams: Floats) -> Solutions:
        """Solve each of the k responses at its own λ."""
        found = self.spectrum.solutions(lams)
        return replace(
            found,
            intercept=self.centre + found.intercept * self.size,
            coef=found.coef * self.size[:, None],
            r2=np.where(self.size > 0, found.r2, np.nan),
        )


def _centre_and_size(mean: Floats, sd: Floats, intercept: bool) -> tuple[Floats, Floats]:
    return (mean, sd) if intercept else (np.zeros_like(mean), np.hypot(mean, sd))


def _neutral(scaling: Scaling) -> Scaling:
    return replace(scaling, y_centre=0.0, y_size=1.0)
