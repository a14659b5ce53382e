"""What the columns of X are, with or without a formula. It does not need Polars."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from betahat.array_types import Ints
from betahat.errors import BetahatError
from betahat.runtime.caching import cached_property


class TermColumns(NamedTuple):
    label: str
    columns: range
    variables: frozenset[str]


class Coding(Protocol):
    """What the columns of X are, and so how new data becomes X."""

    @property
    def intercept(self) -> bool: ...
    @property
    def width(self) -> int: ...
    @property
    def names(self) -> tuple[str, ...]: ...
    @property
    def term_columns(self) -> list[TermColumns]: ...
    @property
    def inputs(self) -> tuple[str, ...]: ...
    @property
    def response_name(self) -> str: ...
    @property
    def transformed_response(self) -> bool: ...
    @property
    def formula(self) -> str | None: ...
    @property
    def units(self) -> Mapping[str, str]: ...
    @property
    def remarks(self) -> Sequence[str]: ...
    def for_fit(self, style: str, intercept: bool) -> Self: ...
    def pooled(self, other: object) -> Self: ...
    def positions_in(self, other: Any) -> Ints | None: ...


@dataclass(frozen=True)
class PlainCoding:
    """Columns that are used as they are. Given names, new frames are matched by them."""

    width: int
    intercept: bool = True
    given_names: tuple[str, ...] | None = None
    response_name: str = "y"
    formula = None
    transformed_response = False
    remarks = ()

    @property
    def units(self) -> Mapping[str, str]:
        return {}

    @cached_property
    def names(self) -> tuple[str, ...]:
        return self.given_names or tuple(f"x{j + 1}" for j in range(self.width))

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.names

    @property
    def term_columns(self) -> list[TermColumns]:
        return [TermColumns(x, range(j, j + 1), frozenset([x])) for j, x in enumerate(self.names)]

    def for_fit(self, style: str, intercept: bool) -> "PlainCoding":
        return self if self.intercept <= intercept else replace(self, intercept=False)

    def pooled(self, other: object) -> "PlainCoding":
        if not isinstance(other, PlainCoding) or sorted(self.names) != sorted(other.names):
            raise BetahatError("These moments are of different columns, so they cannot add.")
        return self

    def positions_in(self, other: "PlainCoding") -> Ints | None:
        if self.given_names == other.given_names:
            return None
        index = {name: j for j, name in enumerate(other.names)}
        return np.array([*(index[name] for name in self.names), self.width])
