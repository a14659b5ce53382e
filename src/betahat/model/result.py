"""What all results share: they describe and draw themselves, and hand back Polars tables."""

import os
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from betahat.report.document import Document
from betahat.report.shown import Shown

if TYPE_CHECKING:
    import polars as pl

    from betahat.report.charts import Panel
    from betahat.report.page import Page

AnyArray = TypeVar("AnyArray", bound=np.ndarray[Any, Any])


class Result(Shown):
    """Its `str` is a summary for a terminal, and a notebook shows the same as HTML."""


class Plotted(Result):
    @abstractmethod
    def _panels(self, kind: str | None) -> "list[Panel]": ...

    def plot(self, kind: str | None = None, *, ax: Any = None) -> Any:
        """Return a Matplotlib figure of this `kind`, or of what suits the result.

        Given `ax`, which is one Axes for each panel, draw there and return it. Without a `kind`,
        a single Axes gets the first panel. The class's docstring lists the kinds.
        """
        from betahat.report.drawing.figure import draw

        panels = self._panels(kind)
        return draw(panels[:1] if kind is None and hasattr(ax, "plot") else panels, ax)


class Reported(Plotted):
    @abstractmethod
    def _page(self) -> "Page": ...

    @property
    def _inputs(self) -> Sequence[Path]:
        """The files that a report may not replace."""
        return ()

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page: the tables, the plots and the findings."""
        self._write_report(path, ())

    def _write_report(self, path: str | os.PathLike[str], appendix: Sequence[Document]) -> None:
        from betahat.report.page import html
        from betahat.runtime.writing import atomic_write

        with atomic_write(path, self._inputs) as file:
            file.write(html(self._page(), appendix).encode())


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
