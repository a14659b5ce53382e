"""Turn a batch's rows into the columns that a coding describes."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from betahat.array_types import Bools, Floats, Ints
from betahat.errors import BetahatError, listing
from betahat.formula.coding import FormulaCoding, Stretch, steps_among
from betahat.formula.syntax import Node
from betahat.formula.transforms import columns_in, transform_of
from betahat.formula.values import BatchValues, distinct_levels
from betahat.formula.variables import Factor, Variable, loose_name
from betahat.matrices import Mixed

_DENSE_CELLS = 12  # a term with more combinations of levels than this is held sparse


class Distinct(NamedTuple):
    """A factor's values in one batch."""

    codes: Ints  # each row's place among the names
    names: list[str]
    declared: tuple[str, ...]  # the order that their type gives, if any


class Entries(NamedTuple):
    """A stretch's entries: in each row, column `cell + offset` holds that offset's value."""

    cell: Ints | None  # negative at a baseline; None if there is no factor
    by_offset: dict[int, Any]


def gaps(coding: FormulaCoding, values: BatchValues, with_responses: bool) -> dict[str, Bools]:
    """Return, for each column that has some, the rows that lack a value which the formula needs.

    As in R, a gap does not count in the branch that ifelse() passes over, inside is.na(), or where
    the other side of & or | decides.
    """
    names = (*coding.response_inputs, *coding.inputs) if with_responses else coding.inputs
    missing = {name: gap for name in names if (gap := values.missing(name)) is not None}
    if not missing:
        return missing
    nodes = [
        *(coding.responses if with_responses else ()),
        *(x.node for x in coding.variables.values()),
    ]
    needed: dict[str, Any] = dict.fromkeys(names, False)
    with np.errstate(all="ignore"):
        for node in nodes:
            for name, rows in coding.evaluator(values).needed_rows(node):
                needed[name] = needed[name] | rows
    missing = {name: gap & needed[name] for name, gap in missing.items()}
    return {name: gap for name, gap in missing.items() if gap.any()}


def computed(node: Node, values: BatchValues, coding: FormulaCoding, strict: bool) -> Floats:
    """Evaluate an expression, refusing a row where it is undefined unless `strict` is off."""
    if node.kind == "name":
        return values.numbers(node.value)
    with np.errstate(all="ignore"):
        result: Floats = coding.evaluator(values).numbers(node)
    finite = np.isfinite(result)
    if finite.all():
        return result
    if strict:
        row = int(np.argmin(finite))
        raise _not_finite(node, values, row, "undefined" if np.isnan(result[row]) else "infinite")
    return np.where(finite, result, np.nan)


def response_gaps(coding: FormulaCoding, values: BatchValues) -> list[dict[str, Bools]]:
    """Return the `gaps` of each response by itself."""
    alone = (replace(coding, responses=(node,), variables={}) for node in coding.responses)
    return [gaps(each, values, with_responses=True) for each in alone]


def responses(
    coding: FormulaCoding,
    values: BatchValues,
    strict: bool,
    lacking: Sequence[Mapping[str, Bools]] = (),
) -> Floats:
    """Return y: a vector for one response; for several, a column each, NaN where it is `lacking`."""
    if len(coding.responses) == 1:
        return computed(coding.responses[0], values, coding, strict)
    Y = np.full((len(coding.responses), values.n), np.nan)
    for j, node in enumerate(coding.responses):
        own, present = copy.copy(values), np.ones(values.n, np.bool_)
        if lacking and lacking[j]:
            present = ~np.any(list(lacking[j].values()), axis=0)
            present = present if values.kept is None else present[values.kept]
            own.keep(present)
        Y[j, present] = computed(node, own, coding, strict)
    return Y.T


def _not_finite(node: Node, values: BatchValues, row: int, what: str) -> BetahatError:
    inputs = ", ".join(f"{name} = {values.series(name)[row]!r}" for name in columns_in(node)[:3])
    remedy = (transform_of(node) or Variable).remedy
    return BetahatError(
        f"{node.text[:60]} is {what} in row {values.row_number(row):,}, where {inputs}. {remedy}"
    )


def find_levels(coding: FormulaCoding, values: BatchValues, strict: bool) -> dict[str, Distinct]:
    """Return each factor's distinct values. Unless `strict`, drop rows where one is undefined."""
    distinct = {}
    for text, factor in coding.factors.items():
        with np.errstate(all="ignore"):
            series = coding.evaluator(values).levels(factor.expression)
        if series.null_count() and strict:
            raise _not_finite(
                factor.expression, values, series.is_null().arg_true()[0], "undefined"
            )
        if series.null_count():
            values.keep(series.is_not_null().to_numpy())
            return find_levels(coding, values, strict)
        declared = tuple(series.dtype.categories) if isinstance(series.dtype, pl.Enum) else ()
        distinct[text] = Distinct(*distinct_levels(series, factor.label), declared)
    return distinct


def with_levels_of(
    coding: FormulaCoding, values: BatchValues, distinct: Mapping[str, Distinct]
) -> FormulaCoding:
    """Return the coding that has just the levels in these rows."""
    found = {}
    for text, factor in coding.factors.items():
        names = distinct[text].names
        if factor.declared and (strangers := sorted(set(names) - set(factor.declared))):
            raise BetahatError(f"{factor.label!r} leaves out the levels {listing(strangers)}.")
        found[text] = factor.with_levels(names, factor.declared or distinct[text].declared)
    return replace(coding, variables={**coding.variables, **found}) if found else coding


