"""Solve from rows at hand, as when one design is fitted again and again."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from betahat.array_types import Floats
from betahat.matrices import Mixed
from betahat.numerics.columns import columns_of
from betahat.numerics.penalty import ImpreciseError
from betahat.numerics.products import moments_of
from betahat.numerics.solver import Data

Result = TypeVar("Result")


def solve_rows(
    work: Callable[[Data], Result], X: Any, y: Floats, w: Floats | None, wide: bool
) -> Result:
    """Apply `work` to the columns if `wide`, and else to moments that are exact enough."""
    if wide:
        return work(columns_of(X.to_sparse() if isinstance(X, Mixed) else X, y, w))
    rows = None if w is None else np.flatnonzero(w)
    try:
        return work(moments_of(X, y, w, False, rows))
    except ImpreciseError:
        return work(moments_of(X, y, w, True, rows))
