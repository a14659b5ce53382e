"""The plots and the report of a study."""

from dataclasses import replace

import numpy as np
from scipy import special

from betahat.array_types import Floats
from betahat.errors import check_choice
from betahat.report import charts
from betahat.report.charts import Axis, Cloud, Histogram, Line, Mark, Panel, Points, Rule, Segments
from betahat.report.numbers import number
from betahat.report.page import Page
from betahat.simulation.population import LinearPopulation
from betahat.simulation.study import Study
from betahat.views.plots.tuning import lam_axis

_LINES = 10
_PARTS: dict[str, tuple[str, charts.Dash]] = {
    "noise": (charts.GREY, ":"),
    "squared_bias": (charts.BLUE, "--"),
    "variance": (charts.GREEN, "-."),
    "risk": (charts.RED, "-"),
}


def panels(study: Study, kind: str | None) -> list[Panel]:
    kinds = {"lines": _lines, "slope": _slope, "risk": _risk}
    check_choice("kind", kind, (*kinds, None))
    chosen = [kind] if kind else ["lines", "slope", *["risk"] * (study.method != "ols")]
    return [kinds[each](study) for each in chosen]


def page(study: Study) -> Page:
    plots = {"From sample to sample": [_lines(study), _slope(study), _risk(study)]}
    document = study._document()
    title = document.title.removesuffix(f" from {study.world._equation()}")
    return Page(replace(document, title=title), [study.world._equation()], plots)


def _lines(study: Study) -> Panel:
    """With several predictors, the lines run along the first and hold the others at their means."""
    world, (estimates, at) = study.world, _estimates(study)
    X, mean = world._draw(np.random.default_rng(0), 2000)
    order = np.argsort(X[:, 0])[10:-10]
    x, others = X[order, 0], np.linalg.inv(world._projection.whitener)[0, 2:]

    def line_of(b: Floats) -> Floats:
        return np.asarray(b[0] + b[2:] @ others + b[1] * x)

    marks: list[Mark] = [
        Line(x, line_of(b), width=0.9, colour=charts.SKY, label=f"{study.method} fits" * (i == 0))
        for i, b in enumerate(estimates[:_LINES])
    ]
    caption = f"Each thin line is fitted to its own sample of {study.n:,} rows{at}."
    if len(others):
        marks.append(Line(x, line_of(world._projection.coef), label="true line", colour=charts.RED))
        caption += " The other predictors are held at their means."
    else:
        X, y = world.sample(min(study.n, 500))
        marks.append(Line(x, mean[order], label="truth", colour=charts.RED))
        marks.append(Cloud(X[:, 0], y, label="a sample", colour=charts.GREY, alpha=0.6))
    return Panel("The truth and its estimates", Axis("x1"), Axis("y"), marks, caption)


def _slope(study: Study) -> Panel:
    (estimates, at), truth = _estimates(study), study.world._projection.coef[1]
    slopes = estimates[:, 1][np.isfinite(estimates[:, 1])]
    middle, reach = _bulk(slopes, truth)
    edges = middle + reach * np.linspace(-1, 1, 2 * int(np.clip(len(slopes) ** 0.5 / 2, 5, 20)) + 2)
    heights = np.histogram(slopes, edges)[0] / (max(len(slopes), 1) * np.diff(edges))
    marks: list[Mark] = [
        Histogram(edges, heights, label=study.method, colour=charts.SKY, alpha=0.7),
        Rule("x", truth, "--", label="truth", colour=charts.INK),
    ]
    caption = f"The slope of x1 in each of the {study.repeats:,} samples{at}."
    grid = np.linspace(edges[0], edges[-1], 200)
    if (density := _theory(study, grid - truth)) is not None:
        marks.append(Line(grid, density, label="ols in theory", colour=charts.RED))
        caption += " The curve is the density that theory gives for least squares."
    return Panel(
        "The slope's distribution", Axis("estimated slope"), Axis("density"), marks, caption
    )


def _bulk(slopes: Floats, truth: float) -> tuple[float, float]:
    """Return the middle and half-width of a range that holds the truth and all but wild slopes."""
    ends = np.quantile(slopes, [0.002, 0.998]) if len(slopes) else np.array([truth])
    low, high = min(ends[0], truth), max(ends[-1], truth)
    return (low + high) / 2, max(0.6 * (high - low), 1e-9 * abs(truth)) or 1.0


def _theory(study: Study, errors: Floats) -> Floats | None:
    """With normal X and a linear m the error is a multiple of Student's t; else nearly normal."""
    world, whitener = study.world, study.world._projection.whitener
    if not len(study._ols) or not (sd := study._ols_theory(0.95)[0][1]) > 0:
        return None
    if not isinstance(world, LinearPopulation):
        return np.asarray(np.exp(-((errors / sd) ** 2) / 2) / (sd * np.sqrt(2 * np.pi)))
    df, scale = study.n - len(whitener) + 1, world.noise_sd * np.linalg.norm(whitener[1])
    if not scale:
        return None
    shape = (1 + (errors / scale) ** 2) ** (-(df + 1) / 2)
    return np.asarray(shape / (scale * special.beta(0.5, df / 2)))


def _risk(study: Study) -> Panel:
    table = study._risk()
    own = slice(-len(study.lams), None)
    if len(study.lams) < 2:
        return _risk_parts({name: table[name][-1] for name in _PARTS})
    order = np.argsort(study.lams)
    lams, marks = study.lams[order], list[Mark]()
    for name, (colour, dash) in _PARTS.items():
        label = "their sum" if name == "risk" else name.replace("_", " ")
        marks.append(Line(lams, table[name][own][order], dash, label=label, colour=colour))
    best = study._best_lam()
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
    marks = [Rule("x", 0.0), Segments("x", places, 0 * values, values), Points(values, places)]
    caption = "The parts of the error in predicting a new Y. No method can remove the noise."
    return Panel("Bias and variance", Axis("expected squared error"), names, marks, caption)


def _estimates(study: Study) -> tuple[Floats, str]:
    """Return the estimates, at the best λ if there are several, and words that say which."""
    if study.method == "ols":
        return study._ols, ""
    best = study._best_lam()
    return study._paths[:, best], f", at λ = {number(study.lams[best], 3)}"
