"""What a model file says of the rows: how they are coded, and how many there were."""

from dataclasses import asdict, replace
from typing import Any

from betahat import limits
from betahat.estimation.rows import TrainingRows
from betahat.formula.design import Coding, PlainCoding
from betahat.saving.record import Record, require
from betahat.sources.block import Tally

_FORMAT_1_DEFAULTS: dict[str, Any] = {
    "language": 1,
    "other_responses": [],
    "absorbed": [],
    "endogenous": [],
    "instruments": [],
    "true_or_false": [],
    "zones": {},
    "marks": {},
    "impute": False,
    "from_matrix": False,
}


def write_rows(rows: TrainingRows) -> dict[str, Any]:
    return {
        "coding": _write_coding(rows.coding),
        "rows": asdict(rows.tally) | {"weighted": rows.weighted},
    }


def read_rows(record: Record) -> TrainingRows:
    counts = record.part("rows")
    tally = read_tally(counts)
    rows = TrainingRows(_read_coding(record.part("coding")), tally, counts.flag("weighted"))
    require(rows.n > 0, "rows")
    return rows


def read_tally(counts: Record) -> Tally:
    missing = counts.part("missing")
    total, incomplete, weightless = map(counts.count, ("rows", "incomplete", "weightless"))
    singletons = counts.count("singletons") if counts.has("singletons") else 0
    gaps = {name: missing.count(name) for name in missing.fields}
    tally = Tally(total, incomplete, weightless, gaps, singletons)
    if not counts.has("excluded"):  # format 1
        return tally
    return replace(tally, excluded=counts.count("excluded"), conditions=counts.texts("conditions"))


def _write_coding(coding: Any) -> dict[str, Any]:
    if coding.formula is None:
        return {
            "width": coding.width,
            "names": coding.given_names,
            "response": coding.response_name,
            "intercept": coding.intercept,
        }
    return {
        "formula": coding.formula,
        "language": coding.language,
        "columns": [*coding.response_inputs, *coding.inputs],
        "response": coding.responses[0].text,
        "other_responses": [node.text for node in coding.responses[1:]],
        "intercept": coding.intercept,
        "terms": coding.terms,
        "absorbed": coding.absorbed,
        "endogenous": coding.endogenous,
        "instruments": coding.instruments,
        "style": coding.style,
        "factors": {
            text: {
                "levels": factor.levels,
                "declared": factor.declared,
                "counts": [factor.counts[level] for level in factor.levels]
                if factor.counts
                else None,
            }
            for text, factor in coding.factors.items()
        },
        "true_or_false": sorted(coding.true_or_false),
        "constants": coding.learnt,
        "units": coding.units,
        "zones": coding.zones,
        "marks": coding.marks,
        "impute": coding.impute,
        "from_matrix": coding.from_matrix,
    }


def _read_coding(record: Record) -> Coding:
    if record.has("formula"):
        return _read_formula_coding(record)
    width = record.count("width", limits.MODEL_FILE_BYTES)
    names = record.texts("names") if record.has("names") else None
    require(names is None or len(set(names)) == len(names) == width, "names")
    return PlainCoding(width, record.flag("intercept"), names, (record.text("response"),))


def _read_formula_coding(record: Record) -> Coding:
    from betahat.formula.arithmetic import NUMPY_CONSTANTS, read_variable
    from betahat.formula.coding import FormulaCoding, mean_key
    from betahat.formula.syntax import parse_expression
    from betahat.formula.transforms import columns_in, transforms_to_learn
    from betahat.formula.variables import Factor

    record = Record(_FORMAT_1_DEFAULTS | record.fields)
    terms, endogenous, instruments = (
        _read_terms(record, key) for key in ("terms", "endogenous", "instruments")
    )
    response_texts = (record.text("response"), *record.texts("other_responses"))
    texts = dict.fromkeys(text for term in terms + endogenous + instruments for text in term)
    nodes = {text: parse_expression(text) for text in (*response_texts, *texts)}
    if record.has("columns"):
        columns = set(record.texts("columns"))
    else:
        columns = set(columns_in(*nodes.values())) - NUMPY_CONSTANTS.keys()
    responses = [read_variable(nodes[text], columns) for text in response_texts]
    require(all(each.kind == "number" for each in responses), "response")

    # The file says which variables are factors, whatever today's rules would make of them.
    factors, variables = record.part("factors"), {}
    for text in texts:
        variable = read_variable(nodes[text], columns)
        if factors.has(text) and not isinstance(variable, Factor):
            require(variable.kind == "number", "factors")
            variable = Factor(variable.node, variable.node)
        if isinstance(variable, Factor):
            levels, declared = (factors.part(text).texts(key) for key in ("levels", "declared"))
            require(0 < len(levels) == len(set(levels)), "levels")
            variable = replace(
                variable,
                levels=levels,
                declared=declared,
                counts=_read_counts(factors.part(text), levels),
            )
        variables[text] = variable

    constants, learnt = record.part("constants"), {}
    used = (each.node for each in (*responses, *variables.values()))
    for text, transform in transforms_to_learn(*used).items():
        learnt[text] = tuple(constants.array(text, (transform.constant_count,)).tolist())
        require(transform.could_have_learnt(learnt[text]), "constants")
    marks = record.part("marks")
    coding = FormulaCoding(
        record.text("formula"),
        tuple(each.node for each in responses),
        terms,
        variables,
        record.flag("intercept"),
        record.text("style", "all", "levels", "contrasts"),
        absorbed=_read_terms(record, "absorbed"),
        endogenous=endogenous,
        instruments=instruments,
        learnt=learnt,
        true_or_false=frozenset(record.texts("true_or_false")),
        units=_texts_by_name(record.part("units")),
        zones=_texts_by_name(record.part("zones")),
        marks={option: marks.texts(option) for option in marks.fields},
        language=record.count("language", FormulaCoding.language),
        impute=record.flag("impute"),
        from_matrix=record.flag("from_matrix"),
    )
    keys = map(mean_key, coding.numbers if coding.impute else ())
    means = {key: tuple(constants.array(key, (1,)).tolist()) for key in keys}
    return replace(coding, learnt=learnt | means)


def _read_counts(factor: Record, levels: tuple[str, ...]) -> dict[str, int]:
    if not factor.has("counts"):  # format 1
        return {}
    counts = factor.array("counts", (len(levels),))
    require(counts.min() >= 1, "counts")
    return dict(zip(levels, map(int, counts), strict=True))


def _read_terms(record: Record, key: str) -> tuple[tuple[str, ...], ...]:
    terms = tuple(Record({key: term}).texts(key) for term in record.items(key))
    require(all(0 < len(term) == len(set(term)) for term in terms), key)
    require(len(set(map(frozenset, terms))) == len(terms) <= limits.FORMULA_TERMS, key)
    require(sorted(terms, key=len) == list(terms), key)
    return terms


def _texts_by_name(record: Record) -> dict[str, str]:
    return {name: record.text(name) for name in record.fields}
