"""Least squares from moments, and whether float64 was enough for it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from betahat.array_types import Bools, Floats, Ints
from betahat.numerics.elimination import ALIASED, eliminate_exactly, eliminate_roughly
from betahat.numerics.kernel import Flags, MatrixIn, StackIn, Vector, kernel
from betahat.numerics.moments import ColumnMoments
from betahat.runtime.caching import cached_property

# Rounding errors of 1e-16 may grow by this much, which leaves 11 digits with room to spare.
GROWTH = 2e4
# Up to this size double-double elimination takes under a millisecond or two.
_ALWAYS_EXACT = 150


class _Measures(NamedTuple):
    """Each has p + 2 entries, for the ones, the columns and the response, in the moments' units."""

    norm: Floats  # uncentred
    inverse_norm: Floats  # 1 over the norm of the residual on the columns before, or 0 if aliased
    error: Floats  # the root of the diagonal of (XᵀWX)⁻¹
    independence: Floats  # the score under the rank rule


@dataclass(frozen=True)
class LeastSquares:
    """A solved problem. Vectors of p + 1 entries have the intercept first, fitted or not."""

    moments: ColumnMoments  # about zero when there is no intercept
    intercept: bool
    basis: Floats  # these three are described in `elimination`, and are in the moments' units
    root: Floats
    kept: Bools
    exact: bool

    @cached_property
    def estimated(self) -> Bools:
        """(p + 1,): which coefficients the data determine."""
        estimated = np.empty_like(self.kept)
        estimated[0], estimated[1:] = self.intercept, self.kept[:-1]
        return estimated

    @cached_property
    def rank(self) -> int:
        return int(np.count_nonzero(self.estimated))

    @cached_property
    def coef(self) -> Floats:
        """(p + 1,), with 0 where a coefficient is not estimated."""
        coef = 0.0 - self.basis[-1, :-1]  # unlike negation, this gives no −0
        return self._in_units(coef, self._exponent[-1] - self._exponent[:-1])

    @cached_property
    def residual_norm(self) -> float:
        """√RSS. Norms are kept in place of sums of squares, which could overflow."""
        return self._response_norm(float(self.root[-1, -1]))

    @cached_property
    def effects(self) -> Floats:
        """(p,): Qᵀy, whose squares are the columns' sequential sums of squares."""
        return self.root[:-1, -1] * self._response_norm(1.0)

    @property
    def all_effects(self) -> Floats:
        """(rank,): the fitted values in the orthonormal basis."""
        mean = self.moments.mean[-1] * math.sqrt(self.moments.weight)
        return np.append(mean, self.effects)[self.estimated]

    @cached_property
    def explained_norm(self) -> float:
        return self._response_norm(math.hypot(*self.root[:-1, -1].tolist()))

    @property
    def r2(self) -> float:
        total = math.hypot(self.explained_norm, self.residual_norm)
        return (self.explained_norm / total) ** 2 if total else math.nan

    @cached_property
    def whitener(self) -> Floats:
        """(p + 1, rank): T such that [1, X]·T is orthonormal, and TTᵀ = (XᵀWX)⁻¹."""
        T = self.basis[:-1, :-1].T * self._measures.inverse_norm[:-1]
        if self.rank < len(T):
            T = T[:, self.estimated]
        return self._per_column(T.T).T

    @cached_property
    def coordinates(self) -> Floats:
        """(rank, p): the centred columns in the orthonormal basis, that is, their R factor."""
        R = self.root[:-1, :-1][self.kept[:-1]]
        if self.intercept:  # centred columns have no part along the ones
            R = np.vstack((np.zeros(R.shape[1]), R))
        return self._in_units(R, self._exponent[1:-1]) * self._root_weight

    @property
    def rounding_norm(self) -> float:
        """A bound on how far rounding moves the norm of residuals that are computed row by row."""
        terms = np.abs(self.basis[-1, 1:]) @ np.sqrt(self._noise)
        return self._response_norm(1e-13 * float(terms))

    def std_errors(self, sigma: float) -> Floats:
        """(p + 1,): the classical standard errors, with 0 where nothing is estimated."""
        return self._per_column(self._measures.error[:-1] * sigma)

    @cached_property
    def relations(self) -> Floats:
        """(p + 1, aliased): each column v has [1, X]·v = 0 on the training rows."""
        aliased = 1 + np.flatnonzero(~self.kept[:-1])
        change = self._exponent[aliased] - self._exponent[:-1, None]
        return self._in_units(self.basis[aliased, :-1].T, change)

    @cached_property
    def column_norms(self) -> Floats:
        """(p + 1,): the uncentred weighted norms."""
        norms = self._measures.norm[:-1] * self._root_weight
        return self._in_units(norms, self._exponent[:-1])

    def independence(self) -> Floats:
        """(p,): each kept column's score under the rank rule, and 1 for the others."""
        return self._measures.independence[1:-1]

    @property
    def overflows(self) -> bool:
        """Whether a coefficient lies outside float64's range."""
        return self._rescaled and not np.isfinite(self.coef).all()

    def is_accurate(self) -> bool:
        """Whether 11 digits are assured, provided that the columns left out are truly aliased."""
        return self.exact or self.suits_float64()

    def suits_float64(self) -> bool:
        """Whether rounding errors in float64 moments would grow too little to matter."""
        if not self.kept[-1]:
            return False
        if self.independence().min(initial=1) < 10 * ALIASED:
            return False
        noise = self._noise
        inflation = self._measures.error[1:] ** 2 * noise
        cancelled = float(self.basis[-1, 1:] ** 2 @ noise / self.root[-1, -1] ** 2)
        return max(math.sqrt(inflation.max() * inflation.sum()), cancelled) <= GROWTH

    @property
    def _noise(self) -> Floats:
        noise: Floats = np.maximum(self.moments.noise, self.moments.cross[0].diagonal())
        return noise

    @cached_property
    def _exponent(self) -> Ints:
        """(p + 2,): the powers of two of the ones, the columns and the response."""
        exponent = self.moments.exponent.copy()
        exponent[0] = 0
        return exponent

    @cached_property
    def _rescaled(self) -> bool:
        return bool(np.count_nonzero(self.moments.exponent))

    @property
    def _root_weight(self) -> float:
        return math.pow(2.0, self.moments.exponent[0] / 2) if self._rescaled else 1.0

    def _in_units(self, values: Floats, exponent: Ints) -> Floats:
        if not self._rescaled:
            return values
        with np.errstate(over="ignore"):
            return np.ldexp(values, exponent)

    def _per_column(self, values: Floats) -> Floats:
        """Restore the units of values that are inverse to the columns' norms."""
        if not self._rescaled:
            return values
        return self._in_units(values / self._root_weight, -self._exponent[:-1])

    def _response_norm(self, norm: float) -> float:
        if not self._rescaled:
            return norm
        return math.ldexp(norm * self._root_weight, int(self.moments.exponent[-1]))

    @cached_property
    def _measures(self) -> _Measures:
        moments, found = self.moments, _Measures(*np.zeros((4, len(self.basis))))
        _measure(moments.head, moments.cross, self.basis, self.root, self.estimated, *found)
        return found


