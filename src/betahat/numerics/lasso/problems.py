"""The scaled problem as the path sees it: a working set's Gram matrix, and a check on the rest."""

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.numerics.columns import Columns, mean_and_sd, scaled_weights
from betahat.numerics.lasso.dense_block import DenseBlock, capacity
from betahat.numerics.lasso.scaling import Response, Scaling, centred
from betahat.numerics.lasso.sparse_block import SparseBlock
from betahat.numerics.moments import Moments
from betahat.numerics.penalty import Penalty
from betahat.numerics.products.dots import mirror


class GramProblem:
    """From moments. Every column is in the working set."""

    def __init__(self, moments: Moments, penalty: Penalty) -> None:
        scaled = moments.scaled(penalty.intercept)
        self.scaling = Scaling(scaled.unit, scaled.centre, scaled.sd, scaled.weight)
        self.terms = self.scaling.terms(penalty)
        self.working = np.arange(moments.width - 1)
        self.total = float(scaled.gram[0, -1, -1])
        self.cross = self.all_cross = scaled.gram[0, -1, :-1]
        self._gram = scaled.gram

    def normal_equations(self, precise: bool) -> tuple[Floats, Floats]:
        """Return ZᵀZ and Zᵀy, with a leading axis for the high part and, if precise, the low."""
        gram = self._gram[: 1 + precise]
        return gram, gram[:, -1, :-1].copy()


class ColumnProblem:
    """From columns. The working set starts empty, and only it is ever centred and scaled."""

    def __init__(self, data: Columns, penalty: Penalty) -> None:
        self.data, self.intercept = data, penalty.intercept
        weights = scaled_weights(data.weights, len(data.y))
        rows: Ints | slice = slice(None) if weights.all() else np.flatnonzero(weights)
        weight = float(weights.sum())
        y_mean, y_sd = mean_and_sd(data.y[:, None], weights / weight)
        mean, sd = np.append(data.mean, y_mean), np.append(data.sd, y_sd)
        centre = mean if self.intercept else np.zeros_like(mean)
        size = sd if self.intercept else np.hypot(mean, sd)
        unit = np.ldexp(1.0, np.frexp(size * (0.7 * weight**0.5))[1])
        self.scaling = Scaling(unit, centre, sd, weight)
        self.terms = self.scaling.terms(penalty)
        self.inverse_unit = np.where(size > 0, 1 / unit, 0.0)
        root = np.sqrt(weights[rows])
        self.ones = root * (self.intercept / weight**0.5)
        self.y = centred((data.y[rows] - centre[-1]) * self.inverse_unit[-1] * root, self.ones)
        self.total = float(self.y @ self.y)
        response = Response(rows, root, self.ones, self.y)
        self.block = (SparseBlock if data.sparse else DenseBlock)(data.X, response)
        self.all_cross = self.block.gradients(np.zeros((1, 0)))[0] * self.inverse_unit[:-1]
        self.working = np.zeros(0, np.int64)
        self.cross, self.offset = np.zeros(0), np.zeros(0)
        self._gram, self._gram_size = np.zeros((1, 0, 0)), 0

    def grow(self, new: Ints) -> None:
        """Add columns to the working set."""
        if not len(new):
            return
        added = self.block.append(new, self.scaling.centre[new], self.inverse_unit[new])
        self.working = np.append(self.working, new)
        self.cross = np.append(self.cross, added @ self.y)
        self.offset = np.append(self.offset, added @ self.ones)

    def normal_equations(self, precise: bool) -> tuple[Floats, Floats]:
        """Return ZᵀZ and Zᵀy, with a leading axis for the high part and, if precise, the low."""
        if precise:
            return self._exact_normal_equations()
        old, m = self._gram_size, len(self.working)
        if m > self._gram.shape[1]:
            known, room = self._gram[:, :old, :old], capacity(m, len(self.y), self.data.p) | 8
            self._gram = np.empty((1, room, room))
            self._gram[:, :old, :old] = known
        if m > old:
            gram, self._gram_size = self._gram[0], m
            np.multiply.outer(-self.offset[old:], self.offset, out=gram[old:m, :m])
            self.block.add_products(old, gram)
            mirror(gram, old, m)
        return self._gram, self.cross[None]

    def _exact_normal_equations(self) -> tuple[Floats, Floats]:
        scaled = self.data.moments(self.working, exact=True).scaled(self.intercept)
        ratio = scaled.unit * self.inverse_unit[np.append(self.working, -1)]
        weight_ratio = 2.0 ** round(np.log2(self.scaling.weight / scaled.weight))
        gram = scaled.gram * (weight_ratio * ratio) * ratio[:, None]
        return gram, gram[:, -1, :-1].copy()


Problem = GramProblem | ColumnProblem


def problem_of(data: Moments | Columns, penalty: Penalty) -> Problem:
    return GramProblem(data, penalty) if isinstance(data, Moments) else ColumnProblem(data, penalty)
