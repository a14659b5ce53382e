"""Robust and clustered fits, the bootstrap and simulation, beside the peers that have them."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import betahat as bh
from benchmarks import problems
from benchmarks.timing import duration, print_header, print_row, race

PEERS = ("fixest", "pyfixest", "polars-ds", "statsmodels")


def fixest(path: Path, formula: str, vcov: str, runs: int) -> tuple[float, Any]:
    script = Path(__file__).parent / "peers" / "fixest.R"
    command = [problems.RSCRIPT, script, path, formula, vcov, str(runs)]
    seconds, *errors = map(float, subprocess.check_output(command).split())
    return seconds, errors


def covariances(n: int, p: int, folder: Path) -> None:
    import pyfixest

    X, y = problems.regression(n, p)
    firm = np.random.default_rng(1).integers(int(n**0.5) * 2, size=n)
    frame = problems.as_frame(X, y, firm=firm)
    frame.write_csv(folder / "data.csv")
    formula, table = "y ~ " + " + ".join(frame.columns[:p]), frame.to_pandas()

    def compare(name: str, ours: Any, theirs: Any, in_python: Any, in_r: str) -> None:
        jobs = {
            "betahat": lambda: bh.ols(X, y, **ours).se,
            "pyfixest": lambda: pyfixest.feols(formula, table, vcov=in_python).se().to_numpy()[1:],
            "statsmodels": problems.statsmodels_errors(X, y, **theirs),
        }
        if name.startswith("HC"):
            jobs["polars-ds"] = problems.polars_ds_errors(frame, p, name.lower())
        times, answers = race(jobs)
        if problems.RSCRIPT:
            times["fixest"], answers["fixest"] = fixest(
                folder / "data.csv", formula, in_r, 3 if n > 1000 else 200
            )
        if name == "HC3":  # pyfixest multiplies it by n/(n − k) as well
            del answers["pyfixest"]
        problems.check_agreement(answers)
        ours_took = times.pop("betahat")
        memory = f"{problems.peak_bytes(jobs['betahat']) / X.nbytes:.1%}" if n > 1000 else ""
        cells = (duration(times[peer]) if peer in times else "" for peer in PEERS)
        print_row(
            f"{name}, {n:,} × {p}",
            duration(ours_took),
            *cells,
            f"{min(times.values()) / ours_took:.1f}×",
            memory,
        )

    for kind in ("HC1", "HC3"):
        compare(kind, {"vcov": kind}, {"cov_type": kind}, kind, kind.lower())
    by_firm = {"cov_type": "cluster", "cov_kwds": {"groups": firm}}
    compare("Clustered", {"cluster": firm}, by_firm, {"CRV1": "firm"}, "~firm")


def repeated_fits() -> None:
    from statsmodels.regression.linear_model import OLS

    X, y = problems.regression(500, 5)
    design, rng = np.column_stack((np.ones(500), X)), np.random.default_rng(0)
    world = bh.Population.linear(2, np.ones(5), 2)

    def resampled() -> Any:
        rows = rng.integers(500, size=500)
        return OLS(y[rows], design[rows]).fit().params

    def simulated() -> Any:
        drawn = np.column_stack((np.ones(500), rng.standard_normal((500, 5))))
        fit = OLS(1 + drawn.sum(axis=1) + 2 * rng.standard_normal(500), drawn).fit()
        return fit.params, fit.bse

    print_header("1,000 fits of 500 × 5", "Work", "betahat", "A loop over statsmodels", "Lead")
    for name, ours, one in (
        ("Pairs bootstrap", lambda: bh.ols(X, y).bootstrap(1000).se, resampled),
        (
            "Simulation",
            lambda: bh.simulate(world, n=500).coefficients()["sd"],
            lambda: simulated()[0],
        ),
    ):
        times, answers = race(
            {"betahat": ours, "loop": lambda one=one: np.std([one() for _ in range(1000)], 0)}
        )
        problems.check_agreement(answers, 0.15)  # other random numbers
        print_row(name, *map(duration, times.values()), f"{times['loop'] / times['betahat']:.1f}×")


def main() -> None:
    print_header("Robust and clustered errors", "Work", "betahat", *PEERS, "Lead", "Extra memory")
    with tempfile.TemporaryDirectory() as folder:
        for shape in ((500, 5), (1_000_000, 20)):
            covariances(*shape, Path(folder))
    repeated_fits()


if __name__ == "__main__":
    main()
