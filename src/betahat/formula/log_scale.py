"""A logged response, and the way back from its logarithm."""

import math
from typing import NamedTuple

import numpy as np

from betahat.array_types import Floats
from betahat.formula.arithmetic import function_of, unwrapped
from betahat.formula.syntax import Node

_BASES = {np.log: math.e, np.log1p: math.e, np.log2: 2.0, np.log10: 10.0}


class LogScale(NamedTuple):
    """A response that is the logarithm of `original` + `shift`."""

    original: Node
    base: float
    shift: float

    def power(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(values) if self.base == math.e else np.power(self.base, values)

    def back(self, values: Floats, factor: float = 1.0) -> Floats:
        return self.power(values) * factor - self.shift


def log_scale(response: Node) -> LogScale | None:
    """Recognise log(y), log2(y), log10(y), log(y, base), log1p(y) and log(y + constant)."""
    call = unwrapped(response)
    function = function_of(call) if call.kind == "call" else None
    if function not in _BASES:
        return None
    inner, *given_base = map(unwrapped, call.children)
    base, shift = _BASES[function], 1.0 if function is np.log1p else 0.0
    if given_base:
        if given_base[0].kind != "number":
            return None
        base = given_base[0].value
    if inner.operator in ("+", "-") and len(inner.children) == 2:
        left, right = inner.children
        if right.kind == "number":
            inner, shift = left, shift + (right.value if inner.operator == "+" else -right.value)
        elif left.kind == "number" and inner.operator == "+":
            inner, shift = right, shift + left.value
    return LogScale(inner, base, shift)
