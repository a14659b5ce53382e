"""The sizes of out-of-fold residuals, kept as a histogram that merges and holds no rows."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from betahat.array_types import Floats
from betahat.errors import BetahatError

_BINS_A_DOUBLING = 256  # so a bound is at most 0.3% too wide


@dataclass(frozen=True)
class ResidualSizes:
    counts: Mapping[int, int]  # bin k holds the sizes up to 2**(k/256)

    @classmethod
    def of(cls, residuals: Floats) -> "ResidualSizes":
        bins = np.ceil(_BINS_A_DOUBLING * np.log2(np.maximum(np.abs(residuals), 5e-324)))
        found, counts = np.unique(bins.astype(np.int64), return_counts=True)
        return cls(dict(zip(found.tolist(), counts.tolist(), strict=True)))

    def __add__(self, other: "ResidualSizes") -> "ResidualSizes":
        return ResidualSizes(dict(Counter(self.counts) + Counter(other.counts)))

    def bound(self, level: float) -> float:
        """Return the ⌈(n + 1)·level⌉-th smallest size, as conformal prediction does."""
        bins = sorted(self.counts)
        reached = np.cumsum([self.counts[each] for each in bins])
        rank = math.ceil((reached[-1] + 1) * level - 1e-9)
        if rank > reached[-1]:
            raise BetahatError(
                f"A {100 * level:g}% interval from held-out residuals needs at least "
                f"{math.ceil(level / (1 - level) - 1e-9):,} training rows, but there were "
                f"{reached[-1]:,}. Ask for a lower level."
            )
        return math.pow(2.0, bins[np.searchsorted(reached, rank)] / _BINS_A_DOUBLING)
