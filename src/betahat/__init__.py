"""Least squares, ridge and the lasso, with how sure the estimates are.

Names are imported on first use, so that the command line starts at once and an array fit loads
neither Polars nor Matplotlib.
"""

import importlib
from typing import TYPE_CHECKING, Any

from betahat.errors import BetahatError, BetahatWarning

if TYPE_CHECKING:
    from betahat.files import File
    from betahat.model.compare import Comparison, compare
    from betahat.model.fit import Fit
    from betahat.model.moments import Moments, moments
    from betahat.model.ols import ols
    from betahat.model.ols_fit import OlsFit
    from betahat.model.path import Path
    from betahat.model.penalised import lasso, lasso_path, ridge, ridge_path
    from betahat.model.penalised_fit import PenalisedFit
    from betahat.model.tables import coefficient_table
    from betahat.saving import load
    from betahat.simulation.population import Population
    from betahat.simulation.repeats import simulate
    from betahat.simulation.study import Study

__version__ = "0.1.0"

_HOMES = {
    "files": ("File",),
    "model.compare": ("Comparison", "compare"),
    "model.fit": ("Fit",),
    "model.moments": ("Moments", "moments"),
    "model.ols": ("ols",),
    "model.ols_fit": ("OlsFit",),
    "model.path": ("Path",),
    "model.penalised": ("lasso", "lasso_path", "ridge", "ridge_path"),
    "model.penalised_fit": ("PenalisedFit",),
    "saving": ("load",),
    "model.tables": ("coefficient_table",),
    "simulation.population": ("Population",),
    "simulation.repeats": ("simulate",),
    "simulation.study": ("Study",),
}

__all__ = [
    "BetahatError",
    "BetahatWarning",
    "Comparison",
    "File",
    "Fit",
    "Moments",
    "OlsFit",
    "Path",
    "PenalisedFit",
    "Population",
    "Study",
    "coefficient_table",
    "compare",
    "lasso",
    "lasso_path",
    "load",
    "moments",
    "ols",
    "ridge",
    "ridge_path",
    "simulate",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"betahat.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'betahat' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
