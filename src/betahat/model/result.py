"""What all results share: they describe themselves, and hand back Polars tables."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from betahat.report.document import Document

if TYPE_CHECKING:
    import polars as pl

AnyArray = TypeVar("AnyArray", bound=np.ndarray[Any, Any])


class Result(ABC):
    @abstractmethod
    def _document(self) -> Document: ...

    def __str__(self) -> str:
        from betahat.report import text

        return text.render(self._document())

    def __repr__(self) -> str:
        return str(self)


def as_frame(table: Mapping[str, Any]) -> "pl.DataFrame":
    """What is undefined becomes null."""
    import polars as pl

    return pl.DataFrame(
        [
            pl.Series(
                name, values, pl.String if isinstance(values, list) else None, nan_to_null=True
            )
            for name, values in table.items()
        ]
    )


def frozen(array: AnyArray) -> AnyArray:
    array.flags.writeable = False
    return array
