"""Ridge from moments."""

import math
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np

from betahat.array_types import Bools, Floats
from betahat.matrices import Mixed
from betahat.numerics import least_squares
from betahat.numerics.double_double import sum_rows
from betahat.numerics.elimination import ALIASED
from betahat.numerics.moments import ColumnMoments
from betahat.numerics.penalty import ImpreciseError, Penalty, Solutions
from betahat.numerics.ridge.spectrum import TRUSTED_CONDITION, Scaling, Spectrum, reciprocal
from betahat.numerics.ridge.svd import column_space, complement, graded_svd
from betahat.runtime.blas_threads import single_threaded_blas
from betahat.runtime.caching import cached_property
from betahat.runtime.parallel import interruptible

# At these sizes BLAS's threads gain little, and would go on spinning through the next pass.
_ONE_THREAD_SIZES = range(25, 800)


@dataclass(frozen=True)
class ColumnSpectrum(Spectrum):
    """Directions V among the scaled columns whose scores ZV are orthogonal."""

    scaling: Scaling
    d: Floats
    rough: bool
    V: Floats  # (p, f + r): f directions of free columns, with scores of mean square 1, come first
    c: Floats  # (f + r,): the mean products of the scores with the response

    @property
    def free(self) -> int:
        return int(self.V.shape[1]) - len(self.d)

    def inverse(self, lams: Floats) -> Floats:
        """Return (L, f + r): the diagonal of (G + λI)⁻¹ in these directions."""
        free = np.ones((len(lams), self.free))
        return np.hstack((free, reciprocal(self.d + lams[:, None])))

    def response_products(self, directions: Bools) -> float:
        return float(np.linalg.norm(self.c[self.free :][directions]))

    def above_rounding(self) -> Floats:
        scaling = self.scaling
        sizes = np.hypot(scaling.size, scaling.centre * scaling.multiplier)
        noise = ALIASED * (sizes @ np.abs(self.V[:, self.free :]))
        return np.intersect1d(self.d[np.sqrt(self.d) > noise], super().above_rounding())

    @cached_property
    def _directions_in_x(self) -> Floats:
        return self.V * self.scaling.multiplier[:, None]

    def scores(self, X: Floats | Mixed) -> Floats:
        """Return ZV for these rows."""
        centre, directions = self.scaling.centre, self._directions_in_x
        if not isinstance(X, Mixed):
            return (X - centre) @ directions
        scores: Floats = X.sparse @ (directions[X.sparse_at] if len(X.dense_at) else directions)
        if len(X.dense_at):
            scores += (X.dense - centre[X.dense_at]) @ directions[X.dense_at]
        shift = np.zeros_like(centre)
        shift[X.sparse_at] = centre[X.sparse_at]
        scores -= shift @ directions
        return scores

    def solutions(self, lams: Floats) -> Solutions:
        inverse = self.inverse(lams)
        kept = inverse * np.concatenate((np.ones(self.free), self.d))
        along = inverse * self.c
        unexplained = np.maximum(1 - np.vecdot(along * (2 - kept), self.c), 0.0)
        return self.scaling.solutions(lams, along @ self.V.T, unexplained, kept.sum(axis=1))


@dataclass(frozen=True)
class ProjectedEquations:
    """The float64 normal equations of the penalised columns, the free ones projected out."""

    scaling: Scaling
    gram: Floats
    products: Floats  # with the response
    free_V: Floats  # directions of the free columns, whose scores are orthonormal
    link: Floats  # the products of those scores with the penalised columns, then the response

    @classmethod
    def of(cls, moments: ColumnMoments, penalty: Penalty) -> "ProjectedEquations | None":
        """Return None if the free columns are too collinear for float64."""
        scaling = Scaling.of(moments.mean, moments.sd, penalty)
        scaled = moments.scaled(penalty.intercept)
        to_z = _to_z(scaling, scaled.unit, scaled.weight)
        G = scaled.gram[0]
        G *= to_z
        G *= to_z[:, None]
        free, rest = np.flatnonzero(scaling.free), np.flatnonzero(np.append(scaling.shrunk, True))
        free_V, link = np.empty((0, 0)), np.empty((0, len(rest)))
        schur = G if len(rest) == len(G) else G[rest].take(rest, axis=1)
        if len(free):
            free_d, free_V = np.linalg.eigh(G[np.ix_(free, free)])
            if free_d[0] * TRUSTED_CONDITION < free_d[-1]:
                return None
            free_V = free_V / np.sqrt(free_d)
            link = free_V.T @ G[np.ix_(free, rest)]
            schur = schur - link.T @ link
            if (schur.diagonal() * TRUSTED_CONDITION < G[rest, rest])[:-1].any():
                return None
        return cls(scaling, schur[:-1, :-1], schur[-1, :-1].copy(), free_V, link)

    def with_free(self, coef: Floats) -> Floats:
        """Return (L, p) coefficients of z, from those of the penalised columns."""
        whole = np.zeros((len(coef), len(self.scaling.centre)))
        whole[:, self.scaling.shrunk] = coef
        left_to_free = self.link[:, -1] - coef @ self.link[:, :-1].T
        whole[:, self.scaling.free] = left_to_free @ self.free_V.T
        return whole


