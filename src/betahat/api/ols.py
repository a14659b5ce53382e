"""The function that fits least squares."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from betahat.api.fits import Fits, MaybeFits
from betahat.api.inputs import ByRow, DataSource, FitInputs, Formula, Predictors, Where
from betahat.api.moments import Moments, refuse_groups, sample_of
from betahat.api.ols_fit import OlsFit
from betahat.api.spellings import explains_options
from betahat.errors import warn
from betahat.estimation.groups import fit_many, ols_fitter
from betahat.estimation.ols import fit_sample, fit_source
from betahat.estimation.standard_errors import CovarianceOptions
from betahat.sources.groups import by_roles


@explains_options
def ols(
    X: Predictors | Formula | Moments | None = None,
    y: ByRow | DataSource | None = None,
    *,
    formula: Formula | None = None,
    data: DataSource | None = None,
    weights: ByRow | None = None,
    intercept: bool = True,
    impute: bool = False,
    where: Where | None = None,
    names: Sequence[str] | None = None,
    by: ByRow | Sequence[ByRow] | None = None,
    vcov: Literal["HC0", "HC1", "HC2", "HC3", "HAC", "CR2", "CR3", "DK"] | None = None,
    cluster: ByRow | Sequence[ByRow] | None = None,
    time: ByRow | None = None,
    lags: int | None = None,
) -> OlsFit | MaybeFits:
    """Fit least squares: minimise Σ wᵢ(yᵢ − b₀ − xᵢ·b)².

    One pass over the rows costs np²; a second is made when float64 cannot assure 11 digits. A
    column that earlier ones determine is aliased, and has no estimate.

    Args:
        X: The predictors, as an array, a sparse matrix or a frame; or a formula such as
            "price ~ area + district", "y ~ x | firm + state:year" to absorb effects, or
            "cbind(y1, y2) ~ x" for several responses; or `Moments`, alone.
        y: The response, with a value for each row of X, or a column for each of several, in which
            NaN is a gap; or, after a formula, its data.
        formula: The formula, for those who give it by name.
        data: The data of a formula: a path, a glob, a `File`, a pandas, Polars, Arrow or Dask
            frame, or a dict of columns. Rows with a missing value are dropped and counted.
        weights: One for each row, proportional to its precision, or the name of a column. A row
            of weight 0 is absent.
        intercept: Whether to fit b₀.
        impute: Whether to keep the rows that lack a predictor. A gap in a number gets the mean of
            the fitted rows and a term is.na(x); a gap in a factor is the level "(missing)".
        where: A condition that chooses the rows, as "year >= 2000 & sex == 'F'", or true or false
            for each row. The others take no part in the fit.
        names: A name for each column of X. The default is a frame's own, or x1, x2 and so on.
        by: To fit each group of rows by itself, a label for each row or the name of a column; or a
            list of such, for their combinations.
        vcov: None for classical standard errors, "HC0" to "HC3" for unequal variances, or "HAC"
            for Newey-West. With few clusters, "CR2" corrects for their leverage and uses
            Satterthwaite's degrees of freedom, and "CR3" is the jackknife. "DK" is Driscoll-Kraay,
            for long panels whose units are correlated.
        cluster: For clustered errors, a label for each row or the name of a column; or a list of
            two such, for two ways.
        time: For "DK", each row's period, as a number or a date, or the name of a column.
        lags: The number of lags. The default is ⌊4·(n/100)^(2/9)⌋ for "HAC", and the fourth root
            of the number of periods for "DK".

    Returns:
        An `OlsFit`, which prints as its summary. With `by` or several responses, `Fits` of them.

    Raises:
        BetahatError: If X or y holds a NaN or an infinity, if no row is left to fit, or if the
            model has more columns, or `by` more groups, than the limit.

    Example:
        >>> import betahat as bh
        >>> fit = bh.ols("price ~ area + age + district", "homes.csv", vcov="HC3")
        >>> fit.coef.round(2)
        array([  1.92,  -0.7 ,  40.74, -28.73])
        >>> round(bh.ols([1, 3, 4], [3.1, 10.5, 17.6]).intercept, 2)
        -2.06
    """
    inputs = FitInputs.read(
        X, y, formula, data, weights, intercept, impute=impute, where=where, names=names
    )
    errors = CovarianceOptions.read(vcov, cluster, lags, time)
    groups = by_roles(by)
    if isinstance(inputs.X, Moments):
        refuse_groups(groups)
        record = fit_sample(sample_of(inputs, "contrasts"), errors)
    else:
        source = inputs.open({**errors.groups, **groups}, ["responses", "absorbed"])
        if groups or len(source.coding.response_names) > 1:
            return Fits(fit_many(source, ols_fitter(errors), groups))
        record = fit_source(source, errors)
    for doubt in record.warnings:
        warn(doubt)
    return OlsFit(record)
