"""The first pass of every fit: from a source to moments, or for wide data to columns."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from betahat import limits
from betahat.errors import BetahatError, listing
from betahat.formula.design import Coding
from betahat.matrices import Mixed, leading_columns
from betahat.numerics.moments import Moments
from betahat.numerics.penalty import ImpreciseError
from betahat.numerics.products import moments_of
from betahat.sources.block import Block, Source, Tally

if TYPE_CHECKING:
    from betahat.numerics.columns import Columns
    from betahat.tuning.folds import Folds
    from betahat.tuning.splits import MomentSplits, Splits

Result = TypeVar("Result")

_EXACT_STREAM_COLUMNS = 50


@dataclass(frozen=True)
class Rows:
    """What a fit knows of its rows. It refers to them, and lets go when pickled."""

    coding: Coding
    tally: Tally
    weighted: bool
    source: Source | None = None

    def __reduce__(self) -> Any:
        return Rows, (self.coding, self.tally, self.weighted)

    @property
    def n(self) -> int:
        return self.tally.rows - self.tally.incomplete - self.tally.weightless

    @property
    def paths(self) -> Sequence[Path]:
        """The files that no output may replace."""
        return () if self.source is None else self.source.paths

    def needed_for(self, what: str) -> Source:
        if self.source is None:
            raise BetahatError(
                f"{what} needs the training rows, which moments and a saved or pickled fit do "
                "not hold. Fit from the data itself."
            )
        return self.source


@dataclass(frozen=True)
class Sample:
    rows: Rows
    data: "Moments | Columns"
    splits: "Splits | None" = None
    folds: "Folds | None" = None

    @property
    def moments(self) -> Moments:
        return cast(Moments, self.data)

    @property
    def weight(self) -> float:
        if isinstance(self.data, Moments):
            return self.data.weight
        return float(self.rows.n if self.data.weights is None else self.data.weights.sum())

    def response_norms(self, centred: bool) -> tuple[float, float]:
        """Return √TSS, and √Σw times the size of the response's mean."""
        data = self.data
        moments = data if isinstance(data, Moments) else data.moments(np.arange(0), exact=True)
        root = math.sqrt(moments.weight)
        spread, level = root * float(moments.sd[-1]), root * abs(float(moments.mean[-1]))
        return spread if centred else math.hypot(spread, level), level

    def without_rows(self) -> "Sample | None":
        return Sample(self.rows, self.data) if isinstance(self.data, Moments) else None

    def split(self, folds: "Folds") -> "Sample":
        """Cut the same rows into folds, which for moments takes a pass."""
        source = self.rows.needed_for("Cross-validation")
        if isinstance(self.data, Moments):
            result = source.reduce(_MomentsPass(self.data.exact, folds), operator.add)
            return _sample(self.rows, result, folds)
        return _split_columns(self.rows, self.data, source.whole(), folds)

    def exactly(self) -> "Sample":
        """Make the pass again in double-double."""
        source = self.rows.needed_for("This ill-conditioned problem")
        result = source.reduce(_MomentsPass(True, self.folds), operator.add)
        return _sample(self.rows, result, self.folds)

    def with_enough_digits(self, work: "Callable[[Sample], Result]") -> Result:
        try:
            return work(self)
        except ImpreciseError:
            return work(self.exactly())

    def restyled(self, style: str, intercept: bool) -> "Sample":
        """Narrow moments that have every level of each factor to the columns of one fit."""
        return self.recoded(self.rows.coding.for_fit(style, intercept))

    def recoded(self, coding: Coding) -> "Sample":
        if coding is self.rows.coding:
            return self
        source = self.rows.source and self.rows.source.coded(coding)
        rows = replace(self.rows, coding=coding, source=source)
        at = coding.positions_in(self.rows.coding)
        if at is None:
            return replace(self, rows=rows)
        if self.splits is None:
            return Sample(rows, self.moments.take(at))
        splits = cast("MomentSplits", self.splits).take(at)
        return Sample(rows, splits.data, splits, self.folds)


