"""A few thousand rows that stand for any number: a uniform sample, and every extreme row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from betahat.array_types import Bools, Floats, Ints

UNIFORM = 4000
EXTREME = 150  # at each end of `TAILS`, and fewer at the ends of the other columns
_FEW = 12
TAILS = "std_residual"
_SIZES = ("leverage", "cooks_distance", "weight")  # a small one is nothing to see


@dataclass(frozen=True)
class RowSample:
    """Which rows are kept depends on their numbers and values, and never on the blocks."""

    n: int  # the rows that it stands for
    rows: Ints  # their positions in the input, ascending
    columns: dict[str, Floats]
    inputs: Any = None  # where they are wanted, a Polars frame of these rows as they were given

    @classmethod
    def of(cls, rows: Ints, columns: dict[str, Floats], inputs: Any = None) -> "RowSample":
        return _thinned(cls(len(rows), rows, columns, inputs))

    def __getitem__(self, name: str) -> Floats:
        return self.columns[name]

    def __add__(self, other: "RowSample") -> "RowSample":
        columns = {name: np.concatenate((own, other[name])) for name, own in self.columns.items()}
        rows = np.concatenate((self.rows, other.rows))
        inputs = None
        if self.inputs is not None:
            from betahat.sources.tables import joined

            inputs = joined([self.inputs, other.inputs])
        return _thinned(RowSample(self.n + other.n, rows, columns, inputs))

    @property
    def uniform(self) -> Bools:
        """The rows that were drawn whatever their values. Only they show what is typical."""
        return _least(_lots(self.rows), UNIFORM)

    def normal_scores(self) -> tuple[Ints, Floats]:
        """Return rows in rising order of `TAILS`, and the normal quantile of each one's rank.

        Ranks are among all n rows: exact in the tails, and between them those of the sample.
        """
        values = self[TAILS]
        order = np.argsort(values)[: np.count_nonzero(np.isfinite(values))]
        n = self.n - (len(values) - len(order))
        ranks = np.arange(len(order)) + 0.5
        if len(self.rows) < self.n and len(order) > 2 * EXTREME:
            low, middle, high = np.split(order, [EXTREME, -EXTREME])
            middle, tail = middle[self.uniform[middle]], ranks[:EXTREME]
            between = EXTREME + ranks[: len(middle)] * (n - 2 * EXTREME) / len(middle)
            order = np.concatenate((low, middle, high))
            ranks = np.concatenate((tail, between, n - tail[::-1]))
        return order, special.ndtri(ranks / max(n, 1))


def _thinned(sample: RowSample) -> RowSample:
    if len(sample.rows) <= UNIFORM:
        return sample
    keep = sample.uniform
    for name, values in sample.columns.items():
        count = EXTREME if name == TAILS else _FEW
        keep |= _least(-values, count)
        if name not in _SIZES:
            keep |= _least(values, count)
    at = np.flatnonzero(keep)
    columns = {name: values[at] for name, values in sample.columns.items()}
    inputs = None if sample.inputs is None else sample.inputs[at]
    return RowSample(sample.n, sample.rows[at], columns, inputs)


def _least(values: Floats, count: int) -> Bools:
    """Mark the `count` least values. Of equal ones the earliest go first, and NaN never does."""
    if len(values) <= count:
        return np.ones(len(values), np.bool_)
    limit = np.fmin(np.partition(values, count - 1)[count - 1], np.inf)
    marked: Bools = values < limit
    marked[np.flatnonzero(values == limit)[: count - np.count_nonzero(marked)]] = True
    return marked


def _lots(rows: Ints) -> Floats:
    """Give each row number its own random lot, by the finaliser of SplitMix64."""
    z = (rows.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        z = (z ^ (z >> np.uint64(shift))) * np.uint64(factor)
    return z.astype(np.float64)
