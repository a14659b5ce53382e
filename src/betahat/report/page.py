"""A document as HTML: a fragment for a notebook, or one self-contained page with its plots."""

import base64
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from betahat.report.charts import Panel
from betahat.report.document import Document, Grid, Notes
from betahat.report.text import printable

_SHORT_TABLES = 12  # rows


@dataclass(frozen=True)
class Finding:
    """Something about a fit that its reader should know, and what to do about it.

    Attributes:
        title: What was found, in a few words.
        evidence: The numbers that show it, as a sentence or two.
        next_step: What to try about it.
        panel: What the report plots beside it, if anything. Its fields may change between versions.

    Example:
        >>> import betahat as bh
        >>> x = list(range(30))
        >>> finding = bh.ols(x, [each**2 + each % 3 for each in x]).findings()[0]
        >>> finding.title
        'Curvature'
    """

    title: str
    evidence: str
    next_step: str
    panel: Panel | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Page:
    document: Document
    equation: Sequence[str]  # in pieces that a line does not break
    plots: Mapping[str, Sequence[Panel]]  # by heading; the first come before the findings
    verdict: str = ""  # opens the findings, or says that there are none
    findings: Sequence[Finding] = ()


def fragment(document: Document) -> str:
    return render("fragment.html", document=document)


def html(page: Page, appendix: Sequence[Document] = ()) -> str:
    """A finding's plot is not repeated among the others, and long tables come after both."""
    used = {finding.panel.title for finding in page.findings if finding.panel}
    plots = [
        (heading, [panel for panel in panels if panel.title not in used])
        for heading, panels in page.plots.items()
    ]
    opening, closing = list(page.document.parts), []
    if sum(len(part.rows) for part in opening if isinstance(part, Grid)) > _SHORT_TABLES:
        closing = [part for part in opening if not isinstance(part, Notes)]
        opening = [part for part in opening if isinstance(part, Notes)]
    values = {"plots": plots, "opening": opening, "closing": closing, "appendix": appendix}
    return render("page.html", **vars(page) | values)


def _image(panel: Panel) -> str:
    from betahat.report.drawing.figure import svg_for_page

    return f"data:image/svg+xml;base64,{base64.b64encode(svg_for_page(panel)).decode()}"


def render(template: str, **values: Any) -> str:
    return str(_templates().get_template(template).render(values))


@functools.cache
def _templates() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("betahat.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"image": _image, "kind": lambda part: type(part).__name__}
    return environment
