"""What the parts of a table share, whatever their format."""

import math
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import polars as pl

from betahat.errors import BetahatError
from betahat.files.messages import shown


class Part(NamedTuple):
    path: Path
    name: str  # for messages


def check_same_columns(names: Collection[str], expected: Collection[str], first: Part) -> None:
    for name in sorted(set(names) ^ set(expected)):
        here, there = ("has", "lacks") if name in names else ("lacks", "has")
        raise BetahatError(
            f"it {here} the column {shown(name)}, which {first.name} {there}. "
            "Narrow the pattern to files with the same columns."
        )


def nan_as_null(values: pl.Series) -> pl.Series:
    """A sum finds that there is no NaN far sooner than `fill_nan` does."""
    return values.fill_nan(None) if math.isnan(values.sum()) else values
