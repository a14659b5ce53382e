"""A Cholesky factor L that gains and loses rows. They are packed end to end in one vector."""

import math

from betahat.numerics.kernel import Matrix, Vector
from betahat.numerics.lasso.compiling import lean_step


@lean_step()
def row_start(i: int) -> int:
    return i * (i + 1) >> 1


@lean_step(reorder=True)
def dot(a: Vector, b: Vector, length: int) -> float:
    total = 0.0
    for i in range(length):
        total += a[i] * b[i]
    return total


@lean_step(reorder=True)
def add_multiple(target: Vector, multiple: float, source: Vector, length: int) -> None:
    for i in range(length):
        target[i] += multiple * source[i]


@lean_step()
def forward(factor: Vector, start: int, stop: int, x: Vector) -> None:
    """Overwrite x with L⁻¹x, given that its entries before `start` are done."""
    for i in range(start, stop):
        row = factor[row_start(i) :]
        x[i] = (x[i] - dot(row, x, i)) / row[i]


@lean_step(reorder=True)
def forward_four(factor: Vector, size: int, block: Matrix) -> None:
    """Apply L⁻¹ to four vectors in one reading of L, which is what a solve's time goes on."""
    a, b, c, d = block[0], block[1], block[2], block[3]
    for i in range(size):
        row = factor[row_start(i) :]
        sum_a = sum_b = sum_c = sum_d = 0.0
        for j in range(i):
            sum_a += row[j] * a[j]
            sum_b += row[j] * b[j]
            sum_c += row[j] * c[j]
            sum_d += row[j] * d[j]
        a[i], b[i] = (a[i] - sum_a) / row[i], (b[i] - sum_b) / row[i]
        c[i], d[i] = (c[i] - sum_c) / row[i], (d[i] - sum_d) / row[i]


@lean_step()
def solve(factor: Vector, size: int, x: Vector) -> None:
    """Overwrite x with (LLᵀ)⁻¹x, in O(size²)."""
    forward(factor, size - size, size, x)
    for i in range(size - 1, -1, -1):
        row = factor[row_start(i) :]
        x[i] /= row[i]
        add_multiple(x, -x[i], row, i)


@lean_step()
def remove(factor: Vector, size: int, position: int, scratch: Matrix) -> None:
    """Take a row and column out of LLᵀ by Givens rotations, in O(size · (size − position))."""
    cosines, sines = scratch[0], scratch[1]
    for i in range(position, size - 1):
        old, new = factor[row_start(i + 1) :], factor[row_start(i) :]
        for j in range(position):
            new[j] = old[j]
        carry = old[position]
        for j in range(position, i):
            new[j] = cosines[j] * carry + sines[j] * old[j + 1]
            carry = cosines[j] * old[j + 1] - sines[j] * carry
        new[i] = math.sqrt(carry * carry + old[i + 1] * old[i + 1])
        cosines[i], sines[i] = carry / new[i], old[i + 1] / new[i]


@lean_step()
def inverse_trace(factor: Vector, size: int, probe: Vector) -> float:
    """Estimate the trace of (LLᵀ)⁻¹ as ‖L⁻¹z‖², with z of mean 0 and variance 1."""
    for i in range(size):
        probe[i] = ((i * i * 2654435761 + 12345) % 1021 - 510) / 295.0
    forward(factor, size - size, size, probe)
    return dot(probe, probe, size)
