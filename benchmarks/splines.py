"""Spline fits with knots at quantiles, beside statsmodels, scikit-learn and R."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import SplineTransformer

import betahat as bh
from benchmarks.timing import duration, print_header, print_row, race

ROWS = 1_000_000
CASES = [("bs", 6), ("bs", 15), ("ns", 5)]


def in_r(formula: str, path: Path) -> tuple[float, float]:
    script = Path(__file__).parent / "peers" / "splines.R"
    printed = subprocess.check_output(["Rscript", script, path, formula], text=True)
    seconds, r2 = map(float, printed.split())
    return seconds, r2


def compare(function: str, df: int, data: pd.DataFrame, path: Path) -> None:
    formula = f"y ~ {function}(x, df={df})"
    # Patsy's natural splines are cr(). scikit-learn has none, so it fits as many B-splines.
    in_patsy = formula if function == "bs" else f"y ~ cr(x, df={df}, constraints='center')"
    basis = SplineTransformer(n_knots=df - 1, knots="quantile", include_bias=False)
    times, fits = race(
        {
            "betahat": lambda: bh.ols(formula, data),
            "statsmodels": lambda: smf.ols(in_patsy, data).fit(),
            "scikit-learn": lambda: LinearRegression().fit(
                basis.fit_transform(data[["x"]]), data.y
            ),
        }
    )
    times["R"], r2_in_r = in_r(formula, path)
    others = [r2_in_r, fits["statsmodels"].rsquared]
    if function == "bs":
        others.append(fits["scikit-learn"].score(basis.transform(data[["x"]]), data.y))
    np.testing.assert_allclose(others, fits["betahat"].r2, rtol=1e-5)
    lead = min(seconds for name, seconds in times.items() if name != "betahat") / times["betahat"]
    print_row(f"`{formula[4:]}`", *map(duration, times.values()), f"{lead:.1f}×")


def main() -> None:
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROWS)
    data = pd.DataFrame({"x": x, "y": np.sin(2 * x) + rng.normal(size=ROWS)})
    peers = "betahat", "statsmodels", "scikit-learn", "R"
    print_header(f"Splines of {ROWS:,} rows", "Term", *peers, "Lead")
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder) / "rows.csv", index=False)
        for function, df in CASES:
            compare(function, df, data, path)


if __name__ == "__main__":
    main()
