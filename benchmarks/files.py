"""From a large CSV to its table, as whole processes: time, and peak resident memory."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks import problems
from benchmarks.timing import duration, print_header, print_row

ROWS = 5_000_000
NUMBERS = " + ".join(f"x{j}" for j in range(1, 10))


def write_csv(path: Path) -> None:
    with path.open("wb") as file:
        for part in range(10):
            X, y = problems.regression(ROWS // 10, 9)
            level = np.random.default_rng(part).integers(20, size=len(y))
            frame = problems.as_frame(X, y + level / 10, g="g" + pl.Series(level).cast(str))
            frame.write_csv(file, include_header=part == 0, float_precision=6)


def run(command: list[Any], runs: int) -> tuple[float, float, bytes]:
    """Return the best time, the peak memory in MB, and the output."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        child = subprocess.Popen(command, stdout=subprocess.PIPE)
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        times.append(time.perf_counter() - start)
        assert status == 0, command
    return min(times), usage.ru_maxrss / 1000, output


def report(name: str, command: list[Any], runs: int = 3) -> bytes:
    seconds, megabytes, output = run(command, runs)
    print_row(name, duration(seconds), f"{megabytes:,.0f} MB")
    return output


def main() -> None:
    print_header(
        "A CSV of 5,000,000 rows, 10 numbers and a factor of 20 levels",
        "Process",
        "Time",
        "Peak memory",
    )
    with tempfile.TemporaryDirectory() as folder:
        path, longer = Path(folder) / "large.csv", Path(folder) / "longer.csv"
        # A child starts with its parent's peak memory, so the data is made by another process.
        subprocess.run([sys.executable, "-m", "benchmarks.files", path], check=True)
        os.sync()  # or writing it out would slow whichever side runs first
        fit = [sys.executable, "-m", "betahat", "fit"]
        printed = report("betahat, least squares", [*fit, path, "y ~ .", "--json"])
        answers = {"betahat": [term["std_error"] for term in json.loads(printed)["terms"][1:10]]}
        report("betahat, tuned lasso", [*fit, path, "y ~ .", "--method", "lasso"])
        report("betahat, HC3", [*fit, path, "y ~ .", "--vcov", "HC3"])
        if problems.RSCRIPT:
            script = Path(__file__).parent / "peers" / "fixest.R"
            command = [problems.RSCRIPT, script, path, f"y ~ {NUMBERS} | g", "iid"]
            answers["fixest"] = [
                *map(float, report("fread + fixest, factor absorbed", command).split())
            ]
        problems.check_agreement(answers)
        with longer.open("wb") as file:
            for copy in range(10):
                with path.open("rb") as source:
                    header = source.readline()
                    file.write(header * (copy == 0))
                    shutil.copyfileobj(source, file)
        report("betahat, least squares, ten times the rows", [*fit, longer, "y ~ ."], runs=1)


if __name__ == "__main__":
    write_csv(Path(sys.argv[1])) if sys.argv[1:] else main()
