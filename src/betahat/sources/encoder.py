"""Turn a batch of a table into a block: drop the rows that cannot be used, and code the rest."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from betahat.array_types import Ints
from betahat.errors import BetahatError
from betahat.formula import matrix
from betahat.formula.coding import FormulaCoding
from betahat.formula.values import BatchValues
from betahat.runtime.caching import cached_property
from betahat.sources.block import Block, Tally
from betahat.sources.keys import Keys
from betahat.sources.vectors import NO_LABEL, check_weights, wrong_length


@dataclass(frozen=True)
class Encoder:
    """It holds no table, so it can travel to the workers of a cluster."""

    coding: FormulaCoding
    # "fit"; "complete", a fit that refuses missing values; "predict", which needs no response;
    # or "lenient", which gives NaN or no row where "predict" would refuse.
    purpose: str = "fit"
    weights: Any = None  # a column's name, an array, or one weight for every row
    groups: Mapping[str, Any] = field(default_factory=dict)  # columns' names, or arrays of keys

    @cached_property
    def columns(self) -> list[str]:
        response = () if self.purpose == "predict" else self.coding.response_inputs
        named = [each for each in (self.weights, *self.groups.values()) if isinstance(each, str)]
        return list(dict.fromkeys([*response, *self.coding.inputs, *named]))

    @cached_property
    def labels(self) -> frozenset[str]:
        """The columns that a file should not try to read as numbers."""
        groups = {each for each in self.groups.values() if isinstance(each, str)}
        numbers = {*self.coding.inputs, *self.coding.response_inputs}
        weights = {self.weights} if isinstance(self.weights, str) else set()
        return (self.coding.label_columns | (groups - numbers)) - weights

    def check_lengths(self, rows: int) -> None:
        for what, values in {"weights": self.weights, **self.groups}.items():
            if isinstance(values, np.ndarray) and len(values) != rows:
                raise wrong_length(what, len(values), rows)

    def levels(self, frame: pl.DataFrame, start: int) -> tuple[FormulaCoding, Tally]:
        """Return the coding with this batch's levels, without making its matrix."""
        values, _, _, tally = self._usable_rows(frame, start)
        distinct = matrix.find_levels(self.coding, values, strict=True)
        return matrix.with_levels_of(self.coding, values, distinct), tally

    def block(self, frame: pl.DataFrame, start: int, own_levels: bool = False) -> Block:
        coding, strict = self.coding, self.purpose != "lenient"
        values, w, groups, tally = self._usable_rows(frame, start)
        distinct = matrix.find_levels(coding, values, strict)
        if own_levels:
            coding = matrix.with_levels_of(coding, values, distinct)
        codes = matrix.level_codes(coding, values, distinct, strict)
        if not strict and codes:
            seen = np.logical_and.reduce([each >= 0 for each in codes.values()])
            values.keep(seen)
            codes = {text: each[seen] for text, each in codes.items()}
        X = matrix.design_matrix(coding, values, codes, strict)
        y = None
        if self.purpose != "predict":
            y = matrix.responses(coding, values, strict)
        w = w if w is None or values.kept is None else w[values.kept]
        return Block(coding, X, y, w, start, tally, values.kept, groups)

    def _usable_rows(
        self, frame: pl.DataFrame, start: int
    ) -> tuple[BatchValues, Any, dict[str, Ints], Tally]:
        values, rows = BatchValues(frame, start, self.coding.units), frame.height
        needed = self.coding.inputs if self.purpose == "lenient" else self.columns
        found = zip(needed, map(values.missing, needed), strict=True)
        gaps = {name: gap for name, gap in found if gap is not None}
        groups = {}
        for role, given in self.groups.items():
            if isinstance(given, str):
                groups[role] = Keys.of(frame.get_column(given), role).ids
            else:
                groups[role] = _stretch(given, role, start, rows)
                if (gap := groups[role] == NO_LABEL).any():
                    gaps[role] = gap
        w = self._weights(values, start)
        if w is not None and not isinstance(self.weights, str) and (gap := np.isnan(w)).any():
            gaps["weights"] = gap
        if gaps and self.purpose == "complete":
            name, gap = next(iter(gaps.items()))
            raise BetahatError(
                f"Column {name!r} is missing (NaN) in row {start + int(gap.argmax()) + 1:,}. Drop "
                "or fill that row; a fit by formula drops rows with missing values itself."
            )
        dropped = np.logical_or.reduce(list(gaps.values())) if gaps else None
        incomplete = 0 if dropped is None else int(dropped.sum())
        if w is not None and check_weights(
            w if dropped is None else np.where(dropped, 1, w), start
        ):
            dropped = w == 0 if dropped is None else dropped | (w == 0)
        if dropped is not None:
            values.keep(~dropped)
        missing = {name: int(gap.sum()) for name, gap in gaps.items()}
        return values, w, groups, Tally(rows, incomplete, rows - values.n - incomplete, missing)

    def _weights(self, values: BatchValues, start: int) -> Any:
        if isinstance(self.weights, str):
            return values.numbers(self.weights)
        if isinstance(self.weights, float):
            return np.full(values.n, self.weights)
        return None if self.weights is None else _stretch(self.weights, "weights", start, values.n)


def read_labels(labels: Any, role: str) -> Any:
    """Return a column's name as it is, and values as keys."""
    return labels if isinstance(labels, str) else Keys.of(labels, role).ids


def _stretch(values: Any, what: str, start: int, rows: int) -> Any:
    if len(values) < start + rows:
        raise BetahatError(f"The data has more rows than the {len(values):,} values in {what}.")
    return values[start : start + rows]
