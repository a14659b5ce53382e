"""Least squares with standard errors, beside polars-ds, statsmodels and a bare XᵀX."""

import numpy as np

import betahat as bh
from benchmarks import problems
from benchmarks.timing import best_time, duration, geometric_mean, print_header, print_row, race

SHAPES = [
    (200, 5),
    (5000, 20),
    (100_000, 3),
    (2_000_000, 10),
    (700_000, 30),
    (500_000, 100),
    (50_000, 500),
]
LARGE = 10**7  # values


def compare(n: int, p: int) -> float:
    X, y = problems.regression(n, p)
    times, answers = race(
        {
            "betahat": lambda: bh.ols(X, y).se,
            "polars-ds": problems.polars_ds_errors(problems.as_frame(X, y), p),
            "statsmodels": problems.statsmodels_errors(X, y),
        }
    )
    problems.check_agreement(answers)
    ratio = min(times["polars-ds"], times["statsmodels"]) / times["betahat"]
    floors, memory = "", ""
    if X.size >= LARGE:
        floors = " · ".join(over_floor(each, y) for each in (X, np.asfortranarray(X)))
        memory = f"{problems.peak_bytes(lambda: bh.ols(X, y).se) / X.nbytes:.1%}"
    print_row(f"{n:,} × {p}", *map(duration, times.values()), f"{ratio:.1f}×", floors, memory)
    return ratio


def over_floor(X: np.ndarray, y: np.ndarray) -> str:
    return f"{best_time(lambda: bh.ols(X, y).se)[0] / best_time(lambda: X.T @ X)[0]:.2f}"


def main() -> None:
    peers = "betahat", "polars-ds", "statsmodels"
    print_header(
        "Least squares with standard errors",
        "Shape",
        *peers,
        "Lead",
        "Over XᵀX, C · Fortran",
        "Extra memory",
    )
    print(f"\nGeometric mean of the lead: {geometric_mean([compare(*x) for x in SHAPES]):.1f}×.")


if __name__ == "__main__":
    main()
