"""Check an expression, and compute it from a table's columns with a fixed set of functions."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from betahat.array_types import Floats
from betahat.errors import BetahatError, suggestion
from betahat.formula.syntax import Node
from betahat.formula.transforms import TRANSFORMS, columns_in, transform_of
from betahat.formula.values import DAY, DAYS, BatchValues, distinct_levels, is_text, quoted_time
from betahat.formula.variables import Constants, Variable, is_number, level_name

_FUNCTIONS: dict[str, np.ufunc] = {
    **{
        name: getattr(np, name)
        for name in (
            *("log", "log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt", "cbrt", "square"),
            *("abs", "sign", "floor", "ceil", "power", "minimum", "maximum"),
            *("sin", "cos", "tan", "sinh", "cosh", "tanh"),
            *("arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"),
            *("asin", "acos", "atan", "asinh", "acosh", "atanh"),
        )
    },
    "I": np.positive,
    "round": np.rint,
    "ceiling": np.ceil,
    "pmin": np.minimum,
    "pmax": np.maximum,
}
_COMPARISONS: dict[str, Callable[..., Any]] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}
_TESTS = {**_COMPARISONS, "&": np.logical_and, "|": np.logical_or}
_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "**": np.power,
    **_TESTS,
}
_STEPS = (np.floor, np.ceil, np.rint, np.sign)
_KEEPING_UNITS = (np.positive, np.abs, np.minimum, np.maximum, np.add, np.subtract)

NUMPY_CONSTANTS = {"np.pi": np.pi, "np.e": np.e}
_CONSTANTS = {**NUMPY_CONSTANTS, "pi": np.pi, "True": 1, "TRUE": 1, "False": 0, "FALSE": 0}


def read_variable(node: Node, columns: Collection[str]) -> Variable:
    """Interpret and check a variable. A name such as True is a constant unless among `columns`."""
    if node.kind == "name":
        return Variable(node, node)
    node = _with_constants(node, columns)
    variable = transform_of(node) or Variable(node, node)
    for operand in variable.operands:
        _check(operand)
    if not columns_in(variable.expression):
        raise BetahatError(f"{node.text[:60]!r} uses no column of the data.")
    return variable


def _with_constants(node: Node, columns: Collection[str]) -> Node:
    if node.kind == "name" and node.value in _CONSTANTS and node.value not in columns:
        return Node("number", float(_CONSTANTS[node.value]), node.text)
    return replace(node, children=tuple(_with_constants(each, columns) for each in node.children))


def _check(node: Node) -> None:
    transform = transform_of(node)
    if transform and transform.kind != "number":
        raise BetahatError(f"{node.text[:60]!r} must be a predictor of its own, not part of one.")
    if node.kind == "call" and not transform:
        _check_call(node)
    if node.kind in ("dot", "series", "keyword") or node.operator == ":":
        raise _not_arithmetic(node)
    for operand in transform.operands if transform else node.children:
        _check(operand)


def _check_call(node: Node) -> None:
    name, function = _function_name(node), _function(node)
    if name == "offset":
        raise BetahatError("There is no offset(). Subtract it from the response: I(y - z) ~ x.")
    if function is None:
        known = [*_FUNCTIONS, *TRANSFORMS]
        raise BetahatError(f"There is no function {node.value[:60]!r}. {suggestion(name, known)}")
    if len(node.children) != function.nin and (node.value, len(node.children)) != ("log", 2):
        raise BetahatError(
            f"{name}() takes {'one value' if function.nin == 1 else 'two values'}, "
            f"not the {len(node.children)} in {node.text[:60]!r}."
        )


def _not_arithmetic(node: Node) -> BetahatError:
    return BetahatError(
        f"{node.text[:60]!r} cannot be used in arithmetic. Use columns, numbers and "
        "functions, with `backticks` around a name that has spaces or signs."
    )


def _function_name(node: Node) -> str:
    return str(node.value).removeprefix("np.").removeprefix("numpy.")


def _function(node: Node) -> Any:
    """Return the NumPy function of a call, or that of a chain's first operator."""
    if node.kind == "call":
        return _FUNCTIONS.get(_function_name(node))
    return _OPERATORS[node.operator] if node.operator else None


def unwrapped(node: Node) -> Node:
    """Return what stands inside brackets and I()."""
    while node.kind == "bracket" or node.is_call("I"):
        node = node.children[0]
    return node


def is_test(node: Node) -> bool:
    """Return whether an expression is true or false, whatever its columns hold."""
    return unwrapped(node).operator in _TESTS


