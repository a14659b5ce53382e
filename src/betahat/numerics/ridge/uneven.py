"""Wide ridge where ZZᵀ has rounded away what a small λ brings to light."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.numerics.ridge.svd import bands, complement, graded_svd
from betahat.numerics.ridge.wide import RowSpectrum, WideProblem, by_eigenvalues, eigenpairs

_FEW_LARGE = 100
_REST_SPREAD = 1e3  # the eigensolver loses the square of this
_MOST_TILTS = 30


def by_singular_values(problem: WideProblem) -> RowSpectrum:
    """Decompose Z itself."""
    factors = _factors(problem)
    B, size = np.hstack([x.B for x in factors]), np.concatenate([x.size for x in factors])
    others = complement(problem.Q)
    U, s, V = graded_svd(others.T @ B, size)
    ends = np.cumsum([len(x.size) for x in factors])

    def to_coef(along: Floats) -> Floats:
        coef = np.zeros((len(along), len(problem.multiplier)))
        parts = np.split((along * s) @ V.T, ends[:-1], axis=1)
        for factor, part in zip(factors, parts, strict=True):
            coef[:, factor.columns] = factor.to_coef(part)
        return coef

    return RowSpectrum(problem.scaling, s**2, False, problem, others @ U, to_coef)


class _KernelFactor(NamedTuple):
    """A dense B with BBᵀ = ZZᵀ, for some of the columns of Z."""

    B: Floats
    size: Floats  # of each column of B, as far as its rounding errors go
    columns: Ints
    to_coef: Callable[[Floats], Floats]  # from coefficients of B to those of the columns


def _factors(problem: WideProblem) -> list[_KernelFactor]:
    """Sparse columns go in bands of like size, and a band of more than n is condensed to n."""
    size, varying = problem.scaling.size, np.flatnonzero(problem.multiplier)

    def as_they_are(columns: Ints) -> _KernelFactor:
        return _KernelFactor(problem.dense_columns(columns), size[columns], columns, np.asarray)

    if not problem.columns.sparse or not len(varying):
        return [as_they_are(varying)]
    groups, n = [varying[band] for band in bands(size[varying])], len(problem.w)
    return [_condensed(problem, each) if len(each) > n else as_they_are(each) for each in groups]


def _condensed(problem: WideProblem, columns: Ints) -> _KernelFactor:
    part = problem.part(columns)
    spectrum = by_eigenvalues(part)
    U, s = spectrum.U[:, spectrum.d > 0], np.sqrt(spectrum.d[spectrum.d > 0])

    def to_coef(coef: Floats) -> Floats:
        return part.times_columns((coef / s) @ U.T)[:, columns]

    return _KernelFactor(U * s, np.full(len(s), s.max(initial=0)), columns, to_coef)


def by_deflation(problem: WideProblem) -> RowSpectrum | None:
    """Split off the eigenvectors of a few large columns, and leave the rest to one eigensolver.

    That is ten times as quick as an SVD. Return None if no few columns stand so far apart.
    """
    large = _few_large(problem)
    if large is None:
        return None
    size, small = problem.scaling.size, np.setdiff1d(np.flatnonzero(problem.multiplier), large)
    rest = problem.part(small)
    basis, R = np.linalg.qr(problem.projected(problem.dense_columns(large).T).T)
    U, s, V = graded_svd(R, size[large])
    U, s, V = problem.projected((basis @ U[:, s > 0]).T).T, s[s > 0], V[:, s > 0]
    tilt = _tilt(rest.kernel, U, s) if len(s) else None
    if tilt is None:
        return None
    W = np.linalg.qr(U + tilt).Q
    # The part of U·s outside W. Subtracting from U·s itself would leave only rounding errors.
    outside = (W @ (W.T @ tilt) - tilt) * s
    KW = rest.kernel @ W
    KW -= W @ (W.T @ KW) / 2
    K = rest.kernel + np.hstack((outside, -KW, -W)) @ np.hstack((outside, W, KW)).T
    d, others = eigenpairs(K, np.hstack((problem.Q, W)), size[small].max(), zero_noise=True)
    within = np.hstack((W.T @ U * s, rest.times_columns(W.T)[:, small]))
    top_U, top_s, top_V = graded_svd(within, np.append(s, size[small]))

    def to_coef(along: Floats) -> Floats:
        top = (along[:, : len(s)] * top_s) @ top_V.T
        dual = (along[:, len(s) :] * (d > 0)) @ others.T
        coef = rest.times_columns(dual)
        coef[:, small] += top[:, len(s) :]
        coef[:, large] = (top[:, : len(s)] + dual @ outside) @ V.T
        return coef

    vectors = np.hstack((W @ top_U, others))
    return RowSpectrum(problem.scaling, np.append(top_s**2, d), False, problem, vectors, to_coef)


def _few_large(problem: WideProblem) -> Ints | None:
    """Return the columns above the widest gap in size that leaves the others of like size."""
    varying = np.flatnonzero(problem.multiplier)
    order = varying[np.argsort(-problem.scaling.size[varying])]
    sizes = problem.scaling.size[order]
    gaps = np.where(sizes[1:] <= _REST_SPREAD * sizes[-1], sizes[:-1] / sizes[1:], 0.0)[:_FEW_LARGE]
    return order[: gaps.argmax() + 1] if gaps.max(initial=0) > 10 else None


def _tilt(K: Floats, U: Floats, s: Floats) -> Floats | None:
    """Return T ⊥ U such that U + T spans the leading eigenvectors of U·diag(s²)·Uᵀ + K."""
    tilt = np.zeros_like(U)
    for _ in range(_MOST_TILTS):
        pull = K @ (U + tilt)
        inside = U.T @ pull
        scaled = np.eye(len(s)) + inside / s / s[:, None]
        before, tilt = tilt, np.linalg.solve(scaled.T, ((pull - U @ inside) / s).T).T / s
        if np.linalg.norm((tilt - before) * s * s) <= 1e-14 * np.linalg.norm(pull):
            return tilt
    return None
