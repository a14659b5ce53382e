"""Compute an expression from a table's columns, in float64 and from a fixed set of functions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from betahat.errors import BetahatError, suggestion
from betahat.formula.syntax import Node

_FUNCTIONS: dict[str, Callable[..., Any]] = {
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
_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "**": np.power,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "&": np.logical_and,
    "|": np.logical_or,
}
LEARNT = ("scale", "center")  # their constants come from the training data
WHOLE_TERMS = ("C", "factor", "as.factor", "relevel", "poly")
CONSTANTS = {"np.pi": np.pi, "np.e": np.e}


class Values(Protocol):
    """The columns of some rows."""

    def numbers(self, name: str) -> Any: ...

    def equals_text(self, name: str, text: str) -> Any: ...


def check(node: Node) -> None:
    """Refuse an expression that `evaluate` cannot compute."""
    if _text_comparison(node):
        return
    if node.kind == "call":
        _check_call(node)
    elif node.kind not in ("name", "number", "bracket", "sign", "chain") or (
        node.kind == "chain" and node.value[0] == ":"
    ):
        raise BetahatError(
            f"{node.text[:60]!r} cannot be used in arithmetic. Use columns, numbers and "
            "functions, with `backticks` around a name that has spaces or signs."
        )
    for child in node.children:
        check(child)


def columns_in(node: Node) -> list[str]:
    return [name for name in node.columns() if name not in CONSTANTS]


def evaluate(node: Node, values: Values, learnt: Mapping[str, Sequence[float]]) -> Any:
    """Return the expression for each row. `learnt` holds the mean and SD of each scale()."""
    if node.kind == "name":
        return CONSTANTS.get(node.value) or values.numbers(node.value)
    if node.kind == "number":
        return node.value
    if compared := _text_comparison(node):
        same = values.equals_text(*compared)
        return same if node.value[0] == "==" else 1.0 - same
    first, *rest = (evaluate(child, values, learnt) for child in node.children)
    if node.kind == "sign":
        return -first if node.value == "-" else first
    if node.kind == "chain":
        for operator, operand in zip(node.value, rest, strict=True):
            result = _OPERATORS[operator](first, operand)
            if result.dtype == bool:  # an undefined value must not compare as false
                result = np.where(np.isnan(first) | np.isnan(operand), np.nan, result)
            first = result
        return first
    if node.kind == "bracket":
        return first
    if node.value in LEARNT:
        mean, sd = learnt[node.text]
        return (first - mean) / sd
    if _function_name(node) == "log" and rest:
        return np.log(first) / np.log(rest[0])
    return _FUNCTIONS[_function_name(node)](first, *rest)


def _text_comparison(node: Node) -> tuple[str, str] | None:
    if node.kind == "chain" and node.value[0] in ("==", "!="):
        by_kind = {child.kind: child.value for child in node.children}
        if by_kind.keys() == {"name", "text"}:
            return by_kind["name"], by_kind["text"]
    return None


def _function_name(node: Node) -> str:
    return str(node.value).removeprefix("np.").removeprefix("numpy.")


def _check_call(node: Node) -> None:
    name = _function_name(node)
    if node.value in WHOLE_TERMS:
        raise BetahatError(f"{node.text[:60]!r} must be a predictor of its own, not part of one.")
    if name == "offset":
        raise BetahatError("There is no offset(). Subtract it from the response: I(y - z) ~ x.")
    if name not in _FUNCTIONS and node.value not in LEARNT:
        known = [*_FUNCTIONS, *LEARNT, *WHOLE_TERMS]
        raise BetahatError(f"There is no function {node.value[:60]!r}. {suggestion(name, known)}")
    expected = getattr(_FUNCTIONS.get(name), "nin", 1)
    if len(node.children) != expected and (node.value, len(node.children)) != ("log", 2):
        raise BetahatError(
            f"{name}() takes {'one value' if expected == 1 else 'two values'}, "
            f"not the {len(node.children)} in {node.text[:60]!r}."
        )