def by_eigenvalues(moments: ColumnMoments, penalty: Penalty) -> ColumnSpectrum | None:
    """Decompose the float64 Gram matrix; None if the free columns are too collinear for that."""
    system = ProjectedEquations.of(moments, penalty)
    if system is None:
        return None
    size = len(system.gram)
    with single_threaded_blas() if size in _ONE_THREAD_SIZES else nullcontext():
        d, rest_V = interruptible(size, np.linalg.eigh, system.gram)
        V = _directions(system.scaling, system.free_V, system.link[:, :-1], rest_V)
        c = np.concatenate((system.link[:, -1], system.products @ rest_V))
    return ColumnSpectrum(system.scaling, np.maximum(d, 0.0), True, V, c)


def by_singular_values(moments: ColumnMoments, penalty: Penalty) -> ColumnSpectrum:
    """Decompose the exact triangular factor, whose condition number is the root of the Gram's."""
    if not moments.exact:
        raise ImpreciseError
    scaling = Scaling.of(moments.mean, moments.sd, penalty)
    spectrum = of_factor(exact_factor(moments, scaling, np.array([scaling.y_size])), scaling)
    return replace(spectrum, c=spectrum.c[0])


def exact_factor(moments: ColumnMoments, scaling: Scaling, y_size: Floats) -> Floats:
    """Return Z's p rows of R in [Z Y] = QR, for k responses that are divided by `y_size`."""
    p = len(scaling.centre)
    # With means of zero the rank rule spares whatever the penalty could still bring to light.
    centred = moments if scaling.intercept else moments.about_zero()
    head = np.zeros_like(moments.head)
    head[:, 0] = moments.head[:, 0]
    to_z = np.ldexp(np.append(scaling.multiplier, reciprocal(y_size)), moments.exponent[1:])
    to_z /= math.sqrt(moments.head[0, 0])
    cross = centred.cross * np.outer(to_z > 0, to_z > 0)  # a constant's are rounding errors
    factor = interruptible(p, least_squares.solve, replace(centred, head=head, cross=cross), True)
    return factor.root[:p] * to_z


def of_factor(R: Floats, scaling: Scaling) -> ColumnSpectrum:
    """Decompose an `exact_factor`. `c` gets a leading axis of k."""
    p, R = len(R), R[R.diagonal() > 0]
    effects = R[:, p:].T
    free, rest = np.flatnonzero(scaling.free), np.flatnonzero(scaling.shrunk)
    free_U, free_s, free_V = column_space(R[:, free])
    others = complement(free_U)
    U, s, rest_V = graded_svd(others.T @ R[:, rest], scaling.size[rest])
    V = _directions(scaling, free_V / free_s, free_U.T @ R[:, rest], rest_V)
    c = np.hstack((effects @ free_U, s * (effects @ others @ U)))
    return ColumnSpectrum(scaling, s**2, False, V, c)


def by_cholesky(moments: ColumnMoments, penalty: Penalty, lam: float) -> Solutions | None:
    """Solve at one λ as least squares with λ added to the diagonal, whatever the columns' units.

    Return None if λ is lost beside dependent columns, so that only an SVD can share out their
    coefficient.
    """
    scaling = Scaling.of(moments.mean, moments.sd, penalty)
    scaled = moments.scaled(penalty.intercept)
    to_z = _to_z(scaling, scaled.unit, scaled.weight)
    used = np.append(to_z[:-1] > 0, True)
    gram = np.multiply(scaled.gram, used & used[:, None], order="C")
    with np.errstate(over="ignore"):
        added = np.minimum((np.sqrt(lam) * scaling.penalised * reciprocal(to_z[:-1])) ** 2, 1e300)
    diagonal = np.arange(len(added))
    raised = sum_rows(np.vstack((gram[:, diagonal, diagonal], added)))
    total = gram[0, -1, -1]
    gram[:, diagonal, diagonal] = raised[: len(gram)]
    head = np.zeros_like(moments.head)
    head[0, 0] = 1.0
    # Rounding errors keep their size beside the columns as those are rescaled.
    about = moments if penalty.intercept else moments.about_zero()
    noise = about.noise * reciprocal(about.cross[0].diagonal()) * scaled.gram[0].diagonal() * used
    problem = ColumnMoments(moments.n, head, gram, noise, np.zeros_like(moments.exponent))
    solved = interruptible(len(added), least_squares.solve, problem, True)
    if not solved.exact and total and not (solved.is_accurate() and (solved.kept == used).all()):
        raise ImpreciseError
    is_aliased = lam > 0 and solved.rank <= len(added)
    if is_aliased and (np.abs(solved.relations[1:][scaling.shrunk]) > 1e-8).any():
        return None
    b = solved.coef[1:]
    share = max(solved.residual_norm**2 - added @ b**2, 0.0) / (total or 1.0)
    df = max(solved.rank - 1 - added @ solved.std_errors(1.0)[1:] ** 2, 0.0)
    coef_of_z = b * reciprocal(to_z[:-1]) * to_z[-1]
    return scaling.solutions(np.array([lam]), coef_of_z[None], np.array([share]), np.array([df]))


def _to_z(scaling: Scaling, unit: Floats, weight: float) -> Floats:
    """Return the factors that turn sums in this unit into mean products of z and the response."""
    multiplier: Floats = np.append(scaling.multiplier, 1 / (scaling.y_size or np.inf))
    return multiplier * unit / math.sqrt(weight)


def _directions(scaling: Scaling, free_V: Floats, link: Floats, rest_V: Floats) -> Floats:
    """A step along penalised columns takes with it the free ones that cancel its overlap."""
    V = np.zeros((len(scaling.centre), free_V.shape[1] + rest_V.shape[1]))
    V[scaling.free] = np.hstack((free_V, -free_V @ (link @ rest_V)))
    V[scaling.shrunk, free_V.shape[1] :] = rest_V
    return V
