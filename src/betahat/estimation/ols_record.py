"""The record of a least-squares fit, and the statistics that follow from it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.array_types import Bools, Floats, Ints
from betahat.errors import BetahatError, check_choice, listing
from betahat.estimation.fit import FitRecord
from betahat.inference import anova, influence, residual_checks, wald
from betahat.inference.covariance import Covariance
from betahat.inference.residual_checks import Outcome
from betahat.inference.row_algebra import quadratic_forms
from betahat.inference.tiles import check_residuals, tiles
from betahat.inference.whitening import Whitening, whitening_for
from betahat.matrices import Mixed, leading_columns
from betahat.numerics.least_squares import LeastSquares
from betahat.runtime.caching import cached_property
from betahat.sources.block import Block, Source

_RELATION_SLACK = 1e-12  # ten times the rank rule, so that no training row is flagged


@dataclass(frozen=True, eq=False, repr=False)
class OlsRecord(FitRecord):
    solution: LeastSquares  # on the wide route, of the leading columns only
    covariance: Covariance
    doubts: tuple[str, ...] = ()

    @cached_property
    def beta(self) -> Floats:
        return self.padded(self.solution.coef)

    @cached_property
    def estimated(self) -> Bools:
        """(p + 1,): the coefficients that the data determine, the intercept first."""
        return self.padded(self.solution.estimated)

    @property
    def aliased(self) -> Bools:
        return ~self.estimated[1:]

    @property
    def rank(self) -> int:
        return self.solution.rank

    @property
    def df_resid(self) -> int:
        return self.n - self.rank

    @property
    def rss(self) -> float:
        return self.solution.residual_norm * self.solution.residual_norm

    @cached_property
    def sigma(self) -> float:
        df = self.df_resid
        return self.solution.residual_norm / math.sqrt(df) if df > 0 else math.nan

    @property
    def r2(self) -> float:
        return self.solution.r2

    @property
    def adj_r2(self) -> float:
        total_df = self.n - self.rows.coding.intercept
        return 1 - (1 - self.r2) * total_df / self.df_resid if self.df_resid else math.nan

    @property
    def column_sds(self) -> Floats | None:
        if not self.solution.intercept:  # the moments are then about zero
            return None
        return self.padded(np.append(0, self.solution.moments.sd[:-1]))[1:]

    @cached_property
    def std_errors(self) -> Floats:
        """(p + 1,), the intercept first; NaN where there is no estimate."""
        if self.covariance.inner is None:
            errors = self.solution.std_errors(self.sigma)
        else:
            errors = self.covariance.norms(self.solution.whitener) * self.sigma
        if self.rank <= self.rows.coding.width:
            errors = np.where(self.estimated, self.padded(errors), np.nan)
        return errors

    @cached_property
    def cov(self) -> Floats:
        """The covariance of `estimates`."""
        T, inner = self.padded(self.solution.whitener) * self.sigma, self.covariance.inner
        with np.errstate(over="ignore", invalid="ignore"):
            cov: Floats = (T if inner is None else T @ inner) @ T.T
        undefined = np.isnan(self.std_errors)
        cov[undefined] = cov[:, undefined] = np.nan
        return (cov / 2 + cov.T / 2)[self.first_term :, self.first_term :]

    @cached_property
    def f_statistic(self) -> float:
        solution, covariance = self.solution, self.covariance
        slopes = None if covariance.inner is None else np.eye(self.rank)[:, solution.intercept :]
        effects = solution.effects[solution.kept[:-1]]
        return wald.f_statistic(slopes, effects, covariance, self.sigma)

    @property
    def f_df(self) -> tuple[int, int]:
        return self.rank - self.solution.intercept, self.covariance.df

    @property
    def f_p_value(self) -> float:
        return float(wald.f_p_value(self.f_statistic, *self.f_df))

    @property
    def log_likelihood(self) -> float:
        n, norm = self.n, self.solution.residual_norm
        if not norm:
            return math.inf
        constant = self.solution.moments.log_weight - n * (math.log(2 * math.pi / n) + 1)
        return constant / 2 - n * math.log(norm)

    @property
    def aic(self) -> float:
        return 2 * (self.rank + 1) - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return math.log(self.n) * (self.rank + 1) - 2 * self.log_likelihood

    @property
    def warnings(self) -> tuple[str, ...]:
        """What the user is warned of at the fit, and reminded of in its summary."""
        covariance = self.covariance
        if not covariance.undefined_rows:
            return self.doubts
        lacking = (np.isnan(self.std_errors) & self.estimated)[self.first_term :]
        terms = [term for term, lacks in zip(self.terms, lacking, strict=True) if lacks]
        return (
            *self.doubts,
            f"Leverage is 1 in row {listing([row + 1 for row in covariance.undefined_rows])}, so "
            f"{covariance.kind} gives no standard error for {listing(terms)}. Drop the row, or "
            "merge its level with another.",
        )

    def table(self, level: float) -> wald.Table:
        errors = self.std_errors[self.first_term :]
        return wald.t_table(self.terms, self.estimates, errors, self.covariance.df, level)

    def anova(self, kind: Any) -> wald.Table:
        kind = {"I": 1, "II": 2}.get(kind, kind) if isinstance(kind, str) else kind
        check_choice("type", kind, (1, 2))
        terms = self.rows.coding.term_columns
        return anova.anova(self.solution, terms, self.covariance, self.sigma, kind)

    def vif(self) -> wald.Table:
        return anova.variance_inflation(self.solution, self.rows.coding.term_columns)

    def breusch_pagan(self, studentize: bool = True) -> Outcome:
        source = self._source_with_residuals("The Breusch-Pagan test")
        return residual_checks.breusch_pagan(source, self.whitening(source), studentize)

    def durbin_watson(self) -> Outcome:
        source = self._source_with_residuals("The Durbin-Watson test")
        return residual_checks.durbin_watson(source, self.whitening(source))

    def padded(self, values: NDArray[Any]) -> NDArray[Any]:
        """Add rows of zeros for the columns that the wide route never looked at."""
        missing = self.rows.coding.width + 1 - len(values)
        if not missing:
            return values
        return np.concatenate((values, np.zeros((missing, *values.shape[1:]), values.dtype)))

    def whitening(self, source: Source) -> Whitening:
        return whitening_for(self.solution, source.layout)

    def row_statistics(self, source: Source) -> Callable[[Block], dict[str, Floats]]:
        whitening = self.whitening(source)

        def statistics(block: Block) -> dict[str, Floats]:
            parts = [influence.influence(tile, whitening) for tile in tiles(block, whitening)]
            return dict(zip(influence.COLUMNS, np.hstack(parts), strict=True))

        return statistics

    def check_residuals(self, n: int, norm: float) -> None:
        whitening = Whitening(self.solution)
        check_residuals(whitening, n, (norm / whitening.unit) ** 2)

    def margins(self, source: Source, kind: str, level: float) -> Callable[[Block], Floats]:
        whitening, covariance = self.whitening(source), self.covariance
        inner, undefined = (
            None if each is None else whitening.from_orthonormal(each)
            for each in (covariance.inner, covariance.undefined)
        )
        scale = wald.critical_value(covariance.df, level) * self.sigma

        def variances(Z: Any) -> Floats:
            found = whitening.leverage(Z) if inner is None else quadratic_forms(Z, inner)
            if undefined is not None:
                found[quadratic_forms(Z, undefined) > 1e-12 * whitening.leverage(Z)] = np.nan
            return found

        def margins(block: Block) -> Floats:
            with np.errstate(all="ignore"):  # a row may be missing
                unweighted = tiles(replace(block, w=None), whitening)
                variance = np.concatenate([variances(tile.Z) for tile in unweighted])
                if kind == "prediction":
                    variance += 1.0 if block.w is None else 1 / block.w
                return np.asarray(scale * np.sqrt(np.maximum(variance, 0.0)))

        return margins

    def undetermined(self, block: Block) -> Ints:
        solution = self.solution
        if solution.kept[:-1].all():
            return np.arange(0)
        relations, X = solution.relations, leading_columns(block.X, len(solution.kept) - 1)
        training = solution.column_norms @ np.abs(relations)
        training /= math.sqrt(solution.moments.weight / self.n)
        excess = np.abs(X @ relations[1:] + relations[0]) - _RELATION_SLACK * training
        suspects = np.flatnonzero((excess > 0).any(axis=1))
        sizes = abs(X[suspects].to_sparse() if isinstance(X, Mixed) else X[suspects])
        beyond = excess[suspects] > _RELATION_SLACK * (sizes @ abs(relations[1:]))
        return np.compress(beyond.any(axis=1), suspects)

    def _source_with_residuals(self, what: str) -> Source:
        if not self.solution.residual_norm:
            raise BetahatError(f"{what} needs residuals, but this fit is perfect.")
        return self.rows.needed_for(what)
