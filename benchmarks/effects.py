"""Average slopes with their standard errors, beside R's marginaleffects."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import betahat as bh
from benchmarks.timing import best_time, duration, print_header, print_row

ROWS = 100_000
CASES = [
    ("y ~ x * z + I(x^2)", None),
    ("y ~ ns(x, df=4) * g + log(z)", None),
    ("y ~ poly(x, 2) * z + g", "g"),
]


def in_r(formula: str, by: str | None, path: Path) -> tuple[float, list[float]]:
    script = Path(__file__).parent / "peers" / "effects.R"
    printed = subprocess.check_output(["Rscript", script, path, formula, by or ""], text=True)
    seconds, *estimates = map(float, printed.split())
    return seconds, estimates


def compare(formula: str, by: str | None, data: pl.DataFrame, path: Path) -> None:
    fit = bh.ols(formula, data)
    ours, table = best_time(lambda: fit.slopes(by=by))
    theirs, estimates = in_r(formula, by, path)
    np.testing.assert_allclose(np.sort(table["estimate"]), np.sort(estimates), rtol=1e-4)
    call = f"`{formula}`, by `{by}`" if by else f"`{formula}`"
    print_row(call, duration(ours), duration(theirs), f"{theirs / ours:.0f}×")


def main() -> None:
    rng = np.random.default_rng(0)
    x, z, group = rng.normal(size=ROWS), rng.uniform(1, 5, ROWS), rng.integers(0, 4, ROWS)
    y = np.sin(x) * (1 + group) + np.log(z) + group + rng.normal(size=ROWS)
    data = pl.DataFrame({"y": y, "x": x, "z": z, "g": np.array(list("abcd"))[group]})
    print_header(f"Slopes of {ROWS:,} rows", "Fit", "betahat", "marginaleffects", "Lead")
    with tempfile.TemporaryDirectory() as folder:
        data.write_csv(path := Path(folder) / "rows.csv")
        for formula, by in CASES:
            compare(formula, by, data, path)


if __name__ == "__main__":
    main()
