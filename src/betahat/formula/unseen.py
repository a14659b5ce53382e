"""What becomes of a new row's level when no training row had it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from betahat.errors import BetahatError, listing

Unseen = Literal["error", "missing", "average"]
UNSEEN_CHOICES = ("error", "missing", "average")
_MOST_LISTED = 25  # for each factor


class UnseenLevelsError(BetahatError):
    """One batch of rows has such levels. Later batches may have more."""


@dataclass(frozen=True)
class UnseenLevels:
    """The levels of some rows that the model never saw. It adds, in row order."""

    first_rows: Mapping[str, Mapping[str, int]] = field(default_factory=dict)  # by factor and level
    rows: int = 0
    known: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the model's own, by factor

    def __add__(self, later: "UnseenLevels") -> "UnseenLevels":
        merged = {label: dict(levels) for label, levels in self.first_rows.items()}
        for label, levels in later.first_rows.items():
            for level, row in levels.items():
                merged.setdefault(label, {}).setdefault(level, row)
        return UnseenLevels(merged, self.rows + later.rows, self.known)

    def message(self) -> str:
        sentences = [f"The model never saw a level in {self.rows:,} of the rows."]
        for label, levels in self.first_rows.items():
            ordered = sorted(levels, key=levels.__getitem__)
            listed = ", ".join(f"{x[:60]!r} in row {levels[x]:,}" for x in ordered[:_MOST_LISTED])
            more = f" and {len(levels) - _MOST_LISTED:,} more" if len(levels) > _MOST_LISTED else ""
            noun, known = "levels" if len(levels) > 1 else "level", listing(self.known[label], 4)
            sentences.append(f"{label!r} has the {noun} {listed}{more} (it knows {known}).")
        sentences.append(
            'Correct them, or pass unseen="average" (--unseen average) to predict as for the '
            'average level, or unseen="missing" to treat them as missing values.'
        )
        return " ".join(sentences)


@dataclass(frozen=True)
class Allowances:
    """What rows to predict may hold that rows to fit may not."""

    unseen: Unseen = "error"
    ignored: frozenset[str] = frozenset()  # the variables whose coefficients are all 0


NO_ALLOWANCES = Allowances()
