"""Singular value decompositions in which large columns do not drown small ones."""

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.numerics.ridge.lapack import jacobi_svd
from betahat.runtime.parallel import interruptible

BAND_SPREAD = 100  # columns within this factor of each other are of like size
CHEAP_SVD = 300  # up to this many rows, even Jacobi's method is quick
_PLAIN_SPREAD = 1e7  # a plain SVD loses this factor of its precision, which leaves nine digits
_ROUNDING = 1e-14  # what is left of a dependent column, beside its own size


def column_space(A: Floats) -> tuple[Floats, Floats, Floats]:
    """Return U, s, V with A = U·diag(s)·Vᵀ to rounding error, for columns of like size."""
    if not A.size:
        return np.empty((len(A), 0)), np.empty(0), np.empty((A.shape[1], 0))
    U, s, Vt = np.linalg.svd(A, full_matrices=False)
    kept = s > 1e-13 * s.max()
    return U[:, kept], s[kept], Vt[kept].T


def complement(Q: Floats) -> Floats:
    """Return an orthonormal basis of all that is orthogonal to the columns of Q."""
    return np.linalg.qr(Q, mode="complete").Q[:, Q.shape[1] :]


def bands(size: Floats) -> list[Ints]:
    """Group the positions of positive sizes into bands of like size, the largest first."""
    depth = np.log(size.max(initial=0) / size) // np.log(BAND_SPREAD)
    return [np.flatnonzero(depth == each) for each in np.unique(depth)]


def graded_svd(A: Floats, size: Floats) -> tuple[Floats, Floats, Floats]:
    """Return U (m, m), s (m,) and V (p, m) with A = U·diag(s)·Vᵀ, for any (m, p) matrix.

    `size` is what each column's rounding errors scale with. A singular value that is no more
    than those errors is returned as 0.
    """
    m, p = A.shape
    if not A.size:
        return np.eye(m), np.zeros(m), np.zeros((p, m))
    spread = size.max() / size.min()
    basis = None
    if spread > BAND_SPREAD:
        basis, A = _staircase(A, size)
    tall = A.T if p >= m else np.vstack((A.T, np.zeros((m - p, m))))
    found = None
    if spread > (BAND_SPREAD if m <= CHEAP_SVD else _PLAIN_SPREAD):
        found = interruptible(m, jacobi_svd, tall)
    if found is None:
        V, s, Ut = interruptible(m, np.linalg.svd, tall, False)
        U, least_noise = Ut.T, size.max()
    else:
        (V, s, U), least_noise = found, 0.0
    V = V[:p]
    s[s <= _ROUNDING * np.maximum(size @ np.abs(V), least_noise)] = 0.0
    if found is not None:
        # Jacobi's method leaves a rounding error of each large direction in the small ones, and
        # the large columns magnify it.
        leak = np.triu(U.T @ (A @ V), 1)
        V = V - V @ np.divide(leak, s[:, None], out=np.zeros_like(leak), where=s[:, None] > 0)
    return U if basis is None else basis @ U, s, V


def _staircase(A: Floats, size: Floats) -> tuple[Floats, Floats]:
    """Return an orthogonal Q and QᵀA, in which each band is exactly 0 below its own rank.

    Otherwise the rounding errors of a large column that depends on others would pass for a
    column of their own, and compete with the small ones.
    """
    basis, A, used = np.eye(len(A)), A.copy(), 0
    for band in bands(size)[:-1]:
        if used == len(A):
            break
        new = A[used:, band] / size[band]
        U, s, _ = interruptible(len(new), np.linalg.svd, new, len(band) < len(new))
        A[used:], basis[:, used:] = U.T @ A[used:], basis[:, used:] @ U
        used += int(np.count_nonzero(s > _ROUNDING * np.sqrt(len(band))))
        A[used:, band] = 0.0
    return basis, A
