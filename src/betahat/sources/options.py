"""How a fit prepares its data, whatever the source."""

from dataclasses import dataclass

from betahat.errors import BetahatError


@dataclass(frozen=True)
class DataOptions:
    names: tuple[str, ...] | None = None  # for the columns of X

    def check_name_count(self, columns: int) -> None:
        if self.names is not None and len(self.names) != columns:
            raise BetahatError(f"X has {columns:,} columns, but names has {len(self.names):,}.")


AS_GIVEN = DataOptions()
