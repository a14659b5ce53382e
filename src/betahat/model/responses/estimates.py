"""The coefficients of every response, beside the fits that describe them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from betahat.array_types import Floats
from betahat.model.fit import Fit


class Fits(Sequence[Any]):
    """A fit for each response. Where there are many, each is made when it is asked for."""

    def __init__(self, fits: Sequence[Fit | Callable[[], Fit]]) -> None:
        self._fits = fits

    def __len__(self) -> int:
        return len(self._fits)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return Fits(self._fits[at])
        fit = self._fits[at]
        return fit if isinstance(fit, Fit) else fit()

    def __repr__(self) -> str:
        shown = [str(fit) for fit in self[:_MOST_SHOWN]]
        if len(self) > _MOST_SHOWN:
            shown.append(f"This shows the first {_MOST_SHOWN} of {len(self):,} responses.")
        return "\n\n".join(shown)


_MOST_SHOWN = 10


class Estimates(NamedTuple):
    intercept: Floats  # (k,)
    coef: Floats  # (k, p); of least norm where the data leaves a choice
    fits: Fits

    @classmethod
    def of(cls, betas: Sequence[Floats], fits: Sequence[Fit]) -> "Estimates":
        """`betas` have the intercept first."""
        stacked = np.array(betas)
        return cls(stacked[:, 0].copy(), stacked[:, 1:].copy(), Fits(fits))
