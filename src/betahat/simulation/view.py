"""The summary, the plots and the report of a study."""

from dataclasses import replace

import numpy as np
from scipy import special

from betahat.array_types import Floats
from betahat.report import charts
from betahat.report.charts import Axis, Cloud, Histogram, Line, Mark, Panel, Points, Rule, Segments
from betahat.report.document import Document, Grid, Lines, Notes
from betahat.report.numbers import grid, number
from betahat.report.page import Page
from betahat.simulation.record import StudyRecord
from betahat.simulation.sampling import LinearSampler
from betahat.views.plots.request import PlotRequest
from betahat.views.plots.tuning import lam_axis
from betahat.views.wording import shortened

_LINES = 10
_RISK_ROWS = 10
_SHOWN_RISK = ("method", "lam", "noise", "squared_bias", "variance", "risk", "risk_se")
_HEADINGS = {
    "bias_se": "±",
    "theory_sd": "in theory",
    "coverage": "95% covers",
    "lam": "λ",
    "risk_se": "±",
}
_PARTS: dict[str, tuple[str, charts.Dash]] = {
    "noise": (charts.GREY, ":"),
    "squared_bias": (charts.PINK, "--"),
    "variance": (charts.GREEN, "-."),
    "risk": (charts.RED, "-"),
}


def describe(study: StudyRecord) -> Document:
    sampler, method = study.sampler, study.experiment.method
    best = int(np.argmin(np.nan_to_num(study.risk["risk"], nan=np.inf)))
    shown = np.unique([best, *np.linspace(0, len(study.risk["lam"]) - 1, _RISK_ROWS).astype(int)])
    risk, _ = shortened({name: study.risk[name] for name in _SHOWN_RISK}, shown)
    if method == "ols":
        opening, coefficients = "The least-squares estimates", study.coefficients(0.95)
        del risk["lam"], coefficients["theory_coverage"]
    else:
        opening = f"The {method} estimates at λ = {number(study.lams[study.best], 3)}"
        coefficients = study.described(study.paths[:, study.best])
        if method == "lasso":
            coefficients["selected"] = (study.paths[:, study.best] != 0).mean(axis=0)
    coefficients, notes = shortened(coefficients, np.arange(len(study.terms)))
    parts: list[Grid | Lines | Notes] = [
        Lines([f"ε has SD {sampler.noise_sd:g}. {opening}, over the samples:"]),
        grid(coefficients, _HEADINGS),
        Lines(["The expected squared error of predicting a new Y, and its parts:"]),
        grid(risk, _HEADINGS),
        Lines(_gain(study)),
        Notes([*notes, "± is the Monte Carlo error; more repeats shrink it."]),
    ]
    samples = f"{study.experiment.repeats:,} samples of {study.experiment.n:,} rows"
    return Document(f"Simulation: {samples} from {sampler.equation}", parts)


def _gain(study: StudyRecord) -> list[str]:
    """Say what the best penalty saves of the error that is not noise."""
    if not (len(study.lams) and len(study.ols)):
        return []
    method, lam = study.experiment.method, study.lams[study.best]
    plain, *penalised = study.risk["risk"] - study.sampler.noise_sd**2
    return [
        f"Beyond the noise, {method} at its best λ ({number(lam, 3)}) "
        f"errs by {number(penalised[study.best], 3)}, and least squares by {number(plain, 3)}."
    ]


def panels(study: StudyRecord, request: PlotRequest) -> list[Panel]:
    kinds = {"lines": _lines, "slope": _slope, "risk": _risk}
    request.check(list(kinds), without_terms=[*kinds, None])
    usual = ["lines", "slope"] if study.experiment.method == "ols" else list(kinds)
    return [kinds[each](study) for each in ([request.kind] if request.kind else usual)]


def page(study: StudyRecord) -> Page:
    plots = {"From sample to sample": [_lines(study), _slope(study), _risk(study)]}
    document = describe(study)
    title = document.title.removesuffix(f" from {study.sampler.equation}")
    return Page(replace(document, title=title), [study.sampler.equation], plots)


def _lines(study: StudyRecord) -> Panel:
    """With several predictors, the lines run along the first and hold the others at their means."""
    sampler, (estimates, at) = study.sampler, _estimates(study)
    X, mean = sampler.without_noise(np.random.default_rng(0), 2000)
    order = np.argsort(X[:, 0])[10:-10]
    x, others = X[order, 0], np.linalg.inv(sampler.projection.whitener)[0, 2:]

    def line_of(b: Floats) -> Floats:
        return np.asarray(b[0] + b[2:] @ others + b[1] * x)

    label = f"{study.experiment.method} fits"
    marks: list[Mark] = [
        Line(x, line_of(b), width=0.9, colour=charts.SKY, label=label if i == 0 else "")
        for i, b in enumerate(estimates[:_LINES])
    ]
    caption = f"Each thin line is fitted to its own sample of {study.experiment.n:,} rows{at}."
    if len(others):
        marks.append(
            Line(x, line_of(sampler.projection.coef), label="true line", colour=charts.INK)
        )
        caption += " The other predictors are held at their means."
    else:
        X, y = sampler.sample(np.random.default_rng(0), min(study.experiment.n, 500))
        marks.append(Line(x, mean[order], label="truth", colour=charts.INK))
        marks.append(Cloud(X[:, 0], y, label="a sample", colour=charts.GREY, alpha=0.6))
    return Panel("The truth and its estimates", Axis("x1"), Axis("y"), marks, caption)


