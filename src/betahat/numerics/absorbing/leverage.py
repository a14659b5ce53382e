"""The variance of a sum of fitted effects, dᵀ(DᵀWD)⁻d for a row d of their dummies.

Times its weight, that is a training row's leverage. It is 1 over the weight of its level of the
first effect, plus uᵀS⁻u, where u is its other dummies less their means in that level.
"""

from typing import Any

import numpy as np

from betahat.array_types import Floats
from betahat.numerics.absorbing.equations import EffectEquations, inverse_root
from betahat.numerics.absorbing.numbering import CodesIn
from betahat.runtime.caching import cached_property

MOST_OTHER_LEVELS = 4000  # S is inverted as a dense matrix
_CHUNK_VALUES = 2**20


class EffectVariances:
    def __init__(self, equations: EffectEquations) -> None:
        self._equations = equations

    def __call__(self, codes: CodesIn) -> Floats:
        equations = self._equations
        groups = codes[:, equations.first]
        variances: Floats = equations.inverse[groups]
        if not equations.levels:
            return variances
        means, root = self._factored
        step = _CHUNK_VALUES // len(root)
        for start in range(0, len(codes), step):
            rows = slice(start, start + step)
            distinct, position = np.unique(groups[rows], return_inverse=True)
            U = self._dummies(codes[rows]) @ root - (means[distinct] @ root)[position]
            variances[rows] += np.einsum("ij,ij->i", U, U)
        return variances

    @cached_property
    def _factored(self) -> tuple[Any, Floats]:
        """Return the other dummies' means in each group, and a root of the inverse of S."""
        from scipy.sparse import csr_array, diags_array

        equations = self._equations
        codes, weights, starts = equations.cells
        n, D = len(codes), self._dummies(codes)
        weights = weights if len(weights) else np.ones(n)
        sums = csr_array((weights, np.arange(n), starts), (len(starts) - 1, n)) @ D
        means = diags_array(equations.inverse) @ sums
        S = (D.T @ diags_array(weights) @ D - sums.T @ means).toarray()
        return means, inverse_root(S, equations.weights)

    def _dummies(self, codes: CodesIn) -> Any:
        from scipy.sparse import csr_array

        levels = self._equations.levels
        columns = codes[:, list(levels)] + [own.start for own in levels.values()]
        starts = np.arange(len(codes) + 1) * len(levels)
        shape = len(codes), len(self._equations.weights)
        return csr_array((np.ones(columns.size), columns.ravel(), starts), shape)
