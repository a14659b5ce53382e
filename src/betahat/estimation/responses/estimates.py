"""The coefficients of every response, beside the fits that describe them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from betahat.array_types import Floats
from betahat.estimation.fit import FitRecord


class Records(Sequence[Any]):
    """A fit for each response. Where there are many, each is made when it is asked for."""

    def __init__(self, fits: Sequence[FitRecord | Callable[[], FitRecord]]) -> None:
        self._fits = fits

    def __len__(self) -> int:
        return len(self._fits)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return Records(self._fits[at])
        fit = self._fits[at]
        return fit if isinstance(fit, FitRecord) else fit()


class Estimates(NamedTuple):
    intercept: Floats  # (k,)
    coef: Floats  # (k, p); of least norm where the data leaves a choice
    fits: Records

    @classmethod
    def of(cls, betas: Sequence[Floats], fits: Sequence[FitRecord]) -> "Estimates":
        """`betas` have the intercept first."""
        stacked = np.array(betas)
        return cls(stacked[:, 0].copy(), stacked[:, 1:].copy(), Records(fits))
