"""Which plots a fit has, and which suit it; and its report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from betahat.errors import check_choice
from betahat.model.fit import Fit
from betahat.model.result import Result
from betahat.model.summaries import equation
from betahat.report.charts import Panel
from betahat.report.document import Document, Lines
from betahat.report.page import Finding, Page
from betahat.views.plots import coefficients, residuals, tuning
from betahat.views.plots.findings import examine
from betahat.views.plots.line import line
from betahat.views.plots.subject import NoPlotError, Subject

KINDS: dict[str, Callable[[Subject], list[Panel]]] = {
    "line": line,
    "observed": residuals.observed,
    "added_variable": residuals.added_variable,
    "diagnostics": residuals.diagnostics,
    "residuals": residuals.residuals,
    "qq": residuals.qq,
    "scale_location": residuals.scale_location,
    "leverage": residuals.leverage,
    "coefficients": coefficients.coefficients,
    "standardized": coefficients.standardized,
    "path": tuning.path,
    "cv": tuning.cv,
}


@dataclass(frozen=True, eq=False, repr=False)
class Findings(Result, Sequence[Finding]):
    """Each has a `title`, its `evidence` and a `next_step`."""

    verdict: str
    _found: Sequence[Finding]

    def __len__(self) -> int:
        return len(self._found)

    def __getitem__(self, index):  # type: ignore[no-untyped-def]
        return self._found[index]

    def _document(self) -> Document:
        each = (Lines([f"{x.title}. {x.evidence}", f"Next step: {x.next_step}"]) for x in self)
        return Document("Findings", [Lines([self.verdict]), *each])


def panels(fit: Fit, kind: str | None) -> list[Panel]:
    check_choice("kind", kind, (*KINDS, None))
    subject = Subject(fit)
    if kind is not None:
        return KINDS[kind](subject)
    return (
        available(subject, "cv", "path")
        or available(subject, "line")
        or available(subject, "observed") + (_added(subject) or _sizes(subject))
        or coefficients.coefficients(subject)
    )


def findings(fit: Fit) -> Findings:
    return Findings(*examine(Subject(fit)))


def page(fit: Fit) -> Page:
    subject = Subject(fit)
    if not (overview := available(subject, "line")):
        overview = available(subject, "observed") + _sizes(subject)
    plots = {
        "The fit": overview,
        "The choice of λ": available(subject, "cv", "path"),
        "Each predictor, given the others": _added(subject),
        "Residuals": available(subject, "diagnostics"),
    }
    stated = equation(fit)
    return Page(_without(fit._document(), " ".join(stated)), stated, plots, *examine(subject))


def available(subject: Subject, *kinds: str) -> list[Panel]:
    """Return the panels of those kinds that this fit has."""
    found = []
    for kind in kinds:
        try:
            found += KINDS[kind](subject)
        except NoPlotError:
            continue
    return found


def _added(subject: Subject) -> list[Panel]:
    return available(subject, "added_variable") if len(subject.coding.inputs) > 1 else []


def _sizes(subject: Subject) -> list[Panel]:
    return available(subject, "standardized") or available(subject, "coefficients")


def _without(document: Document, line: str) -> Document:
    parts = [
        Lines([each for each in part.lines if each != line]) if isinstance(part, Lines) else part
        for part in document.parts
    ]
    return Document(document.title, parts)
