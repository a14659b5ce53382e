"""What a fit knows about the rows that it was fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from betahat.errors import BetahatError, listing
from betahat.estimation.route import Route
from betahat.formula.design import Coding
from betahat.inference.regression import AbsorbedEffects
from betahat.sources.block import Source, Tally

if TYPE_CHECKING:  # it loads Polars
    from betahat.estimation.absorption import Absorption


@dataclass(frozen=True)
class TrainingRows:
    """The coding and counts of the rows. It refers to the rows, and lets go when pickled."""

    coding: Coding
    tally: Tally
    weighted: bool
    source: Source | None = None
    route: Route | None = None  # None once the rows have been let go
    absorption: "Absorption | None" = None

    def __reduce__(self) -> Any:
        return TrainingRows, (self.coding, self.tally, self.weighted, None, None, self.absorption)

    @property
    def n(self) -> int:
        return self.tally.usable

    @property
    def absorbed_for_inference(self) -> AbsorbedEffects:
        return AbsorbedEffects() if self.absorption is None else self.absorption.counted

    @property
    def paths(self) -> Sequence[Path]:
        """The files that no output may replace."""
        return () if self.source is None else self.source.traits.paths

    def needed_for(self, what: str) -> Source:
        """Return the source, or say that `what` cannot be done without it."""
        if self.source is None:
            raise BetahatError(
                f"{what} needs the training rows, which moments and a saved or pickled fit do "
                "not hold. Fit from the data itself."
            )
        return self.source


def check_some_usable(tally: Tally) -> None:
    """Refuse data of which no row can be fitted."""
    if tally.usable:
        return
    if not tally.rows:
        raise BetahatError("The data has no rows.")
    if not tally.incomplete:
        raise BetahatError("Every row has weight 0, so there is nothing to fit.")
    worst = sorted(tally.missing, key=lambda name: -tally.missing[name])
    raise BetahatError(
        f"No row is left to fit: each has a missing value in {listing(worst, 3)}. "
        "Leave out the column with the most gaps."
    )
