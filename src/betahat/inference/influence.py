"""How much each row pulls on a least-squares fit."""

import numpy as np

from betahat.array_types import Floats
from betahat.inference.covariance import FULL_LEVERAGE
from betahat.inference.tiles import Tile
from betahat.inference.whitening import Whitening

COLUMNS = ("residual", "leverage", "std_residual", "student_residual", "cooks_distance")


def influence(tile: Tile, whitening: Whitening) -> Floats:
    """Return (5, n), the `COLUMNS` of R's residuals, hatvalues, rstandard, rstudent and
    cooks.distance. The last three are NaN for a row of leverage 1 and for a perfect fit.
    """
    solution, w = whitening.solution, tile.block.w
    df = solution.moments.n - solution.rank
    found = np.empty((len(COLUMNS), len(tile.residual)))
    residual, leverage, standardised, studentised, cooks = found
    np.multiply(tile.residual, whitening.unit, out=residual)
    if w is not None:
        residual /= np.sqrt(w[tile.span])
    leverage[:] = whitening.leverage(tile.Z)
    room = 1 - leverage
    full = room < FULL_LEVERAGE
    leverage[full], room[full] = 1.0, np.nan
    if not solution.residual_norm:
        room[:] = np.nan
    with np.errstate(all="ignore"):
        standardised[:] = tile.residual * np.sqrt(df / room)
        squares = standardised**2
        studentised[:] = standardised * np.sqrt((df - 1 or np.nan) / np.maximum(df - squares, 0))
        cooks[:] = squares * leverage / (solution.rank * room)
    return found
