"""What has a document shows itself as text, and in a notebook as HTML."""

from abc import ABC, abstractmethod

from betahat.report.document import Document


class Shown(ABC):
    @abstractmethod
    def _document(self) -> Document: ...

    def __str__(self) -> str:
        from betahat.report import text

        return text.render(self._document())

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        from betahat.report import page

        return page.fragment(self._document())
