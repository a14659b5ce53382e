"""What a call of `plot` asks for. Every kind of plot is handed one."""

from collections.abc import Sequence
from dataclasses import dataclass

from betahat import arguments
from betahat.errors import BetahatError, check_choice


@dataclass(frozen=True)
class PlotRequest:
    kind: str | None = None  # None asks for what suits the result
    terms: tuple[str, ...] = ()  # as the user spelt them; with none, the plot chooses
    bands: bool = True  # whether to draw bands and intervals

    @classmethod
    def read(
        cls, kind: str | None, term: str | None, terms: str | Sequence[str] | None, bands: bool
    ) -> "PlotRequest":
        if term is not None and terms is not None:
            raise BetahatError("Give term or terms, not both.")
        given = term if terms is None else terms
        if given is None:
            return cls(kind, (), arguments.flag("bands", bands))
        names = tuple(given) if isinstance(given, list | tuple) else (given,)
        if not names or not all(isinstance(name, str) for name in names):
            raise BetahatError(f'Choose terms by name, as in terms=["area", "age"]; not {given!r}.')
        return cls(kind, names, arguments.flag("bands", bands))

    def check(self, kinds: Sequence[str], without_terms: Sequence[str | None] = ()) -> None:
        """Refuse a kind that the result lacks, and terms for a kind that has none to choose."""
        check_choice("kind", self.kind, (*kinds, None))
        if self.terms and self.kind in without_terms:
            others = [repr(kind) for kind in kinds if kind not in without_terms]
            hint = f" These kinds do: {', '.join(others)}." if others else ""
            raise BetahatError(f"This plot has no terms to choose.{hint}")
