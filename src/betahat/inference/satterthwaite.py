"""The degrees of freedom of CR2, which differ from one hypothesis to the next.

Along q directions the estimated covariance is Σ_g (p_gᵀe)(p_gᵀe)ᵀ, for errors e and an n × q
matrix p_g for each cluster. Its mean and variance need only the q × q products P_gh = p_gᵀp_h, and
the degrees of freedom are those of the Wishart distribution that matches them (Pustejovsky and
Tipton, 2018). For q = 1 this is Satterthwaite's approximation.
"""

import math
from dataclasses import dataclass

import numpy as np

from betahat.array_types import Floats
from betahat.errors import BetahatError
from betahat.inference.row_algebra import scaled_norms

_MOST_PRODUCTS = 2e10  # a second or so


@dataclass(frozen=True)
class ClusterProducts:
    """P_gg is `own[g]`, and otherwise P_gh = links[g]ᵀ·metric·links[h], in k coordinates."""

    own: Floats  # (G, k, k)
    links: Floats  # (G, m, k)
    metric: Floats  # (m, m)
    fewest_rows: int  # in a cluster

    def degrees(self, bases: Floats) -> Floats:
        """Return the degrees of freedom for each k × q basis of a stack; NaN if far too costly."""
        count, m, _ = self.links.shape
        q = bases.shape[2]
        if count * m * q * q * min(count, m) > _MOST_PRODUCTS:
            return np.full(len(bases), math.nan)
        mean = bases.mT @ self.own.sum(axis=0) @ bases
        bases = bases @ np.linalg.inv(np.linalg.cholesky(mean)).mT  # now the mean is I
        own = bases.mT[:, None] @ _times(self.own, bases)
        right = _times(self.links, bases)
        left = np.moveaxis(np.tensordot(self.metric, right, (1, 2)), 0, 2)

        # Sums over all pairs can be had from sums over the clusters, less the pairs of a cluster
        # with itself. That would cancel for a cluster of high leverage, whose links are long.
        itself = left.mT @ right
        by_pairs = (np.abs(itself).max(axis=(0, 2, 3)) > 100) | (count <= m)
        variance = _spread(own)
        for g in np.flatnonzero(by_pairs):
            pairs = left[:, g, None].mT @ right
            pairs[:, g] = 0.0
            variance += _spread(pairs) + _spread(pairs[:, ~by_pairs])
        if not by_pairs.all():
            rest = ~by_pairs
            variance += _spread_of_pairs(left[:, rest], right[:, rest]) - _spread(itself[:, rest])
        return np.asarray(q * (q + 1) / variance)


def _times(stack: Floats, bases: Floats) -> Floats:
    """Return (bases, G, m, q): each cluster's m × k matrix times each k × q basis."""
    return np.moveaxis(np.tensordot(bases, stack, (1, 2)), 1, 3)


def _spread(P: Floats) -> Floats:
    """Return Σ_g tr(P_g²) + tr(P_g)² for each basis."""
    traces = np.einsum("bgss->bg", P)
    return np.asarray(np.einsum("bgst,bgts->b", P, P) + (traces * traces).sum(axis=1))


def _spread_of_pairs(left: Floats, right: Floats) -> Floats:
    """Return `_spread` of all the P_gh = left[g]ᵀ·right[h], without forming them."""
    bases, count, m, q = left.shape
    flat_left, flat_right = left.reshape(bases, count, -1), right.reshape(bases, count, -1)
    A = (flat_left.mT @ flat_left).reshape(bases, m, q, m, q)
    B = (flat_right.mT @ flat_right).reshape(bases, m, q, m, q)
    return np.asarray(np.einsum("bisjt,bitjs->b", A, B) + np.einsum("bisjt,bisjt->b", A, B))


@dataclass(frozen=True)
class SavedDegrees:
    """What a model file keeps where `ClusterProducts` would be large, or give away rows."""

    directions: Floats  # (terms, k)
    of_terms: Floats
    slopes: int
    of_slopes: float  # for the test that they are all 0

    def degrees(self, bases: Floats) -> Floats:
        _, k, q = bases.shape
        if q == 1:
            norms = np.maximum(scaled_norms(self.directions, None), 1e-300)
            cosines = np.abs(bases[:, :, 0] @ self.directions.T) / norms
            if (cosines.max(axis=1) > 1 - 1e-14).all():
                return np.asarray(self.of_terms[cosines.argmax(axis=1)])
        if q == self.slopes and (np.abs(bases[:, : k - q]) < 1e-12).all():
            return np.full(len(bases), self.of_slopes)
        raise BetahatError(
            "With CR2 this test needs each cluster's moments, which the model file leaves out when "
            "clusters are very small or very many. Test one coefficient, or fit again."
        )
