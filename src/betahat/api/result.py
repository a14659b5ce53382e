"""What results share: plots, an HTML report, and arrays that cannot be changed."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from betahat.api.inputs import FilePath
from betahat.array_types import Floats
from betahat.report.charts import Panel
from betahat.report.displayable import Displayable, Summary
from betahat.report.page import Page, html
from betahat.runtime.writing import write_document
from betahat.views.plots.request import PlotRequest

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Plotted(Displayable):
    """A result that can be drawn."""

    @abstractmethod
    def _panels(self, request: PlotRequest) -> list[Panel]: ...

    def plot(
        self,
        kind: str | None = None,
        *,
        term: str | None = None,
        terms: Sequence[str] | None = None,
        bands: bool = True,
        ax: Axes | Sequence[Axes] | None = None,
    ) -> Any:
        """Draw the result with Matplotlib.

        Args:
            kind: One of the kinds that the class's help lists. Without it, what suits the result.
            term: The one term to draw. It is short for `terms=[term]`.
            terms: The terms to draw, in this order. Each is a row of the table, a whole term
                such as a factor, or a regular expression. Without any, the plot chooses.
            bands: Whether to draw confidence bands and intervals.
            ax: Axes to draw on, one for each panel. Without a `kind`, a single Axes gets the
                first panel.

        Returns:
            A new Figure, or `ax` if that was given.

        Raises:
            BetahatError: If this result has no such plot or term, or the plot has no terms to
                choose. The message names one that would do.

        Example:
            >>> import betahat as bh
            >>> fit = bh.ols("price ~ area + age + district", "homes.csv")
            >>> fit.plot("diagnostics").savefig("checks.png")
            >>> fit.plot("coefficients", term="district", bands=False).savefig("districts.png")
        """
        from betahat.report.drawing.figure import draw

        panels = self._panels(PlotRequest.read(kind, term, terms, bands))
        return draw(panels[:1] if kind is None and hasattr(ax, "plot") else panels, ax)


class Reported(Plotted):
    """A result that can be written as a page."""

    @abstractmethod
    def _page(self) -> Page: ...

    @property
    def _inputs(self) -> Sequence[Path]:
        """The files that a report may not replace."""
        return ()

    def report(self, path: FilePath, *, appendix: Sequence[Summary] = ()) -> None:
        """Write one self-contained HTML page of the tables, the plots and the findings.

        Args:
            path: The file to write. It is replaced only once the page is complete.
            appendix: Summaries of other results, such as tests, to add to the page.

        Raises:
            BetahatError: If `path` is the result's own data, or cannot be written.

        Example:
            >>> import betahat as bh
            >>> fit = bh.ols("price ~ area + age", "homes.csv")
            >>> fit.report("homes.html", appendix=[fit.test("area = 2").summary()])
        """
        page = html(self._page(), [each.document for each in appendix])
        write_document(path, page.encode(), ".html", self._inputs)


def read_only(array: Floats) -> Floats:
    """Return a view through which a record's array cannot be changed."""
    view = array.view()
    view.flags.writeable = False
    return view
