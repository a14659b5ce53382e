"""The scaled lasso of each column on the others, quickly, from one matrix of correlations.

Debiasing needs only the supports of many small, easy lassos, for which setting up the general
solver costs far more than solving. Plain coordinate descent finds them. Where it is slow to
converge or meets nearly dependent columns it gives up, and the caller asks the general solver.
"""

import math

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.numerics.columns import Columns
from betahat.numerics.kernel import Indices, Matrix, MatrixIn, Vector, VectorIn, kernel, step

SETTLED = 0.97  # the scaled lasso stops once σ falls to no less than this share of its last value
_MOST_COLUMNS = 3000
_MOST_SELECTED = 128
_MOST_SWEEPS = 300
_CONVERGED = 1e-10  # the largest change of a standardised coefficient in a sweep
_DEPENDENT = 1e-6  # what the other columns leave of one's variance


def correlations(columns: Columns, intercept: bool, wanted: int) -> Floats | None:
    """Return the standardised columns' mean products, if they pay for so many lassos."""
    if columns.sparse or columns.p > min(_MOST_COLUMNS, 30 * wanted) or not columns.sd.all():
        return None
    w = np.ones(len(columns.y)) if columns.weights is None else columns.weights
    Z = (columns.X - columns.mean if intercept else columns.X) / columns.sd
    Z *= np.sqrt(w / w.sum())[:, None]
    return np.asarray(Z.T @ Z)


def neighbours(C: Floats, j: int, factor: Floats, z: float, df: int) -> Ints | None:
    """Return the support for column j at λ = z·σ/√n, or None if it is in doubt.

    `factor` is 1 for a penalised column and 0 for a free one, and `df` is n less the intercept.
    """
    size = min(_MOST_SELECTED, df // 2)
    support, root = np.empty(size + 1, np.int64), np.empty((size + 1, size + 1))
    count = _scaled_lasso(C, j, factor, z, df, np.zeros(len(C)), C[j].copy(), support, root)
    return None if count < 0 else support[:count]


@kernel()
def _scaled_lasso(
    C: MatrixIn,
    target: int,
    factor: VectorIn,
    z: float,
    df: int,
    coef: Vector,
    gradient: Vector,
    support: Indices,
    root: Matrix,
) -> int:
    """Fill `support` and return its size, or −1."""
    before = math.inf
    while True:
        count = 0
        for j in range(len(C)):
            if j != target and (coef[j] != 0 or factor[j] == 0):
                if count == len(support) - 1:
                    return -1
                support[count] = j
                count += 1
        support[count] = target
        noise = _last_pivot(C, support[: count + 1], root) / math.sqrt(df - count)
        if noise > SETTLED * before:
            return count
        if noise == 0 or not _descend(C, target, factor, z * noise, coef, gradient):
            return -1
        before = noise


@step(reorder=True)
def _descend(
    C: MatrixIn, target: int, factor: VectorIn, lam: float, coef: Vector, gradient: Vector
) -> bool:
    """Update `coef` and `gradient`, the residual's mean products. Say whether they converged."""
    for _ in range(_MOST_SWEEPS):
        largest = 0.0
        for j in range(len(C)):
            limit = lam * factor[j]
            if j != target and (coef[j] != 0 or abs(gradient[j]) > limit):
                pull = gradient[j] + C[j, j] * coef[j]
                new = math.copysign(max(abs(pull) - limit, 0.0), pull) / C[j, j]
                change, coef[j] = new - coef[j], new
                largest = max(largest, abs(change))
                for i in range(len(C)):
                    gradient[i] -= change * C[j, i]
        if largest < _CONVERGED:
            return True
    return False


@step()
def _last_pivot(C: MatrixIn, columns: Indices, root: Matrix) -> float:
    """Return the RMS residual of the last column on the others by Cholesky; 0 if any depends."""
    last = len(columns) - 1
    for i in range(last + 1):
        for j in range(i + 1):
            left = C[columns[i], columns[j]]
            for k in range(j):
                left -= root[i, k] * root[j, k]
            if j < i:
                root[i, j] = left / root[j, j]
            elif left > _DEPENDENT * C[columns[i], columns[i]]:
                root[i, i] = math.sqrt(left)
            else:
                return 0.0
    return float(root[last, last])