def take_moments(
    source: Source, weighted: bool, folds: "Folds | None" = None, exact: bool = False
) -> Sample:
    """Return the moments of every level of each factor; `restyled` narrows them."""
    check_moment_size(source.coding, source.coding.width, folds)

    def take(result: Any, columns: Any) -> Any:
        check_moment_size(source.coding, len(columns) - 1, folds)
        return result.take(columns)

    # Beside reading a stream the exact pass is cheap, and it spares reading it again.
    exact |= source.rows_in_memory is None and source.coding.width <= _EXACT_STREAM_COLUMNS
    result, coding, tally = source.survey(_MomentsPass(exact, folds), operator.add, take)
    return _sample(_usable(Rows(coding, tally, weighted, source.coded(coding))), result, folds)


def take_columns(
    source: Source, weighted: bool, style: str, folds: "Folds | None" = None
) -> Sample:
    from betahat.numerics.columns import columns_of

    rows, block = gather_rows(source, weighted, style)
    X = block.X.to_sparse() if isinstance(block.X, Mixed) else block.X
    columns = columns_of(X, block.y, block.w)
    if not (np.isfinite(columns.sd).all() and np.isfinite(block.y).all()):
        block.refuse_non_finite()
    return Sample(rows, columns) if folds is None else _split_columns(rows, columns, block, folds)


def _split_columns(rows: Rows, columns: "Columns", block: Block, folds: "Folds") -> Sample:
    from betahat.tuning.splits import RowSplits

    tests = folds.scorable(folds.members(block), len)
    return Sample(rows, columns, RowSplits(columns, list(tests), list(tests.values())), folds)


def gather_rows(source: Source, weighted: bool, style: str) -> tuple[Rows, Block]:
    """Return all the rows as one block in this process's memory."""
    coding = source.coding
    if coding.formula is not None:
        coding = source.survey(lambda block: 0, operator.add, lambda result, columns: result)[1]
    source = source.coded(coding.for_fit(style, True))
    block = source.whole().on_host()
    return _usable(Rows(source.coding, block.tally, weighted, source)), block


def checked_moments(
    block: Block, exact: bool, rows: Any = None, width: int | None = None
) -> Moments:
    X = block.X if width is None else leading_columns(block.X, width)
    try:
        return moments_of(X, block.y, block.w, exact, rows)
    except FloatingPointError:
        block.refuse_non_finite()
        raise


def check_moment_size(coding: Coding, width: int, folds: "Folds | None" = None) -> None:
    count = 1 if folds is None else folds.count or 2
    if count * width**2 > 2 * limits.MOMENT_COLUMNS**2 or width > limits.MOMENT_COLUMNS:
        widest = max(coding.term_columns, key=lambda term: len(term.columns))
        cause = f" Most come from {widest.label!r}." if len(widest.columns) > 1 else ""
        most = int(limits.MOMENT_COLUMNS * min(1, 2 / count) ** 0.5)
        raise BetahatError(
            f"The model has {width:,} columns, past the limit of {most:,} for cross-products"
            f"{f' in {count} folds' * (count > 2)}.{cause} Use fewer columns, or ridge or the "
            "lasso on data in memory."
        )


@dataclass(frozen=True)
class _MomentsPass:
    exact: bool
    folds: "Folds | None"

    def __call__(self, block: Block) -> Any:
        check_moment_size(block.coding, block.X.shape[1], self.folds)
        if self.folds is None:
            return checked_moments(block, self.exact)
        from betahat.tuning.splits import FoldMoments

        members = self.folds.members(block)
        check_moment_size(block.coding, block.X.shape[1], replace(self.folds, count=len(members)))
        return FoldMoments(
            {
                key: (checked_moments(block, self.exact, own), first)
                for key, (own, first) in members.items()
            }
        )


def _sample(rows: Rows, result: Any, folds: "Folds | None") -> Sample:
    if folds is None:
        return Sample(rows, result)
    from betahat.tuning.splits import MomentSplits

    parts = folds.scorable(result.folds, lambda moments: moments.n)
    splits = MomentSplits(list(parts), list(parts.values()))
    return Sample(rows, splits.data, splits, folds)


def _usable(rows: Rows) -> Rows:
    tally = rows.tally
    if rows.n:
        return rows
    if not tally.rows:
        raise BetahatError("The data has no rows.")
    if not tally.incomplete:
        raise BetahatError("Every row has weight 0, so there is nothing to fit.")
    worst = sorted(tally.missing, key=lambda name: -tally.missing[name])
    raise BetahatError(
        f"No row is left to fit: each has a missing value in {listing(worst, 3)}. "
        "Leave out the column with the most gaps."
    )
