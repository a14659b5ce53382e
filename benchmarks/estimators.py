"""The scikit-learn estimators beside their namesakes, both at their defaults."""

import warnings

import numpy as np
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from benchmarks.timing import best_time, duration, print_header, print_row, race
from betahat import sklearn as ours

SHAPES = [(200, 5), (100_000, 100), (500, 10_000)]
NAMES = ["LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV"]
# scikit-learn's default tolerance leaves its descent about this far from the optimum.
AGREEMENT = 1e-2


def problem(n, p):
    """Return columns with correlation 0.5 between neighbours, and up to 20 that matter."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p + 1))
    X = (X[:, 1:] + X[:, :-1]) / np.sqrt(2)
    coef = np.zeros(p)
    coef[rng.permutation(p)[:20]] = rng.normal(0, 5, min(p, 20))
    signal = X @ coef
    return X, 3 + signal + rng.normal(0, signal.std() / np.sqrt(3), n)


def difference(mine, theirs, X):
    """Return the largest difference in a fitted value, over the largest of them."""
    fitted = mine.predict(X)
    found = np.abs(fitted - theirs.predict(X)).max() / np.abs(fitted).max()
    if not found < AGREEMENT:
        raise AssertionError(f"{mine} differs from scikit-learn's by {found:.1e}.")
    return found


def compare(name, X, y, floor):
    mine, theirs = getattr(ours, name)(), getattr(linear_model, name)()
    mine.fit(X, y)  # compiles
    times, _ = race({"ours": lambda: mine.fit(X, y), "theirs": lambda: theirs.fit(X, y)})
    print_row(
        name,
        duration(times["ours"]),
        duration(times["theirs"]),
        f"{times['theirs'] / times['ours']:.1f}×",
        f"{times['ours'] / floor:.2f}",
        f"{difference(mine, theirs, X):.0e}",
    )


def section(n, p, names=NAMES):
    X, y = problem(n, p)
    product, job = ("XᵀX", lambda: X.T @ X) if n > p else ("XXᵀ", lambda: X @ X.T)
    floor = best_time(job)[0]
    title = f"scikit-learn estimators, {n:,} × {p:,} ({product} takes {duration(floor)})"
    print_header(
        title, "Estimator", "betahat", "scikit-learn", "Speed-up", f"Over {product}", "Difference"
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        for name in names:
            compare(name, X, y, floor)


def main():
    for n, p in SHAPES:
        section(n, p)


if __name__ == "__main__":
    main()
