"""Least squares and ridge in mpmath: an oracle that shares no code or method with betahat."""

import mpmath
import numpy as np


def floats(values):
    return np.array(values.tolist() if hasattr(values, "tolist") else values, dtype=float).squeeze()


class Exact:
    """Solves (ZᵀWZ + diag(ridge))b = ZᵀWy at 120 digits, for Z = [1, X] of full rank."""

    def __init__(self, X, y, w=None, intercept=True, ridge=None):
        self.context = mp = mpmath.mp.clone()
        mp.dps = 120
        X = np.column_stack([np.ones(len(y))] * intercept + [X]).astype(float)
        self.n, self.k = X.shape
        self.w = [mp.mpf(float(each)) for each in (np.ones(self.n) if w is None else w)]
        self.Z, self.y = mp.matrix(X.tolist()), mp.matrix([float(each) for each in y])
        weighted = mp.matrix(
            [[self.Z[i, j] * self.w[i] for i in range(self.n)] for j in range(self.k)]
        )
        gram = weighted * self.Z
        if ridge is not None:
            gram += mp.diag([0] * intercept + [mp.mpf(str(each)) for each in ridge])
        units = mp.diag([1 / mp.sqrt(gram[j, j]) for j in range(self.k)])
        self.bread = units * (units * gram * units) ** -1 * units
        self.influence = self.bread * weighted
        self.b = self.influence * self.y
        self.r = self.y - self.Z * self.b

    @property
    def coef(self):
        return np.atleast_1d(floats(self.b))

    @property
    def se(self):
        variance = sum(w * r**2 for w, r in zip(self.w, self.r, strict=True)) / (self.n - self.k)
        return floats([self.context.sqrt(variance * self.bread[j, j]) for j in range(self.k)])

    @property
    def leverage(self):
        return floats(self._leverage())

    def robust_se(self, power):
        """HC0, HC2 and HC3 for `power` 0, 1 and 2."""
        squares = [r**2 / (1 - h) ** power for r, h in zip(self.r, self._leverage(), strict=True)]
        sums = (
            sum(s * self.influence[j, i] ** 2 for i, s in enumerate(squares)) for j in range(self.k)
        )
        return floats([self.context.sqrt(each) for each in sums])

    def _leverage(self):
        return [(self.Z[i, :] * self.influence[:, i])[0] for i in range(self.n)]


def estimates(fit):
    return fit.table()["estimate"].to_numpy()


def std_errors(fit):
    return fit.table()["std_error"].to_numpy()
