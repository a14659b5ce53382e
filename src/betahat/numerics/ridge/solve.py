"""Choose the cheapest decomposition that keeps its digits at the λ that is wanted."""

import numpy as np

from betahat.array_types import Floats
from betahat.numerics.columns import Columns
from betahat.numerics.moments import ColumnMoments
from betahat.numerics.penalty import Penalty, Solutions
from betahat.numerics.ridge import tall, uneven, wide
from betahat.numerics.ridge.spectrum import TRUSTED_CONDITION, Spectrum
from betahat.numerics.ridge.svd import CHEAP_SVD
from betahat.numerics.ridge.tridiagonal import Householder

_SPARSE_CONDITION = 1e8
_CHEAP_ELIMINATION = 150


def smaller_side(data: ColumnMoments | Columns) -> ColumnMoments | Columns:
    """Return the moments of sparse columns that are fewer than their rows, and else the data."""
    if isinstance(data, Columns) and data.sparse and data.n > max(data.p, CHEAP_SVD):
        return data.moments(np.arange(data.p), exact=True)
    return data


def spectrum_of(
    data: ColumnMoments | Columns,
    penalty: Penalty,
    smallest: float | None,
    condition: float = TRUSTED_CONDITION,
) -> Spectrum:
    """Decompose for λ down to `smallest`, or for None as far down as is affordable.

    Raises ImpreciseError when that takes exact moments and these are not.
    """
    data = smaller_side(data)
    if isinstance(data, ColumnMoments):
        rough = tall.by_eigenvalues(data, penalty)
        if rough is not None and _reaches(rough, smallest, condition):
            return rough
        return tall.by_singular_values(data, penalty)
    return _wide_spectrum(wide.WideProblem.of(data, penalty), smallest, condition)


def solve_path(data: ColumnMoments | Columns, penalty: Penalty, lams: Floats | None) -> Solutions:
    """Solve at each of `lams`, or on the spectrum's own grid."""
    spectrum = spectrum_of(data, penalty, None if lams is None else float(lams.min()))
    lams = spectrum.grid(TRUSTED_CONDITION) if lams is None else lams
    solutions = spectrum.solutions(lams)
    if isinstance(data, ColumnMoments) and data.width <= _CHEAP_ELIMINATION and len(spectrum.d):
        # The factor's rounding errors grow by κ(G + λI) where the residual is large.
        varying = np.count_nonzero(spectrum.scaling.shrunk)
        lowest = spectrum.d.min() if len(spectrum.d) == varying else 0.0
        steep = (lowest + lams) * TRUSTED_CONDITION * 10 < spectrum.d.max()
        for i in np.flatnonzero(steep & (lams > 0)):
            exact = tall.by_cholesky(data, penalty, lams[i])
            if exact is not None:
                solutions.intercept[i], solutions.coef[i] = exact.intercept[0], exact.coef[0]
    return solutions


def solve_at(data: ColumnMoments | Columns, penalty: Penalty, lam: float) -> Solutions:
    """Solve at one λ by Cholesky factorisation, at a tenth of the cost of a spectrum."""
    data, lams = smaller_side(data), np.array([lam])
    if isinstance(data, ColumnMoments):
        solved = tall.by_cholesky(data, penalty, lam)
        return solved or tall.by_singular_values(data, penalty).solutions(lams)
    problem = wide.WideProblem.of(data, penalty)
    solved = wide.by_cholesky(problem, lam)
    return solved or _wide_spectrum(problem, lam, TRUSTED_CONDITION).solutions(lams)


def degrees_of_freedom(data: ColumnMoments | Columns, penalty: Penalty, lams: Floats) -> Floats:
    """Return the trace of the hat matrix at each λ > 0, for fits that were found without it."""
    if len(lams) == 1:
        return solve_at(data, penalty, float(lams[0])).df
    data = smaller_side(data)
    if isinstance(data, Columns):
        problem = wide.WideProblem.of(data, penalty)
        gram, free = problem.kernel, problem.Q.shape[1] - penalty.intercept
    elif system := tall.ProjectedEquations.of(data, penalty):
        gram, free = system.gram, len(system.link)
    else:
        return solve_path(data, penalty, lams).df
    d = np.maximum(Householder(gram).eigenvalues(), 0.0)
    return np.asarray(free + (d / (d + lams[:, None])).sum(axis=1))


def _wide_spectrum(problem: wide.WideProblem, smallest: float | None, condition: float) -> Spectrum:
    if problem.columns.sparse and problem.scaling.graded and len(problem.w) > CHEAP_SVD:
        deflated = uneven.by_deflation(problem)
        if deflated is not None:
            return deflated
    rough = wide.by_eigenvalues(problem)
    if problem.columns.sparse:  # its SVD gains only where columns differ in size
        floor = rough.floor(max(condition, _SPARSE_CONDITION))
        enough = not rough.scaling.graded or floor <= (smallest or 0.0)
    else:
        enough = _reaches(rough, smallest, condition)
    return rough if enough else uneven.by_singular_values(problem)


def _reaches(rough: Spectrum, smallest: float | None, condition: float) -> bool:
    is_tuning_grid = smallest is None and condition > TRUSTED_CONDITION
    if is_tuning_grid and not rough.scaling.graded and rough.is_idle_below_floor(condition):
        return True
    if rough.scaling.graded or len(rough.d) <= CHEAP_SVD:
        return rough.floor() <= (smallest or 0.0)
    return smallest is None or rough.floor(condition) <= smallest * (1 + 1e-9)
