"""How often each kind of 95% interval holds the truth, in worlds that meet its assumptions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.signal import lfilter

import betahat as bh
from benchmarks.timing import print_header, print_row

BETA = np.array([1.0, 2.0, -1.0, 0.5, 0.0])


def world(rng: np.random.Generator, errors: str, n: int) -> tuple[Any, Any, dict[str, Any]]:
    """Return X, y and the labels, if any, that the errors are clustered by."""
    Z, labels = rng.normal(size=(n, len(BETA))), []
    if errors == "unequal":
        Z[:, 0] *= np.sqrt(0.5 + Z[:, 1] ** 2)
    elif errors == "serial":
        Z = lfilter([1], [1, -0.4], Z, axis=0)
    elif errors.endswith("clustered"):
        labels = [rng.integers(60, size=n) for _ in range(1 + errors.startswith("twice"))]
        Z += sum(rng.normal(size=(60, len(BETA)))[each] for each in labels) / 2
    return Z[:, 1:], BETA[0] + Z[:, 1:] @ BETA[1:] + Z[:, 0], {"cluster": labels} if labels else {}


def holds(low: Any, truth: Any, high: Any) -> float:
    return float(np.mean((low.to_numpy() <= truth) & (truth <= high.to_numpy())))


def coefficients(errors: str, n: int, rng: np.random.Generator, **options: Any) -> float:
    X, y, labels = world(rng, errors, n)
    table = bh.ols(X, y, **labels, **options).table()
    return holds(table["conf_low"], BETA, table["conf_high"])


def bootstrapped(errors: str, n: int, kind: str, rng: np.random.Generator) -> float:
    X, y, labels = world(rng, errors, n)
    table = bh.ols(X, y, **labels).bootstrap(400, kind=kind, seed=int(rng.integers(2**31))).table()
    return holds(table["conf_low"], BETA, table["conf_high"])


def few_clusters(
    smallest: int,
    largest: int,
    rng: np.random.Generator,
    bootstrap: int | None = None,
    **options: Any,
) -> float:
    """Ten clusters of unequal sizes. Half the variance of the error and of x is the cluster's."""
    labels = np.repeat(np.arange(10), np.geomspace(smallest, largest, 10).round().astype(int))
    Z = rng.normal(size=(len(labels), 3)) + rng.normal(size=(10, 3))[labels]
    fit = bh.ols(Z[:, 1:], Z[:, 0] + Z[:, 1], cluster=labels, **options)
    found = fit.test("x1 = 1", bootstrap=bootstrap)
    return float(found.conf_low <= 1 <= found.conf_high)


def long_panel(rng: np.random.Generator) -> float:
    """Ten units over 200 periods, which share shocks that follow an AR(1) of 0.4."""
    time = np.repeat(np.arange(200), 10)
    Z = (
        rng.normal(size=(2000, 5))
        + lfilter([1], [1, -0.4], rng.normal(size=(200, 5)), axis=0)[time]
    )
    table = bh.ols(Z[:, 1:], BETA[0] + Z[:, 1:] @ BETA[1:] + Z[:, 0], vcov="DK", time=time).table()
    return holds(table["conf_low"], BETA, table["conf_high"])


def new_rows(method: Any, kind: str, rng: np.random.Generator) -> float:
    (X, y, _), (new, observed, _) = world(rng, "equal", 100), world(rng, "equal", 50)
    found = method(X, y).interval(new, kind)
    return holds(
        found["low"], observed if kind == "prediction" else BETA[0] + new @ BETA[1:], found["high"]
    )


def wide(rng: np.random.Generator, beta: Any) -> Any:
    """Return the debiased table for 100 rows of 200 columns, each correlated 0.5 with the next."""
    X = lfilter([0.75**0.5], [1, -0.5], rng.normal(size=(100, 200)))
    fit = bh.lasso(X, X[:, : len(beta)] @ beta + rng.normal(size=100), lam=0.2)
    return fit.debias(fit.names[: len(beta)]).table()


