"""X and k responses, and the one pass that gives each response its sample."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.estimation.fit import FitRecord
from betahat.estimation.objective import Objective, PenaltyOptions
from betahat.estimation.route import penalised_route
from betahat.estimation.rows import TrainingRows
from betahat.estimation.sample import Sample, take_columns, take_moments
from betahat.formula.design import PlainCoding
from betahat.numerics.columns import Columns
from betahat.runtime.caching import cached_property
from betahat.sources.arrays import ArraySource

# The responses' products with each other are never used, so too many are not taken together.
_LEAST_GROUP = 256


@dataclass(frozen=True)
class Problem:
    """Arrays whose shapes and types have been checked. A NaN in X is found by the pass."""

    X: Any
    Y: Floats  # (n, k)
    weights: Floats | None
    intercept: bool
    names: tuple[str, ...] | None = None
    response_names: tuple[str, ...] | None = None

    @property
    def count(self) -> int:
        return int(self.Y.shape[1])

    def source(self, responses: int | slice) -> ArraySource:
        name = "y"
        if isinstance(responses, int) and self.response_names:
            name = self.response_names[responses]
        coding = PlainCoding(self.X.shape[1], self.intercept, self.names, name)
        return ArraySource(coding, self.X, self.Y[:, responses], self.weights)

    def using(self, rows: Ints) -> "Problem":
        """Count each row as often as `rows` names it."""
        uses = np.bincount(rows, minlength=len(self.Y)).astype(np.float64)
        return replace(self, weights=uses if self.weights is None else uses * self.weights)

    def request(self, method: str, l1_ratio: float, positive: bool) -> PenaltyOptions:
        """Ridge is on the scale of the sum of squares, and the lasso on that of their mean."""
        loss, bounds = "sum" if method == "ridge" else "mean", (0.0, None) if positive else None
        return PenaltyOptions(method, l1_ratio, False, loss, None, bounds)

    def is_wide_for(self, request: PenaltyOptions) -> bool:
        return penalised_route(self.source(0), request.has_closed_form) != "tall"

    def sampled(self, request: PenaltyOptions) -> "Samples":
        return Samples(self, request, self.is_wide_for(request))


@dataclass(frozen=True)
class Samples:
    """The moments of [X Y], or for wide data the columns of X, handed out a response at a time."""

    problem: Problem
    request: PenaltyOptions
    wide: bool
    exact: bool = False

    @cached_property
    def spans(self) -> list[slice]:
        """The responses that each of `groups` holds."""
        k = self.problem.count
        size = k if self.wide else max(self.problem.X.shape[1], _LEAST_GROUP)
        return [slice(at, min(at + size, k)) for at in range(0, k, size)]

    @cached_property
    def groups(self) -> list[Sample]:
        problem, weighted = self.problem, self.problem.weights is not None
        if self.wide:
            return [take_columns(problem.source(0), weighted, "wide")]
        return [take_moments(problem.source(s), weighted, exact=self.exact) for s in self.spans]

    @cached_property
    def first(self) -> Sample:
        return self[0]

    @cached_property
    def objective(self) -> Objective:
        return self.request.objective(self.first)

    @cached_property
    def exactly(self) -> "Samples":
        return replace(self, exact=True)

    @cached_property
    def present_Y(self) -> Floats:
        """The responses in the rows of positive weight."""
        weights = self.problem.weights
        return self.problem.Y if weights is None else self.problem.Y[weights > 0]

    def __getitem__(self, j: int) -> Sample:
        if self.wide:
            columns, y = cast(Columns, self.groups[0].data), self.present_Y[:, j].copy()
            return Sample(self._rows(j), replace(columns, y=y))
        return _OneOfMany(self._rows(j), _moments_of_one(*self._place(j)), whole=self, index=j)

    def postponed(
        self, j: int, finish: Callable[[Sample], FitRecord]
    ) -> FitRecord | Callable[[], FitRecord]:
        """Put off a fit that would copy the p × p moments. What stands in for it holds no rows."""
        if self.wide:
            return finish(self[j])
        return partial(_finished, finish, self._rows(j), *self._place(j))

    def _rows(self, j: int) -> TrainingRows:
        source, rows = self.problem.source(j), self.groups[0].rows
        return TrainingRows(source.coding, rows.tally, rows.weighted, source)

    def _place(self, j: int) -> tuple[Any, int, int]:
        group, at = divmod(j, self.spans[0].stop)
        return self.groups[group].moments, self.problem.X.shape[1], at


@dataclass(frozen=True, kw_only=True)
class _OneOfMany(Sample):
    """When one response needs exact moments the others will too, so that pass is shared."""

    whole: Samples
    index: int

    def exactly(self) -> Sample:
        return self.whole.exactly[self.index]


def _moments_of_one(moments: Any, p: int, at: int) -> Any:
    return moments if moments.width == p + 1 else moments.take(np.append(np.arange(p), p + at))


def _finished(
    finish: Callable[[Sample], FitRecord], rows: TrainingRows, moments: Any, p: int, at: int
) -> FitRecord:
    return finish(Sample(rows, _moments_of_one(moments, p, at)))
