"""Read hypotheses such as "TV = Radio" as linear restrictions on the coefficients.

One that is not linear is replaced by its tangent at the estimates: that is the delta method.
"""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from betahat.array_types import Floats
from betahat.errors import BetahatError, listing, suggestion
from betahat.formula.spelling import Spellings, split_outside_names
from betahat.formula.syntax import Node, parse_expression

_FUNCTIONS = ("exp", "expm1", "log", "log1p", "log2", "log10", "sqrt", "abs", "tanh", "arctan")


class Restrictions(NamedTuple):
    """The hypotheses rows·b = values, or g(b) = values where a row is the gradient of g."""

    labels: list[str]
    rows: Floats
    values: Floats
    nonlinear: dict[int, float]  # g at the estimates, by the hypothesis's position


class _NotLinearError(Exception):
    pass


def read_hypotheses(
    hypotheses: str | Sequence[str],
    terms: Sequence[str],
    whole_terms: Mapping[str, Sequence[str]],
    estimates: Floats,
) -> Restrictions:
    """Commas separate hypotheses, a = b = 0 is two of them, and a bare sum is compared with 0.

    `whole_terms` gives the coefficients of each term such as C(year), to be tested against 0.
    """
    texts = [hypotheses] if isinstance(hypotheses, str) else hypotheses
    if not isinstance(texts, list | tuple) or not all(isinstance(each, str) for each in texts):
        raise BetahatError("A hypothesis is a text such as 'a = b', or a list of them.")
    forms: list[Floats] = []
    labels, nonlinear = [], {}
    text = Spellings(terms).respelt(_with_terms_expanded(",".join(texts), whole_terms))
    for statement in split_outside_names(_with_placeholders(text, terms), {",", ";"}):
        if statement in (",", ";"):
            continue
        sides = re.split("==?", statement)
        for left, right in zip(sides, sides[1:] or ["0"], strict=False):
            label = _without_placeholders(f"{left.strip()} = {right.strip()}", terms)
            nodes = _parsed(left, label, terms), _parsed(right, label, terms)
            try:
                with np.errstate(all="ignore"):
                    form = _form(nodes[0], terms) - _form(nodes[1], terms)
            except _NotLinearError:
                form, nonlinear[len(forms)] = _tangent(*nodes, label, terms, estimates)
            if not form[:-1].any() or not np.isfinite(form).all():
                raise BetahatError(f"The hypothesis {label!r} says nothing about a coefficient.")
            labels.append(label)
            forms.append(form)
    matrix = np.array(forms)
    return Restrictions(labels, matrix[:, :-1], 0.0 - matrix[:, -1], nonlinear)


def _with_terms_expanded(text: str, whole_terms: Mapping[str, Sequence[str]]) -> str:
    labels, pieces = Spellings(list(whole_terms)), []
    for piece in split_outside_names(text, {",", ";"}):
        found = labels.find(re.sub(r"==?\s*0\s*$", "", piece).strip())
        pieces.append(piece if found is None else ",".join(whole_terms[labels.names[found]]))
    return "".join(pieces)


def _with_placeholders(text: str, terms: Sequence[str]) -> str:
    """Replace each term, longest first and however it is spaced, since names hold signs too."""
    squeezed = "".join(text.split())
    present = [
        j for j, term in enumerate(terms) if term.strip() and "".join(term.split()) in squeezed
    ]
    present.sort(key=lambda j: -len(terms[j]))
    spellings = [r"\s*".join(map(re.escape, re.findall(r"\w+|\S", terms[j]))) for j in present]
    pattern = "|".join(rf"(`{each}`|(?<![\w.]){each}(?![\w.\[]))" for each in spellings)
    if not pattern:
        return text
    return re.sub(pattern, lambda match: f"`#{present[(match.lastindex or 1) - 1]}`", text)


def _parsed(side: str, label: str, terms: Sequence[str]) -> Node:
    try:
        node = parse_expression(side)
    except BetahatError:
        stranger = re.sub(r"`#\d+`", "", side).strip(" +-")
        raise BetahatError(
            f"Cannot read the hypothesis {label[:80]!r}. Name terms as table() does. "
            f"{suggestion(stranger, terms)}"
        ) from None
    _check_names(node, label, terms)
    return node


