"""Names for what users may pass, and the step from those arguments to a source of rows."""

import os
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from betahat.errors import BetahatError
from betahat.sources.block import Source
from betahat.sources.opening import open_source

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa
    from numpy.typing import ArrayLike
    from scipy.sparse import sparray

    from betahat.files import File

FilePath: TypeAlias = str | os.PathLike[str]
Frame: TypeAlias = "pl.DataFrame | pl.LazyFrame | pd.DataFrame | pa.Table | Mapping[str, ArrayLike]"
DataSource: TypeAlias = "Frame | FilePath | File"
Predictors: TypeAlias = "ArrayLike | sparray | Frame"
Formula: TypeAlias = str
ByRow: TypeAlias = "ArrayLike | str"  # a value for each row, or the name of a column that has them
ByColumn: TypeAlias = "float | Sequence[float] | Mapping[str, float]"
Bounds: TypeAlias = (
    "tuple[ByColumn | None, ByColumn | None] | Mapping[str, tuple[float | None, float | None]]"
)


def first_argument(X: Any, formula: Any) -> Any:
    """Return X, or the formula that was given by name."""
    if X is not None and formula is not None:
        raise BetahatError("Give a first argument or formula=, not both.")
    if X is None and formula is None:
        raise BetahatError("There is nothing to fit. Pass X and y, or a formula and its data.")
    return formula if X is None else X


def open_rows(
    X: Any,
    y: Any,
    data: Any,
    weights: Any,
    intercept: bool,
    groups: Mapping[str, Any],
    accepts: Collection[str] = (),
) -> Source:
    """Return the rows of `X, y` or `formula, data`, carrying the labels in `groups`."""
    if y is not None and data is not None:
        raise BetahatError("Pass X and y, or a formula and data=, but not both y and data.")
    return open_source(X, data if y is None else y, weights, intercept, groups, accepts)
