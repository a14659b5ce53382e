"""One face for ridge and the lasso, so that tuning and the results need not tell them apart."""

from dataclasses import dataclass, replace

import numpy as np

from betahat.array_types import Floats
from betahat.errors import coefficient_overflow
from betahat.numerics import ridge
from betahat.numerics.columns import Columns
from betahat.numerics.moments import Moments
from betahat.numerics.penalty import DEFAULT_TOL, PathFollower, PathSegment, Penalty, Solutions
from betahat.numerics.ridge import followers, krylov
from betahat.numerics.ridge.spectrum import TRUSTED_CONDITION, TUNING_CONDITION
from betahat.runtime.blas_threads import single_threaded_blas

Data = Moments | Columns

# Past this many rows and columns, sparse data is never decomposed.
LARGEST_SPARSE_SPECTRUM = 4000
_GRID_POINTS = 100


@dataclass(frozen=True)
class Solver:
    penalty: Penalty
    tol: float = DEFAULT_TOL

    @property
    def is_ridge(self) -> bool:
        return self.penalty.l1_ratio == 0 and self.penalty.lower is None

    def in_closed_form(self, data: Data) -> bool:
        """Whether this is ridge, on data that is small or dense enough to decompose."""
        if isinstance(data, Moments) or not data.sparse:
            return self.is_ridge
        return self.is_ridge and min(data.n, data.p) <= LARGEST_SPARSE_SPECTRUM

    def iterates(self, data: Data) -> bool:
        """Whether this is ridge, on data for which Lanczos' iteration is tried first."""
        return self.is_ridge and isinstance(data, Columns) and krylov.suits(data, self.penalty)

    def path(self, data: Data, lams: Floats | None) -> Solutions:
        """Solve at `lams`, or on `grid`. Raises ImpreciseError if that takes exact moments."""
        if lams is not None and (iterated := self._iterated(data, lams)):
            return iterated
        if self.in_closed_form(data):
            return _in_range(ridge.solve_path(data, self.penalty, lams))
        from betahat.numerics import lasso

        lams = self.grid(data) if lams is None else lams
        return _in_range(lasso.solve_path(data, self.penalty, lams, self.tol))

    def follow(
        self, data: Data, start: PathSegment | None = None, rough: bool = False
    ) -> PathFollower:
        """Begin a path that only has to choose λ, from the empty model or from `start`.

        A `rough` one keeps no more digits than that choice needs, unless `tol` was tightened.
        """

        def without_iteration() -> PathFollower:
            if self.in_closed_form(data):
                return followers.DirectFollower(data, self.penalty, rough)
            from betahat.numerics import lasso

            loose = rough and self.tol >= DEFAULT_TOL
            return lasso.LassoFollower(data, self.penalty, self.tol, TUNING_CONDITION, start, loose)

        if isinstance(data, Columns) and self.iterates(data):
            return followers.IterativeFollower(data, self.penalty, rough, without_iteration)
        return without_iteration()

    def at(self, data: Data, lam: float) -> Solutions:
        lams = np.array([lam])
        if not self.in_closed_form(data):
            return self.path(data, lams)
        return self._iterated(data, lams) or _in_range(ridge.solve_at(data, self.penalty, lam))

    def with_df(self, data: Data, solutions: Solutions) -> Solutions:
        if not np.isnan(solutions.df).any():
            return solutions
        if self.in_closed_form(data):
            df = ridge.degrees_of_freedom(data, self.penalty, solutions.lams)
            return replace(solutions, df=df)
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

    @single_threaded_blas()  # or its threads would go on spinning while the folds are solved
    def tuning_grid(self, data: Data) -> Floats:
        if isinstance(data, Columns) and self.iterates(data):
            return krylov.Iteration(data, self.penalty).grid()
        return self.grid(data, TUNING_CONDITION)

    def _iterated(self, data: Data, lams: Floats) -> Solutions | None:
        if not (isinstance(data, Columns) and self.iterates(data)):
            return None
        found = krylov.Iteration(data, self.penalty).solutions(lams)
        return found and _in_range(found)


def is_tall(data: Data) -> bool:
    if isinstance(data, Moments):
        return data.n >= data.width
    return bool(data.n > data.p)


def _in_range(solutions: Solutions) -> Solutions:
    """Every slope has a part in the intercept, if only by a factor of 0."""
    if not np.isfinite(solutions.intercept).all():
        raise coefficient_overflow()
    return solutions
