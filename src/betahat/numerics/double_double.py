"""Arithmetic on unevaluated sums (high, low), good to about 31 digits (Dekker 1971).

A kernel that calls these must not reorder its sums.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from betahat.array_types import Floats
from betahat.numerics.kernel import MatrixIn, Vector, kernel, step

Pair = tuple[float, float]


def _fused_multiply_add(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return types.float64(types.float64, types.float64, types.float64), generate


fma = intrinsic(_fused_multiply_add)  # a·b + c with one rounding


@step()
def two_sum(a: float, b: float) -> Pair:
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


@step()
def add(a: Pair, b: Pair) -> Pair:
    high, error = two_sum(a[0], b[0])
    return two_sum(high, error + (a[1] + b[1]))


@step()
def multiply(a: Pair, b: Pair) -> Pair:
    high = a[0] * b[0]
    error = fma(a[0], b[1], fma(a[1], b[0], fma(a[0], b[0], -high)))
    total = high + error
    return total, error - (total - high)


@step()
def divide(a: Pair, b: Pair) -> Pair:
    quotient = a[0] / b[0]
    remainder = fma(-quotient, b[1], fma(-quotient, b[0], a[0]) + a[1])
    return two_sum(quotient, remainder / b[0])


def sum_rows(terms: Floats) -> Floats:
    """Return the sum of the rows as two: its high and its low part."""
    result = np.zeros((2, terms.shape[1]))
    _sum_rows(np.ascontiguousarray(terms), result[0], result[1])
    return result


@kernel()
def _sum_rows(terms: MatrixIn, high: Vector, low: Vector) -> None:
    for i in range(len(terms)):
        for j in range(len(high)):
            high[j], low[j] = add((high[j], low[j]), (terms[i, j], 0.0))