def time_columns(node: Node, units: Mapping[str, str]) -> list[str]:
    """Return the dates and times whose unit an expression keeps, those in days first.

    A sum keeps it. A product does not, since that is how a unit is changed by hand.
    """
    if node.kind == "name":
        return [node.value] if node.value in units else []
    if node.kind in ("bracket", "sign") or _function(node) in _KEEPING_UNITS:
        return _shared_time_columns(node.children, units)
    return []


def _shared_time_columns(nodes: Sequence[Node], units: Mapping[str, str]) -> list[str]:
    names = (name for node in nodes for name in time_columns(node, units))
    return sorted(names, key=lambda name: units[name] != DAYS)


def mixes_units(node: Node, units: Mapping[str, str]) -> bool:
    """Return whether days meet seconds in this operation, which is then done in days."""
    if not (node.operator in _COMPARISONS or _function(node) in _KEEPING_UNITS):
        return False
    in_days = {units[name] == DAYS for name in _shared_time_columns(node.children, units)}
    return len(in_days) == 2


def holds_text(
    nodes: Sequence[Node], dtype_of: Callable[[str], pl.DataType], units: Mapping[str, str]
) -> bool:
    """Return whether any of these is text. Beside a date, a quoted text is a date."""
    return not _shared_time_columns(nodes, units) and any(
        each.kind == "text" or (each.kind == "name" and is_text(dtype_of(each.value)))
        for each in map(unwrapped, nodes)
    )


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
        if node.kind == "text":
            raise _not_arithmetic(node)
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
        inner = unwrapped(node)
        if node.kind == "name" or (inner.kind == "name" and self._holds_text([inner])):
            series = self.values.series(inner.value)
            return series.cast(float) if self.language == 1 and series.dtype.is_float() else series
        x = self._stepwise().numbers(node)
        series = pl.Series(np.where(np.isfinite(x), x, np.nan), nan_to_null=True)
        return series.cast(bool) if is_test(node) else series

    def _stepwise(self) -> "Evaluator":
        """Where a last digit decides, float32 is not widened: its 0.2 is to equal a typed 0.2."""
        return replace(self, keeps_float32=self.language > 1)

    def _chain(self, node: Node) -> Any:
        if node.operator in _COMPARISONS:
            result, *operands = self._stepwise().in_one_unit(node.children)
        elif node.operator in ("+", "-"):
            result, *operands = self.in_one_unit(node.children)
        else:
            result, *operands = map(self.numbers, node.children)
        for operator, operand in zip(node.value, operands, strict=True):
            left, result = result, _OPERATORS[operator](result, operand)
            if operator in _TESTS:  # an undefined value must not compare as false
                result = np.where(np.isnan(left) | np.isnan(operand), np.nan, result)
        return _weakly_typed(result)

    def _call(self, node: Node) -> Any:
        function = _function(node)
        if function in _STEPS:
            result = function(self._stepwise().numbers(node.children[0]))
            return result if self.keeps_float32 else np.asarray(result, np.float64)
        if function in _KEEPING_UNITS:
            return _weakly_typed(function(*self.in_one_unit(node.children)))
        operands = [self.numbers(child) for child in node.children]
        if function is np.log and len(operands) == 2:
            return _weakly_typed(np.log(operands[0]) / np.log(operands[1]))
        return _weakly_typed(function(*operands))

    def in_one_unit(self, nodes: Sequence[Node]) -> list[Any]:
        """Return operands that are added or compared: in days if any is, quoted dates too."""
        units = self.values.units
        times = _shared_time_columns(nodes, units)
        if not times or self.language == 1:
            return [self.numbers(node) for node in nodes]
        unit, operands = units[times[0]], []
        for node in nodes:
            own = time_columns(node, units)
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
        """Compare as levels are matched, so that 2 is '2' and ' a' is 'a'."""
        if left.kind in ("text", "number"):
            left, right = right, left
        if left.kind in ("text", "number"):
            raise _not_arithmetic(right)
        series = self.levels(left)
        if right.kind not in ("text", "number"):
            same = _texts(series) == _texts(self.levels(right))
        elif series.dtype.is_numeric() and not is_number(level_name(right.value)) and len(series):
            raise BetahatError(f"{left.label!r} is not text, so it cannot equal {right.text}.")
        else:
            same = _texts(series) == level_name(right.value).strip()
        return same.cast(float).to_numpy()


def _texts(series: pl.Series) -> pl.Series:
    if not is_text(series.dtype) and not series.null_count():
        codes, names = distinct_levels(series, series.name)
        series = pl.Series(names, dtype=pl.String).gather(codes)
    return series.cast(pl.String).str.strip_chars()


def _weakly_typed(result: Any) -> Any:
    """NumPy lets a Python float, but not its own float64, take the precision of an array."""
    return float(result) if np.ndim(result) == 0 else result
