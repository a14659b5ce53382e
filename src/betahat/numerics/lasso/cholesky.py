"""A Cholesky factor L that gains and loses rows. They are packed end to end in one vector."""

import math

from betahat.numerics.double_double import fma
from betahat.numerics.kernel import Matrix, Vector, step


@step()
def row_start(i: int) -> int:
    return i * (i + 1) // 2


@step(reorder=True)
def dot(a: Vector, b: Vector, length: int) -> float:
    total = 0.0
    for i in range(length):
        total += a[i] * b[i]
    return total


@step(reorder=True)
def add_multiple(target: Vector, multiple: float, source: Vector, length: int) -> None:
    for i in range(length):
        target[i] += multiple * source[i]


@step()
def forward(factor: Vector, start: int, stop: int, x: Vector) -> None:
    """Overwrite x with L⁻¹x, given that its entries before `start` are done."""
    for i in range(start, stop):
        row = factor[row_start(i) :]
        x[i] = (x[i] - dot(row, x, i)) / row[i]


@step()
def _finish_pair(
    x: Vector, i: int, first: float, second: float, row: Vector, below: Vector
) -> None:
    x[i] = (x[i] - first) / row[i]
    x[i + 1] = (x[i + 1] - second - below[i] * x[i]) / below[i + 1]


@step(reorder=True)
def forward_four(factor: Vector, size: int, block: Matrix) -> None:
    """Apply L⁻¹ to four vectors in one reading of L, which is what a solve's time goes on."""
    a, b, c, d = block[0], block[1], block[2], block[3]
    unpaired = size % 2
    if unpaired:
        for lane in range(4):
            block[lane, 0] /= factor[0]
    for i in range(unpaired, size, 2):  # two rows at a time keep eight sums in flight
        row, below = factor[row_start(i) :], factor[row_start(i + 1) :]
        a0 = b0 = c0 = d0 = a1 = b1 = c1 = d1 = 0.0
        for j in range(i):
            u, v = row[j], below[j]
            a0, b0, c0, d0 = a0 + u * a[j], b0 + u * b[j], c0 + u * c[j], d0 + u * d[j]
            a1, b1, c1, d1 = a1 + v * a[j], b1 + v * b[j], c1 + v * c[j], d1 + v * d[j]
        _finish_pair(a, i, a0, a1, row, below)
        _finish_pair(b, i, b0, b1, row, below)
        _finish_pair(c, i, c0, c1, row, below)
        _finish_pair(d, i, d0, d1, row, below)


@step()
def solve(factor: Vector, zeros: int, size: int, x: Vector) -> None:
    """Overwrite x, which starts with so many `zeros`, with (LLᵀ)⁻¹x. Costs O(size²)."""
    forward(factor, zeros, size, x)
    for i in range(size - 1, -1, -1):
        row = factor[row_start(i) :]
        x[i] /= row[i]
        add_multiple(x, -x[i], row, i)


@step(reorder=True)
def remove(factor: Vector, size: int, position: int, cosines: Vector, sines: Vector) -> None:
    """Take a row and column out of LLᵀ by Givens rotations, in O(size · (size − position))."""
    for i in range(size - 1 - position):
        old, new = factor[row_start(position + i + 1) :], factor[row_start(position + i) :]
        for j in range(position):
            new[j] = old[j]
        carry, old, new = old[position], old[position + 1 :], new[position:]
        for j in range(i):
            cosine, sine, entry = cosines[j], sines[j], old[j]
            new[j], carry = cosine * carry + sine * entry, fma(-sine, carry, cosine * entry)
        new[i] = math.sqrt(carry * carry + old[i] * old[i])
        cosines[i], sines[i] = carry / new[i], old[i] / new[i]


@step()
def _pseudorandom(i: int) -> float:
    """Hash i to one of 1021 evenly spaced values, of mean 0 and variance 1."""
    return ((i * i * 2654435761 + 12345) % 1021 - 510) / 295.0


@step()
def inverse_trace(factor: Vector, known: int, size: int, probe: Vector) -> float:
    """Estimate the trace of (LLᵀ)⁻¹ as ‖L⁻¹z‖², with z of mean 0 and variance 1.

    `probe` holds L⁻¹z, of which the first `known` entries are left from last time.
    """
    for i in range(known, size):
        probe[i] = _pseudorandom(i)
    forward(factor, known, size, probe)
    return dot(probe, probe, size)
