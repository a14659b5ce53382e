"""Ridge from the n × n matrix ZZᵀ, for more columns than rows."""

import copy
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

from betahat.array_types import Floats, Ints
from betahat.numerics.columns import Columns
from betahat.numerics.moments import CONSTANT
from betahat.numerics.penalty import Penalty, Solutions
from betahat.numerics.ridge.spectrum import (
    TRUSTED_CONDITION,
    Scaling,
    Spectrum,
    column_space,
    reciprocal,
)
from betahat.runtime.blas_threads import single_threaded_blas
from betahat.runtime.caching import cached_property
from betahat.runtime.parallel import interruptible, map_in_order, map_reduce

_TILE_COLUMNS = 1024
# A column whose mean is within this many SDs of zero can be centred after it is multiplied.
_MILD_OFFSET = 3.0


class WideProblem:
    """The rows of positive weight, each times √(w/Σw), with the free columns set apart."""

    def __init__(self, columns: Columns, penalty: Penalty) -> None:
        w = np.ones(len(columns.y)) if columns.weights is None else columns.weights
        present = np.flatnonzero(w)
        self.X = columns.X if len(present) == len(w) else _rows(columns.X, present)
        self.sparse = columns.sparse
        self.w = w[present] / w.sum()
        self.root_w = np.sqrt(self.w)
        y = columns.y[present]
        y_mean = y[0] + self.w @ (y - y[0])
        y_sd = float(np.hypot.reduce(self.root_w * (y - y_mean)))
        mean = np.append(columns.mean, y_mean)
        sd = np.append(columns.sd, y_sd if y_sd > CONSTANT * abs(y_mean) else 0.0)
        self.scaling = scaling = Scaling.of(mean, sd, penalty)
        self.y = self.root_w * (y - scaling.y_centre) / (scaling.y_size or np.inf)
        self.multiplier = scaling.multiplier * scaling.penalised
        self.free = column_space(self._centred(scaling.free) * scaling.multiplier[scaling.free])
        ones = self.root_w[:, None][:, : int(penalty.intercept)]
        self.Q = np.hstack((ones, self.free[0]))  # orthonormal, spanning what is not penalised
        # Other columns are centred by projecting out Q, which spares copying them.
        self._offset = np.abs(scaling.centre) > _MILD_OFFSET * columns.sd
        self._offset &= self.multiplier > 0

    @cached_property
    def kernel(self) -> Floats:
        """ZZᵀ of the penalised columns, projected away from Q."""
        K = self._sparse_product() if self.sparse else self._dense_product()
        K *= self.root_w
        K *= self.root_w[:, None]
        KQ = K @ self.Q
        KQ -= self.Q @ (self.Q.T @ KQ) / 2
        K -= np.hstack((KQ, self.Q)) @ np.hstack((self.Q, KQ)).T
        return K

    def dense_columns(self, columns: Ints) -> Floats:
        return self._centred(columns) * self.multiplier[columns]

    def part(self, columns: Ints) -> "WideProblem":
        """Return the problem with only these of its penalised columns."""
        part, chosen = copy.copy(self), np.isin(np.arange(len(self.multiplier)), columns)
        vars(part).pop("kernel", None)
        part.multiplier, part._offset = self.multiplier * chosen, self._offset & chosen
        return part

    def times_columns(self, dual: Floats) -> Floats:
        """Return dual·Z, for (L, n) vectors that are orthogonal to Q."""
        products: Floats = np.ascontiguousarray((dual * self.root_w) @ self.X)
        for some in self._offset_tiles():
            products[:, some] = dual @ self._centred(some)
        products *= self.multiplier
        return products

    def finished(self, lams: Floats, coef: Floats, residuals: Floats, df: Floats) -> Solutions:
        """Fit the free columns to what the penalised ones leave."""
        U, s, V = self.free
        if len(s):
            coef[:, self.scaling.free] = ((self.y @ U - coef @ self.times_columns(U.T).T) / s) @ V.T
        unexplained = np.einsum("ij,ij->i", residuals, residuals)
        return self.scaling.solutions(lams, coef, unexplained, df + len(s))

    def _centred(self, columns: Any) -> Floats:
        some = self.X[:, columns]
        some = (some.toarray() if self.sparse else some) - self.scaling.centre[columns]
        some *= self.root_w[:, None]
        return np.asarray(some)

    def _offset_tiles(self) -> list[Any]:
        offset = np.flatnonzero(self._offset)
        return [offset[at : at + _TILE_COLUMNS] for at in range(0, len(offset), _TILE_COLUMNS)]

    def _dense_product(self) -> Floats:
        n, p = self.X.shape
        mild = not self._offset.any()
        if mild and (self.multiplier == 1).all():
            product: Floats = interruptible(n, np.matmul, self.X, self.X.T)
            return product

        def product_of(span: slice) -> Floats:
            tile = self.X[:, span] if mild else self.X[:, span] - self.scaling.centre[span]
            tile = tile * self.multiplier[span]
            return np.asarray(tile @ tile.T)

        width = max(_TILE_COLUMNS, 2 * n)
        spans = [slice(at, at + width) for at in range(0, p, width)]
        return map_reduce(product_of, operator.iadd, spans)

    def _sparse_product(self) -> Floats:
        scaled = self.X.multiply(self.multiplier * ~self._offset).tocsr()
        across = scaled.T.tocsr()
        spans = [slice(at, at + 256) for at in range(0, len(self.y), 256)]
        K = np.vstack(list(map_in_order(lambda span: (scaled[span] @ across).toarray(), spans)))
        for some in self._offset_tiles():
            tile = self._centred(some) / self.root_w[:, None] * self.multiplier[some]
            K += tile @ tile.T
        return K