def level_codes(
    coding: FormulaCoding, values: BatchValues, distinct: Mapping[str, Distinct], strict: bool
) -> dict[str, Ints]:
    """Return each row's position among each factor's levels; −1 if unseen and not `strict`."""
    codes = {}
    for text, factor in coding.factors.items():
        local, names = distinct[text].codes, distinct[text].names
        codes[text] = level_positions(factor, names)[local]
        if strict and codes[text].min(initial=0) < 0:
            row = int(np.argmin(codes[text]))
            raise BetahatError(
                f"{factor.label!r} has the level {names[local[row]][:60]!r} in row "
                f"{values.row_number(row):,}, which the model never saw. Recode it as one of "
                f"{listing(factor.levels)}, or refit with that level present."
            )
    return codes


def level_positions(factor: Factor, names: list[str]) -> Ints:
    """Return each name's place among the levels, or −1. Match by name, or failing that loosely."""
    index = {level: i for i, level in enumerate(factor.levels)}
    if not index.keys() >= set(names):
        loose: dict[str, int] = {}
        for level, i in index.items():
            loose[loose_name(level)] = -1 if loose_name(level) in loose else i
        index = {name: index.get(name, loose.get(loose_name(name), -1)) for name in names}
    return np.array([index[name] for name in names], np.int64)


def design_matrix(
    coding: FormulaCoding, values: BatchValues, codes: Mapping[str, Ints], strict: bool
) -> Floats | Mixed:
    columns = {
        text: numeric_columns(variable, values, coding, strict)
        for text, variable in coding.variables.items()
        if variable.numeric_part
    }
    dense, sparse = _by_storage(coding)
    X, start = np.empty((sum(each.width for each in dense), values.n)), 0
    with np.errstate(all="ignore"):
        for stretch in dense:
            _fill(X[start : start + stretch.width], entries_of(stretch, coding, columns, codes))
            start += stretch.width
        if not sparse:
            return X.T
        entries = [entries_of(stretch, coding, columns, codes) for stretch in sparse]
    return Mixed(X.T, _compressed(sparse, entries, values.n), _spanned(dense), _spanned(sparse))


def layout_of(coding: FormulaCoding) -> tuple[Ints, Ints] | None:
    dense, sparse = _by_storage(coding)
    return (_spanned(dense), _spanned(sparse)) if sparse else None


def entries_a_row(coding: FormulaCoding) -> int | None:
    """Return how many entries a row holds if some term is held sparse, else None."""
    if not _by_storage(coding)[1]:
        return None
    return sum(stretch.width // max(_cells(stretch, coding), 1) for stretch in coding.stretches)


def _by_storage(coding: FormulaCoding) -> tuple[list[Stretch], list[Stretch]]:
    dense, sparse = [], []
    for stretch in coding.stretches:
        if stretch.width > _DENSE_CELLS and _cells(stretch, coding) > _DENSE_CELLS:
            sparse.append(stretch)
        else:
            dense.append(stretch)
    return dense, sparse


def numeric_columns(
    variable: Variable, values: BatchValues, coding: FormulaCoding, strict: bool
) -> list[Floats]:
    """Return the numbers that a variable multiplies into its terms."""
    assert variable.numeric_part is not None
    if variable.kind != "basis":
        return [computed(variable.numeric_part, values, coding, strict)]
    x = computed(variable.expression, values, coding, strict)
    with np.errstate(all="ignore"):
        return list(variable.apply(x, coding.learnt.get(variable.node.text, ())))


def _cells(stretch: Stretch, coding: FormulaCoding) -> int:
    pairs = zip(stretch.variables, stretch.parts, strict=True)
    return math.prod(len(parts) for text, parts in pairs if text in coding.factors)


def entries_of(
    stretch: Stretch,
    coding: FormulaCoding,
    columns: Mapping[str, list[Floats]],
    codes: Mapping[str, Ints],
) -> Entries:
    cell: Ints | None = None
    products: dict[int, Any] = {0: None}  # None stands for 1, to spare a multiplication
    stride = 1
    for text, parts in zip(stretch.variables, stretch.parts, strict=True):
        if text in codes:
            own = steps_among(parts, coding.factors[text].levels, stride)[codes[text]]
            cell = own if cell is None else cell + own
        if text in columns:
            products = {
                offset + j * stride: x if value is None else value * x
                for j, x in enumerate(columns[text])
                for offset, value in products.items()
            }
        stride *= len(parts)
    return Entries(cell, {offset: 1.0 if x is None else x for offset, x in products.items()})


def _fill(columns: Floats, entries: Entries) -> None:
    cell, by_offset = entries
    if cell is None:
        for offset, value in by_offset.items():
            columns[offset] = value
        return
    columns[:] = 0.0
    rows, at = np.arange(len(cell)), np.maximum(cell, 0)
    for offset, value in by_offset.items():
        columns[at + offset, rows] = (cell >= 0) * value


def _compressed(stretches: list[Stretch], entries: list[Any], n: int) -> Any:
    from scipy.sparse import csr_array

    indices, data, start = [], [], 0
    for stretch, (cell, by_offset) in zip(stretches, entries, strict=True):
        for offset, value in by_offset.items():
            indices.append(np.maximum(cell, 0) + (start + offset))
            data.append((cell >= 0) * value)
        start += stretch.width
    starts = np.arange(n + 1) * len(data)
    flat = np.column_stack(data).ravel(), np.column_stack(indices).ravel(), starts
    return csr_array(flat, shape=(n, start))


def _spanned(stretches: list[Stretch]) -> Ints:
    spans = [np.arange(each.start, each.start + each.width) for each in stretches]
    return np.concatenate([np.arange(0), *spans])
