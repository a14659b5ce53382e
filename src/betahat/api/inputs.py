"""Names for what users may pass, and the step from those arguments to a source of rows."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from betahat import arguments
from betahat.errors import BetahatError
from betahat.sources.block import Source
from betahat.sources.opening import open_source
from betahat.sources.options import DataOptions
from betahat.tuning import fold_plans
from betahat.tuning.folds import Folds

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa
    from numpy.typing import ArrayLike
    from scipy.sparse import sparray
    from sklearn.model_selection import BaseCrossValidator, BaseShuffleSplit

    from betahat.files import File

FilePath: TypeAlias = str | os.PathLike[str]
Frame: TypeAlias = "pl.DataFrame | pl.LazyFrame | pd.DataFrame | pa.Table | Mapping[str, ArrayLike]"
DataSource: TypeAlias = "Frame | FilePath | File"
Predictors: TypeAlias = "ArrayLike | sparray | Frame"
Formula: TypeAlias = str
ByRow: TypeAlias = "ArrayLike | str"  # a value for each row, or the name of a column that has them
Where: TypeAlias = "str | ArrayLike"  # a condition, or true or false for each row
SklearnSplitter: TypeAlias = "BaseCrossValidator | BaseShuffleSplit"
RowPairs: TypeAlias = "Iterable[tuple[ArrayLike, ArrayLike]]"  # training rows and test rows
FoldChoice: TypeAlias = 'int | Literal["time", "loo"] | ByRow | SklearnSplitter | RowPairs'
ByColumn: TypeAlias = "float | Sequence[float] | Mapping[str, float]"
Bounds: TypeAlias = (
    "tuple[ByColumn | None, ByColumn | None] | Mapping[str, tuple[float | None, float | None]]"
)


@dataclass(frozen=True)
class FitInputs:
    """The arguments that every fitting function shares, which say what rows and columns to fit."""

    X: Any  # the predictors, a formula, or moments
    y: Any  # the response, or a formula's data
    weights: Any
    intercept: bool
    options: DataOptions

    @classmethod
    def read(
        cls,
        X: Any,
        y: Any,
        formula: Any,
        data: Any,
        weights: Any,
        intercept: Any,
        *,
        impute: Any = False,
        where: Any = None,
        names: Any = None,
    ) -> "FitInputs":
        if X is not None and formula is not None:
            raise BetahatError("Give a first argument or formula=, not both.")
        if X is None and formula is None:
            raise BetahatError("There is nothing to fit. Pass X and y, or a formula and its data.")
        if y is not None and data is not None:
            raise BetahatError("Pass X and y, or a formula and data=, but not both y and data.")
        return cls(
            formula if X is None else X,
            data if y is None else y,
            weights,
            arguments.flag("intercept", intercept),
            DataOptions(arguments.flag("impute", impute), where, _read_names(names)),
        )

    def read_folds(self, folds: Any, seed: Any) -> tuple[Folds, dict[str, Any]]:
        """Return the rule, and the labels to `open` the rows with."""
        return fold_plans.read_folds(folds, seed, self.has_column)

    def has_column(self, name: str) -> bool:
        if not isinstance(self.X, str) or self.y is None:
            return False
        from betahat.sources.tabular import open_table

        return name in open_table(self.y).names

    def open(self, groups: Mapping[str, Any], accepts: Collection[str] = ()) -> Source:
        """Return the rows, carrying the labels in `groups`. `accepts` is as for `open_source`."""
        return open_source(
            self.X, self.y, self.weights, self.intercept, groups, accepts, self.options
        )


def _read_names(names: Any) -> tuple[str, ...] | None:
    if names is None:
        return None
    if isinstance(names, str | Set | Mapping) or not isinstance(names, Iterable):
        raise BetahatError(f"names must be a list with a name for each column of X, not {names!r}.")
    texts = tuple(map(str, names))
    if "" in texts:
        raise BetahatError("names has an empty name. Give each column of X a name.")
    if len(set(texts)) < len(texts):
        repeated = Counter(texts).most_common(1)[0][0]
        raise BetahatError(f"names has {repeated!r} twice. Give each column a name of its own.")
    return texts
