"""Compute an expression from the columns of some rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from betahat.array_types import Floats
from betahat.errors import BetahatError, listing
from betahat.formula.arithmetic import (
    COMPARISONS,
    IFELSE,
    KEEPING_UNITS,
    OPERATORS,
    TESTS,
    function_of,
    holds_text,
    is_test,
    makes_text,
    not_arithmetic,
    time_columns,
    unwrapped,
)
from betahat.formula.syntax import Node
from betahat.formula.transforms import operands_of, transform_of
from betahat.formula.values import DAY, DAYS, BatchValues, level_names, quoted_time
from betahat.formula.variables import Constants, is_number, loose_name
from betahat.runtime.forks import check_not_forked

_STEPS = (np.floor, np.ceil, np.rint, np.sign)


@dataclass(frozen=True)
class Evaluator:
    """Computes expressions for some rows. True and false are 1 and 0, and undefined is NaN."""

    values: BatchValues
    learnt: Mapping[str, Constants]  # by the text of each transform
    zones: Mapping[str, str]  # of the times, which a quoted time beside them shares
    language: int  # see `FormulaCoding.language`
    keeps_float32: bool = False

    def numbers(self, node: Node) -> Any:
        if node.kind == "name":
            return self.values.numbers(node.value, self.keeps_float32)
        if node.kind == "number":
            return node.value
        if makes_text(node):
            raise not_arithmetic(node)
        if transform := transform_of(node):
            x = np.asarray(self.numbers(transform.expression), np.float64)
            return transform.apply(x, self.learnt.get(node.text, ()))
        if node.operator in ("==", "!=") and self._holds_text(node.children):
            same = self._same_text(*node.children)
            return same if node.operator == "==" else 1.0 - same
        if node.operator:
            return self._chain(node)
        if node.kind == "call":
            return self._call(node)
        inside = self.numbers(node.children[0])
        return -inside if node.value == "-" else inside

    def levels(self, node: Node) -> pl.Series:
        """Return what a factor holds in each row, in its own type. Null is undefined."""
        if node.kind != "name" or self.values.dtype(node.value) != pl.String:
            check_not_forked()  # only plain text is coded without Polars' threads
        if node.kind == "name":
            series = self.values.series(node.value)
            if not series.dtype.is_float():
                return series
            return (series.cast(float) if self.language == 1 else series).fill_nan(None)
        if self._holds_text([node]):
            return self._text(unwrapped(node))
        x = np.broadcast_to(self._stepwise().numbers(node), self.values.n)
        series = pl.Series(np.where(np.isfinite(x), x, np.nan), nan_to_null=True)
        return series.cast(bool) if is_test(node) else series

    def needed_rows(self, node: Node, rows: Any = True) -> Iterator[tuple[str, Any]]:
        """Yield each column of an expression with the rows where its value matters, or True."""
        if node.kind == "name":
            yield node.value, rows
        elif node.is_call(*IFELSE):
            test, yes, no = node.children
            result = self.numbers(test)
            yield from self.needed_rows(test, rows)
            yield from self.needed_rows(yes, rows & (np.abs(result) > 0))
            yield from self.needed_rows(no, rows & (result == 0))
        elif not node.is_call("is.na"):
            if node.operator in ("&", "|"):
                rows = rows & np.isnan(self.numbers(node))
            for operand in operands_of(node):
                yield from self.needed_rows(operand, rows)

    def _text(self, node: Node) -> pl.Series:
        if node.kind == "name":
            return self.values.series(node.value)
        if node.kind == "text":
            return pl.repeat(node.value, self.values.n, dtype=pl.String, eager=True)
        if transform := transform_of(node):
            x = self._stepwise().numbers(transform.expression)
            made: pl.Series = transform.apply(x, self.learnt.get(node.text, ()))
            return made
        test, *branches = node.children  # of an ifelse()
        result = pl.Series(np.broadcast_to(self.numbers(test), self.values.n), nan_to_null=True)
        yes, no = (level_names(self.levels(branch)) for branch in branches)
        return pl.select(pl.when(result != 0).then(yes).when(result == 0).then(no)).to_series()

    def _stepwise(self) -> "Evaluator":
        """Where a last digit decides, float32 is not widened: its 0.2 is to equal a typed 0.2."""
        return replace(self, keeps_float32=self.language > 1)

    def _chain(self, node: Node) -> Any:
        if node.operator in COMPARISONS:
            result, *operands = self._stepwise().in_one_unit(node.children)
        elif node.operator in ("+", "-"):
            result, *operands = self.in_one_unit(node.children)
        else:
            result, *operands = map(self.numbers, node.children)
        for operator, operand in zip(node.value, operands, strict=True):
            left, result = result, OPERATORS[operator](result, operand)
            if operator in TESTS:  # an undefined value must not compare as false
                result = np.where(self._is_open(left, operator, operand), np.nan, result)
        return _weakly_typed(result)

    def _is_open(self, left: Any, operator: str, right: Any) -> Any:
        """As in R, one false side decides &, and one true side decides |."""
        undefined = np.isnan(left) | np.isnan(right)
        if operator == "&" and self.language > 1:
            return undefined & (left != 0) & (right != 0)
        if operator == "|" and self.language > 1:
            return undefined & ~(np.abs(left) > 0) & ~(np.abs(right) > 0)
        return undefined

    def _is_missing(self, node: Node) -> Any:
        if node.kind == "name" and self.values.dtype(node.value).is_float():
            # Polars would run a query to find the NaNs, which is slow for thousands of columns.
            return np.isnan(self.values.series(node.value).to_numpy())
        return self.levels(node).is_null().to_numpy()

    def _call(self, node: Node) -> Any:
        if node.is_call(*IFELSE):
            test = self.numbers(node.children[0])
            chosen = np.where(test, *self.in_one_unit(node.children[1:]))
            return _weakly_typed(np.where(np.isnan(test), np.nan, chosen))
        if node.is_call("is.na"):
            return self._is_missing(node.children[0]).astype(np.float64)
        function = function_of(node)
        if function in _STEPS:
            result = function(self._stepwise().numbers(node.children[0]))
            return result if self.keeps_float32 else np.asarray(result, np.float64)
        if function in KEEPING_UNITS:
            return _weakly_typed(function(*self.in_one_unit(node.children)))
        operands = [self.numbers(child) for child in node.children]
        if function is np.log and len(operands) == 2:
            return _weakly_typed(np.log(operands[0]) / np.log(operands[1]))
        return _weakly_typed(function(*operands))

    def in_one_unit(self, nodes: Sequence[Node]) -> list[Any]:
        """Return operands that are added or compared: in days if any is, quoted dates too."""
        units = self.values.units
        times = time_columns(nodes, units)
        if not times or self.language == 1:
            return [self.numbers(node) for node in nodes]
        unit, operands = units[times[0]], []
        for node in nodes:
            own = time_columns([node], units)
            if node.kind == "text":
                operands.append(quoted_time(node.value, unit, self.zones.get(times[0])))
            elif own and unit == DAYS and units[own[0]] != DAYS:
                operands.append(self.numbers(node) / DAY)
            else:
                operands.append(self.numbers(node))
        return operands

    def _holds_text(self, nodes: Sequence[Node]) -> bool:
        return holds_text(nodes, self.values.dtype, self.values.units)

    def _same_text(self, left: Node, right: Node) -> Floats:
        """Compare as levels are matched, so that ' a' is 'a', and the number 2 is '2.0'."""
        if left.kind in ("text", "number"):
            left, right = right, left
        series = self.levels(left)
        names = level_names(series).str.strip_chars()
        if right.kind == "number":
            if isinstance(series.dtype, pl.Enum) and not any(
                map(is_number, series.dtype.categories)
            ):
                raise BetahatError(
                    f"{left.label!r} holds labels, so it cannot equal the number {right.text}. "
                    f"Compare it with one of {listing(series.dtype.categories.to_list())}."
                )
            present = names.drop_nulls().unique()
            same = names.is_in([x for x in present if loose_name(x) == loose_name(right.text)])
        elif right.kind != "text":
            same = names == level_names(self.levels(right)).str.strip_chars()
        elif series.dtype.is_numeric() and series.count() and not is_number(right.value):
            raise BetahatError(f"{left.label!r} is not text, so it cannot equal {right.text}.")
        else:
            same = names == right.value.strip()
        return same.cast(float).to_numpy()


def _weakly_typed(result: Any) -> Any:
    """NumPy lets a Python float, but not its own float64, take the precision of an array."""
    return float(result) if np.ndim(result) == 0 else result
