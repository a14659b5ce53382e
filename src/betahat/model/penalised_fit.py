"""A ridge, lasso or elastic-net fit at one λ."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from betahat.array_types import Bools, Floats
from betahat.errors import BetahatError
from betahat.inference.covariance import Covariance
from betahat.inference.held_out import ResidualSizes
from betahat.inference.tiles import check_unchanged
from betahat.inference.wald import Table
from betahat.model.fit import Fit
from betahat.model.objective import Objective
from betahat.model.ols import solve_sample
from betahat.model.ols_fit import OlsFit
from betahat.model.path import Path
from betahat.model.sample import Sample
from betahat.numerics.moments import Moments
from betahat.numerics.penalty import Solutions
from betahat.report.document import Document
from betahat.runtime.caching import cached_property
from betahat.sources.block import Block, Source
from betahat.tuning.curve import Curve

if TYPE_CHECKING:
    from betahat.model.bootstrap import Bootstrap
    from betahat.model.debiased import Debiased


class Tuning(NamedTuple):
    curve: Curve
    rule: str


@dataclass(frozen=True, eq=False, repr=False)
class PenalisedFit(Fit):
    """The result of `betahat.ridge` or `betahat.lasso`. `lam` is on the scale of its `loss`."""

    lam: float
    _objective: Objective
    _solution: Solutions  # at one λ
    _sample: Sample | None  # None once wide data's rows have been let go
    _tuning: Tuning | None = None
    _seed: int = 0
    _unpenalised: OlsFit | None = None  # at λ = 0, where columns can be aliased
    _known: dict[str, Any] = field(default_factory=dict)  # what was found from the rows on request

    def __reduce__(self) -> Any:
        solution, known = replace(self._solution, df=np.array([self.df])), dict(self._known)
        sample = self._sample and self._sample.without_rows()
        if sample is None:
            known["path"] = self.path
        parts = self._rows, self.lam, self._objective, solution, sample, self._tuning, self._seed
        return PenalisedFit, (*parts, self._unpenalised, known)

    @property
    def r2(self) -> float:
        return float(self._solution.r2[0])

    @cached_property
    def df(self) -> float:
        """The trace of the hat matrix without the intercept; for the lasso, the terms in use."""
        solution, sample = self._solution, self._sample
        if sample is not None:
            solution = self._objective.solver.with_df(sample.data, solution)
        return float(solution.df[0])

    @property
    def gap(self) -> float:
        """The duality gap over the null loss: how far, at most, this is from the optimum."""
        return float(self._solution.gap[0])

    @property
    def cv(self) -> Curve | None:
        """The cross-validated error along λ, if λ was tuned."""
        return self._tuning and self._tuning.curve

    @property
    def path(self) -> Path | None:
        """The fits to all rows along the grid of `cv`, if λ was tuned."""
        if "path" not in self._known and self.cv is not None and self._sample is not None:
            self._known["path"] = Path.solve(self._sample, self._objective, self.cv.lams)
        return self._known.get("path")

    def debias(self, terms: Sequence[str] | None = None) -> "Debiased":
        """Return estimates without the penalty's bias, with standard errors, for p > n too.

        It assumes independent errors of one variance and, when p is near or above n, that few
        coefficients are large and that each column depends on few others.
        """
        from betahat.model.debiased import debias

        return debias(self, terms)

    def bootstrap(
        self, repeats: int = 1000, *, kind: str = "pairs", cluster: Any = None, seed: int = 0
    ) -> "Bootstrap":
        """Refit at this λ on resampled data, and count how often each term is selected."""
        from betahat.model.bootstrap import bootstrap

        return bootstrap(self, repeats, kind, cluster, seed)

    @cached_property
    def _beta(self) -> Floats:
        return np.concatenate((self._solution.intercept, self._solution.coef[0]))

    @property
    def _aliased(self) -> Bools:
        if self._unpenalised is None:
            return np.zeros(len(self._beta) - 1, np.bool_)
        return self._unpenalised._aliased

    @property
    def _residual_sizes(self) -> ResidualSizes:
        if "residual_sizes" not in self._known:
            from betahat.model.out_of_fold import residual_sizes

            self._known["residual_sizes"] = residual_sizes(self)
        sizes: ResidualSizes = self._known["residual_sizes"]
        return sizes

    def _table(self, level: float) -> Table:
        return {"term": self._terms, "estimate": self._estimates}

    def _document(self) -> Document:
        from betahat.model.summaries import describe_penalised

        return describe_penalised(self)

    def _undetermined(self, block: Block) -> Any:
        return [] if self._unpenalised is None else self._unpenalised._undetermined(block)

    def _row_statistics(self, source: Source) -> dict[str, Floats]:
        def visit(block: Block) -> tuple[Floats, int, float]:
            residual, norm = residuals_of(block.on_host(), self._beta)
            return block.aligned(residual), block.n, norm

        parts, counts, norms = zip(*source.stream(visit), strict=True)
        self._check_residuals(sum(counts), math.hypot(*norms))
        return {"residual": np.concatenate(parts)}

    def _check_residuals(self, n: int, norm: float) -> None:
        assert self._sample is not None
        total, level = self._sample.response_norms(self._rows.coding.intercept)
        expected = total * math.sqrt(max(1 - self.r2, 0.0)) if total else 0.0
        offsets = level + float(np.abs(self._beta[0])) * math.sqrt(self._sample.weight)
        check_unchanged((n, norm), (self.n, expected), 1e-5 * total + 1e-13 * offsets)

    def _margins(self, source: Source, kind: str, level: float) -> Callable[[Block], Floats]:
        if kind == "confidence":
            raise BetahatError(
                "A penalised fit is biased, so it has no confidence interval for the mean. Ask for "
                "a prediction interval, or for the coefficients use debias()."
            )
        bound = self._residual_sizes.bound(level)
        return lambda block: bound / np.sqrt(np.ones(block.n) if block.w is None else block.w)


def residuals_of(block: Block, beta: Floats) -> tuple[Floats, float]:
    """Return a block's residuals and their weighted norm."""
    residual = block.y - beta[0] - block.X @ beta[1:]
    weighted = residual if block.w is None else residual * np.sqrt(block.w)
    size = np.abs(weighted).max(initial=0) or 1.0
    return residual, float(size * np.linalg.norm(weighted / size))


def fit_at(
    sample: Sample, objective: Objective, lam: float, solved: Solutions | None = None
) -> PenalisedFit:
    """Return the fit at the user's λ, solving for it unless that has been done."""
    if lam == 0 and objective.penalty.lower is None and isinstance(sample.data, Moments):
        return _unpenalised(sample, objective)

    def fitted(sample: Sample) -> PenalisedFit:
        solution = solved or objective.solver.at(sample.data, lam * objective.lam_scale)
        return PenalisedFit(sample.rows, lam, objective, solution, sample)

    return sample.with_enough_digits(fitted)


def _unpenalised(sample: Sample, objective: Objective) -> PenalisedFit:
    sample, solved = solve_sample(sample)
    rows = sample.rows
    plain = OlsFit(rows, solved, Covariance("classical", rows.n - solved.rank))
    solution = Solutions(
        lams=np.zeros(1),
        intercept=solved.coef[:1],
        coef=solved.coef[None, 1:],
        r2=np.array([solved.r2]),
        df=np.array([float(solved.rank - solved.intercept)]),
        gap=np.zeros(1),
        certified=np.ones(1, np.bool_),
        unique=np.array([solved.kept[:-1].all()]),
    )
    return PenalisedFit(rows, 0.0, objective, solution, sample, _unpenalised=plain)
