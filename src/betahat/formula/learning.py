"""Make a coding from a formula and a table, and refuse factors that look like mistakes."""

import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from betahat.errors import BetahatError, suggestion
from betahat.formula import arithmetic
from betahat.formula.coding import FormulaCoding
from betahat.formula.matrix import computed
from betahat.formula.polynomials import GaussRule
from betahat.formula.syntax import Node, column, parse_formula
from betahat.formula.terms import Expansion
from betahat.formula.values import BatchValues, is_text, unit_of
from betahat.formula.variables import Variable, is_number, read_variable

_UNNAMED = ("", "Unnamed: 0")  # the second is pandas' name for the first


def row_label_columns(names: Sequence[str]) -> list[str]:
    """Return the unnamed first column, and before it a pandas index."""
    return list(itertools.takewhile(_UNNAMED.__contains__, names))


def check_columns(wanted: Collection[str], names: Sequence[str]) -> None:
    known = set(names)
    for name in wanted:
        if name not in known:
            hint = suggestion(name, [each for each in names if each])
            odd = [each for each in names if name in each and column(each).text != each]
            if odd:
                hint = f"If you mean {odd[0]!r}, write it in backticks: {column(odd[0]).text}."
            raise BetahatError(f"The data has no column {name[:60]!r}. {hint}")


def read_formula(
    formula: str, names: Sequence[str], reserved: Collection[str], intercept: bool
) -> FormulaCoding:
    """Return the coding before any row is read. '.' leaves out the `reserved` columns."""
    response, predictors = parse_formula(formula)
    if response.kind == "chain" and response.value[0] == "+":
        raise BetahatError(f"There can be only one response. For a sum, write I({response.text}).")
    if read_variable(response).kind != "number":
        raise BetahatError(f"The response {response.text!r} must be one column of numbers.")
    taken = {*arithmetic.columns_in(response), *reserved, *row_label_columns(names)}
    expansion = Expansion(predictors, [name for name in names if name not in taken])
    variables = {text: read_variable(node) for text, node in expansion.nodes.items()}
    expressions = [response, *(variable.expression for variable in variables.values())]
    check_columns([name for each in expressions for name in arithmetic.columns_in(each)], names)
    used = {text: variables[text] for term in expansion.terms for text in term}
    if (response.text,) in expansion.terms:
        raise BetahatError(f"{response.label!r} is on both sides of the formula. Remove one.")
    intercept = intercept and expansion.intercept
    swept = frozenset(used.keys() - expansion.named)
    return FormulaCoding(formula, response, tuple(expansion.terms), used, intercept, swept=swept)


def with_column_types(coding: FormulaCoding, schema: pl.Schema) -> FormulaCoding:
    """Make factors of the bare text columns, and choose the units of dates and times."""
    bare = {
        text: schema[x.node.value] for text, x in coding.variables.items() if x.node.kind == "name"
    }
    flags = {text for text, dtype in bare.items() if dtype == pl.Boolean}
    both_levels = flags and flags & _lacking_baseline(coding)
    factors = {
        text: replace(coding.variables[text], kind="factor")
        for text, dtype in bare.items()
        if is_text(dtype) or text in both_levels
    }
    coding = replace(coding, variables={**coding.variables, **factors}) if factors else coding
    units = {
        name: unit
        for name in (*coding.inputs, *arithmetic.columns_in(coding.response))
        if (unit := unit_of(schema[name])) and name not in coding.label_columns
    }
    return replace(coding, units=units) if units else coding


def _lacking_baseline(coding: FormulaCoding) -> set[str]:
    """Return the variables that, as 0 and 1, would leave their false rows without a term."""
    present = {frozenset(term) for term in coding.terms}
    present |= {frozenset()} if coding.intercept else set()
    return {text for term in present for text in term if term - {text} not in present}


