"""The total weight, means and centred cross-products of some columns, and how two sets add."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.numerics.double_double import add, divide, multiply
from betahat.numerics.kernel import Matrix, MatrixIn, Stack, StackIn, kernel, step


class ScaledGram(NamedTuple):
    """Cross-products of columns divided by powers of two, so that each has a norm near 1."""

    gram: Floats  # (1 or 2, m, m): Σw zᵢzⱼ with z = (x − centre) / unit, high and low parts
    unit: Floats  # (m,)
    weight: float  # Σw, on the scale that `gram` uses
    centre: Floats  # (m,), the means, or zeros without an intercept
    sd: Floats  # (m,), about the mean with divisor Σw; exactly 0 for a constant column


@dataclass(frozen=True)
class ColumnMoments:
    """Moments of m columns, the response last. A leading axis holds high and low parts.

    Entry 0 of `head` and `exponent` is the weights', and entry j + 1 is column j's. Values are
    stored divided by 2**exponent, which is 0 unless their squares would leave float64's range.
    """

    n: int  # rows of positive weight
    head: Floats  # (2, m + 1): Σw, then the means
    cross: Floats  # (2, m, m) when exact, else (1, m, m)
    noise: Floats  # (m,): the sums of squares that the rounding errors in `cross` scale with
    exponent: Ints  # (m + 1,)
    log_weight: float = 0.0  # Σ log w

    @property
    def width(self) -> int:
        return len(self.noise)

    @property
    def exact(self) -> bool:
        return len(self.cross) == 2

    @property
    def weight(self) -> float:
        return math.ldexp(self.head[0, 0], int(self.exponent[0]))

    @property
    def mean(self) -> Floats:
        return np.ldexp(self.head[0, 1:], self.exponent[1:])

    @property
    def mean_parts(self) -> Floats:
        """(2, m): the means' high and low parts."""
        return np.ldexp(self.head[:, 1:], self.exponent[1:])

    @property
    def sd(self) -> Floats:
        """The SDs with divisor Σw; exactly 0 for a column that varies only by rounding error."""
        sd: Floats = np.sqrt(np.maximum(self.cross[0].diagonal(), 0.0) / self.head[0, 0])
        sd[sd <= CONSTANT * np.abs(self.head[0, 1:])] = 0.0
        return np.ldexp(sd, self.exponent[1:], out=sd)

    def __add__(self, other: "ColumnMoments") -> "ColumnMoments":
        if not (self.n and other.n):
            return self if self.n else other
        if self.exponent.tobytes() != other.exponent.tobytes():
            exponent = np.maximum(self._claimed_exponent(other), other._claimed_exponent(self))
            return self._rescaled(exponent) + other._rescaled(exponent)
        head = np.empty_like(self.head)
        cross = np.empty((min(len(self.cross), len(other.cross)), self.width, self.width))
        _pool(self.head, self.cross, other.head, other.cross, head, cross)
        noise, log_weight = self.noise + other.noise, self.log_weight + other.log_weight
        return ColumnMoments(self.n + other.n, head, cross, noise, self.exponent, log_weight)

    def take(self, columns: Ints) -> "ColumnMoments":
        """Return the moments of these columns; −1 stands for a column of zeros."""
        absent = np.flatnonzero(columns < 0)
        with_weight = np.concatenate(([0], columns + 1))
        head, exponent = self.head.take(with_weight, axis=1), self.exponent[with_weight]
        cross = self.cross.take(columns, axis=1).take(columns, axis=2)
        noise = self.noise[columns]
        head[:, absent + 1] = exponent[absent + 1] = 0
        noise[absent] = cross[:, absent] = cross[:, :, absent] = 0.0
        return ColumnMoments(self.n, head, cross, noise, exponent, self.log_weight)

    def about_zero(self) -> "ColumnMoments":
        """Return the uncentred cross-products, as moments whose means are zero."""
        cross = self.cross.copy()
        add_outer(cross, self.head, 1.0)
        head = np.zeros_like(self.head)
        head[:, 0] = self.head[:, 0]
        noise = np.maximum(self.noise, cross[0].diagonal())
        return ColumnMoments(self.n, head, cross, noise, self.exponent, self.log_weight)

    def scaled(self, intercept: bool) -> ScaledGram:
        """Return what a penalised solver starts from. Constant columns centre to exact zeros."""
        sd = self.sd
        about = self if intercept else self.about_zero()
        halves = np.frexp(about.cross[0].diagonal())[1] // 2
        halves = np.minimum(halves, 1023 - self.exponent[1:])  # a norm may pass float64's range
        inverse = np.ldexp(1.0, -halves)
        if intercept:
            inverse[sd == 0] = 0.0
        gram = about.cross * inverse
        gram *= inverse[:, None]
        unit = np.ldexp(1.0, halves + self.exponent[1:])
        return ScaledGram(gram, unit, float(self.head[0, 0]), about.mean, sd)

    def _claimed_exponent(self, other: "ColumnMoments") -> Ints:
        """A column of zeros has no size of its own, and must not flush a tiny one to zero."""
        zeros = (self.head[0] == 0) & np.concatenate(([False], self.cross[0].diagonal() == 0))
        return np.where(zeros, other.exponent, self.exponent)

    def _rescaled(self, exponent: Ints) -> "ColumnMoments":
        change = self.exponent - exponent
        pairs = change[0] + change[1:, None] + change[1:]
        head, cross = np.ldexp(self.head, change), np.ldexp(self.cross, pairs)
        noise = np.ldexp(self.noise, pairs.diagonal())
        return ColumnMoments(self.n, head, cross, noise, exponent, self.log_weight)


