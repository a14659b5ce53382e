"""One face for ridge and the lasso, so that tuning and the results need not tell them apart."""

from dataclasses import dataclass, replace

import numpy as np

from betahat.array_types import Floats
from betahat.errors import coefficient_overflow
from betahat.numerics import ridge
from betahat.numerics.columns import Columns
from betahat.numerics.moments import Moments
from betahat.numerics.penalty import PathFollower, PathSegment, Penalty, Solutions
from betahat.numerics.ridge.spectrum import TRUSTED_CONDITION

Data = Moments | Columns

# A curve that only chooses λ can make do with 7 digits at the far end of its grid.
TUNING_CONDITION = 1e9
# Past this many rows and columns, a sparse ridge is cheaper by iteration than by decomposition.
LARGEST_SPARSE_SPECTRUM = 4000
_GRID_POINTS = 100


@dataclass(frozen=True)
class Solver:
    penalty: Penalty
    tol: float = 1e-9

    def in_closed_form(self, data: Data) -> bool:
        if self.penalty.l1_ratio > 0 or self.penalty.lower is not None:
            return False
        return isinstance(data, Moments) or _kernel_is_affordable(data)

    def path(
        self, data: Data, lams: Floats | None, condition: float = TRUSTED_CONDITION
    ) -> Solutions:
        """Solve at `lams`, or on `grid`. Raises ImpreciseError if that takes exact moments."""
        if self.in_closed_form(data):
            return _in_range(ridge.solve_path(data, self.penalty, lams, condition))
        from betahat.numerics import lasso

        lams = self.grid(data) if lams is None else lams
        return _in_range(lasso.solve_path(data, self.penalty, lams, self.tol))

    def follow(self, data: Data, start: PathSegment | None = None) -> PathFollower:
        """Begin a path that only has to choose λ, from the empty model or from `start`."""
        if self.in_closed_form(data):
            return _RidgeFollower(data, self.penalty)
        from betahat.numerics import lasso

        return lasso.LassoFollower(data, self.penalty, self.tol, TUNING_CONDITION, start)

    def at(self, data: Data, lam: float) -> Solutions:
        if self.in_closed_form(data):
            return _in_range(ridge.solve_at(data, self.penalty, lam))
        return self.path(data, np.array([lam]))

    def with_df(self, data: Data, solutions: Solutions) -> Solutions:
        if not np.isnan(solutions.df).any():
            return solutions
        from betahat.numerics import lasso

        df = lasso.degrees_of_freedom(data, self.penalty, solutions.lams, solutions.coef)
        return replace(solutions, df=df)

    def grid(self, data: Data, condition: float = TRUSTED_CONDITION) -> Floats:
        """Return values of λ, evenly spaced in the logarithm, from the empty model down."""
        if self.in_closed_form(data):
            return ridge.spectrum_of(data, self.penalty, None, condition).grid(condition)
        from betahat.numerics import lasso

        top = lasso.lambda_max(data, self.penalty) or 1.0
        depth = 1e-3 if is_tall(data) else 1e-2
        if self.penalty.l1_ratio < 1e-3:  # λmax is then a thousand times the data's own scale
            depth *= 1e-3
        if not self.penalty.standardize:  # a column of small size enters that much later
            sd = data.sd[: len(self.penalty.factor)]
            depth *= min(1.0, 10 * sd[sd > 0].min(initial=np.inf) / (sd.max(initial=0) or 1.0))
        return top * np.geomspace(1, depth, _GRID_POINTS)


@dataclass(frozen=True)
class _RidgeFollower:
    """One decomposition serves any number of λ, so they are best given all at once."""

    data: Data
    penalty: Penalty

    @property
    def nbytes(self) -> int:
        return self.data.cross.nbytes if isinstance(self.data, Moments) else 0

    def advance(self, lams: Floats) -> PathSegment:
        solutions = _in_range(ridge.solve_path(self.data, self.penalty, lams, TUNING_CONDITION))
        return PathSegment(np.arange(solutions.coef.shape[1]), solutions)


def is_tall(data: Data) -> bool:
    if isinstance(data, Moments):
        return data.n >= data.width
    return bool(data.n > data.p)


def _in_range(solutions: Solutions) -> Solutions:
    """Every slope has a part in the intercept, if only by a factor of 0."""
    if not np.isfinite(solutions.intercept).all():
        raise coefficient_overflow()
    return solutions


def _kernel_is_affordable(columns: Columns) -> bool:
    return not columns.sparse or columns.n <= LARGEST_SPARSE_SPECTRUM
