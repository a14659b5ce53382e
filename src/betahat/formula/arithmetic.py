"""The fixed set of functions and operators, and what can be told of an expression without rows."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from betahat.errors import BetahatError, suggestion
from betahat.formula import habits
from betahat.formula.syntax import Node
from betahat.formula.transforms import TRANSFORMS, columns_in, transform_of, walk
from betahat.formula.values import DAYS, is_text
from betahat.formula.variables import Factor, Variable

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
COMPARISONS: dict[str, Callable[..., Any]] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}
TESTS: dict[str, Callable[..., Any]] = {**COMPARISONS, "&": np.logical_and, "|": np.logical_or}
OPERATORS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "**": np.power,
    **TESTS,
}
IFELSE = ("ifelse", "np.where", "numpy.where")
KEEPING_UNITS = (np.positive, np.abs, np.minimum, np.maximum, np.add, np.subtract)

NUMPY_CONSTANTS = {"np.pi": np.pi, "np.e": np.e}
_TRUTHS = {"True": 1, "TRUE": 1, "False": 0, "FALSE": 0}
_CONSTANTS = {**NUMPY_CONSTANTS, **_TRUTHS, "pi": np.pi}


def read_variable(node: Node, columns: Collection[str]) -> Variable:
    """Interpret and check a variable. A name such as True is a constant unless among `columns`."""
    if node.kind == "name":
        return Variable(node, node)
    node = _with_constants(node, columns)
    variable = transform_of(node) or Variable(node, node)
    _check_variable(variable)
    return Factor(node, node) if variable.kind == "text" else variable


def _with_constants(node: Node, columns: Collection[str]) -> Node:
    if node.kind == "name" and node.value in _CONSTANTS and node.value not in columns:
        return Node("number", float(_CONSTANTS[node.value]), node.text)
    return replace(node, children=tuple(_with_constants(each, columns) for each in node.children))


def _check_variable(variable: Variable) -> None:
    for operand in variable.operands:
        _check(operand)
    if not all(map(columns_in, variable.operands)):
        raise BetahatError(f"{variable.node.text[:60]!r} uses no column of the data.")


def _check(node: Node) -> None:
    transform = transform_of(node)
    if transform and transform.kind in ("basis", "factor"):
        raise BetahatError(f"{node.text[:60]!r} must be a predictor of its own, not part of one.")
    if transform:
        _check_variable(transform)
        return
    if node.kind == "call":
        _check_call(node)
    if node.kind in ("dot", "series", "keyword") or node.operator == ":":
        raise not_arithmetic(node)
    for child in node.children:
        _check(child)


def _check_call(node: Node) -> None:
    name, function, count = _function_name(node), function_of(node), len(node.children)
    if node.is_call(*IFELSE):
        if count != 3:
            raise BetahatError(f"Cannot read {node.text[:60]!r}. Write it as ifelse(x > 0, x, 0).")
    elif node.is_call("is.na"):
        if [child.kind for child in node.children] != ["name"]:
            raise BetahatError(f"Cannot read {node.text[:60]!r}. is.na() takes a column's name.")
    elif function is None:
        advice = habits.for_function(name, node.children[0].text[:60] if count else "x")
        advice = advice or suggestion(name, [*_FUNCTIONS, *TRANSFORMS, "ifelse", "is.na"])
        raise BetahatError(f"There is no function {node.value[:60]!r}. {advice}")
    elif count != function.nin and (node.value, count) != ("log", 2):
        raise BetahatError(
            f"{name}() takes {'one value' if function.nin == 1 else 'two values'}, "
            f"not the {count} in {node.text[:60]!r}."
        )


def not_arithmetic(node: Node) -> BetahatError:
    return BetahatError(
        f"{node.text[:60]!r} cannot be used in arithmetic. Use columns, numbers and "
        "functions, with `backticks` around a name that has spaces or signs."
    )


def _function_name(node: Node) -> str:
    return str(node.value).removeprefix("np.").removeprefix("numpy.")


def function_of(node: Node) -> Any:
    """Return the NumPy function of a call, or that of a chain's first operator."""
    if node.kind == "call":
        return _FUNCTIONS.get(_function_name(node))
    return OPERATORS[node.operator] if node.operator else None


def unwrapped(node: Node) -> Node:
    """Return what stands inside brackets and I()."""
    while node.kind == "bracket" or node.is_call("I"):
        node = node.children[0]
    return node


def is_test(node: Node) -> bool:
    """Return whether an expression is true or false, whatever its columns hold."""
    return all(
        each.operator in TESTS
        or each.is_call("is.na")
        or (each.text in _TRUTHS and each.kind == "number")
        for each in outcomes(node)
    )


def outcomes(node: Node) -> list[Node]:
    """Return what an expression can come to: itself, or each branch of an ifelse()."""
    node = unwrapped(node)
    if node.is_call(*IFELSE):
        return [each for branch in node.children[1:] for each in outcomes(branch)]
    return [node]


def time_columns(nodes: Sequence[Node], units: Mapping[str, str]) -> list[str]:
    """Return the dates and times whose unit these expressions keep, those in days first.

    A sum keeps it. A product does not, since that is how a unit is changed by hand.
    """
    names = []
    for node in nodes:
        if node.kind == "name" and node.value in units:
            names.append(node.value)
        elif node.kind in ("bracket", "sign") or function_of(node) in KEEPING_UNITS:
            names += time_columns(node.children, units)
        elif node.is_call(*IFELSE):
            names += time_columns(node.children[1:], units)
    return sorted(names, key=lambda name: units[name] != DAYS)


def mixes_units(node: Node, units: Mapping[str, str]) -> bool:
    """Return whether days meet seconds in this operation, which is then done in days."""
    if not (node.operator in COMPARISONS or function_of(node) in KEEPING_UNITS):
        return False
    in_days = {units[name] == DAYS for name in time_columns(node.children, units)}
    return len(in_days) == 2


def holds_text(
    nodes: Sequence[Node], dtype_of: Callable[[str], pl.DataType], units: Mapping[str, str]
) -> bool:
    """Return whether any of these is text. Beside a date, a quoted text is a date."""
    if time_columns(nodes, units):
        return False
    return any(
        is_text(dtype_of(each.value)) if each.kind == "name" else makes_text(each)
        for node in nodes
        for each in outcomes(node)
    )


def compared_with_text(*nodes: Node) -> set[str]:
    """Return the columns that are tested for equality with a quoted text."""
    return {
        child.value
        for expression in nodes
        for node in walk(expression)
        if node.operator in ("==", "!=") and any(each.kind == "text" for each in node.children)
        for child in node.children
        if child.kind == "name"
    }


def makes_text(node: Node) -> bool:
    return (transform_of(node) or node).kind == "text"
