"""What a careful reader would notice about a fit, in plain words.

A finding must be both unlikely by chance and large enough to matter, so that a sound fit gets
none, however many rows it has.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from betahat.array_types import Floats, Ints
from betahat.errors import listing
from betahat.estimation.ols import fit_source
from betahat.estimation.ols_record import OlsRecord
from betahat.formula.design import TermColumns
from betahat.inference.anova import variance_inflation
from betahat.inference.diagnostics import curvature
from betahat.report.charts import RED, Axis, Panel, Points, Rule, Segments
from betahat.report.numbers import counted, number, p_is
from betahat.report.page import Finding
from betahat.sources.opening import open_source
from betahat.views.plots import residuals
from betahat.views.plots.coefficients import largest, shown_note
from betahat.views.plots.data import PlotData

_CHANCE = 0.005
_SHARE = 0.02  # of a variance
_INFLATION = 10
_FEWEST_DF = 5
_MOST_SQUARES = 30
_WIDEST_TERM = 200  # the inflation of a factor with more levels takes seconds to find


def examine(data: PlotData) -> tuple[str, list[Finding]]:
    """Return a sentence that sums up the checks, and what they found."""
    fit = data.fit
    found, checked = list(_collinearity(fit)) if isinstance(fit, OlsRecord) else [], []
    if fit.rows.source is None:
        skipped = "The rows are not at hand, so the residuals were not checked."
    elif (tested := _to_test(data)).df_resid < _FEWEST_DF or not tested.sigma:
        skipped = "There are too few residuals to check, or the fit is perfect."
    else:
        skipped, checked = "", ["curvature", "unequal variance", "unusual rows"]
        found = [
            *_curvature(data, tested),
            *_unequal_variance(data, tested),
            *found,
            *_unusual_rows(data, tested),
        ]
        if tested is fit and fit.covariance.kind != "classical":
            checked.remove("unequal variance")
        if tested is fit:
            checked.append("collinearity")
    if found:
        return (
            f"{counted(len(found), 'thing')} to know before relying on this fit. {skipped}".strip(),
            found,
        )
    return skipped or f"No sign of {', '.join(checked[:-1])} or {checked[-1]}.", found


def _to_test(data: PlotData) -> OlsRecord:
    """A penalised fit is tested through the line of y on its fitted values, in the sample."""
    if isinstance(data.fit, OlsRecord):
        return data.fit
    sample = data.sample
    typical = sample.uniform
    weights = sample["weight"][typical] if "weight" in sample.columns else None
    source = open_source(sample["fitted"][typical], sample["y"][typical], weights)
    return fit_source(source)


def _curvature(data: PlotData, tested: OlsRecord) -> Iterator[Finding]:
    if tested.rank <= tested.solution.intercept or not tested.solution.moments.sd[-1]:
        return
    columns = _lone_numbers(tested) if tested is data.fit else np.arange(0)
    source = tested.rows.needed_for("A check")
    bends = curvature(source, tested.whitening(source), columns)
    real = (bends.p_value < _CHANCE / len(bends.share)) & (bends.robust_p_value < 2 * _CHANCE)
    shares = np.where(real, bends.share, 0.0)
    if shares.max() < _SHARE:
        return
    at = int((shares * np.append(np.full(len(columns), 1.001), 1)).argmax())  # a name wins a tie
    names = [*(data.coding.names[j] for j in columns), "the fitted value"]
    evidence = (
        f"The residuals bend: the square of {names[at]} would explain {shares[at]:.0%} of their "
        f"variance ({p_is(bends.p_value[at])}). Predictions run too high in some places and too "
        "low in others."
    )
    steps = [f"Add the square of {names[j]}, or take its logarithm." for j in _bent(shares[:-1])]
    if at == len(columns):
        response = data.coding.response_name
        steps.insert(0, f"Let the strongest predictors interact or curve, or transform {response}.")
    yield Finding("Curvature", evidence, " ".join(steps), *residuals.residuals(data))


def _bent(shares: Floats) -> Ints:
    return largest(shares, int(shares.max(initial=0) >= _SHARE))


def _unequal_variance(data: PlotData, tested: OlsRecord) -> Iterator[Finding]:
    if tested.covariance.kind != "classical":  # the standard errors allow for it already
        return
    statistic, df, p_value = tested.breusch_pagan()
    if not (p_value < _CHANCE and (statistic - (df or 0)) / tested.n > _SHARE):
        return
    evidence = f"The residuals' spread depends on the predictors (Breusch-Pagan, {p_is(p_value)})."
    evidence += _spread_in_words(data)
    step = (
        "If the spread grows with the response, model its logarithm; if it is known, give weights."
    )
    if tested is data.fit:
        evidence += " This biases no estimate, but standard errors and intervals may mislead."
        step = f'Refit with vcov="HC3" (--vcov HC3) for standard errors that allow for it. {step}'
    else:
        evidence += " Some predictions are less sure than one interval for all would say."
    yield Finding("Unequal variance", evidence, step, *residuals.scale_location(data))


def _spread_in_words(data: PlotData) -> str:
    sample = data.sample
    typical = sample.uniform & np.isfinite(sample["std_residual"])
    ordered = sample["std_residual"][typical][np.argsort(sample["fitted"][typical], kind="stable")]
    low, _, high = (np.sqrt(np.mean(third**2)) for third in np.array_split(ordered, 3))
    if not 0 < 1.3 * min(low, high) < max(low, high):
        return ""
    wide, narrow = ("highest", "lowest") if high > low else ("lowest", "highest")
    times = max(low, high) / min(low, high)
    return f" It is {times:.1f} times as wide in the {wide} third of fitted values as the {narrow}."


def _collinearity(fit: OlsRecord) -> Iterator[Finding]:
    """Terms that share a column, as x and x:z do, are collinear by design and pass unremarked."""
    terms = [term for term in _lone_terms(fit) if len(term.columns) <= _WIDEST_TERM]
    table = variance_inflation(fit.solution, terms)
    names, widening = table["term"], table["adjusted"]
    inflated = [i for i in np.argsort(-widening) if widening[i] ** 2 > _INFLATION]
    if not inflated or not fit.df_resid:
        return
    worst = inflated[0]
    evidence = (
        f"Other terms nearly determine {listing([names[i] for i in inflated], 5)}. The standard "
        f"error of {names[worst]} is {number(widening[worst], 3)} times what it would be "
        "otherwise, so their separate effects are hard to tell. Predictions are not harmed."
    )
    step = "Drop or combine terms that measure the same thing, test them together, or use ridge."
    yield Finding("Collinearity", evidence, step, _inflation_panel(names, widening**2))


def _inflation_panel(names: list[str], inflation: Floats) -> Panel:
    at = largest(inflation, 15)
    places = np.arange(len(at))
    marks = [
        Segments("x", places, np.ones(len(at)), inflation[at]),
        Points(inflation[at], places),
        Rule("x", _INFLATION, "--", colour=RED),
    ]
    axes = Axis("variance inflation factor", log=True), Axis("", names=[names[i] for i in at])
    caption = "How many times the other terms multiply each estimate's variance; above 10 is high."
    return Panel("Variance inflation", *axes, marks, caption, shown_note(len(at), len(names)))


def _unusual_rows(data: PlotData, tested: OlsRecord) -> Iterator[Finding]:
    sample, fit = data.sample, data.fit
    pulling = np.zeros(len(sample.rows), np.bool_)
    step = "Check for a slip in the data. If there is none, report the fit both with and without."
    if tested is fit:
        cooks, alone = sample["cooks_distance"], sample["leverage"] == 1
        pulling = cooks > max(0.5, 25 / tested.df_resid)  # among few rows, each pulls hard
        if pulling.any() or alone.any():
            evidence = _influence_in_words(sample.rows, np.where(pulling, cooks, 0), alone)
            yield Finding("Influential rows", evidence, step, *residuals.leverage(data))
    sizes = np.where(pulling, 0, np.nan_to_num(np.abs(sample["std_residual"])))
    # The square of a standardised residual over its degrees of freedom has a beta distribution.
    df = tested.df_resid + fit.n - tested.n
    limit = np.sqrt(df * special.betainccinv(0.5, (df - 1) / 2, _CHANCE / fit.n))
    if sizes.max() > limit:
        missed = _rows_in_words(sample.rows, np.where(sizes > limit, sizes, 0))
        opening = "Besides the influential rows, the" if pulling.any() else "The"
        evidence = (
            f"{opening} fit misses {missed} by more than normal errors would among {fit.n:,} "
            f"rows: by as much as {sizes.max():.1f} standard deviations."
        )
        step += " Many such rows point to a missing term, or to errors with heavy tails."
        yield Finding("Outlying rows", evidence, step, *residuals.qq(data))


def _influence_in_words(rows: Ints, cooks: Floats, alone: Any) -> str:
    said = []
    if cooks.any():
        said.append(
            f"Leaving out {_rows_in_words(rows, cooks)} would move the estimates markedly: "
            f"Cook's distance reaches {number(cooks.max(), 3)}."
        )
    if alone.any():
        said.append(
            f"Leverage is 1 in {_rows_in_words(rows, alone * 1.0)}: such a row alone decides a "
            "coefficient, so nothing checks it, and the plot cannot show it."
        )
    return " ".join(said)


def _rows_in_words(rows: Ints, sizes: Floats) -> str:
    """The sample may not hold every such row, so the rest are not counted."""
    *first, last = (
        str(row + 1) for row in rows[largest(sizes, min(int(np.count_nonzero(sizes)), 5))]
    )
    if np.count_nonzero(sizes) > 5:
        return f"rows {', '.join(first)}, {last} and others"
    return f"rows {', '.join(first)} and {last}" if first else f"row {last}"


def _lone_terms(fit: OlsRecord) -> list[TermColumns]:
    """Return the terms that share no column of the data with another."""
    terms = fit.rows.coding.term_columns
    uses = Counter(name for term in terms for name in term.inputs)
    return [term for term in terms if all(uses[name] == 1 for name in term.inputs)]


def _lone_numbers(fit: OlsRecord) -> Ints:
    """Return the columns of largest effect among those that enter the model only as a line."""
    columns = np.array([x.columns[0] for x in _lone_terms(fit) if len(x.columns) == 1], np.int64)
    columns = columns[~fit.aliased[columns]]
    spreads = fit.solution.moments.sd[columns]
    columns, spreads = columns[spreads > 0], spreads[spreads > 0]
    return columns[largest(np.abs(fit.coef[columns]) * spreads, _MOST_SQUARES)]