# A column is constant when its SD is this small beside its mean: the rank rule for one column.
CONSTANT = 2e-13


def no_rows(width: int) -> ColumnMoments:
    """Return the moments that change nothing when added."""
    head, cross = np.zeros((2, width + 1)), np.zeros((2, width, width))
    return ColumnMoments(0, head, cross, np.zeros(width), np.zeros(width + 1, np.int64))


@kernel()
def add_outer(cross: Stack, head: MatrixIn, sign: float) -> None:
    """Add sign · W·vvᵀ to `cross`, where `head` is [W, v] in high and low parts."""
    _add_outer(cross, head, sign)


@step()
def _add_outer(cross: Stack, head: MatrixIn, sign: float) -> None:
    high, low = head[0, 1:], head[1, 1:]
    for i in range(len(high)):
        factor = multiply((sign * head[0, 0], sign * head[1, 0]), (high[i], low[i]))
        row, row_low = cross[0, i], cross[-1, i]
        if len(cross) == 1:
            for j in range(len(high)):
                row[j] += factor[0] * high[j]
        else:
            for j in range(len(high)):
                term = multiply(factor, (high[j], low[j]))
                row[j], row_low[j] = add((row[j], row_low[j]), term)


@kernel()
def _pool(
    head_a: MatrixIn,
    cross_a: StackIn,
    head_b: MatrixIn,
    cross_b: StackIn,
    head: Matrix,
    cross: Stack,
) -> None:
    """Pool two sets of moments by the update of Chan, Golub and LeVeque (1979)."""
    weight_a, weight_b = (head_a[0, 0], head_a[1, 0]), (head_b[0, 0], head_b[1, 0])
    weight = add(weight_a, weight_b)
    share = divide(weight_b, weight)
    m = cross.shape[1]
    for i in range(m):
        row, a, b = cross[0, i], cross_a[0, i], cross_b[0, i]
        row_low, a_low, b_low = cross[-1, i], cross_a[-1, i], cross_b[-1, i]
        if len(cross) == 1:
            for j in range(m):
                row[j] = a[j] + b[j]
        else:
            for j in range(m):
                row[j], row_low[j] = add((a[j], a_low[j]), (b[j], b_low[j]))
    head[0, 0], head[1, 0] = multiply(weight_a, share)
    for j in range(1, m + 1):
        head[0, j], head[1, j] = add((head_b[0, j], head_b[1, j]), (-head_a[0, j], -head_a[1, j]))
    _add_outer(cross, head, 1.0)
    head[0, 0], head[1, 0] = weight
    for j in range(1, m + 1):
        move = multiply(share, (head[0, j], head[1, j]))
        head[0, j], head[1, j] = add((head_a[0, j], head_a[1, j]), move)
