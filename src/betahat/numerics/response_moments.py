"""The moments of X beside each of several responses, and least squares for all of them at once."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from betahat.array_types import Bools, Floats, Ints
from betahat.matrices import Array
from betahat.numerics.least_squares import GROWTH, LeastSquares
from betahat.numerics.moments import ColumnMoments
from betahat.numerics.products import moments_of

_LEAST_BAND = 256
_MANY_RESPONSES = 64  # from here on, their products with each other are worth leaving out
_TILE_ROWS = 1024
_LARGEST_SQUARE = 2.0**300


@dataclass(frozen=True)
class ResponseMoments:
    """The moments of [X Y], in bands of adjacent responses. They add and re-order as moments do.

    The products of two responses are never used, so the bands keep their cost near that of XᵀY.
    """

    bands: Sequence[ColumnMoments]
    edges: Sequence[int]  # band i has the responses from edges[i] up to edges[i + 1]

    @classmethod
    def of(cls, X: Array, Y: Array, w: Array, exact: bool, rows: Ints | None) -> "ResponseMoments":
        """Take the arguments of `moments_of`."""
        k = Y.shape[1]
        edges = [*range(0, k, max(X.shape[1], _LEAST_BAND)), k]
        spans = list(itertools.pairwise(edges))
        if (
            k >= _MANY_RESPONSES
            and not exact
            and isinstance(X, np.ndarray)
            and isinstance(Y, np.ndarray)
        ):
            if rows is not None:
                X, Y, w, rows = X[rows], Y[rows], None if w is None else w[rows], None
            with np.errstate(all="ignore"):
                if bands := _rough_bands(X, Y, w, spans):
                    return cls(bands, edges)
        return cls(
            [moments_of(X, Y[:, start:stop], w, exact, rows) for start, stop in spans], edges
        )

    @property
    def p(self) -> int:
        return self.bands[0].width - self.edges[1]

    @property
    def n(self) -> int:
        return self.bands[0].n

    @property
    def weight(self) -> float:
        return self.bands[0].weight

    @property
    def mean(self) -> Floats:
        """Of the columns of X."""
        return self.bands[0].mean[: self.p]

    @property
    def sd(self) -> Floats:
        """Of the columns of X."""
        return self.bands[0].sd[: self.p]

    @property
    def exact(self) -> bool:
        return all(band.exact for band in self.bands)

    def response(self, j: int) -> ColumnMoments:
        """Return the moments of X and response j."""
        at = int(np.searchsorted(self.edges, j, side="right")) - 1
        return self.bands[at].take(np.append(np.arange(self.p), self.p + j - self.edges[at]))

    def __add__(self, other: "ResponseMoments") -> "ResponseMoments":
        bands = [mine + theirs for mine, theirs in zip(self.bands, other.bands, strict=True)]
        return ResponseMoments(bands, self.edges)

    def take(self, columns: Ints) -> "ResponseMoments":
        """Return the moments of these columns, the last of which are all the responses."""
        of_X = columns[: len(columns) - self.edges[-1]]
        bands = [band.take(np.append(of_X, np.arange(self.p, band.width))) for band in self.bands]
        return ResponseMoments(bands, self.edges)


def _rough_bands(X: Array, Y: Array, w: Array, spans: list[tuple[int, int]]) -> list[ColumnMoments]:
    """Multiply X by itself once, and leave 0 for the products of two responses.

    Returns no bands if a value is not finite or its square may be out of range.
    """
    of_X, p = moments_of(X, Y[:, 0], w).take(np.arange(X.shape[1])), X.shape[1]
    if not of_X.n or of_X.exponent.any():
        return []
    weight, (mean, mean_low) = of_X.weight, of_X.head[:, 1:]
    some = Y[:: 1 + len(Y) // 64].astype(np.float64)
    shift = some.mean(axis=0)
    if (np.abs(shift) < some.std(axis=0)).all():  # so near 0 that Y can be read where it lies
        shift[:] = 0.0
    products, squares = np.zeros((p + 1, len(shift))), np.zeros(len(shift))
    for start in range(0, len(Y), _TILE_ROWS):
        span = slice(start, start + _TILE_ROWS)
        D = Y[span] - shift if shift.any() else np.asarray(Y[span], np.float64)
        Z = np.empty((len(D), p + 1))
        Z[:, 0] = 1.0
        np.subtract(X[span], mean, out=Z[:, 1:])
        if w is None:
            squares += np.einsum("ij,ij->j", D, D)
        else:
            Z *= w[span, None]
            squares += w[span] @ (D * D)
        products += Z.T @ D
    if not (
        (squares / weight > 1 / _LARGEST_SQUARE) & (squares / weight + shift**2 < _LARGEST_SQUARE)
    ).all():
        return []
    offset = products[0] / weight
    means = np.array([shift + offset, offset - ((shift + offset) - shift)])
    bands = []
    for start, stop in spans:
        own, m = slice(start, stop), p + stop - start
        cross = np.zeros((1, m, m))
        cross[0, :p, :p] = of_X.cross[0]
        cross[0, :p, p:] = products[1:, own] - np.outer(weight * mean_low, offset[own])
        cross[0, p:, :p] = cross[0, :p, p:].T
        np.fill_diagonal(cross[0, p:, p:], squares[own] - offset[own] * products[0, own])
        head, noise = np.hstack((of_X.head, means[:, own])), np.append(of_X.noise, squares[own])
        bands.append(
            ColumnMoments(of_X.n, head, cross, noise, np.zeros(m + 1, np.int64), of_X.log_weight)
        )
    return bands


class ResponseFits(NamedTuple):
    """Least squares for each of k responses."""

    coef: Floats  # (k, p + 1), the intercept first
    rss: Floats
    tss: Floats
    doubtful: Bools  # where 11 digits are not assured, and the other fields mean nothing


def solve_each(solved: LeastSquares, moments: ResponseMoments) -> ResponseFits:
    """Solve every response in float64, from the factor of X that `solved` has for one of them."""
    fits = [_solve_band(solved, band, moments.p) for band in moments.bands]
    return ResponseFits(*map(np.concatenate, zip(*fits, strict=True)))


def _solve_band(solved: LeastSquares, band: ColumnMoments, p: int) -> ResponseFits:
    """Apply the tests of `LeastSquares.suits_float64` to each response."""
    about = band if solved.intercept else band.about_zero()
    squares, T = about.cross[0].diagonal(), solved.whitener[1:]
    noise = np.maximum(about.noise, squares)
    with np.errstate(all="ignore"):
        effects = about.cross[0, p:, :p] @ T
        slopes = effects @ T.T
        rss = squares[p:] - np.vecdot(effects, effects)
        inflation = np.vecdot(T, T) * noise[:p]
        sound = np.sqrt(inflation.max(initial=0) * inflation.sum()) <= GROWTH
        sound &= (slopes * slopes) @ noise[:p] + noise[p:] < GROWTH * rss
        coef = np.column_stack((about.mean[p:] - slopes @ about.mean[:p], slopes))
        return ResponseFits(coef, rss, squares[p:], ~sound | band.exponent.any())
