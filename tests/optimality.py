"""Optimality of a penalised fit, worked out from the rows with none of the library's code."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse


@dataclass
class Objective:
    """Σwr²/(2Σw) + λ Σ v [α|sb| + (1−α)(sb)²/2] within bounds, restated on unit-norm columns."""

    X: object
    y: np.ndarray
    weights: np.ndarray | None = None
    l1_ratio: float = 1.0
    factor: np.ndarray | float = 1.0
    standardize: bool = True
    intercept: bool = True
    lower: np.ndarray | float | None = None
    upper: np.ndarray | float | None = None

    def __post_init__(self):
        X = self.X.toarray() if scipy.sparse.issparse(self.X) else np.asarray(self.X, float)
        w = np.ones(len(X)) if self.weights is None else np.asarray(self.weights, float)
        table = np.column_stack([X, self.y])[w > 0].astype(np.longdouble)
        w = (w[w > 0] / w.astype(np.longdouble).sum())[:, None]
        self.mean = (w * table).sum(axis=0)
        centred = table - self.mean
        centred -= (w * centred).sum(axis=0)
        sd = np.sqrt((w * centred**2).sum(axis=0))
        constant = sd <= 2e-13 * abs(self.mean)
        centred[:, constant] = sd[constant] = 0
        table = np.sqrt(w) * (centred if self.intercept else table)
        norm = np.sqrt((table**2).sum(axis=0))
        norm[norm == 0] = 1
        self.Z, self.target = np.split((table / norm).astype(float), [-1], axis=1)
        self.target, self.unit = self.target[:, 0], (norm[:-1] / norm[-1]).astype(float)
        s = (sd[:-1] if self.standardize else 1) / norm[:-1]
        self.l1 = self.l1_ratio * self.factor * s / norm[-1]
        self.l2 = (1 - self.l1_ratio) * self.factor * s**2
        self.low = (-np.inf if self.lower is None else self.lower) * self.unit
        self.high = (np.inf if self.upper is None else self.upper) * self.unit
        if self.intercept or self.standardize:
            held = constant[:-1]
            self.low[held] = self.high[held] = np.clip(0, self.low, self.high)[held]

    def best_intercept(self, coef):
        return float(self.mean[-1] - self.mean[:-1] @ coef) if self.intercept else 0.0

    def value(self, lam, coef):
        """Return the objective at the best intercept, over twice the null loss."""
        b = coef * self.unit
        r = self.target - self.Z @ b
        return float(r @ r / 2 + lam * (self.l1 * abs(b) + self.l2 * b * b / 2).sum())

    def kkt_residual(self, lam, coef):
        """Return the steepest feasible descent along one column, over ‖y‖ + ‖b‖₁."""
        b = coef * self.unit
        if (b < self.low).any() or (b > self.high).any():
            return np.inf
        slope = self.Z.T @ (self.target - self.Z @ b) - lam * self.l2 * b
        kink = lam * self.l1
        up = np.where(b < self.high, slope - np.where(b >= 0, kink, -kink), 0)
        down = np.where(b > self.low, -slope - np.where(b <= 0, kink, -kink), 0)
        return float(max(up.max(), down.max(), 0) / (1 + abs(b).sum()))

    def gap(self, lam, coef):
        """Return the duality gap over the null loss, for λ > 0 and unbounded free columns."""
        kink, ridge = lam * self.l1, lam * self.l2
        free = (kink == 0) & (ridge == 0) & (self.low < self.high)
        dual = self.target - self.Z @ (coef * self.unit)
        dual -= self.Z[:, free] @ np.linalg.lstsq(self.Z[:, free], dual)[0]
        slope = np.where(free, 0, self.Z.T @ dual)
        capped = (ridge == 0) & np.isinf(np.where(slope > 0, self.high, self.low)) & (slope != 0)
        shrink = np.min(kink[capped] / abs(slope[capped]), initial=1)
        dual, slope = shrink * dual, shrink * slope
        excess = np.where(capped, 0, slope - np.clip(slope, -kink, kink))
        with np.errstate(divide="ignore", invalid="ignore"):
            best = np.clip(np.where(excess == 0, 0, excess / ridge), self.low, self.high)
        conjugate = (slope * best - kink * abs(best) - ridge * best**2 / 2).sum()
        return 2 * float(self.value(lam, coef) - dual @ self.target + dual @ dual / 2 + conjugate)
