"""What a model file says of the rows: how they are coded, and how many there were."""

from dataclasses import asdict, replace
from typing import Any

from betahat import limits
from betahat.estimation.rows import TrainingRows
from betahat.formula.design import Coding, PlainCoding
from betahat.saving.record import Record, require
from betahat.sources.block import Tally


def write_rows(rows: TrainingRows) -> dict[str, Any]:
    return {
        "coding": _write_coding(rows.coding),
        "rows": asdict(rows.tally) | {"weighted": rows.weighted},
    }


def read_rows(record: Record) -> TrainingRows:
    counts = record.part("rows")
    missing = counts.part("missing")
    total, incomplete, weightless = map(counts.count, ("rows", "incomplete", "weightless"))
    tally = Tally(total, incomplete, weightless, {x: missing.count(x) for x in missing.fields})
    rows = TrainingRows(_read_coding(record.part("coding")), tally, counts.flag("weighted"))
    require(rows.n > 0, "rows")
    return rows


def _write_coding(coding: Any) -> dict[str, Any]:
    if isinstance(coding, PlainCoding):
        return {
            "width": coding.width,
            "names": coding.given_names,
            "response": coding.response_name,
            "intercept": coding.intercept,
        }
    return {
        "formula": coding.formula,
        "response": coding.response.text,
        "intercept": coding.intercept,
        "terms": coding.terms,
        "style": coding.style,
        "factors": {
            text: {"levels": factor.levels, "declared": factor.declared}
            for text, factor in coding.factors.items()
        },
        "constants": coding.learnt,
        "units": coding.units,
    }


def _read_coding(record: Record) -> Coding:
    if record.has("formula"):
        return _read_formula_coding(record)
    width = record.count("width", limits.MODEL_FILE_BYTES)
    names = record.texts("names") if record.has("names") else None
    require(names is None or len(set(names)) == len(names) == width, "names")
    return PlainCoding(width, record.flag("intercept"), names, record.text("response"))


def _read_formula_coding(record: Record) -> Coding:
    from betahat.formula.coding import FormulaCoding
    from betahat.formula.learning import constants_needed
    from betahat.formula.syntax import parse_expression
    from betahat.formula.variables import read_variable

    terms = tuple(Record({"terms": term}).texts("terms") for term in record.items("terms"))
    require(all(0 < len(term) == len(set(term)) for term in terms), "terms")
    require(len(set(map(frozenset, terms))) == len(terms) <= limits.FORMULA_TERMS, "terms")
    require(sorted(terms, key=len) == list(terms), "terms")
    factors, variables = record.part("factors"), {}
    for text in dict.fromkeys(text for term in terms for text in term):
        variable = read_variable(parse_expression(text))
        if factors.has(text) or variable.kind == "factor":
            levels, declared = (factors.part(text).texts(key) for key in ("levels", "declared"))
            require(0 < len(levels) == len(set(levels)), "levels")
            variable = replace(variable, kind="factor", levels=levels, declared=declared)
        variables[text] = variable
    response = read_variable(parse_expression(record.text("response")))
    require(response.kind == "number", "response")
    style, units = record.text("style", "all", "levels", "contrasts"), record.part("units")
    coding = FormulaCoding(
        record.text("formula"), response.node, terms, variables, record.flag("intercept"), style
    )
    constants = record.part("constants")
    learnt = {
        text: tuple(constants.array(text, (count,)).tolist())
        for text, count in constants_needed(coding).items()
    }
    require(all(values[0] > 0 for values in learnt.values() if len(values) > 2), "constants")
    return replace(coding, learnt=learnt, units={name: units.text(name) for name in units.fields})
