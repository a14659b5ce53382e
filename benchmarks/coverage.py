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


def coverage(name: str) -> float:
    study, repeats = STUDIES[name]
    rng = np.random.default_rng(0)
    return float(np.mean([study(rng) for _ in range(repeats)]))


def false_rejections() -> float:
    rng = np.random.default_rng(0)
    return float(np.mean([(wide(rng, np.zeros(100))["p_value"] < 0.05).mean() for _ in range(15)]))


def main() -> None:
    print_header("Coverage of 95% intervals", "Interval and world", "Samples", "Coverage")
    for name, (_, repeats) in STUDIES.items():
        print_row(name, str(repeats), f"{coverage(name):.1%}")
    print(f"\nOn pure noise the debiased lasso rejects {false_rejections():.1%} at the 5% level.")


if __name__ == "__main__":
    main()