def with_constants(coding: FormulaCoding, reduce: Callable[[Any, Any], Any]) -> FormulaCoding:
    """Learn scale(), center() and poly() as R does, from each one's own non-missing values.

    `reduce` makes a pass over the batches. It takes one for each depth of nesting.
    """
    wanted = _to_learn(coding)
    while wanted:
        ready = {
            text: (node, expression, degree)
            for text, (node, expression, degree) in wanted.items()
            if not any(inner.text in wanted for inner in expression.walk())
        }
        rules = reduce(
            _summariser(coding, ready), lambda a, b: [x + y for x, y in zip(a, b, strict=True)]
        )
        learnt = {
            text: _constants(wanted.pop(text)[0], rule)
            for text, rule in zip(ready, rules, strict=True)
        }
        coding = replace(coding, learnt={**coding.learnt, **learnt})
    return coding


def constants_needed(coding: FormulaCoding) -> dict[str, int]:
    """Return how many constants each learnt function needs."""
    return {
        text: 2 + 2 * degree * (node.value == "poly")
        for text, (node, _, degree) in _to_learn(coding).items()
    }


def _to_learn(coding: FormulaCoding) -> dict[str, tuple[Node, Node, int]]:
    wanted = {}
    for variable in (Variable(coding.response, coding.response), *coding.variables.values()):
        for node in variable.expression.walk():
            if node.kind == "call" and node.value in arithmetic.LEARNT:
                wanted[node.text] = node, node.children[0], 1
        if variable.kind == "poly":
            wanted[variable.node.text] = variable.node, variable.expression, variable.degree
    return wanted


def _summariser(coding: FormulaCoding, ready: dict[str, tuple[Node, Node, int]]) -> Any:
    def summarise(frame: pl.DataFrame, start: int) -> list[GaussRule]:
        values = BatchValues(frame, start, coding.units)
        return [
            GaussRule.of(computed(expression, values, coding, strict=False), degree)
            for _, expression, degree in ready.values()
        ]

    return summarise


def _constants(node: Node, rule: GaussRule) -> tuple[float, ...]:
    centres, spreads = rule.recurrence() if rule.count else ([0.0], [])
    if node.value == "center":
        return rule.origin + centres[0], 1.0
    if len(spreads) < rule.degree:
        raise BetahatError(
            f"{node.text[:60]} needs at least {rule.degree + 1} distinct values, but there are "
            f"{len(centres) if rule.count else 0}. Lower the degree or leave it out."
        )
    if node.value == "scale":
        return rule.origin + centres[0], spreads[0] * (rule.count / (rule.count - 1)) ** 0.5
    steps = (value for pair in zip(centres, spreads, strict=False) for value in pair)
    return float(rule.count), rule.origin, *steps


def check_factors(coding: FormulaCoding, rows: int) -> None:
    """Refuse a bare text column that is really numbers, an identifier or carelessly typed."""
    for text, factor in coding.factors.items():
        if factor.node.kind != "name":
            continue
        name, levels = factor.label, factor.levels
        keep = f"or write C({text}) to keep its levels as they are."
        if text in coding.swept and len(levels) > (rows / 2 if rows >= 20 else max(rows - 1, 3)):
            raise BetahatError(
                f"Column {name!r} looks like an identifier: it has {len(levels):,} different "
                f"values in {rows:,} rows. Leave it out with '. - {text}', {keep}"
            )
        if factor.declared:
            continue
        words = [level for level in levels if not is_number(level)]
        if 2 * len(words) < len(levels):
            cause = f"the text {words[0][:40]!r} among numbers" if words else "numbers as text"
            raise BetahatError(f"Column {name!r} holds {cause}. Convert it to numbers, {keep}")
        if twins := factor.twin_levels():
            raise BetahatError(
                f"Column {name!r} has the levels {twins[0][:40]!r} and {twins[1][:40]!r}, which "
                f"differ only in letter case, spaces or the like. Spell them alike, {keep}"
            )
