"""Seeded data, and the peers' ways to the same answer, that several benchmarks share."""

import os
import shutil
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

RSCRIPT = shutil.which(os.environ.get("RSCRIPT", "Rscript"))


def regression(n: int, p: int, seed: int = 0) -> tuple[Any, Any]:
    """Columns with a mean and a mild correlation; signal to noise 3, on up to 50 columns."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    X += 1 + 0.5 * rng.standard_normal((n, 1))
    signal = X[:, :50] @ rng.standard_normal(min(p, 50))
    return X, signal + signal.std() / 3**0.5 * rng.standard_normal(n)


def as_frame(X: Any, y: Any, **more: Any) -> pl.DataFrame:
    return pl.DataFrame({f"x{j + 1}": X[:, j] for j in range(X.shape[1])} | {"y": y} | more)


def polars_ds_errors(frame: pl.DataFrame, p: int, kind: str = "se") -> Callable[[], Any]:
    import polars_ds

    report = polars_ds.lin_reg_report(*frame.columns[:p], target="y", add_bias=True, std_err=kind)
    return lambda: frame.select(report).to_series().struct.unnest()[:p, 2].to_numpy()


def statsmodels_errors(X: Any, y: Any, **options: Any) -> Callable[[], Any]:
    """The column of ones is added beforehand, off the clock."""
    from statsmodels.regression.linear_model import OLS

    design = np.column_stack((np.ones(len(y)), X))
    return lambda: OLS(y, design).fit(**options).bse[1:]


def check_agreement(answers: dict[str, Any], rtol: float = 1e-7) -> None:
    for name, answer in answers.items():
        np.testing.assert_allclose(answer, answers["betahat"], rtol=rtol, err_msg=name)


def peak_bytes(job: Callable[[], Any]) -> int:
    """Return the most that `job` allocates at once through Python and NumPy."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