def _slope(study: StudyRecord) -> Panel:
    (estimates, at), truth = _estimates(study), study.sampler.projection.coef[1]
    slopes = estimates[:, 1][np.isfinite(estimates[:, 1])]
    middle, reach = _bulk(slopes, truth)
    edges = middle + reach * np.linspace(-1, 1, 2 * int(np.clip(len(slopes) ** 0.5 / 2, 5, 20)) + 2)
    heights = np.histogram(slopes, edges)[0] / (max(len(slopes), 1) * np.diff(edges))
    marks: list[Mark] = [
        Histogram(edges, heights, label=study.experiment.method, colour=charts.SKY, alpha=0.7),
        Rule("x", truth, "--", label="truth", colour=charts.INK),
    ]
    caption = f"The slope of x1 in each of the {study.experiment.repeats:,} samples{at}."
    along = np.linspace(edges[0], edges[-1], 200)
    if (density := _theory(study, along - truth)) is not None:
        marks.append(Line(along, density, label="ols in theory", colour=charts.ORANGE))
        caption += " The curve is the density that theory gives for least squares."
    return Panel(
        "The slope's distribution", Axis("estimated slope"), Axis("density"), marks, caption
    )


def _bulk(slopes: Floats, truth: float) -> tuple[float, float]:
    """Return the middle and half-width of a range that holds the truth and all but wild slopes."""
    ends = np.quantile(slopes, [0.002, 0.998]) if len(slopes) else np.array([truth])
    low, high = min(ends[0], truth), max(ends[-1], truth)
    return (low + high) / 2, max(0.6 * (high - low), 1e-9 * abs(truth)) or 1.0


def _theory(study: StudyRecord, errors: Floats) -> Floats | None:
    """With normal X and a linear m the error is a multiple of Student's t; else nearly normal."""
    sampler, whitener = study.sampler, study.sampler.projection.whitener
    if not len(study.ols) or not (sd := study.ols_theory(0.95)[0][1]) > 0:
        return None
    if not isinstance(sampler, LinearSampler):
        return np.asarray(np.exp(-((errors / sd) ** 2) / 2) / (sd * np.sqrt(2 * np.pi)))
    df, scale = (
        study.experiment.n - len(whitener) + 1,
        sampler.noise_sd * np.linalg.norm(whitener[1]),
    )
    if not scale:
        return None
    shape = (1 + (errors / scale) ** 2) ** (-(df + 1) / 2)
    return np.asarray(shape / (scale * special.beta(0.5, df / 2)))


def _risk(study: StudyRecord) -> Panel:
    table = study.risk
    own = slice(-len(study.lams), None)
    if len(study.lams) < 2:
        return _risk_parts({name: table[name][-1] for name in _PARTS})
    order = np.argsort(study.lams)
    lams, marks = study.lams[order], list[Mark]()
    for name, (colour, dash) in _PARTS.items():
        label = "their sum" if name == "risk" else name.replace("_", " ")
        marks.append(Line(lams, table[name][own][order], dash, label=label, colour=colour))
    best = study.best
    marks.append(Points(study.lams[[best]], table["risk"][own][[best]], colour=charts.RED))
    caption = (
        "As the penalty relaxes from left to right, bias falls and variance grows. The dot marks "
        "the least expected error."
    )
    return Panel(
        "Bias and variance", lam_axis(lams), Axis("expected squared error"), marks, caption
    )


def _risk_parts(parts: dict[str, float]) -> Panel:
    values, places = np.array(list(parts.values())), np.arange(len(parts))
    names = Axis("", names=["noise", "squared bias", "variance", "their sum"])
    marks = [
        Rule("x", 0.0),
        Segments("x", places, np.zeros(len(values)), values),
        Points(values, places),
    ]
    caption = "The parts of the error in predicting a new Y. No method can remove the noise."
    return Panel("Bias and variance", Axis("expected squared error"), names, marks, caption)


def _estimates(study: StudyRecord) -> tuple[Floats, str]:
    """Return the estimates, at the best λ if there are several, and words that say which."""
    if study.experiment.method == "ols":
        return study.ols, ""
    best = study.best
    return study.paths[:, best], f", at λ = {number(study.lams[best], 3)}"
