"""Fits of arrays that are on a CUDA device already, beside the same fits on the host's cores."""

import importlib
import importlib.util
from typing import Any

import numpy as np

import betahat as bh
from benchmarks.timing import duration, print_header, print_row, race

SHAPES = [(20_000_000, 10), (5_000_000, 100), (500_000, 1000)]
WORK = {
    "OLS": lambda X, y: bh.ols(X, y).se,
    "Exact moments": lambda X, y: bh.ols(bh.moments(X, y)).se,
    "Tuned lasso": lambda X, y: bh.lasso(X, y).cv.mean,
}


def to_device(library: str, array: Any) -> Any:
    module = importlib.import_module(library)
    return module.asarray(array, device="cuda") if library == "torch" else module.asarray(array)


def main() -> None:
    libraries = [name for name in ("torch", "cupy") if importlib.util.find_spec(name)]
    print_header("On a GPU", "Work", "Host", *libraries)
    for n, p in SHAPES:
        rng = np.random.default_rng(0)
        X = rng.random((n, p))
        y = X[:, :5].sum(axis=1) + rng.standard_normal(n)
        inputs = {"host": (X, y)} | {x: (to_device(x, X), to_device(x, y)) for x in libraries}
        for name, work in WORK.items():
            times, answers = race({x: lambda a=a, work=work: work(*a) for x, a in inputs.items()})
            for answer in answers.values():
                np.testing.assert_allclose(answer, answers["host"], rtol=1e-10)
            print_row(f"{name}, {n:,} × {p:,}", *map(duration, times.values()))


if __name__ == "__main__":
    main()
