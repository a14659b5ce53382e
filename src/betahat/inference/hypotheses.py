"""Read hypotheses such as "TV = Radio" as linear restrictions on the coefficients."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from betahat.array_types import Floats
from betahat.errors import BetahatError, suggestion
from betahat.formula.spelling import Spellings, split_outside_names
from betahat.formula.syntax import Node, parse_expression


class Restrictions(NamedTuple):
    """The hypotheses rows·b = values."""

    labels: list[str]
    rows: Floats
    values: Floats


def read_hypotheses(
    hypotheses: str | Sequence[str], terms: Sequence[str], whole_terms: Mapping[str, Sequence[str]]
) -> Restrictions:
    """Commas separate hypotheses, a = b = 0 is two of them, and a bare sum is compared with 0.

    `whole_terms` gives the coefficients of each term such as C(year), to be tested against 0.
    """
    texts = [hypotheses] if isinstance(hypotheses, str) else hypotheses
    if not isinstance(texts, list | tuple) or not all(isinstance(each, str) for each in texts):
        raise BetahatError("A hypothesis is a text such as 'a = b', or a list of them.")
    labels, forms = [], []
    text = Spellings(terms).respelt(_with_terms_expanded(",".join(texts), whole_terms))
    for statement in re.split("[,;]", _with_placeholders(text, terms)):
        sides = re.split("==?", statement)
        for left, right in zip(sides, sides[1:] or ["0"], strict=False):
            label = re.sub(
                r"`#(\d+)`", lambda m: terms[int(m[1])], f"{left.strip()} = {right.strip()}"
            )
            form = _linear(left, label, terms) - _linear(right, label, terms)
            if not form[:-1].any() or not np.isfinite(form).all():
                raise BetahatError(f"The hypothesis {label!r} says nothing about a coefficient.")
            labels.append(label)
            forms.append(form)
    matrix = np.array(forms)
    return Restrictions(labels, matrix[:, :-1], 0.0 - matrix[:, -1])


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


def _linear(side: str, label: str, terms: Sequence[str]) -> Floats:
    """Return the multiplier of each term, and then the constant."""
    try:
        node = parse_expression(side)
    except BetahatError:
        stranger = re.sub(r"`#\d+`", "", side).strip(" +-")
        raise BetahatError(
            f"Cannot read the hypothesis {label[:80]!r}. Name terms as table() does. "
            f"{suggestion(stranger, terms)}"
        ) from None
    with np.errstate(all="ignore"):
        return _form(node, label, terms)


def _form(node: Node, label: str, terms: Sequence[str]) -> Floats:
    form = np.zeros(len(terms) + 1)
    if node.kind == "number":
        form[-1] = node.value
    elif (
        node.kind == "name"
        and re.fullmatch(r"#\d+", node.value)
        and int(node.value[1:]) < len(terms)
    ):
        form[int(node.value[1:])] = 1.0
    elif node.kind in ("bracket", "sign"):
        form = _form(node.children[0], label, terms) * (-1.0 if node.value == "-" else 1.0)
    elif node.kind == "chain":
        form, *others = (_form(child, label, terms) for child in node.children)
        for operator, other in zip(node.value, others, strict=True):
            form = _combined(form, operator, other, label)
    else:
        raise BetahatError(
            f"The fit has no term {node.label[:60]!r}. {suggestion(node.label, terms)}"
        )
    return form


def _combined(left: Floats, operator: str, right: Floats, label: str) -> Floats:
    if operator in ("+", "-"):
        return left + right if operator == "+" else left - right
    if operator in ("*", "/") and not right[:-1].any():
        return left * float(right[-1] if operator == "*" else 1 / right[-1])
    if operator == "*" and not left[:-1].any():
        return float(left[-1]) * right
    raise BetahatError(
        f"The hypothesis {label[:80]!r} is not a linear equation in the fit's terms. "
        "Use sums of terms times numbers, as in '2*a - b = 1'."
    )
