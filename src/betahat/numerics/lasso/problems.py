"""The scaled problem, from moments or from columns, and the way back to the user's units."""

from typing import NamedTuple

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.limits import MOMENT_COLUMNS
from betahat.numerics.columns import Columns, mean_and_sd, scaled_weights
from betahat.numerics.kernel import Matrix, VectorIn, kernel
from betahat.numerics.lasso.blocks import DenseBlock, ScaledRows, SparseBlock, capacity, centred
from betahat.numerics.lasso.variables import HUGE, ScaledPenalty
from betahat.numerics.moments import ColumnMoments
from betahat.numerics.penalty import Penalty
from betahat.numerics.products.dots import mirror_rows


def prefers_columns(n: int, p: int, nnz: int | None) -> bool:
    """Moments pay for all p² products at once; columns pay for a working set's, and for passes."""
    if p > MOMENT_COLUMNS:
        return True
    if nnz is not None:
        return p > 1000 or p > max(n, 300)
    return p > 400 and p > 0.8 * n


class Units(NamedTuple):
    """zⱼ = √w (xⱼ − centreⱼ) / unitⱼ. Units are powers of two, so that nothing rounds.

    The response is the last entry of each array.
    """

    unit: Floats
    centre: Floats
    sd: Floats
    weight: float  # Σw

    def restated(self, penalty: Penalty) -> ScaledPenalty:
        """Scale the penalty and bounds. A constant column's bounds close on its value."""
        unit, sd, y_unit = self.unit[:-1], self.sd[:-1], self.unit[-1]
        lower, upper = np.full(len(sd), -np.inf), np.full(len(sd), np.inf)
        with np.errstate(over="ignore"):
            scale = (sd if penalty.standardize else 1.0) / unit
            strength = penalty.factor * scale * self.weight
            l1 = np.minimum(penalty.l1_ratio * strength / y_unit, HUGE)
            l2 = np.minimum((1 - penalty.l1_ratio) * strength * scale, HUGE)
            if penalty.lower is not None and penalty.upper is not None:
                lower, upper = penalty.lower * (unit / y_unit), penalty.upper * (unit / y_unit)
        scaled = ScaledPenalty(l1, l2, lower, upper)
        if (penalty.intercept or penalty.standardize) and not sd.all():
            constant = sd == 0
            lower[constant] = upper[constant] = scaled.nearest_zero()[constant]
        return scaled

    def scaled(self, slopes: Floats, columns: Ints) -> Floats:
        """Return these columns' coefficients in the scaled problem."""
        coef: Floats = slopes * (self.unit[columns] / self.unit[-1])
        return coef

    def unscaled(self, coef: Floats, columns: Ints) -> tuple[Floats, Floats]:
        """Return the intercepts, and these columns' coefficients in the user's units."""
        slopes = coef * (self.unit[-1] / self.unit[columns])
        return self.centre[-1] - np.einsum("lj,j->l", slopes, self.centre[columns]), slopes


class GramProblem:
    """From moments. Every column is in the working set."""

    def __init__(self, moments: ColumnMoments, penalty: Penalty) -> None:
        scaled = moments.scaled(penalty.intercept)
        self.units = Units(scaled.unit, scaled.centre, scaled.sd, scaled.weight)
        self.penalty = self.units.restated(penalty)
        self.working = np.arange(moments.width - 1)
        self.total = float(scaled.gram[0, -1, -1])  # yᵀy
        self.cross = self.all_cross = scaled.gram[0, -1, :-1]
        self._gram = scaled.gram

    @property
    def nbytes(self) -> int:
        return self._gram.nbytes

    def normal_equations(self, exact: bool) -> tuple[Floats, Floats]:
        """Return ZᵀZ and Zᵀy, with a leading axis for the high part and, if exact, the low."""
        gram = self._gram if exact else self._gram[:1]
        return gram, gram[:, -1, :-1].copy()


