"""The function that fits two-stage least squares, and its result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from betahat.api.inputs import ByRow, DataSource, FitInputs, Formula, Where
from betahat.api.ols_fit import OlsFit
from betahat.api.spellings import explains_options
from betahat.errors import BetahatError, warn
from betahat.estimation.iv import fit_instrumented
from betahat.estimation.iv_record import IvRecord
from betahat.estimation.standard_errors import CovarianceOptions
from betahat.inference.instruments import MOST_ROBUST_INSTRUMENTS
from betahat.inference.wald import check_level
from betahat.report.frames import as_result_table
from betahat.views.iv import checks_table

if TYPE_CHECKING:
    import polars as pl


@explains_options
def iv(
    formula: Formula,
    data: DataSource,
    *,
    weights: ByRow | None = None,
    intercept: bool = True,
    impute: bool = False,
    where: Where | None = None,
    vcov: Literal["HC0", "HC1", "HC2", "HC3", "HAC", "CR2", "CR3", "DK"] | None = None,
    cluster: ByRow | Sequence[ByRow] | None = None,
    time: ByRow | None = None,
    lags: int | None = None,
) -> IvFit:
    """Fit two-stage least squares: b = (X̂ᵀWX̂)⁻¹X̂ᵀWy, where X̂ is X fitted on the instruments.

    Use it when a regressor is correlated with the error, and an instrument moves that regressor
    but has no other bearing on the response. It takes the same passes over the rows as `ols`.

    Args:
        formula: "y ~ controls | endogenous ~ instruments", or with effects to absorb,
            "y ~ controls | firm + year | endogenous ~ instruments". The controls serve as their own
            instruments. Write 1 if there are none.
        data: A path, a glob, a `File`, a pandas, Polars, Arrow or Dask frame, or a dict of columns.
            Rows with a missing value, in an instrument too, are dropped and counted.
        weights: One for each row, proportional to its precision, or the name of a column.
        intercept: Whether both stages have an intercept. A 0 among the controls also removes it.
        impute: Whether to keep the rows that lack a control or an instrument, as in `ols`. The
            indicator of a gap in either is a control.
        where: A condition that chooses the rows, or true or false for each row.
        vcov: The covariance of the estimates and of every check, as in `ols`.
        cluster: For clustered errors, a label for each row or the name of a column; or two such.
        time: For "DK", each row's period, or the name of a column.
        lags: The number of lags of "HAC" or "DK".

    Returns:
        An `IvFit`, whose summary also checks the instruments.

    Raises:
        BetahatError: If the formula names no instruments or fewer than its endogenous columns, if
            they do not move those columns, or if `impute` would fill an endogenous one.

    Example:
        >>> import betahat as bh
        >>> fit = bh.iv("price ~ age | area ~ rooms", "homes.csv", vcov="HC1")
        >>> round(fit["area"].estimate, 2)
        1.98
    """
    from betahat.formula.instruments import check_has_instruments  # which loads the parser

    check_has_instruments(formula)
    inputs = FitInputs.read(
        formula, data, None, None, weights, intercept, impute=impute, where=where
    )
    errors = CovarianceOptions.read(vcov, cluster, lags, time)
    record = fit_instrumented(inputs.open(errors.groups, ["absorbed", "instruments"]), errors)
    for doubt in record.warnings:
        warn(doubt)
    return IvFit(record)


@dataclass(frozen=True, eq=False, repr=False)
class IvFit(OlsFit):
    """The result of `betahat.iv`. Its terms are the controls, and then the endogenous ones.

    Predictions, residuals and R² use the regressors themselves, so new rows need no instruments and
    R² can be negative. A prediction is the response if the regressors were set to those values, and
    not the best forecast where they are merely observed.

    It has what an `OlsFit` has, except for what assumes exogenous regressors: the likelihood,
    `anova`, `breusch_pagan`, the bootstraps, `matrices`, leverage, and the plots "added_variable",
    "leverage" and "rss". Those are refused. `vif` is that of the fitted regressors, and
    `durbin_watson` has no p-value.

    Under a robust covariance, the checks take a few passes over the rows when first asked for.

    Example:
        >>> import betahat as bh
        >>> fit = bh.iv("price ~ age | area ~ rooms", "homes.csv")
        >>> fit.terms, fit.endogenous, fit.instruments
        (['Intercept', 'age', 'area'], ['area'], ['rooms'])
    """

    record: IvRecord

    @property
    def endogenous(self) -> list[str]:
        """The names of the columns that are instrumented."""
        return list(self.record.endogenous)

    @property
    def instruments(self) -> list[str]:
        """The names of the instruments' columns, less any that the others determine."""
        return list(self.record.instruments)

    def first_stage(self, level: float = 0.95) -> pl.DataFrame:
        """Return the regression of each endogenous column on the controls and the instruments.

        Args:
            level: The confidence level of the intervals.

        Returns:
            The column `endogenous`, and then those of `table()`, under the fit's covariance.

        Example:
            >>> import betahat as bh
            >>> bh.iv("price ~ age | area ~ rooms", "homes.csv").first_stage()["term"].to_list()
            ['Intercept', 'age', 'rooms']
        """
        return as_result_table(self.record.checks.get().first_stage_table(check_level(level)))

    def instrument_checks(self) -> pl.DataFrame:
        """Return the tests of the instruments, each under the fit's covariance.

        "First stage" is the F test that they do not move an endogenous column; below 10, they are
        called weak. With several such columns, "Conditional first stage" is Sanderson and
        Windmeijer's F, which is given the others and then decides. "Wu-Hausman" tests that least
        squares would have done. "Anderson-Rubin" tests that a single endogenous column has no
        effect. With instruments to spare, "Sargan", or under a robust covariance "Hansen", is the
        χ² test that they all point to the same estimates.

        Returns:
            The columns `test`, `term`, `statistic`, `df1`, `df2` and `p_value`.

        Example:
            >>> import betahat as bh
            >>> fit = bh.iv("price ~ age | area ~ rooms + floor", "homes.csv")
            >>> fit.instrument_checks()["test"].to_list()
            ['First stage', 'Wu-Hausman', 'Anderson-Rubin', 'Sargan']
        """
        return as_result_table(*checks_table(self.record))

    def anderson_rubin(self, level: float = 0.95) -> list[tuple[float, float]]:
        """Return a confidence set for the endogenous column that holds even with weak instruments.

        Args:
            level: The confidence level.

        Returns:
            The set as intervals (low, high), in order. It is usually one. With weak instruments it
            can be unbounded or in pieces, and with instruments that disagree, empty.

        Raises:
            BetahatError: If there are several endogenous columns, if the fit is perfect, or under a
                robust covariance if there are more instruments than clusters or than 200.

        Example:
            >>> import betahat as bh
            >>> ((low, high),) = bh.iv("price ~ age | area ~ rooms", "homes.csv").anderson_rubin()
            >>> round(low, 2), round(high, 2)
            (1.69, 2.26)
        """
        found = self.record.checks.get().anderson_rubin
        if found is None:
            raise BetahatError(
                "The Anderson-Rubin set needs exactly one endogenous column and a fit that is not "
                "perfect. Under a robust covariance it also needs fewer instruments than clusters, "
                f"and at most {MOST_ROBUST_INSTRUMENTS}."
            )
        return found.confidence_set(check_level(level))
