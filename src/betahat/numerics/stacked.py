"""Many small least-squares problems at once, in coordinates where each is well conditioned."""

import numpy as np

from betahat.array_types import Floats

# With eigenvalues near 1, a determinant above this leaves none of them near 0.
_SAFE_LOG_DETERMINANT = -12.0
_NULL = 1e-10


def solve_stack(products: Floats, T: Floats) -> tuple[Floats, Floats, Floats]:
    """Solve each (k + 1, k + 1) matrix of mean cross-products of k whitened columns and y.

    T turns whitened coefficients into the wanted ones. Returns those, their variances over that
    of y's mean, and the mean squared residuals. What a singular problem leaves open is NaN.
    """
    G, c = products[:, :-1, :-1], products[:, :-1, -1]
    sign, log_determinant = np.linalg.slogdet(G)
    safe = (sign > 0) & (log_determinant > _SAFE_LOG_DETERMINANT)
    inverse = np.empty_like(G)
    inverse[safe] = np.linalg.inv(G[safe])
    values, vectors = np.linalg.eigh(G[~safe])
    null = (values < _NULL)[:, None]
    inverse[~safe] = vectors / np.where(null, np.inf, values[:, None]) @ vectors.mT
    solved = np.einsum("rij,rj->ri", inverse, c)
    coef, variance = solved @ T.T, np.einsum("rij,ij->ri", T @ inverse, T)
    undetermined = np.abs((T @ vectors) * null).sum(axis=2) > 1e-6 * np.abs(T).sum(axis=1)
    coef[~safe] = np.where(undetermined, np.nan, coef[~safe])
    return coef, variance, np.maximum(products[:, -1, -1] - np.einsum("ri,ri->r", solved, c), 0.0)
