"""CR2 beside estimatr, and the wild cluster bootstrap beside wildboottest."""

import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import betahat as bh
from benchmarks import problems
from benchmarks.timing import best_time, duration, print_header, print_row, race

# Rows, predictors and clusters. estimatr's time grows as the cube of a cluster's rows.
CR2_SHAPES = ((500, 5, 10), (2_000, 5, 10), (5_000, 10, 50), (20_000, 10, 2_000))
WILD_SHAPES = ((500, 5, 10), (5_000, 10, 50), (100_000, 10, 20), (1_000_000, 10, 50))
DRAWS = 9999


def clustered(n: int, p: int, count: int) -> tuple[str, pl.DataFrame]:
    """Return a formula and its data, in which the largest cluster is five times the smallest."""
    rng, shares = np.random.default_rng(0), np.linspace(1, 5, count)
    state = rng.choice(count, n, p=shares / shares.sum())
    Z = rng.normal(size=(n, p + 1)) + rng.normal(size=(count, p + 1))[state]
    frame = problems.as_frame(Z[:, 1:], Z[:, 0], state=state)
    return "y ~ " + " + ".join(frame.columns[:p]), frame


def cr2(n: int, p: int, count: int, folder: Path) -> None:
    formula, frame = clustered(n, p, count)
    frame.write_csv(folder / "data.csv")
    ours, table = best_time(lambda: bh.ols(formula, frame, vcov="CR2", cluster="state").table())
    script = Path(__file__).parent / "peers" / "estimatr.R"
    command = [problems.RSCRIPT, script, folder / "data.csv", formula, "20" if n < 1000 else "2"]
    theirs, *p_values = map(float, subprocess.check_output(command).split())
    problems.check_agreement({"betahat": table["p_value"].to_numpy()[1:], "estimatr": p_values})
    work = f"CR2, {n:,} × {p}, {count:,} clusters"
    print_row(work, duration(ours), "estimatr", duration(theirs), f"{theirs / ours:.1f}×")


def wild(n: int, p: int, count: int) -> None:
    """Both sides fit the model. betahat also inverts the test, which wildboottest does not."""
    from statsmodels.regression.linear_model import OLS
    from wildboottest.wildboottest import wildboottest

    frame = clustered(n, p, count)[1]
    X, y, state = frame.drop("y", "state"), frame["y"].to_numpy(), frame["state"].to_numpy()
    name, model = X.columns[0], OLS(y, X.to_pandas().assign(one=1.0))
    jobs = {
        "betahat": lambda: bh.ols(X, y, cluster=state).test(name, bootstrap=DRAWS).p_value,
        **{
            f"wildboottest, parallel={parallel}": lambda parallel=parallel: wildboottest(
                model, DRAWS, state, name, parallel=parallel, show=False
            )["p-value"].item()
            for parallel in (True, False)
        },
    }
    with warnings.catch_warnings(action="ignore"):  # that it enumerates the signs
        times, answers = race(jobs)
    assert np.ptp(list(answers.values())) < 0.03, answers  # other random numbers
    ours, theirs = times.pop("betahat"), min(times.values())
    work = f"Wild bootstrap, {n:,} × {p}, {count:,} clusters"
    print_row(work, duration(ours), "wildboottest", duration(theirs), f"{theirs / ours:.1f}×")


def main() -> None:
    print_header("Few clusters", "Work", "betahat", "Peer", "Its time", "Lead")
    if problems.RSCRIPT:
        with tempfile.TemporaryDirectory() as folder:
            for shape in CR2_SHAPES:
                cr2(*shape, Path(folder))
    for shape in WILD_SHAPES:
        wild(*shape)


if __name__ == "__main__":
    main()
