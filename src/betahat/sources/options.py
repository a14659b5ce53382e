"""How a fit prepares its data, whatever the source."""

from dataclasses import dataclass
from typing import Any

from betahat.errors import BetahatError


@dataclass(frozen=True, eq=False)
class DataOptions:
    impute: bool = False
    where: Any = None  # a condition, or true or false for each row
    names: tuple[str, ...] | None = None  # for the columns of X

    @property
    def are_defaults(self) -> bool:
        return not self.impute and self.where is None and self.names is None

    def check_name_count(self, columns: int) -> None:
        if self.names is not None and len(self.names) != columns:
            raise BetahatError(f"X has {columns:,} columns, but names has {len(self.names):,}.")


AS_GIVEN = DataOptions()
