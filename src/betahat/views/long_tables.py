"""Keep a summary short: fold a factor of many levels, and of many terms show the largest."""

import numpy as np

from betahat.array_types import Bools
from betahat.estimation.fit import FitRecord
from betahat.inference.wald import Table
from betahat.report.numbers import number

_MOST_LEVELS = 25
_MOST_TERMS = 60
_LARGEST_TERMS = 30


def readable(fit: FitRecord, table: Table, wanted: Bools) -> tuple[Table, list[str]]:
    """Return the table's rows for a summary, and lines that say what was left out.

    `wanted` marks the slopes that deserve a row, of which there may be too many.
    """
    shown, lines, coef = wanted.copy(), [], fit.coef
    for term in fit.rows.coding.term_columns:
        own = slice(term.columns.start, term.columns.stop)
        if np.count_nonzero(wanted[own]) > _MOST_LEVELS:
            shown[own] = False
            estimates = coef[own][wanted[own]]
            low, high = np.fmin.reduce(estimates), np.fmax.reduce(estimates)
            lines.append(
                f"{term.label}: {len(estimates):,} coefficients, from {number(low)} to "
                f"{number(high)}; table() has them all."
            )
    slopes = np.flatnonzero(shown)
    if len(slopes) > _MOST_TERMS:
        sds = fit.column_sds
        sizes = np.abs(coef if sds is None else coef * sds)
        scale = "" if sds is None else " per SD of their columns"
        lines.append(
            f"These are the {_LARGEST_TERMS} largest of {len(slopes):,} terms{scale}; table() has "
            "them all."
        )
        slopes = slopes[np.argsort(-sizes[slopes], kind="stable")[:_LARGEST_TERMS]]
    rows = [0, *(slopes + 1)] if fit.rows.coding.intercept else slopes
    return {name: [values[i] for i in rows] for name, values in table.items()}, lines
