"""Wide ridge from an SVD, for where ZZᵀ has rounded away what a small λ brings to light."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from betahat.array_types import Floats, Ints
from betahat.numerics.ridge.spectrum import wide_svd
from betahat.numerics.ridge.wide import RowSpectrum, WideProblem, by_eigenvalues

_JACOBI_SPREAD = 1e7  # in the sizes of sparse columns; a plain SVD loses that factor


class _Factor(NamedTuple):
    """B with BBᵀ = ZZᵀ, for some of the columns of Z."""

    B: Floats
    size: Floats  # of each column of B, as far as its rounding errors go
    columns: Ints
    to_coef: Callable[[Floats], Floats]  # from coefficients of B to those of the columns


def by_singular_values(problem: WideProblem) -> RowSpectrum:
    factors = list(_factors(problem))
    B, size = np.hstack([x.B for x in factors]), np.concatenate([x.size for x in factors])
    others = np.linalg.qr(problem.Q, mode="complete").Q[:, problem.Q.shape[1] :]
    B, spare = others.T @ B, max(others.shape[1] - len(size), 0)
    if spare:  # directions that no column reaches
        basis, B = np.linalg.qr(B, mode="complete")
        others, B = others @ basis, B[:-spare]
    graded = problem.scaling.graded
    if problem.sparse:
        graded = size.max(initial=0) > _JACOBI_SPREAD * size.min(initial=np.inf)
    U, s, V = wide_svd(B, graded)
    # A direction is null when its score is no more than the rounding errors of its columns,
    # or without Jacobi's method, of the largest column.
    s[s <= 1e-14 * np.maximum(size @ np.abs(V), 0 if graded else size.max(initial=0))] = 0.0
    U = np.hstack((others[:, : len(s)] @ U, others[:, len(s) :]))
    ends = np.cumsum([len(x.size) for x in factors])

    def to_coef(along: Floats) -> Floats:
        coef = np.zeros((len(along), len(problem.multiplier)))
        parts = np.split((along[:, : len(s)] * s) @ V.T, ends[:-1], axis=1)
        for factor, part in zip(factors, parts, strict=True):
            coef[:, factor.columns] = factor.to_coef(part)
        return coef

    return RowSpectrum(problem.scaling, np.pad(s**2, (0, spare)), False, problem, U, to_coef)


def _factors(problem: WideProblem) -> Iterator[_Factor]:
    """Sparse columns go in bands of like size, and a band of more than n is condensed to n."""
    size, varying = problem.scaling.size, np.flatnonzero(problem.multiplier)
    bands = [varying]
    if problem.sparse and len(varying):
        depth = np.log10(size[varying].max() / size[varying]) // 2
        bands = [varying[depth == each] for each in np.unique(depth)]
    for columns in bands:
        if problem.sparse and len(columns) > len(problem.w):
            yield _condensed(problem, columns)
        else:
            yield _Factor(problem.dense_columns(columns), size[columns], columns, np.asarray)


def _condensed(problem: WideProblem, columns: Ints) -> _Factor:
    part = problem.part(columns)
    spectrum = by_eigenvalues(part)
    U, s = spectrum.U[:, spectrum.d > 0], np.sqrt(spectrum.d[spectrum.d > 0])

    def to_coef(coef: Floats) -> Floats:
        return part.times_columns((coef / s) @ U.T)[:, columns]

    return _Factor(U * s, np.full(len(s), s.max(initial=0)), columns, to_coef)
