"""Seeded hard problems beside 120-digit arithmetic, or for the lasso, its optimality conditions.

Condition numbers run to 1e12 and units from 1e-150 to 1e150, with offsets, weights and duplicates.
"""

import contextlib
import sys
import warnings
from collections import defaultdict
from typing import Any
from unittest.mock import patch

import numpy as np

import betahat as bh
from benchmarks.timing import print_header, print_row
from tests.exact import Exact
from tests.optimality import Objective

BANDS = (1e3, 1e6, 1e9, 1e12, np.inf)


def hard_problem(rng: np.random.Generator) -> tuple[Any, Any, dict[str, Any]]:
    p = rng.integers(1, 8)
    n = p + rng.integers(3, 20)
    spectrum = np.geomspace(1, 10 ** -rng.uniform(0, 12), p)
    X = rng.normal(size=(n, p)) * spectrum @ np.linalg.qr(rng.normal(size=(p, p))).Q
    if rng.random() < 0.3:
        X += 10 ** rng.uniform(0, 6, p) * rng.integers(2, size=p)
    if rng.random() < 0.2:
        X = X[:, rng.integers(p, size=p)]
    y = X @ rng.normal(size=p) + rng.normal(size=n) * 10 ** -rng.uniform(0, 8)
    reach = rng.choice([0, 6, 150])
    X, y = X * 10 ** rng.uniform(-reach, reach, p), y * 10 ** rng.uniform(-reach, reach)
    weights = 10 ** rng.uniform(-3, 3, n) if rng.random() < 0.4 else None
    return X, y, {"weights": weights, "intercept": rng.random() < 0.8}


def unit_columns(X: Any, weights: Any, intercept: bool) -> tuple[Any, Any]:
    """Return the weighted, centred columns at unit norm, and their norms."""
    w = np.ones(len(X)) if weights is None else weights
    Z = (X - intercept * np.average(X, 0, w)) * np.sqrt(w)[:, None]
    norms = np.hypot.reduce(Z, axis=0)
    return Z / norms, norms


def worst(found: Any, exact: Any, norms: Any) -> float:
    return float(np.abs((found - exact) * norms).max() / np.abs(exact * norms).max())


def ols_error(rng: np.random.Generator) -> tuple[float, float]:
    X, y, options = hard_problem(rng)
    fit, first = bh.ols(X, y, **options), int(options["intercept"])
    kept = ~np.isnan(fit.coef)
    for j in np.flatnonzero(~kept):  # what is left out must follow the rank rule
        earlier = X[:, :j][:, kept[:j]]
        relation = Exact(earlier, X[:, j], *options.values())
        root = np.sqrt(np.array(relation.w, float))
        norms = np.hypot.reduce(root * np.array([*[root**0] * first, *earlier.T, X[:, j]]), axis=1)
        left = np.hypot.reduce(root * np.array(relation.r.T.tolist()[0], float))
        assert left <= 1.01e-13 * (norms @ np.abs([*relation.coef, 1]))
    exact = Exact(X[:, kept], y, *options.values())
    norms = unit_columns(X[:, kept], **options)[1]
    errors = np.abs(fit.se[kept] / np.atleast_1d(exact.se)[first:] - 1) if fit.sigma else [0]
    condition = np.linalg.cond(unit_columns(np.column_stack((X[:, kept], y)), **options)[0])
    return condition, max(worst(fit.coef[kept], exact.coef[first:], norms), *errors)


def ridge_error(rng: np.random.Generator) -> tuple[float, float]:
    X, y, options = hard_problem(rng)
    if rng.random() < 0.3:  # more columns than rows
        X, y, options["weights"] = X[: max(X.shape[1] - 1, 3)], y[: max(X.shape[1] - 1, 3)], None
    lam = 10 ** rng.uniform(-14, 2)
    Z, norms = unit_columns(X, **options)
    sizes = unit_columns(X, options["weights"], True)[1]
    exact = Exact(X, y, *options.values(), ridge=lam * sizes.astype(np.longdouble) ** 2)
    found = bh.ridge(X, y, lam=lam, **options).coef, bh.ridge_path(X, y, lams=[lam], **options).coef
    condition = np.linalg.cond(np.vstack((Z, np.diag(lam**0.5 * sizes / norms))))
    return condition, max(
        worst(each, exact.coef[int(options["intercept"]) :], norms) for each in found
    )


def lasso_error(rng: np.random.Generator) -> tuple[float, float]:
    X, y, options = hard_problem(rng)
    lam = bh.lasso_path(X, y, **options).lams[0] * 10 ** rng.uniform(-8, 0)
    coef = bh.lasso(X, y, lam=lam, **options).coef
    return np.linalg.cond(unit_columns(X, **options)[0]), Objective(X, y, **options).kkt_residual(
        lam, coef
    )


def float64_first() -> Any:
    """Send small problems the way of large ones, which begin with a float64 pass."""
    return patch.multiple("betahat.numerics.products.block", _EXACT_COLUMNS=0, _EXACT_PRODUCTS=0)


def main(count: int = 1500) -> None:
    bands = [f"κ < {each:.0e}".replace("+0", "").replace("+", "") for each in BANDS[:-1]]
    print_header("The worst error on hard problems", "Measure", *bands, "Beyond", "Warned")
    for name, measure in {
        "OLS: coefficients and standard errors": ols_error,
        "Ridge: coefficients": ridge_error,
        "Lasso: KKT residual": lasso_error,
    }.items():
        errors, warned = defaultdict(float), 0
        for seed in range(count):
            route = float64_first() if seed % 2 else contextlib.nullcontext()
            with route, warnings.catch_warnings(record=True, action="always") as caught:
                condition, error = measure(np.random.default_rng(seed))
            band = np.searchsorted(BANDS, condition)
            errors[band] = np.maximum(errors[band], error)
            warned += bool(caught)
        cells = (f"{errors[i]:.0e}" if i in errors else "" for i in range(len(BANDS)))
        print_row(name, *cells, f"{warned} of {count:,}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
