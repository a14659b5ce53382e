"""What a term multiplies: a number, a polynomial basis or a factor."""

import math
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace

from betahat import limits
from betahat.errors import BetahatError
from betahat.formula import arithmetic
from betahat.formula.syntax import Node

_TRUTH = {"True": True, "TRUE": True, "T": True, "False": False, "FALSE": False, "F": False}


@dataclass(frozen=True)
class Variable:
    node: Node  # as written
    expression: Node  # what is computed from the columns
    kind: str = "number"  # or "factor", "poly" (orthogonal) or "powers" (raw)
    degree: int = 1
    levels: tuple[str, ...] = ()  # those seen in training, in order
    declared: tuple[str, ...] = ()  # the order that the column's type or `levels=` gives
    reference: str | None = None

    @property
    def label(self) -> str:
        return self.node.label

    def with_levels(self, levels: Iterable[str], declared: tuple[str, ...]) -> "Variable":
        """Order the levels as declared, or else by value if all are numbers, or else as text."""
        present = set(levels)
        if len(present) > limits.FACTOR_LEVELS:
            raise too_many_levels(self.label)
        if present <= set(declared):
            ordered = [level for level in declared if level in present]
        else:
            ordered, declared = sorted(present), ()
            if all(map(is_number, ordered)):
                ordered.sort(key=float)
        return replace(self, kind="factor", levels=tuple(ordered), declared=declared)

    def twin_levels(self) -> tuple[str, str] | None:
        """Return two levels that differ only in letter case or width, spaces or a final point."""
        spellings: dict[str, str] = {}
        for level in self.levels:
            plain = unicodedata.normalize("NFKC", level).strip().removesuffix(".").casefold()
            if (twin := spellings.setdefault(plain, level)) != level:
                return twin, level
        return None

    @property
    def baseline(self) -> str:
        return self.levels[0] if self.reference is None else self.reference


def too_many_levels(label: str) -> BetahatError:
    return BetahatError(
        f"{label!r} has more than the limit of {limits.FACTOR_LEVELS:,} levels. "
        "Leave it out, or group its rare levels."
    )


def is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text)) and "_" not in text
    except ValueError:
        return False


def level_name(value: object) -> str:
    """Name a level so that 2 and 2.0 are one, whichever type a file or frame gave them."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e18:
        return str(int(value))
    return str(value)


def read_variable(node: Node) -> Variable:
    """Interpret a variable's text. A bare column is a number until its type says otherwise."""
    if node.kind == "call" and node.value == "poly":
        variable = _polynomial(node)
    elif node.kind == "call" and node.value in arithmetic.WHOLE_TERMS:
        variable = _factor(node)
    else:
        variable = Variable(node, node)
    arithmetic.check(variable.expression)
    if not arithmetic.columns_in(variable.expression):
        raise BetahatError(f"{node.text[:60]!r} uses no column of the data.")
    return variable


def _arguments(node: Node, names: list[str], usage: str) -> dict[str, Node]:
    """Match a call's arguments, by position or keyword, to `names`; the first is required."""
    found: dict[str, Node] = {}
    for position, child in enumerate(node.children):
        by_keyword = child.kind == "keyword"
        name = child.value if by_keyword else names[min(position, len(names) - 1)]
        name = "ref" if name in ("reference", "base", "contrasts") else name
        if name not in names or name in found:
            raise _misused(node, usage)
        found[name] = child.children[0] if by_keyword else child
    if names[0] not in found:
        raise _misused(node, usage)
    return found


def _misused(node: Node, usage: str) -> BetahatError:
    return BetahatError(f"Cannot read {node.text[:60]!r}. Write it as {usage}.")


def _polynomial(node: Node) -> Variable:
    usage = f"poly(x, 3) or poly(x, 3, raw=True), with a degree from 1 to {limits.POLY_DEGREE}"
    given = _arguments(node, ["x", "degree", "raw"], usage)
    degree = given["degree"].value if "degree" in given else 1
    raw = _TRUTH.get(given["raw"].text) if "raw" in given else False
    if degree not in range(1, limits.POLY_DEGREE + 1) or raw is None:
        raise _misused(node, usage)
    return Variable(node, given["x"], "powers" if raw else "poly", int(degree))


def _factor(node: Node) -> Variable:
    usage = "C(x), C(x, ref='level') or C(x, levels=['a', 'b']); contrasts are treatment contrasts"
    given = _arguments(node, ["x", "ref", "levels"], usage)
    inner = given["x"]
    nested = inner.kind == "call" and inner.value in arithmetic.WHOLE_TERMS[:-1]
    variable = replace(_factor(inner), node=node) if nested else Variable(node, inner, "factor")
    reference = given.get("ref")
    if reference and reference.kind == "call" and reference.value.lower().endswith("treatment"):
        reference = _arguments(reference, ["ref"], usage)["ref"] if reference.children else None
    if reference and reference.text not in ("Treatment", "contr.treatment"):
        variable = replace(variable, reference=_literal(reference, node, usage))
    if "levels" in given:
        levels = given["levels"]
        if levels.kind != "series" and (levels.kind, levels.value) != ("call", "c"):
            raise _misused(node, usage)
        declared = dict.fromkeys(_literal(each, node, usage) for each in levels.children)
        variable = replace(variable, declared=tuple(declared))
    return variable


def _literal(literal: Node, node: Node, usage: str) -> str:
    if literal.kind in ("text", "number"):
        return level_name(literal.value)
    if literal.kind == "sign" and is_number(literal.text):
        return level_name(float(literal.text))
    if literal.text in _TRUTH:
        return str(_TRUTH[literal.text])
    raise _misused(node, usage)
