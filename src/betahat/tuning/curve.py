"""The cross-validated error along λ, and the two rules that choose from it."""

from dataclasses import dataclass

import numpy as np

from betahat.array_types import Floats
from betahat.report.displayable import Displayable
from betahat.report.document import Document, Lines
from betahat.report.numbers import grid

RULES = ("min", "1se")


@dataclass(frozen=True, eq=False, repr=False)
class Curve(Displayable):
    """The mean squared error on held-out rows at each of `lams`, with its standard error.

    This is the `cv` of a tuned ridge or lasso fit.

    Attributes:
        lams: The values of λ that were scored.
        mean: The error at each, averaged over the folds by their total weights.
        se: The standard error of `mean`, from the spread between folds.
        folds: The number of folds, or None for leave-one-out.
        in_time_order: Whether each fold was predicted from earlier rows only.

    Examples:
        >>> import betahat as bh
        >>> fit = bh.lasso("price ~ .", "homes.csv")
        >>> fit.cv.folds, fit.cv.lam_min == fit.lam, fit.cv.lam_1se > fit.lam
        (10, True, True)
    """

    lams: Floats
    mean: Floats
    se: Floats
    folds: int | None
    in_time_order: bool = False

    def __post_init__(self) -> None:
        for values in (self.lams, self.mean, self.se):
            values.flags.writeable = False

    @classmethod
    def of_folds(cls, lams: Floats, errors: Floats, weights: Floats) -> "Curve":
        """Return the curve of K folds' errors, averaged as glmnet does.

        Args:
            lams: The L values of λ.
            errors: (K, L), each fold's mean squared error at each λ.
            weights: Each fold's total weight.
        """
        return cls(lams, *mean_and_se(errors, weights), len(errors))

    @property
    def lam_min(self) -> float:
        """The λ of least error; of equals, the largest."""
        return float(self.lams[self.mean <= self.mean.min()].max())

    @property
    def lam_1se(self) -> float:
        """The largest λ whose error is within one standard error of the least."""
        best = self.index(self.lam_min)
        margin = np.nan_to_num(self.se[best])  # a single split has no standard error
        return float(self.lams[self.mean <= self.mean[best] + margin].max())

    def choose(self, rule: str) -> float:
        """Return the λ that a rule chooses.

        Args:
            rule: "min" for `lam_min`, or "1se" for `lam_1se`.
        """
        return self.lam_min if rule == "min" else self.lam_1se

    def index(self, lam: float) -> int:
        """Return the place in `lams` of the value nearest to a given one.

        Args:
            lam: Any λ.
        """
        return int(np.argmin(np.abs(self.lams - lam)))

    @property
    def scheme(self) -> str:
        """The kind of cross-validation in words, such as "10-fold"."""
        if self.folds is None:
            return "leave-one-out"
        return f"time-ordered {self.folds}-fold" if self.in_time_order else f"{self.folds}-fold"

    def _document(self) -> Document:
        at = [self.index(self.choose(rule)) for rule in RULES]
        table = {"rule": RULES, "λ": self.lams[at], "error": self.mean[at], "±": self.se[at]}
        legend = f"Mean squared error ± 1 SE; lams, mean and se have all {len(self.lams):,} λ."
        return Document(f"Cross-validation: {self.scheme}", [grid(table), Lines([legend])])


def mean_and_se(errors: Floats, weights: Floats) -> tuple[Floats, Floats]:
    shares = weights / weights.sum()
    mean = shares @ errors
    spread = np.hypot.reduce(np.sqrt(shares)[:, None] * (errors - mean), axis=0)
    return mean, spread / np.sqrt(len(errors) - 1 or np.nan)
