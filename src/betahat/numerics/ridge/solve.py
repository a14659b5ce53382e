"""Choose the cheapest decomposition that keeps its digits at the λ that is wanted."""

import numpy as np

from betahat.array_types import Floats
from betahat.numerics.columns import Columns
from betahat.numerics.moments import Moments
from betahat.numerics.penalty import Penalty, Solutions
from betahat.numerics.ridge import tall, wide
from betahat.numerics.ridge.spectrum import TRUSTED_CONDITION, Spectrum
from betahat.numerics.ridge.svd import CHEAP_SVD

_SPARSE_CONDITION = 1e8
_CHEAP_ELIMINATION = 150


def spectrum_of(
    data: Moments | Columns,
    penalty: Penalty,
    smallest: float | None,
    condition: float = TRUSTED_CONDITION,
) -> Spectrum:
    """Decompose for λ down to `smallest`, or for None as far down as is affordable.

    Raises ImpreciseError when that takes exact moments and these are not.
    """
    if isinstance(data, Moments):
        rough = tall.by_eigenvalues(data, penalty)
        if rough is not None and _reaches(rough, smallest, condition):
            return rough
        return tall.by_singular_values(data, penalty)
    return _wide_spectrum(wide.WideProblem.of(data, penalty), smallest, condition)


def solve_path(
    data: Moments | Columns,
    penalty: Penalty,
    lams: Floats | None,
    condition: float = TRUSTED_CONDITION,
) -> Solutions:
    """Solve at each of `lams`, or on the spectrum's own grid."""
    spectrum = spectrum_of(data, penalty, None if lams is None else float(lams.min()), condition)
    lams = spectrum.grid(condition) if lams is None else lams
    solutions = spectrum.solutions(lams)
    if isinstance(data, Moments) and data.width <= _CHEAP_ELIMINATION and len(spectrum.d):
        # The factor's rounding errors grow by κ(G + λI) where the residual is large.
        varying = np.count_nonzero(spectrum.scaling.shrunk)
        lowest = spectrum.d.min() if len(spectrum.d) == varying else 0.0
        steep = (lowest + lams) * condition * 10 < spectrum.d.max()
        for i in np.flatnonzero(steep & (lams > 0)):
            exact = tall.by_cholesky(data, penalty, lams[i])
            if exact is not None:
                solutions.intercept[i], solutions.coef[i] = exact.intercept[0], exact.coef[0]
    return solutions


def solve_at(data: Moments | Columns, penalty: Penalty, lam: float) -> Solutions:
    """Solve at one λ by Cholesky factorisation, at a tenth of the cost of a spectrum."""
    lams = np.array([lam])
    if isinstance(data, Moments):
        solved = tall.by_cholesky(data, penalty, lam)
        return solved or tall.by_singular_values(data, penalty).solutions(lams)
    problem = wide.WideProblem.of(data, penalty)
    solved = wide.by_cholesky(problem, lam)
    return solved or _wide_spectrum(problem, lam, TRUSTED_CONDITION).solutions(lams)


def _wide_spectrum(problem: wide.WideProblem, smallest: float | None, condition: float) -> Spectrum:
    rough = wide.by_eigenvalues(problem)
    if problem.columns.sparse:  # its SVD gains only where columns differ in size
        floor = rough.floor(max(condition, _SPARSE_CONDITION))
        enough = not rough.scaling.graded or floor <= (smallest or 0.0)
    else:
        enough = _reaches(rough, smallest, condition)
    return rough if enough else wide.by_singular_values(problem)


def _reaches(rough: Spectrum, smallest: float | None, condition: float) -> bool:
    if rough.scaling.graded or len(rough.d) <= CHEAP_SVD:
        return rough.floor() <= (smallest or 0.0)
    return smallest is None or rough.floor(condition) <= smallest * (1 + 1e-9)
