"""A least-squares fit, and the statistics that it computes when asked."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from betahat.array_types import Bools, Floats
from betahat.errors import BetahatError, check_choice, listing
from betahat.inference import anova, influence, residual_checks, wald
from betahat.inference.covariance import Covariance
from betahat.inference.residual_checks import Outcome
from betahat.inference.row_algebra import quadratic_forms
from betahat.inference.tiles import check_residuals, tiles
from betahat.inference.whitening import Whitening, whitening_for
from betahat.matrices import Mixed, leading_columns
from betahat.model.fit import Fit
from betahat.model.result import AnyArray, as_frame, frozen
from betahat.numerics.least_squares import LeastSquares
from betahat.report.document import Document
from betahat.runtime.caching import cached_property
from betahat.sources.block import Block, Source

if TYPE_CHECKING:
    import polars as pl

    from betahat.model.bootstrap import Bootstrap
    from betahat.model.hypothesis import Test

_RELATION_SLACK = 1e-12  # ten times the rank rule, so that no training row is flagged


@dataclass(frozen=True, eq=False, repr=False)
class OlsFit(Fit):
    """The result of `betahat.ols`. Tables, tests and intervals all use the chosen covariance."""

    _solution: LeastSquares  # with many more columns than rows, of the leading columns only
    _covariance: Covariance
    _doubts: tuple[str, ...] = ()

    @property
    def rank(self) -> int:
        """The coefficients that are estimated, the intercept included."""
        return self._solution.rank

    @property
    def df_resid(self) -> int:
        return self.n - self.rank

    @property
    def vcov(self) -> str:
        """The covariance: "classical", "HC0" to "HC3", "cluster" or "HAC"."""
        return self._covariance.kind

    @cached_property
    def sigma(self) -> float:
        """√(RSS / df_resid), the SD of an error of weight 1."""
        df = self.df_resid
        return self._solution.residual_norm / math.sqrt(df) if df > 0 else math.nan

    @property
    def rss(self) -> float:
        return self._solution.residual_norm * self._solution.residual_norm

    @property
    def se(self) -> Floats:
        """The slopes' standard errors, NaN where aliased."""
        return self._std_errors[1:]

    @property
    def intercept_se(self) -> float:
        return float(self._std_errors[0])

    @cached_property
    def cov(self) -> Floats:
        """The covariance of the terms in `table()`, NaN where they have no standard error."""
        T, inner = self._padded(self._solution.whitener) * self.sigma, self._covariance.inner
        with np.errstate(over="ignore", invalid="ignore"):
            cov: Floats = (T if inner is None else T @ inner) @ T.T
        undefined = np.isnan(self._std_errors)
        cov[undefined] = cov[:, undefined] = np.nan
        return frozen((cov / 2 + cov.T / 2)[self._first :, self._first :])

    @property
    def r2(self) -> float:
        return self._solution.r2

    @property
    def adj_r2(self) -> float:
        total_df = self.n - self._rows.coding.intercept
        return 1 - (1 - self.r2) * total_df / self.df_resid if self.df_resid else math.nan

    @cached_property
    def f_statistic(self) -> float:
        """The test that all slopes are 0, on rank − 1 degrees of freedom (rank, through 0)."""
        solution, covariance = self._solution, self._covariance
        slopes = None if covariance.inner is None else np.eye(self.rank)[:, solution.intercept :]
        return wald.f_statistic(
            slopes, solution.effects[solution.kept[:-1]], covariance, self.sigma
        )

    @property
    def f_p_value(self) -> float:
        return float(wald.f_p_value(self.f_statistic, *self._f_df))

    @property
    def log_likelihood(self) -> float:
        """Gaussian, with the variance of row i taken as σ²/wᵢ."""
        n, norm = self.n, self._solution.residual_norm
        if not norm:
            return math.inf
        constant = self._solution.moments.log_weight - n * (math.log(2 * math.pi / n) + 1)
        return constant / 2 - n * math.log(norm)

    @property
    def aic(self) -> float:
        """Counts σ as a parameter, as R does."""
        return 2 * (self.rank + 1) - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return math.log(self.n) * (self.rank + 1) - 2 * self.log_likelihood

    def test(self, hypothesis: str | Sequence[str], level: float = 0.95) -> "Test":
        """Test a linear hypothesis such as "TV = Radio", or several jointly: "a = 0, 2*b = c"."""
        from betahat.model.hypothesis import test

        return test(self, hypothesis, wald.check_level(level))

    def anova(self, other: "OlsFit | int | None" = None, *, type: int = 1) -> "pl.DataFrame":
        """Test each term, or with `other`, test one fit against another that it is nested in.

        Type 1 tests a term after those before it, and type 2 after all that do not contain it.
        """
        if isinstance(other, Fit):
            from betahat.model.nested import compare_nested

            return as_frame(compare_nested(self, other))
        return as_frame(self._anova(type if other is None else other))

    def vif(self) -> "pl.DataFrame":
        """Return each term's (generalised) variance inflation, and `adjusted`, its 2·df-th root."""
        return as_frame(self._vif())

    def breusch_pagan(self, studentize: bool = True) -> Outcome:
        """Test whether the errors' variance depends on the predictors."""
        source = self._source_with_residuals("The Breusch-Pagan test")
        return residual_checks.breusch_pagan(source, self._whitening(source), studentize)

    def durbin_watson(self) -> Outcome:
        """Test whether the errors of neighbouring rows are correlated; near 2 if they are not."""
        source = self._source_with_residuals("The Durbin-Watson test")
        return residual_checks.durbin_watson(source, self._whitening(source))

    def bootstrap(
        self, repeats: int = 1000, *, kind: str = "pairs", cluster: Any = None, seed: int = 0
    ) -> "Bootstrap":
        """Refit on resampled "pairs" of rows, "residual"s, or "wild" signs of the residuals.

        Whole clusters are resampled if `cluster` is given here or was given to the fit.
        """
        from betahat.model.bootstrap import bootstrap

        return bootstrap(self, repeats, kind, cluster, seed)

    @cached_property
    def _beta(self) -> Floats:
        return self._padded(self._solution.coef)

    @cached_property
    def _aliased(self) -> Bools:
        return ~self._padded(self._solution.estimated)[1:]

    @cached_property
    def _std_errors(self) -> Floats:
        solution = self._solution
        if self._covariance.inner is None:
            errors = solution.std_errors(self.sigma)
        else:
            errors = self._covariance.norms(solution.whitener) * self.sigma
        if solution.rank <= self._rows.coding.width:
            errors = self._padded(errors)
            errors[~self._padded(solution.estimated)] = np.nan
        return frozen(errors)

    @property
    def _f_df(self) -> tuple[int, int]:
        return self.rank - self._solution.intercept, self._covariance.df

    @property
    def _warnings(self) -> tuple[str, ...]:
        covariance = self._covariance
        if not covariance.undefined_rows:
            return self._doubts
        lacking = np.isnan(self._std_errors) & self._padded(self._solution.estimated)
        terms = [
            term for term, lacks in zip(self._terms, lacking[self._first :], strict=True) if lacks
        ]
        return (
            *self._doubts,
            f"Leverage is 1 in row {listing([row + 1 for row in covariance.undefined_rows])}, so "
            f"{covariance.kind} gives no standard error for {listing(terms)}. Drop the row, or "
            "merge its level with another.",
        )

    def _padded(self, values: AnyArray) -> AnyArray:
        missing = self._rows.coding.width + 1 - len(values)
        if not missing:
            return values
        return cast(AnyArray, np.pad(values, [(0, missing), (0, 0)][: values.ndim]))

    def _table(self, level: float) -> wald.Table:
        errors = self._std_errors[self._first :]
        return wald.t_table(self._terms, self._estimates, errors, self._covariance.df, level)

    def _anova(self, kind: Any) -> wald.Table:
        kind = {"I": 1, "II": 2}.get(kind, kind) if isinstance(kind, str) else kind
        check_choice("type", kind, (1, 2))
        terms = self._rows.coding.term_columns
        return anova.anova(self._solution, terms, self._covariance, self.sigma, kind)

    def _vif(self) -> wald.Table:
        return anova.variance_inflation(self._solution, self._rows.coding.term_columns)

    def _document(self) -> Document:
        from betahat.model.summaries import describe_ols

        return describe_ols(self)

    def _whitening(self, source: Source) -> Whitening:
        return whitening_for(self._solution, source.layout)

    def _source_with_residuals(self, what: str) -> Source:
        if not self._solution.residual_norm:
            raise BetahatError(f"{what} needs residuals, but this fit is perfect.")
        return self._rows.needed_for(what)

    def _row_statistics(self, source: Source) -> dict[str, Floats]:
        whitening = self._whitening(source)

        def visit(block: Block) -> tuple[Floats, int, float]:
            found, squares = [], 0.0
            for tile in tiles(block, whitening):
                found.append(influence.influence(tile, whitening))
                squares += float(tile.residual @ tile.residual)
            return block.aligned(np.hstack(found).T).T, block.n, squares

        parts, counts, squares = zip(*source.stream(visit), strict=True)
        check_residuals(whitening, sum(counts), sum(squares))
        return dict(zip(influence.COLUMNS, np.hstack(parts), strict=True))

    def _margins(self, source: Source, kind: str, level: float) -> Callable[[Block], Floats]:
        whitening, covariance = self._whitening(source), self._covariance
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

    def _undetermined(self, block: Block) -> Any:
        solution = self._solution
        if solution.kept[:-1].all():
            return []
        relations, X = solution.relations, leading_columns(block.X, len(solution.kept) - 1)
        training = solution.column_norms @ np.abs(relations)
        training /= math.sqrt(solution.moments.weight / self.n)
        excess = np.abs(X @ relations[1:] + relations[0]) - _RELATION_SLACK * training
        suspects = np.flatnonzero((excess > 0).any(axis=1))
        sizes = abs(X[suspects].to_sparse() if isinstance(X, Mixed) else X[suspects])
        return suspects[
            (excess[suspects] > _RELATION_SLACK * (sizes @ abs(relations[1:]))).any(axis=1)
        ]
