"""How residuals, responses and fitted values change from each row to the next."""

from dataclasses import dataclass

import numpy as np

from betahat.array_types import Floats

# Shares of the steps that must go one way. A response may be sorted within a few groups.
_FITTED_SORTED, _RESPONSE_SORTED, _TOGETHER = 0.98, 0.9, 0.75


@dataclass(frozen=True)
class Steps:
    """Sums over consecutive rows, in pieces that merge. A row is (residual, y, fitted value)."""

    n: int
    first: Floats  # the first row and the last, which joining two pieces needs
    last: Floats
    total: float  # of the residuals
    squares: float
    changes: float  # Σ (rₜ − rₜ₋₁)²
    rises: Floats  # the counts of steps in which each of the three goes up
    falls: Floats

    @classmethod
    def of(cls, residual: Floats, y: Floats, fitted: Floats) -> "Steps":
        rows = np.column_stack((residual, y, fitted))
        steps = np.diff(rows, axis=0)
        return cls(
            n=len(rows),
            first=rows[:1].copy(),
            last=rows[-1:].copy(),
            total=float(residual.sum()),
            squares=float(residual @ residual),
            changes=float(steps[:, 0] @ steps[:, 0]),
            rises=(steps > 0).sum(axis=0),
            falls=(steps < 0).sum(axis=0),
        )

    def __add__(self, other: "Steps") -> "Steps":
        if not (self.n and other.n):
            return self if self.n else other
        (step,) = other.first - self.last
        return Steps(
            n=self.n + other.n,
            first=self.first,
            last=other.last,
            total=self.total + other.total,
            squares=self.squares + other.squares,
            changes=self.changes + other.changes + step[0] ** 2,
            rises=self.rises + other.rises + (step > 0),
            falls=self.falls + other.falls + (step < 0),
        )

    @property
    def durbin_watson(self) -> float:
        return self.changes / self.squares

    @property
    def correlation(self) -> float:
        """That of each residual with the next."""
        spread = self.squares - self.total**2 / self.n
        return 1 - self.changes / (2 * spread) if spread > 1e-12 * self.squares else 0.0

    @property
    def sorted_by_fitted(self) -> bool:
        _, _, one_way = self._one_way
        return bool(one_way >= _FITTED_SORTED)

    @property
    def sorted_by_response(self) -> bool:
        """Whether y only rises or only falls, and not because it trends with its predictors."""
        (_, y_rises, fitted_rises), (_, y_falls, fitted_falls) = self.rises, self.falls
        with_y = fitted_rises if y_rises > y_falls else fitted_falls
        _, one_way, _ = self._one_way
        return bool(one_way >= _RESPONSE_SORTED and with_y < _TOGETHER * (self.n - 1))

    @property
    def _one_way(self) -> Floats:
        """For each of the three, the share of its steps that go the way that most do."""
        steps = np.maximum(self.rises + self.falls, 1)
        return np.asarray(np.maximum(self.rises, self.falls) / steps)