def _check_names(node: Node, label: str, terms: Sequence[str]) -> None:
    """Refuse what is neither a term nor arithmetic. I(x**2) and a:b can only be meant as terms."""
    if node.kind == "name":
        is_known = bool(re.fullmatch(r"#\d+", node.value)) and _position(node) < len(terms)
    elif node.kind == "call":
        is_known = node.value in _FUNCTIONS and len(node.children) == 1
    elif node.operator in ("<", "<=", ">", ">=", "!=", "&", "|"):
        raise BetahatError(
            f"The hypothesis {label[:80]!r} is not an equation. Write it as in '2*a - b = 1'."
        )
    else:
        is_known = node.kind in ("number", "bracket", "sign", "chain") and node.operator != ":"
    if not is_known:
        name = _without_placeholders(node.label, terms)
        raise BetahatError(f"The fit has no term {name[:60]!r}. {suggestion(name, terms)}")
    for child in node.children:
        _check_names(child, label, terms)


def _without_placeholders(text: str, terms: Sequence[str]) -> str:
    def name(match: re.Match[str]) -> str:
        return terms[int(match[1])] if int(match[1]) < len(terms) else match[0]

    return re.sub(r"`#(\d+)`", name, text)


def _position(placeholder: Node) -> int:
    return int(placeholder.value[1:])


def _form(node: Node, terms: Sequence[str]) -> Floats:
    """Return the multiplier of each term, and then the constant."""
    form = np.zeros(len(terms) + 1)
    if node.kind == "number":
        form[-1] = node.value
    elif node.kind == "name":
        form[_position(node)] = 1.0
    elif node.kind in ("bracket", "sign"):
        form = _form(node.children[0], terms) * (-1.0 if node.value == "-" else 1.0)
    elif node.kind == "chain":
        form, *others = (_form(child, terms) for child in node.children)
        for operator, other in zip(node.value, others, strict=True):
            form = _combined(form, operator, other)
    else:
        argument = _form(node.children[0], terms)
        if argument[:-1].any():
            raise _NotLinearError
        form[-1] = getattr(np, node.value)(argument[-1])
    return form


def _combined(left: Floats, operator: str, right: Floats) -> Floats:
    left_is_constant, right_is_constant = not left[:-1].any(), not right[:-1].any()
    if operator in ("+", "-"):
        return left + right if operator == "+" else left - right
    if operator in ("*", "/") and right_is_constant:
        return left * float(right[-1] if operator == "*" else 1 / right[-1])
    if operator == "*" and left_is_constant:
        return float(left[-1]) * right
    if left_is_constant and right_is_constant:
        return np.append(left[:-1], left[-1] ** right[-1])
    raise _NotLinearError


def _tangent(
    left: Node, right: Node, label: str, terms: Sequence[str], estimates: Floats
) -> tuple[Floats, float]:
    """Move the terms to the left, as g(b) = c. Return g's gradient and −c, and g's value."""
    import polars as pl

    from betahat.formula.derivatives import Differentiator
    from betahat.formula.evaluation import Evaluator
    from betahat.formula.transforms import columns_in
    from betahat.formula.values import BatchValues

    if not columns_in(left):
        left, right = right, left
    if columns_in(right):
        left, right = parse_expression(f"({left.text}) - ({right.text})"), parse_expression("0")
    used = {name: int(name[1:]) for name in columns_in(left)}
    if aliased := [terms[j] for j in used.values() if np.isnan(estimates[j])]:
        raise aliased_in_hypothesis(aliased)
    frame = pl.DataFrame({name: estimates[[j]] for name, j in used.items()})
    evaluator = Evaluator(BatchValues(frame, 0, {}), learnt={}, zones={}, language=2)
    form = np.zeros(len(terms) + 1)
    with np.errstate(all="ignore"):
        value, form[-1] = evaluator.numbers(left).item(), -evaluator.numbers(right)
        for name, j in used.items():
            form[j] = np.asarray(Differentiator(evaluator, name).derivative(left)).item()
    if not (np.isfinite(value) and np.isfinite(form).all()):
        at = ", ".join(f"{terms[j]} = {estimates[j]:.4g}" for j in used.values())
        raise BetahatError(f"The hypothesis {label[:80]!r} is undefined at the estimates, {at}.")
    return form, value


def aliased_in_hypothesis(terms: Sequence[str]) -> BetahatError:
    return BetahatError(
        f"The hypothesis involves {listing(terms)}, which is aliased and has no estimate. "
        "Test the other terms."
    )
