"""Moments with names: all that a fit needs from some rows, to be added to and kept."""

import os
from dataclasses import dataclass
from typing import Any

from betahat import arguments
from betahat.array_types import Floats
from betahat.errors import BetahatError
from betahat.model.result import Result, as_frame
from betahat.model.sample import Rows, Sample, check_moment_size, take_moments
from betahat.numerics import moments as numeric
from betahat.report.document import Document
from betahat.sources.opening import open_source


@dataclass(frozen=True, eq=False, repr=False)
class Moments(Result):
    """The weight, means and centred cross-products of [X y], in double-double.

    `a + b` is the moments of both sets of rows, with columns and levels matched by name. Pass
    the result to `ols`, or to `ridge` or `lasso` with a λ.
    """

    _rows: Rows
    _moments: numeric.Moments

    @property
    def n(self) -> int:
        return self._rows.n

    @property
    def names(self) -> list[str]:
        """The columns of X, with every level of each factor."""
        return list(self._rows.coding.names)

    @property
    def weight(self) -> float:
        return self._moments.weight

    @property
    def mean(self) -> Floats:
        """The weighted mean of each column of X, and then of y."""
        return self._moments.mean

    def table(self) -> Any:
        """Return the `mean` and `sd` (divisor Σw) of each `term`, the response last."""
        return as_frame(self._table())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the moments as JSON. `betahat.load` reads them."""
        from betahat.saving import save

        save(self, path)

    def __add__(self, other: "Moments") -> "Moments":
        if not isinstance(other, Moments):
            return NotImplemented
        mine, theirs = self._rows, other._rows
        coding = mine.coding.pooled(theirs.coding)
        check_moment_size(coding, coding.width)
        first, second = (
            each._moments
            if (at := coding.positions_in(each._rows.coding)) is None
            else each._moments.take(at)
            for each in (self, other)
        )
        rows = Rows(coding, mine.tally + theirs.tally, mine.weighted or theirs.weighted)
        return Moments(rows, first + second)

    def __radd__(self, other: object) -> "Moments":
        """Let `sum` start from 0."""
        return self if other == 0 else NotImplemented

    def _table(self) -> dict[str, Any]:
        terms = [*self.names, self._rows.coding.response_name]
        return {"term": terms, "mean": self.mean, "sd": self._moments.sd}

    def _document(self) -> Document:
        from betahat.model.summaries import describe_moments

        return describe_moments(self._rows, self._table())


def moments(X: Any, y: Any = None, *, data: Any = None, weights: Any = None) -> Moments:
    """Take the moments of `X, y` or `formula, data`, exactly, since the rows may not come again."""
    source = open_source(X, arguments.second_argument(y, data), weights)
    sample = take_moments(source, weights is not None, exact=True)
    rows = sample.rows
    return Moments(Rows(rows.coding, rows.tally, rows.weighted), sample.moments)


def sample_of(moments: Moments, y: Any, weights: Any) -> Sample:
    if y is not None or weights is not None:
        raise BetahatError("Moments already hold the response and the weights. Pass them alone.")
    return Sample(moments._rows, moments._moments)
