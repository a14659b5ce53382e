"""Cross-products of a series of rows after a moving filter, in pieces that merge."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from betahat.array_types import Floats
from betahat.inference.row_algebra import PlainRows, gram, stacked


@dataclass(frozen=True)
class Filtered:
    """Σ mₜmₜᵀ for mₜ = Σⱼ tapsⱼ·sₜ₋ⱼ, with the series s taken as zero beyond its ends.

    It keeps its first and last rows, which are all that joining two series needs.
    """

    taps: Sequence[float]
    products: Floats
    head: PlainRows
    tail: PlainRows

    @classmethod
    def of(cls, series: PlainRows, taps: Sequence[float]) -> "Filtered":
        return cls(taps, _filtered_gram(series, taps), *_ends(series, series, taps))

    def __add__(self, other: "Filtered") -> "Filtered":
        taps, seam = self.taps, stacked([self.tail, other.head])
        across = _filtered_gram(seam, taps)
        across -= _filtered_gram(self.tail, taps) + _filtered_gram(other.head, taps)
        ends = _ends(stacked([self.head, other.head]), stacked([self.tail, other.tail]), taps)
        return Filtered(taps, self.products + other.products + across, *ends)


def _ends(start: PlainRows, end: PlainRows, taps: Sequence[float]) -> tuple[PlainRows, PlainRows]:
    reach = len(taps) - 1
    return start[:reach].copy(), end[max(end.shape[0] - reach, 0) :].copy()


def _filtered_gram(series: PlainRows, taps: Sequence[float]) -> Floats:
    n, reach = series.shape[0], len(taps) - 1
    if n == 0:
        return gram(series)
    if not isinstance(series, np.ndarray):
        from scipy import sparse

        band = sparse.diags_array(taps, offsets=-np.arange(reach + 1), shape=(n + reach, n))
        return gram(band @ series)
    moved = np.zeros((series.shape[1], n + reach))
    if reach > 2 and min(taps) == max(taps) == 1:  # a moving sum costs the same at any length
        moved[:, :n] = series.T
        moved[:, reach + 1 :] -= series.T[:, :-1]
        return gram(np.cumsum(moved, axis=1, out=moved).T)
    for lag, tap in enumerate(taps):
        moved[:, lag : lag + n] += tap * series.T
    return gram(moved.T)
