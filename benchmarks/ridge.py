"""Ridge tuned by leave-one-out over 100 values of λ, beside scikit-learn's RidgeCV."""

import numpy as np
from sklearn.linear_model import RidgeCV

import betahat as bh
from benchmarks import problems
from benchmarks.timing import duration, geometric_mean, print_header, print_row, race

SHAPES = [(442, 64), (100_000, 200), (5000, 1000), (2000, 2000), (500, 20_000), (200, 50_000)]


def compare(n: int, p: int) -> float:
    X, y = problems.regression(n, p)
    lams = np.geomspace(1e3, 1e-3, 100) * n
    times, answers = race(
        {
            "betahat": lambda: bh.ridge(X, y, lams=lams, loss="sum", standardize=False).coef,
            "RidgeCV": lambda: RidgeCV(lams).fit(X, y).coef_,
        }
    )
    problems.check_agreement(answers, 1e-4)
    ratio = times["RidgeCV"] / times["betahat"]
    print_row(f"{n:,} × {p:,}", *map(duration, times.values()), f"{ratio:.1f}×")
    return ratio


def main() -> None:
    print_header("Tuned ridge", "Shape", "betahat", "RidgeCV", "Lead")
    print(f"\nGeometric mean of the lead: {geometric_mean([compare(*x) for x in SHAPES]):.1f}×.")


if __name__ == "__main__":
    main()