def _rows(X: Any, rows: Any) -> Any:
    return X.tocsr()[rows].tocsc() if hasattr(X, "nnz") else X[rows]


@dataclass(frozen=True)
class RowSpectrum(Spectrum):
    """Eigenvectors U of ZZᵀ that span all that is orthogonal to the unpenalised columns."""

    scaling: Scaling
    d: Floats
    rough: bool
    problem: WideProblem
    U: Floats
    to_coef: Callable[[Floats], Floats]  # from (L, r) coordinates in U to the coefficients of Z

    def left_over(self, lams: Floats) -> Floats:
        """Return (L, r): the share λ/(d + λ) of each direction that stays in the residual."""
        total = self.d + lams[:, None]
        return np.divide(lams[:, None], total, out=np.ones_like(total), where=total > 0)

    def solutions(self, lams: Floats) -> Solutions:
        z = self.problem.y @ self.U
        left = self.left_over(lams)
        coef = self.to_coef(z * reciprocal(self.d + lams[:, None]))
        return self.problem.finished(lams, coef, left * z, (1 - left).sum(axis=1))


def by_eigenvalues(problem: WideProblem) -> RowSpectrum:
    K, Q = problem.kernel, problem.Q
    size = problem.scaling.size[problem.multiplier > 0].max(initial=0)
    filler = max(K.diagonal().mean(), size * size / len(K)) or 1.0
    # Sending Q's directions below zero keeps them apart from any other null direction.
    d, U = interruptible(len(K), np.linalg.eigh, K - (Q * filler) @ Q.T)
    d, U = np.maximum(d[Q.shape[1] :], 0.0), U[:, Q.shape[1] :]
    if problem.sparse:  # an SVD may not follow, so rounding error must not pass for signal
        d[d < 1e-14 * max(d.max(initial=0), size * size, filler)] = 0.0
    return RowSpectrum(
        problem.scaling, d, True, problem, U, lambda a: problem.times_columns((a * (d > 0)) @ U.T)
    )


def by_cholesky(problem: WideProblem, lam: float) -> Solutions | None:
    """Solve at one λ; None if ZZᵀ + λI is too ill-conditioned for that."""
    K, Q = problem.kernel, problem.Q
    filler = K.diagonal().mean()
    raised = K + (Q * filler) @ Q.T
    raised.flat[:: len(K) + 1] += lam
    norm = np.sqrt(np.einsum("ij,ij->", raised, raised))
    with single_threaded_blas():
        lower, failed = lapack.dpotrf(raised.T, lower=1, overwrite_a=1)
        if failed:
            return None
        inverse = lapack.dtrtri(lower, lower=1, overwrite_c=1)[0]
    trace = np.einsum("ij,ij->", inverse, inverse)
    if norm * min(trace, 1 / (lam or 1e-300)) > TRUSTED_CONDITION * len(K) ** 0.5:
        return None
    dual = ((inverse @ (problem.y - Q @ (problem.y @ Q))) @ inverse)[None]
    dual -= (dual @ Q) @ Q.T
    df = len(K) - Q.shape[1] - lam * (trace - Q.shape[1] / (filler + lam))
    coef = problem.times_columns(dual)
    return problem.finished(np.array([lam]), coef, lam * dual, np.array([max(df, 0.0)]))
