"""Which demeaned columns are aliased, and whether the effects are exact enough to tell."""

import math
from dataclasses import replace

import numpy as np

from betahat.array_types import Bools, Floats, Ints
from betahat.numerics import least_squares
from betahat.numerics.elimination import ALIASED
from betahat.numerics.moments import ColumnMoments


class RankRule:
    """The rank rule, applied to demeaned columns by the norms that they were given with."""

    def __init__(self, moments: ColumnMoments, norms: Floats) -> None:
        # From the columns' own units to those of the moments.
        self._scale = np.ldexp(2.0 ** (-moments.exponent[0] / 2), -moments.exponent[1:])
        self._norms = norms * self._scale
        # The rule measures a column by its mean and its spread, and the response by its `noise`.
        head, noise = moments.head.copy(), moments.noise.copy()
        head[0, 1:], head[1, 1:] = self._norms / math.sqrt(head[0, 0]), 0.0
        noise[-1] = self._norms[-1] ** 2
        self._solution = least_squares.solve(replace(moments, head=head, noise=noise), True)
        self._steps = self._solution.basis[1:, 1:]  # row j makes what is new in column j
        self._aliased: Bools = ~self._solution.kept & (norms > 0)

    def is_sure(self, errors: Floats, tolerance: float) -> bool:
        """Whether errors of these norms are within this share of what is new in each column."""
        solution = self._solution
        if self._aliased.any() and not solution.exact and errors.any():
            return False
        moved = np.abs(self._steps) @ np.where(self._norms, errors * self._scale, 0.0)
        return bool((moved <= tolerance * solution.root.diagonal())[solution.kept].all())

    def relations(self, columns: Ints, width: int) -> dict[int, Floats]:
        """Return for each aliased column the combination of earlier ones that it is.

        Both are given by their positions, `columns`, in rows of this `width`.
        """
        found, left = {}, np.sqrt(np.abs(self._solution.moments.cross[0].diagonal()))
        for j in np.flatnonzero(self._aliased):
            steps = self._steps[j, :j]
            matters = np.abs(steps) * left[:j] > ALIASED * self._norms[j]
            combination = np.zeros(width)
            combination[columns[:j]] = np.where(
                matters, -steps * self._scale[:j] / self._scale[j], 0
            )
            found[int(columns[j])] = combination
        return found
