"""A column's range, and its exact quantiles in bounded memory however it is cut into batches.

A short column is held and sorted. A long one is counted in bins that share the leading bits of
their values, and each further pass looks only inside the bins that hold a wanted rank. So two
passes nearly always do.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from betahat.array_types import Floats, Ints

HELD_VALUES = 2**21
BINS = 2**16


@dataclass(frozen=True)
class Range:
    low: float
    high: float

    @classmethod
    def of(cls, x: Floats) -> "Range":
        """NaN is passed over. With no other value, `low` is above `high`."""
        return cls(
            float(np.fmin.reduce(x, initial=np.inf)), float(np.fmax.reduce(x, initial=-np.inf))
        )

    def __add__(self, other: "Range") -> "Range":
        return Range(min(self.low, other.low), max(self.high, other.high))


@dataclass(frozen=True)
class QuantileSearch:
    """The order statistics that some quantiles need, and the bins known to hold them."""

    ranks: Ints  # (2, quantiles): the neighbours of each, among the values in these bins
    fractions: Floats  # how far each quantile lies from its lower neighbour to its upper
    bins: Ints | None = None  # None for all
    dropped_bits: int = 0

    @classmethod
    def of(cls, probabilities: Floats, count: int) -> "QuantileSearch":
        """Follow R's default, Hyndman and Fan's type 7, to the last bit."""
        position = 1 + (count - 1) * probabilities
        below = np.floor(position)
        return cls(np.array([below, np.ceil(position)], np.int64) - 1, position - below)

    def interpolated(self, neighbours: Floats) -> Floats:
        below, above = neighbours
        between = (1 - self.fractions) * below + self.fractions * above
        quantiles: Floats = np.where(below == above, below, between)
        return quantiles


@dataclass(frozen=True)
class ValueCounts:
    """What one pass has seen: some values as they are, and the rest as counts."""

    search: QuantileSearch | None  # None in the first pass
    held: tuple[Floats, ...]
    bins: Ints = field(default_factory=lambda: np.arange(0))  # sorted keys, less their last bits
    counts: Ints = field(default_factory=lambda: np.arange(0))
    dropped_bits: int = 0

    @classmethod
    def of(cls, x: Floats, search: QuantileSearch | None) -> "ValueCounts":
        x = x[~np.isnan(x)] + 0.0  # −0 becomes 0
        if search is not None and search.bins is not None:
            x = x[np.isin(_ordered_bits(x.view(np.int64)) >> search.dropped_bits, search.bins)]
        return cls(search, (x,)).bounded()

    def __add__(self, other: "ValueCounts") -> "ValueCounts":
        both = replace(self, held=self.held + other.held)
        return both.with_counts(other.bins, other.counts, other.dropped_bits).bounded()

    @property
    def count(self) -> int:
        return sum(map(len, self.held)) + int(self.counts.sum())

    def quantiles(self, probabilities: Floats) -> Floats | QuantileSearch:
        """Return the quantiles, or else where another pass must look. There must be some value."""
        search = self.search or QuantileSearch.of(probabilities, self.count)
        if not len(self.bins):
            values = np.concatenate(self.held)
            values.sort()
            return search.interpolated(values[search.ranks])
        whole = self.counted()
        ends = np.cumsum(whole.counts)
        at = np.searchsorted(ends, search.ranks, side="right")
        if whole.dropped_bits == 0:
            return search.interpolated(_ordered_bits(whole.bins[at]).view(np.float64))
        wanted = np.unique(at)
        ends_among_wanted = np.cumsum(whole.counts[wanted])[np.searchsorted(wanted, at)]
        ranks = search.ranks - ends[at] + ends_among_wanted
        return QuantileSearch(ranks, search.fractions, whole.bins[wanted], whole.dropped_bits)

    def bounded(self) -> "ValueCounts":
        return self.counted() if sum(map(len, self.held)) > HELD_VALUES else self

    def counted(self) -> "ValueCounts":
        """Move the values that are held into the bins."""
        if not self.held:
            return self
        keys = _ordered_bits(np.concatenate(self.held).view(np.int64))
        keys.sort()
        bins, counts, dropped = _coarsened(keys, np.ones(len(keys), np.int64), self.dropped_bits)
        return replace(self, held=()).with_counts(bins, counts, dropped)

    def with_counts(self, bins: Ints, counts: Ints, dropped_bits: int) -> "ValueCounts":
        if not len(bins):
            return self
        shared = max(self.dropped_bits, dropped_bits)
        bins = np.append(self.bins >> (shared - self.dropped_bits), bins >> (shared - dropped_bits))
        order = np.argsort(bins, kind="stable")
        bins, counts, more = _coarsened(bins[order], np.append(self.counts, counts)[order], 0)
        return replace(self, bins=bins, counts=counts, dropped_bits=shared + more)


def _coarsened(keys: Ints, counts: Ints, fewest_bits: int) -> tuple[Ints, Ints, int]:
    """Drop the last bits of sorted keys until at most BINS differ, and add up their counts."""
    if not len(keys):
        return keys, counts, fewest_bits
    changes = (keys[1:] ^ keys[:-1]).view(np.uint64)  # neighbours differ while a bit of this stays
    dropped = fewest_bits
    if len(changes) >= BINS:
        dropped = max(dropped, int(np.partition(changes, -BINS)[-BINS]).bit_length())
    starts = np.append(0, 1 + np.flatnonzero(changes >> dropped))
    return keys[starts] >> dropped, np.add.reduceat(counts, starts), dropped


def _ordered_bits(bits: Ints) -> Ints:
    """Map the bits of floats to integers in the same order, and back: flip the negative ones."""
    return np.where(bits < 0, bits ^ np.iinfo(np.int64).max, bits)
