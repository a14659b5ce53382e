"""A formula with all that was learnt from the data frozen in it, and the columns that it makes."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from betahat import limits
from betahat.errors import BetahatError, suggestion
from betahat.formula.arithmetic import columns_in
from betahat.formula.contrasts import Piece, full_rank_pieces
from betahat.formula.design import TermColumns
from betahat.formula.syntax import Node
from betahat.formula.terms import Term
from betahat.formula.variables import Variable
from betahat.runtime.caching import cached_property


class Stretch(NamedTuple):
    """Adjacent columns: every product of these variables' parts, the first varying fastest."""

    term: int
    variables: Term
    parts: tuple[tuple[str, ...], ...]  # for each variable, its levels or degrees
    contrasted: frozenset[str]
    start: int
    width: int


@dataclass(frozen=True, eq=False)
class FormulaCoding:
    formula: str
    response: Node
    terms: tuple[Term, ...]
    variables: Mapping[str, Variable]  # by their text
    intercept: bool
    # "contrasts" has full rank; "levels" keeps every level of a factor with three or more, for
    # penalised fits; "all" has every column of either, whichever levels turn up later.
    style: str = "all"
    learnt: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)  # of the dates and times
    swept: frozenset[str] = frozenset()  # the variables that only '.' brought in

    @property
    def response_name(self) -> str:
        return self.response.label

    @property
    def transformed_response(self) -> bool:
        return self.response.kind != "name"

    @property
    def remarks(self) -> list[str]:
        return [
            f"{factor.label} keeps apart the levels {twins[0]!r} and {twins[1]!r}, which differ "
            "only in letter case or spaces."
            for factor in self.factors.values()
            if (twins := factor.twin_levels())
        ]

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The columns of the data that the predictors use."""
        used = (columns_in(variable.expression) for variable in self.variables.values())
        return tuple(dict.fromkeys(itertools.chain.from_iterable(used)))

    @cached_property
    def factors(self) -> dict[str, Variable]:
        return {text: each for text, each in self.variables.items() if each.kind == "factor"}

    @cached_property
    def label_columns(self) -> frozenset[str]:
        """The columns that serve only as factors, and so may hold anything."""
        labels, numbers = set(), set(columns_in(self.response))
        for variable in self.variables.values():
            if variable.kind == "factor" and variable.expression.kind == "name":
                labels.add(variable.expression.value)
            else:
                numbers.update(columns_in(variable.expression))
        return frozenset(labels - numbers)

    @cached_property
    def stretches(self) -> list[Stretch]:
        stretches, start = [], 0
        for term, pieces in enumerate(full_rank_pieces(self.terms, self.factors, self.intercept)):
            if self.style == "levels" and len(pieces) > 1:
                pieces = [Piece(pieces[-1].variables, frozenset())]
            for variables, could_contrast in pieces:
                contrasted = frozenset(filter(self._loses_baseline, could_contrast))
                parts = tuple(self._parts(text, text in contrasted) for text in variables)
                width = math.prod(map(len, parts))
                stretches.append(Stretch(term, variables, parts, contrasted, start, width))
                start += width
            if start > limits.DESIGN_COLUMNS:
                raise BetahatError(
                    f"The formula makes more than the limit of {limits.DESIGN_COLUMNS:,} columns, "
                    f"at the term {self._term_label(term)[:60]!r}. Use fewer levels or terms."
                )
        return stretches

    @property
    def width(self) -> int:
        return self.stretches[-1].start + self.stretches[-1].width if self.stretches else 0

    @cached_property
    def names(self) -> tuple[str, ...]:
        names: list[str] = []
        for stretch in self.stretches:
            choices = [
                [self._part_name(text, part, text in stretch.contrasted) for part in parts]
                for text, parts in zip(stretch.variables, stretch.parts, strict=True)
            ]
            names += (":".join(each[::-1]) for each in itertools.product(*choices[::-1]))
        return tuple(names)

    @cached_property
    def term_columns(self) -> list[TermColumns]:
        terms = []
        for term, group in itertools.groupby(self.stretches, lambda stretch: stretch.term):
            own = list(group)
            columns = range(own[0].start, own[-1].start + own[-1].width)
            terms.append(TermColumns(self._term_label(term), columns, frozenset(self.terms[term])))
        return terms

    def for_fit(self, style: str, intercept: bool) -> "FormulaCoding":
        for factor in self.factors.values():
            if factor.reference is not None and factor.reference not in factor.levels:
                raise BetahatError(
                    f"{factor.label!r} names the reference level {factor.reference!r}, which no "
                    f"row that is used has. {suggestion(factor.reference, factor.levels)}"
                )
        if not self.factors and self.intercept <= intercept:
            return self
        return replace(self, style=style, intercept=self.intercept and intercept)

    def pooled(self, other: object) -> "FormulaCoding":
        """Return the coding that has the levels of both."""
        if other is self:
            return self
        if not isinstance(other, FormulaCoding) or self._outline() != other._outline():
            raise BetahatError(
                "These moments come from different formulas or column types, so they cannot add."
            )
        if self.learnt != other.learnt:
            raise BetahatError(
                f"{next(iter(self.learnt))!r} was learnt from each part of the data, so the "
                "moments cannot add. Use fixed constants, as in I((x - 50) / 10), or raw=True."
            )
        grown = {}
        for text, mine in self.factors.items():
            theirs = other.factors[text]
            if mine.levels != theirs.levels:
                declared = max(mine.declared, theirs.declared, key=len)
                grown[text] = mine.with_levels(mine.levels + theirs.levels, declared)
        if all(factor == self.factors[text] for text, factor in grown.items()):
            return self
        return replace(self, variables={**self.variables, **grown})

    def positions_in(self, other: "FormulaCoding") -> NDArray[np.int64] | None:
        """Return where each column, then the response, stands in `other` (−1 if nowhere).

        None means that the columns are the same.
        """
        if other is self or other.stretches == self.stretches:
            return None
        theirs = {stretch.variables: stretch for stretch in other.stretches}
        positions = []
        for mine in self.stretches:
            found = theirs[mine.variables]
            position, stride = np.array([found.start]), 1
            for parts, known in zip(mine.parts, found.parts, strict=True):
                index = {part: i * stride for i, part in enumerate(known)}
                steps = np.array([index.get(part, -(2**40)) for part in parts], np.int64)
                position, stride = (steps[:, None] + position).ravel(), stride * len(known)
            positions.append(np.maximum(position, -1))
        return np.concatenate([*positions, [other.width]])

    def _outline(self) -> object:
        kinds = [variable.kind for variable in self.variables.values()]
        return self.response.text, self.terms, self.intercept, kinds, self.units

    def _loses_baseline(self, text: str) -> bool:
        """A lone level keeps its column, so that the fit reports it as constant."""
        count = len(self.variables[text].levels)
        return {"all": False, "levels": count == 2, "contrasts": count >= 2}[self.style]

    def _parts(self, text: str, contrasted: bool) -> tuple[str, ...]:
        variable = self.variables[text]
        if variable.kind == "factor":
            baseline = variable.baseline if contrasted else None
            return tuple(level for level in variable.levels if level != baseline)
        if variable.kind == "number":
            return ("",)
        first = int(variable.kind == "poly")  # as formulaic numbers them
        return tuple(str(first + degree) for degree in range(variable.degree))

    def _part_name(self, text: str, part: str, contrasted: bool) -> str:
        variable = self.variables[text]
        if variable.kind == "number":
            return variable.label
        return f"{variable.label}[{'T.' if contrasted else ''}{part}]"

    def _term_label(self, term: int) -> str:
        return ":".join(self.variables[text].label for text in self.terms[term])
