"""The base class that prints a result in terminals and notebooks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from betahat.report import page, text
from betahat.report.document import Document


@dataclass(frozen=True, repr=False)
class Summary:
    """What a result says of itself. It prints as text, and a notebook shows it as HTML.

    Attributes:
        document: Its title, tables and notes as plain text. The fields may change between versions.

    Example:
        >>> import betahat as bh
        >>> print(bh.ols("price ~ area", "homes.csv").summary())
        Least squares: price ~ area
        ...
    """

    document: Document

    def __repr__(self) -> str:
        return text.render(self.document)

    def _repr_html_(self) -> str:
        return page.fragment(self.document)


class Displayable(ABC):
    """A result that prints as its summary."""

    @abstractmethod
    def _document(self) -> Document: ...

    def summary(self) -> Summary:
        """Return the summary, which is also what printing the result shows."""
        return Summary(self._document())

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return page.fragment(self._document())
