"""Two-stage least squares, and regressions among combinations of its columns, from moments alone.

With V the residuals of [X y] on the instruments, X̂ᵀ[X̂ y] = Xᵀ[X y] − (VᵀV)ₓ. An error in the first
stage's coefficients is orthogonal to V, so only its square reaches the second stage.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from betahat.array_types import Bools, Floats, Ints
from betahat.numerics.double_double import add, multiply, sum_rows
from betahat.numerics.elimination import ALIASED
from betahat.numerics.kernel import MatrixIn, Stack, StackIn, kernel
from betahat.numerics.least_squares import LeastSquares, solve
from betahat.numerics.moments import ColumnMoments
from betahat.runtime.caching import cached_property


class Combination(NamedTuple):
    """A weighted sum of the columns and y."""

    weights: Floats  # (m + 1,)
    like: int  # a column that has the same units


class TwoStageSolution(NamedTuple):
    """A regression, with how the centred columns and y make its regressors and its residual."""

    solution: LeastSquares
    to_regressors: Floats  # (m + 1, p)
    to_residual: Floats  # (m + 1,)
    residual_norm: float


@dataclass(frozen=True)
class InstrumentedColumns:
    """The moments of the controls, the endogenous columns, the instruments and y, in that order."""

    moments: ColumnMoments  # about zero when there is no intercept
    intercept: bool
    controls: Ints
    endogenous: Ints
    instruments: Ints

    @property
    def response(self) -> int:
        return self.moments.width - 1

    @property
    def regressors(self) -> Ints:
        return np.concatenate((self.controls, self.endogenous))

    @property
    def exogenous(self) -> Ints:
        return np.concatenate((self.controls, self.instruments))

    def column(self, j: int) -> Combination:
        return Combination(self._selecting(np.array([j]))[:, 0], j)

    def first_stage(self, j: int) -> TwoStageSolution:
        """Regress column j on the controls and then the instruments."""
        chosen = np.append(self.exogenous, j)
        return _solved(self.moments.take(chosen), self.intercept, self._selecting(chosen))

    def on_instruments(self, response: Combination) -> TwoStageSolution:
        """Regress a combination on the controls and then the instruments."""
        return self.regress(self.exogenous, [], response)

    def regress(
        self, plain: Ints, others: Sequence[Combination], response: Combination
    ) -> TwoStageSolution:
        """Regress a combination on some columns as they are, and then on other combinations."""
        combinations = [*others, response]
        A = np.column_stack((self._selecting(plain), *(each.weights for each in combinations)))
        like = np.append(plain, [each.like for each in combinations])
        return _solved(combined(self.moments, A, like), self.intercept, A)

    def _selecting(self, columns: Ints) -> Floats:
        A = np.zeros((self.moments.width, len(columns)))
        A[columns, np.arange(len(columns))] = 1.0
        return A


@dataclass(frozen=True)
class TwoStages:
    columns: InstrumentedColumns
    first: Sequence[TwoStageSolution]  # for each endogenous column
    reduced: TwoStageSolution  # y on the controls and instruments
    second: TwoStageSolution  # y on X̂, with the residuals y − Xb
    augmented: TwoStageSolution  # y on X and then the fitted endogenous columns
    is_accurate: bool  # whether 11 digits are assured

    @property
    def used_instruments(self) -> Bools:
        """Those that the controls and earlier instruments do not determine."""
        return self.reduced.solution.kept[len(self.columns.controls) : -1]

    @cached_property
    def moved(self) -> Bools:
        """The endogenous columns whose fitted values hold more than earlier regressors' do."""
        solution, own = self.second.solution, self.columns.endogenous
        return solution.root.diagonal()[own] > ALIASED * np.sqrt(solution.moments.noise[own])


def solve_two_stages(columns: InstrumentedColumns) -> TwoStages:
    moments, intercept, y = columns.moments, columns.intercept, columns.response
    explained = np.append(columns.endogenous, y)
    stages = [columns.first_stage(j) for j in explained]
    V = combined(moments, np.column_stack([stage.to_residual for stage in stages]), explained)
    solution = solve(_projected(moments.take(np.append(columns.regressors, y)), V), intercept)

    fitted = [
        Combination(columns.column(j).weights - stage.to_residual, j)
        for j, stage in zip(columns.endogenous, stages, strict=False)
    ]
    augmented = columns.regress(columns.regressors, fitted, columns.column(y))
    to_fitted = np.delete(augmented.to_regressors, columns.endogenous, axis=1)
    to_residual = columns.column(y).weights
    to_residual[columns.regressors] = -solution.coef[1:]
    residual = solve(combined(moments, to_residual[:, None], np.array([y])), intercept)

    solutions = [solution, residual, *(each.solution for each in (*stages, augmented))]
    return TwoStages(
        columns,
        stages[:-1],
        stages[-1],
        TwoStageSolution(solution, to_fitted, to_residual, residual.residual_norm),
        augmented,
        all(each.exact or (each.kept.all() and each.is_accurate()) for each in solutions),
    )


def _solved(moments: ColumnMoments, intercept: bool, A: Floats) -> TwoStageSolution:
    """Solve from the moments of the columns times A."""
    solution = solve(moments, intercept)
    residual = A[:, -1] - A[:, :-1] @ solution.coef[1:]
    return TwoStageSolution(solution, A[:, :-1], residual, solution.residual_norm)


def _projected(moments: ColumnMoments, V: ColumnMoments) -> ColumnMoments:
    """Turn the moments of [X y] into those of [X̂ y], given V's for its last columns."""
    last, taken = slice(moments.width - V.width, None), V.cross.copy()
    taken[:, -1, -1] = 0.0  # y itself is not projected
    cross, noise = moments.cross.copy(), moments.noise.copy()
    terms = np.concatenate((cross[:, last, last], -taken)).reshape(-1, V.width**2)
    cross[:, last, last] = sum_rows(terms)[: len(cross)].reshape(taken.shape)
    noise[last] = V.noise
    return replace(moments, cross=cross, noise=noise)


def combined(moments: ColumnMoments, A: Floats, like: Ints) -> ColumnMoments:
    """Return the moments of the columns times A, each on the scale of the column that it is like.

    The products are in double-double, so they add nothing to the moments' own errors.
    """
    exponent = moments.exponent[np.append(0, like + 1)]
    weights = np.ascontiguousarray(np.ldexp(A, moments.exponent[1:, None] - exponent[1:]).T)
    one_side = _times(weights, moments.cross)
    cross = _times(weights, one_side.mT)[: len(moments.cross)]
    head = np.column_stack(
        (moments.head[:, 0], _times(weights, moments.head[:, 1:, None])[:, :, 0])
    )
    noise = weights**2 @ np.maximum(moments.noise, moments.cross[0].diagonal())
    return ColumnMoments(moments.n, head, cross, noise, exponent, moments.log_weight)


def _times(weights: Floats, parts: Floats) -> Floats:
    """Return the high and low parts of a product. The right side may lack its low part."""
    both = np.zeros((2, *parts.shape[1:]))
    both[: len(parts)] = parts
    product = np.zeros((2, len(weights), parts.shape[2]))
    _add_products(weights, both, product)
    return product


@kernel()
def _add_products(weights: MatrixIn, parts: StackIn, product: Stack) -> None:
    for i in range(len(weights)):
        high, low = product[0, i], product[1, i]
        for k in range(weights.shape[1]):
            if weights[i, k] != 0:
                for j in range(len(high)):
                    term = multiply((weights[i, k], 0.0), (parts[0, k, j], parts[1, k, j]))
                    high[j], low[j] = add((high[j], low[j]), term)