class ColumnProblem:
    """From columns. The working set starts empty, and grows."""

    def __init__(self, data: Columns, penalty: Penalty) -> None:
        self.data, self.intercept = data, penalty.intercept
        weights = scaled_weights(data.weights, len(data.y))
        weight, present = float(weights.sum()), np.flatnonzero(weights)
        y_mean, y_sd = mean_and_sd(data.y[:, None], weights / weight)
        mean, sd = np.append(data.mean, y_mean), np.append(data.sd, y_sd)
        centre = mean if self.intercept else np.zeros_like(mean)
        size = sd if self.intercept else np.hypot(mean, sd)
        unit = np.ldexp(1.0, np.frexp(size * (weight / 2) ** 0.5)[1])  # norms within √2 of 1
        self.units = Units(unit, centre, sd, weight)
        self.penalty = self.units.restated(penalty)
        self.inverse_unit = np.where(size > 0, 1 / unit, 0.0)
        self.squares = weight * (size * self.inverse_unit) ** 2  # each column's ‖z‖²
        root = np.sqrt(weights[present])
        self.ones = root / weight**0.5 if self.intercept else np.zeros(len(root))
        self.y = centred((data.y[present] - centre[-1]) * self.inverse_unit[-1] * root, self.ones)
        self.total = float(self.y @ self.y)
        parts = (
            data.X,
            ScaledRows(present, root, self.ones, self.y),
            centre[:-1],
            self.inverse_unit[:-1],
        )
        self.block = SparseBlock(*parts) if data.sparse else DenseBlock(*parts)
        self.all_cross = self.all_gradients(np.zeros(0))
        self.working = np.zeros(0, np.int64)
        self.cross = np.zeros(0)
        self.offset = np.zeros(0)  # each working column's part along the intercept's
        self._gram, self._gram_size = np.zeros((1, 0, 0)), 0

    @property
    def nbytes(self) -> int:
        vectors = 16 * self.all_cross.nbytes + 4 * self.y.nbytes
        return self._gram.nbytes + self.block.nbytes + vectors

    def all_gradients(self, coef: Floats) -> Floats:
        """Return Zᵀ(y − Zb) for all p columns, given the working set's coefficients."""
        gradient: Floats = self.block.gradients(coef[None])[0] * self.block.gradient_scale
        return gradient

    def grow(self, new: Ints) -> None:
        """Add columns to the working set."""
        if len(new):
            cross, offset = self.block.append(new)
            self.working = np.append(self.working, new)
            self.cross, self.offset = np.append(self.cross, cross), np.append(self.offset, offset)

    def normal_equations(self, exact: bool) -> tuple[Floats, Floats]:
        """Return ZᵀZ and Zᵀy, with a leading axis for the high part and, if exact, the low."""
        if exact:
            return self._exact_normal_equations()
        old, m = self._gram_size, len(self.working)
        if m > self._gram.shape[1]:
            # An odd number of lines in a row spreads a column over the cache.
            known, room = self._gram[:, :old, :old], 16 * (capacity(m, self.data.p) // 16) + 24
            self._gram = np.empty((1, room, room))
            self._gram[:, :old, :old] = known
        if m > old:
            gram, self._gram_size = self._gram[0], m
            self.block.write_products(old, gram)
            _centre_and_mirror(gram, self.offset, old)
        return self._gram, self.cross[None]

    def forget_gram(self) -> None:
        self._gram, self._gram_size = np.zeros((1, 0, 0)), 0

    def _exact_normal_equations(self) -> tuple[Floats, Floats]:
        scaled = self.data.moments(self.working, exact=True).scaled(self.intercept)
        ratio = scaled.unit * self.inverse_unit[np.append(self.working, -1)]
        weight_ratio = 2.0 ** round(np.log2(self.units.weight / scaled.weight))
        gram = scaled.gram * (weight_ratio * ratio) * ratio[:, None]
        return gram, gram[:, -1, :-1].copy()


@kernel()
def _centre_and_mirror(gram: Matrix, offset: VectorIn, start: int) -> None:
    for i in range(start, len(offset)):
        for j in range(i + 1):
            gram[i, j] -= offset[i] * offset[j]
    mirror_rows(gram, start, len(offset))


ScaledProblem = GramProblem | ColumnProblem


def problem_of(data: ColumnMoments | Columns, penalty: Penalty) -> ScaledProblem:
    return (
        GramProblem(data, penalty)
        if isinstance(data, ColumnMoments)
        else ColumnProblem(data, penalty)
    )
