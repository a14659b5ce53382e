"""The seam between data and statistics: a source hands out blocks of coded rows."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from betahat.array_types import Ints
from betahat.errors import BetahatError
from betahat.formula.design import Coding
from betahat.matrices import Array, Mixed, to_host

Result = TypeVar("Result")
Merge = Callable[[Result, Result], Result]


@dataclass(frozen=True)
class Tally:
    """What became of the input's rows."""

    rows: int = 0
    incomplete: int = 0
    weightless: int = 0
    missing: Mapping[str, int] = field(default_factory=dict)  # by column; a row may miss several

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.rows + other.rows,
            self.incomplete + other.incomplete,
            self.weightless + other.weightless,
            dict(Counter(self.missing) + Counter(other.missing)),
        )


@dataclass(frozen=True, slots=True)
class Block:
    """The usable rows among some consecutive rows of the input. Weights are positive."""

    coding: Coding
    X: Array | Mixed
    y: Array  # None for rows to predict
    w: Array  # None when all are 1
    start: int  # the input's count of rows before this block
    tally: Tally
    kept: Ints | None = None  # which of the block's input rows X holds; None for all
    groups: Mapping[str, Ints] = field(default_factory=dict)  # a key for each input row

    @property
    def n(self) -> int:
        return int(self.X.shape[0])

    def row_numbers(self) -> Ints:
        """Return each row's position in the input, from 0."""
        return self.start + (np.arange(self.n) if self.kept is None else self.kept)

    def usable(self, values: NDArray[Any]) -> NDArray[Any]:
        """Narrow one value for each input row to one for each row of X."""
        return values if self.kept is None else values[self.kept]

    def aligned(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Widen one value for each row of X to one for each input row, NaN where it is left out."""
        if self.kept is None:
            return values
        widened = np.full((self.tally.rows, *values.shape[1:]), np.nan)
        widened[self.kept] = values
        return widened

    def on_host(self) -> "Block":
        """Return the block as NumPy float64, which the passes after the first one work in."""
        X, y, w = (
            each if each is None or isinstance(each, Mixed) else np.asarray(to_host(each), float)
            for each in (self.X, self.y, self.w)
        )
        return Block(self.coding, X, y, w, self.start, self.tally, self.kept, self.groups)

    def refuse_non_finite(self, allow_missing: bool = False) -> None:
        """Raise an error that names the first NaN or infinity, if there is one."""
        block = self.on_host()
        is_bad = np.isinf if allow_missing else lambda values: ~np.isfinite(values)
        if isinstance(block.X, Mixed):
            entries = block.X.to_sparse().tocoo()
            for k in np.flatnonzero(is_bad(entries.data))[:1]:
                self._refuse(self.coding.names[entries.col[k]], entries.row[k], entries.data[k])
        else:
            for row, j in np.argwhere(is_bad(block.X))[:1]:
                self._refuse(self.coding.names[j], row, block.X[row, j])
        if block.y is not None:
            for at in np.argwhere(is_bad(block.y))[:1]:
                self._refuse(self.coding.response_name, at[0], block.y[tuple(at)])

    def _refuse(self, name: str, row: int, value: float) -> NoReturn:
        remedy = "Drop or fill that row; a fit by formula drops rows with missing values itself"
        shown, remedy = ("NaN", remedy) if np.isnan(value) else (value, "Correct or drop that row")
        raise BetahatError(
            f"Column {name!r} is {shown} in row {self.row_numbers()[row] + 1:,}. {remedy}."
        )


class Source(Protocol):
    """Rows that can be passed over any number of times, wherever they are."""

    @property
    def coding(self) -> Coding:
        """Until `survey` has run, it has only the levels of the first rows."""

    @property
    def rows_in_memory(self) -> int | None:
        """The count of rows if they are all in this process's memory, else None."""

    @property
    def entries(self) -> int | None:
        """About how many entries X holds if it is sparse, else None."""

    @property
    def layout(self) -> tuple[Ints, Ints] | None:
        """Where the dense and the sparse columns of each block stand; None if all are dense."""

    @property
    def roles(self) -> Collection[str]:
        """The roles of the labels in each block's `groups`."""

    @property
    def paths(self) -> Sequence[Path]: ...

    @property
    def single_precision(self) -> bool: ...

    def survey(
        self,
        function: Callable[[Block], Result],
        merge: Callable[[Result, Result], Result],
        take: Callable[[Result, Ints], Result],
    ) -> tuple[Result, Coding, Tally]:
        """Make a first pass that also learns the levels; `take` re-orders a result's columns."""

    def coded(self, coding: Any) -> "Source":
        """Return the same rows under the coding that a survey led to."""

    def grouped(self, role: str, labels: Any) -> "Source":
        """Return the same rows with these labels, given as values or as a column's name."""

    def reduce(
        self, function: Callable[[Block], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """Map `function` over the blocks, and merge the results in row order."""

    def stream(self, function: Callable[[Block], Result]) -> Iterator[Result]:
        """Yield `function` of each block, in order."""

    def whole(self) -> Block:
        """Return all rows as one block."""

    def thinned(self) -> Block | None:
        """Return a few rows from all over, where they cost next to nothing beside a pass."""

    def lenient(self) -> "Source":
        """Return all rows whose predictors can be coded, whatever their response and weight."""

    def input_batches(self) -> Iterator[Any]:
        """Yield, block by block, Polars frames of the row labels and the columns in use."""