def solve(moments: ColumnMoments, intercept: bool) -> LeastSquares:
    """Regress the last column on the others, in double-double if the moments allow and need it.

    From float64 moments the result must be checked: see `is_accurate`.
    """
    if not intercept:
        moments = moments.about_zero()
    if not moments.exact or moments.width > _ALWAYS_EXACT:
        rough = LeastSquares(moments, intercept, *eliminate_roughly(moments), exact=False)
        if not moments.exact or (rough.kept.all() and rough.is_accurate()):
            return rough
    return LeastSquares(moments, intercept, *eliminate_exactly(moments), exact=True)


@kernel()
def _measure(
    head: MatrixIn,
    cross: StackIn,
    basis: MatrixIn,
    root: MatrixIn,
    estimated: Flags,
    norms: Vector,
    inverse: Vector,
    errors: Vector,
    scores: Vector,
) -> None:
    """Fill in the four fields of `_Measures`, which start as zeros."""
    for j in range(len(estimated)):
        if j == 0:
            norms[j] = residual = math.sqrt(head[0, 0])
        else:
            square = cross[0, j - 1, j - 1] + head[0, 0] * head[0, j] * head[0, j]
            norms[j], residual = math.sqrt(abs(square)), root[j - 1, j - 1]
        scores[j] = 1.0
        if estimated[j]:
            inverse[j] = scale = 1 / residual
            row, size = basis[j], 0.0
            for k in range(j + 1):
                errors[k] += (row[k] * scale) * (row[k] * scale)
                size += abs(row[k]) * norms[k]
            scores[j] = residual / size
    for j in range(len(errors)):
        errors[j] = math.sqrt(errors[j])