def debiased(rng: np.random.Generator) -> float:
    beta = np.array([2.0, 0, -1.5, 0, 0, 1.0])
    table = wide(rng, beta)
    return holds(table["conf_low"], beta, table["conf_high"])


STUDIES: dict[str, tuple[Callable[[np.random.Generator], float], int]] = {
    "Classical, n = 30": (partial(coefficients, "equal", 30), 600),
    **{
        f"HC{k}, unequal variance, n = 300": (
            partial(coefficients, "unequal", 300, vcov=f"HC{k}"),
            600,
        )
        for k in range(4)
    },
    "Clustered, 60 clusters, n = 600": (partial(coefficients, "clustered", 600), 600),
    "Two-way, 60 × 60 clusters, n = 1,200": (partial(coefficients, "twice clustered", 1200), 600),
    "Newey-West, AR(1) of 0.4, n = 1,000": (partial(coefficients, "serial", 1000, vcov="HAC"), 600),
    "CR2, 10 clusters of 10 to 50 rows": (partial(few_clusters, 10, 50, vcov="CR2"), 2000),
    "CR2, 10 clusters of 5 to 80 rows": (partial(few_clusters, 5, 80, vcov="CR2"), 2000),
    "CR3, 10 clusters of 5 to 80 rows": (partial(few_clusters, 5, 80, vcov="CR3"), 2000),
    "Wild bootstrap-t, 10 clusters of 10 to 50 rows": (
        partial(few_clusters, 10, 50, bootstrap=9999),
        4000,
    ),
    "Pairs bootstrap, unequal variance, n = 200": (
        partial(bootstrapped, "unequal", 200, "pairs"),
        400,
    ),
    "Residual bootstrap, n = 100": (partial(bootstrapped, "equal", 100, "residual"), 400),
    "Wild bootstrap, unequal variance, n = 200": (
        partial(bootstrapped, "unequal", 200, "wild"),
        400,
    ),
    "Pairs bootstrap, 60 clusters": (partial(bootstrapped, "clustered", 300, "pairs"), 400),
    "Wild bootstrap, 60 clusters": (partial(bootstrapped, "clustered", 300, "wild"), 400),
    "Confidence interval of the mean, n = 100": (partial(new_rows, bh.ols, "confidence"), 400),
    "Prediction interval, n = 100": (partial(new_rows, bh.ols, "prediction"), 200),
    "Prediction interval, tuned ridge, n = 100": (partial(new_rows, bh.ridge, "prediction"), 100),
    "Prediction interval, tuned lasso, n = 100": (partial(new_rows, bh.lasso, "prediction"), 100),
    "Debiased lasso, n = 100, p = 200, 3 true terms": (debiased, 250),
}
# Estimators that are known to fall short in these worlds, for comparison.
SHORTFALLS = {
    "Clustered, 10 clusters of 10 to 50 rows": (partial(few_clusters, 10, 50), 2000),
    "Clustered, 10 clusters of 5 to 80 rows": (partial(few_clusters, 5, 80), 2000),
    "Wild bootstrap-t, 10 clusters of 5 to 80 rows": (
        partial(few_clusters, 5, 80, bootstrap=9999),
        10_000,
    ),
    "Driscoll-Kraay, 200 periods, AR(1) of 0.4": (long_panel, 400),
}


def coverage(name: str) -> float:
    study, repeats = (STUDIES | SHORTFALLS)[name]
    rng = np.random.default_rng(0)
    return float(np.mean([study(rng) for _ in range(repeats)]))


def false_rejections() -> float:
    rng = np.random.default_rng(0)
    return float(np.mean([(wide(rng, np.zeros(100))["p_value"] < 0.05).mean() for _ in range(15)]))


def main() -> None:
    print_header("Coverage of 95% intervals", "Interval and world", "Samples", "Coverage")
    for name, (_, repeats) in (STUDIES | SHORTFALLS).items():
        print_row(name, str(repeats), f"{coverage(name):.1%}")
    print(f"\nOn pure noise the debiased lasso rejects {false_rejections():.1%} at the 5% level.")


if __name__ == "__main__":
    main()
