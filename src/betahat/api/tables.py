"""The function that writes coefficient tables for a paper, a README or a spreadsheet."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from betahat.api.comparison import Comparison
from betahat.api.fit import Fit
from betahat.errors import BetahatError, check_choice
from betahat.estimation.fit import FitRecord
from betahat.inference.wald import check_level
from betahat.views import tables


def coefficient_table(
    fits: Fit | Sequence[Fit] | Mapping[str, Fit] | Comparison,
    format: Literal["markdown", "latex", "csv"] = "markdown",
    level: float = 0.95,
) -> str:
    """Write the coefficients of one fit, or of several side by side.

    Args:
        fits: One fit, which gives its `table(level)`. Or several, as a list, a dict by heading or
            a `Comparison`; each estimate then stands above its standard error.
        format: The language of the table. Only CSV keeps every digit.
        level: The confidence level of one fit's intervals.

    Returns:
        The table as text.

    Example:
        >>> import betahat as bh
        >>> fits = [bh.ols("price ~ area", "homes.csv"), bh.ols("price ~ area + age", "homes.csv")]
        >>> bh.coefficient_table(fits, "csv").splitlines()[0]
        'term,(1) estimate,(1) std_error,(2) estimate,(2) std_error'
    """
    check_choice("format", format, ("markdown", "latex", "csv"))
    level = check_level(level)
    if isinstance(fits, Fit):
        return tables.one_fit(fits.record, format, level)
    return tables.side_by_side(_by_heading(fits), format)


def _by_heading(fits: Any) -> dict[str, FitRecord]:
    fits = fits.fits if isinstance(fits, Comparison) else fits
    if isinstance(fits, Sequence):
        fits = {f"({i + 1})": fit for i, fit in enumerate(fits)}
    if not (isinstance(fits, Mapping) and fits and all(isinstance(x, Fit) for x in fits.values())):
        raise BetahatError(
            "A coefficient table takes a fit, a list or dict of fits, or a comparison."
        )
    return {str(name): fit.record for name, fit in fits.items()}
