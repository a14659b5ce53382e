"""Differentiate an expression by one column of the data, exactly, by the chain rule."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.formula.arithmetic import IFELSE, TESTS, function_of, makes_text, time_columns
from betahat.formula.evaluation import Evaluator
from betahat.formula.syntax import Node
from betahat.formula.transforms import operands_of, transform_of
from betahat.formula.values import DAY, DAYS

# The functions of one value that are not here, such as floor, are steps.
_DERIVATIVES: dict[np.ufunc, Callable[[Any], Any]] = {
    np.positive: np.ones_like,
    np.abs: np.sign,
    np.square: lambda x: 2 * x,
    np.sqrt: lambda x: 0.5 / np.sqrt(x),
    np.cbrt: lambda x: 1 / (3 * np.cbrt(x) ** 2),
    np.log: lambda x: 1 / x,
    np.log2: lambda x: 1 / (x * math.log(2)),
    np.log10: lambda x: 1 / (x * math.log(10)),
    np.log1p: lambda x: 1 / (1 + x),
    np.exp: np.exp,
    np.expm1: np.exp,
    np.exp2: lambda x: np.exp2(x) * math.log(2),
    np.sin: np.cos,
    np.cos: lambda x: -np.sin(x),
    np.tan: lambda x: 1 / np.cos(x) ** 2,
    np.sinh: np.cosh,
    np.cosh: np.sinh,
    np.tanh: lambda x: 1 / np.cosh(x) ** 2,
    np.arcsin: lambda x: 1 / np.sqrt((1 - x) * (1 + x)),
    np.arccos: lambda x: -1 / np.sqrt((1 - x) * (1 + x)),
    np.arctan: lambda x: 1 / (1 + x * x),
    np.arcsinh: lambda x: 1 / np.hypot(x, 1),
    np.arccosh: lambda x: 1 / np.sqrt((x - 1) * (x + 1)),
    np.arctanh: lambda x: 1 / ((1 - x) * (1 + x)),
}


def varies_smoothly(node: Node, name: str) -> bool:
    """Return whether an expression depends on a column otherwise than by steps."""
    if node.kind == "name":
        return bool(node.value == name)
    if node.operator in TESTS or node.is_call("is.na") or makes_text(node):
        return False
    function = function_of(node)
    if function is not None and function.nin == 1 and function not in _DERIVATIVES:
        return False
    operands = node.children[1:] if node.is_call(*IFELSE) else operands_of(node)
    return any(varies_smoothly(each, name) for each in operands)


@dataclass(frozen=True)
class Differentiator:
    """Finds derivatives by the column `name`. At a kink it takes the mean of both sides."""

    evaluator: Evaluator
    name: str

    def derivative(self, node: Node) -> Any:
        if not varies_smoothly(node, self.name):
            return 0.0
        if node.kind == "name":
            return 1.0
        if transform := transform_of(node):
            constants = self.evaluator.learnt.get(node.text, ())
            outer = transform.derivative(self._value(transform.expression), constants)
            return outer * self.derivative(transform.expression)
        if node.operator in ("+", "-"):
            total, *others = self._in_one_unit(node.children)
            for operator, other in zip(node.value, others, strict=True):
                total = total + other if operator == "+" else total - other
            return total
        if node.operator in ("*", "/"):
            return self._of_product(node)
        if node.operator or function_of(node) is np.power:
            return self._of_power(*node.children)
        if node.kind == "call":
            return self._of_call(node)
        inside = self.derivative(node.children[0])
        return -inside if node.value == "-" else inside

    def _value(self, node: Node) -> Any:
        return np.asarray(self.evaluator.numbers(node), np.float64)

    def _of_product(self, node: Node) -> Any:
        first, *others = node.children
        u, du = self._value(first), self.derivative(first)
        for operator, other in zip(node.value, others, strict=True):
            v, dv = self._value(other), self.derivative(other)
            if operator == "*":
                u, du = u * v, du * v + u * dv
            else:
                u, du = u / v, (du - u / v * dv) / v
        return du

    def _of_power(self, base: Node, exponent: Node) -> Any:
        u, v, total = self._value(base), self._value(exponent), 0.0
        if varies_smoothly(base, self.name):
            total = v * u ** (v - 1) * self.derivative(base)
        if varies_smoothly(exponent, self.name):
            total = total + u**v * np.log(u) * self.derivative(exponent)
        return total

    def _of_call(self, node: Node) -> Any:
        function, first = function_of(node), node.children[0]
        if node.is_call(*IFELSE):
            test = self._value(first)
            chosen = np.where(test, *self._in_one_unit(node.children[1:]))
            return np.where(np.isnan(test), np.nan, chosen)
        if len(node.children) == 1:
            return _DERIVATIVES[function](self._value(first)) * self.derivative(first)
        u, v = map(np.asarray, self.evaluator.in_one_unit(node.children))
        du, dv = self._in_one_unit(node.children)
        if function is np.log:  # to the base v
            return (du / u - dv / v * np.log(u) / np.log(v)) / np.log(v)
        return np.where(u == v, (du + dv) / 2, np.where(function(u, v) == u, du, dv))

    def _in_one_unit(self, nodes: Sequence[Node]) -> list[Any]:
        """Return the derivatives of what `Evaluator.in_one_unit` gives."""
        units, derivatives = self.evaluator.values.units, []
        all_units = {units[name] for name in time_columns(nodes, units)}
        in_days = DAYS in all_units and self.evaluator.language > 1
        for node in nodes:
            own = time_columns([node], units)
            is_converted = in_days and own and units[own[0]] != DAYS
            derivatives.append(self.derivative(node) / (DAY if is_converted else 1))
        return derivatives
